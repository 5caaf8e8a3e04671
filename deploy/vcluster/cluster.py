"""The virtual cluster as tests and benchmarks use it."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, NamedTuple

from . import control
from .machine import ENVIRONMENT
from .plan import PC, ClusterError, Plan, Unavailable

ROOT = Path(__file__).resolve().parents[2]
Stream = int | IO[Any] | None


class Traffic(NamedTuple):
    sent: int
    received: int


class Process(NamedTuple):
    pid: int
    name: str


def result_of(answer: dict[str, Any]) -> Any:
    if "error" in answer:
        raise (Unavailable if answer.get("unavailable") else ClusterError)(answer["error"])
    return answer["result"]


def start_keeper(order: object) -> tuple["subprocess.Popen[str]", Any]:
    keeper = subprocess.Popen(
        [sys.executable, "-m", f"{__package__}.keeper"], cwd=ROOT, start_new_session=True,
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
    )
    assert keeper.stdin and keeper.stdout
    try:
        print(json.dumps(order), file=keeper.stdin, flush=True)
        answer = keeper.stdout.readline() or '{"error": "the cluster ended as it started"}'
        return keeper, result_of(json.loads(answer))
    except BaseException:
        keeper.communicate()
        raise


def do_chore(name: str) -> None:
    """The nodes' files belong to users that only a keeper can act for."""
    start_keeper(name)[0].communicate()


class Cluster(AbstractContextManager["Cluster"]):
    """Nodes `node1` (the head) to `nodeN`, and `pc`: this machine's files on the nodes' network.

    With a `program`, the nodes have it as `starling` and root can run jobs across them; without,
    they are bare. The head sees `folder`, and all nodes see the folders in `everywhere`, at the
    same paths as here. `packages` are installed on every node. With `cores`, each node is held to
    that many of this machine's. `architecture` has qemu emulate armhf or arm64. `minimal` nodes
    have little but apt: no sshd and no Python. Bare nodes may run another `release` of Debian than
    this machine. With `slurm`, the nodes form one partition.

    Raises Unavailable where this user may not make namespaces.
    """

    def __init__(
        self,
        nodes: int = 4,
        *,
        stacks: int = 1,
        program: Path | str | None = None,
        folder: Path | str | None = None,
        everywhere: Sequence[Path | str] = (),
        packages: Sequence[str] = (),
        memory_mb: int = 1024,
        mbit: float = 1000,
        cores: int | None = None,
        architecture: str | None = None,
        minimal: bool = False,
        release: str | None = None,
        slurm: bool = False,
    ) -> None:
        self._plan = Plan(
            nodes, stacks, memory_mb, mbit, cores,
            program=os.path.realpath(program) if program else None,
            folder=os.path.realpath(folder) if folder else None,
            everywhere=[os.path.realpath(path) for path in everywhere],
            packages=list(packages),
            architecture=architecture,
            minimal=minimal,
            release=release,
            slurm=slurm,
        )
        self._plan.check()
        self.nodes = self._plan.names
        self.head = self._plan.head
        self.stacks = self._plan.members()
        self._keeper, home = start_keeper(asdict(self._plan))
        self._home = Path(home)

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._keeper.returncode is None:
            self._keeper.communicate()
            if self._home.exists():
                do_chore("sweep")

    def _ask(self, *request: str | float) -> Any:
        try:
            return result_of(control.ask(str(self._home / "shared"), *request))
        except OSError as error:
            raise ClusterError("the cluster has ended") from error

    def _environment(self, on: str) -> dict[str, str]:
        if on == PC:
            return {
                **{name: value for name, value in os.environ.items() if name != "SSH_AUTH_SOCK"},
                "PATH": f"/run/pc/bin:{os.environ['PATH']}",
                "ANSIBLE_INVENTORY": "/run/pc/inventory.yml",
                # Every cluster has the same addresses, so they must not share connections.
                "ANSIBLE_SSH_CONTROL_PATH_DIR": "/run/ansible",
                "ANSIBLE_LOCAL_TEMP": "/run/ansible",
            }
        return {
            **ENVIRONMENT,
            "TERM": os.environ.get("TERM", "dumb"),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }

    def start(
        self,
        *command: object,
        on: str | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stream = subprocess.DEVNULL,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
    ) -> "subprocess.Popen[str]":
        """Starts a command as root, on the head unless `on` says otherwise. It needs no link.
        Signals sent to the result reach the command, and death by signal N is status 128 + N."""
        on = on or self.head
        folder = self._plan.folder if on in (PC, self.head) else None
        words = [*self._ask("entry", on), folder or (os.getcwd() if on == PC else "/root")]
        return subprocess.Popen(
            [*words, *map(str, command)], env={**self._environment(on), **(env or {})},
            stdin=stdin, stdout=stdout, stderr=stderr, text=True, errors="replace",
        )

    def run(
        self,
        *command: object,
        on: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
    ) -> "subprocess.CompletedProcess[str]":
        with self.start(*command, on=on, env=env) as process:
            try:
                output, errors = process.communicate(timeout=timeout)
            finally:
                process.kill()
        words = [str(word) for word in command]
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def output(self, *command: object, on: str | None = None, timeout: float = 300) -> str:
        """The standard output of a command that must succeed."""
        result = self.run(*command, on=on, timeout=timeout)
        if result.returncode != 0:
            said = result.stdout + result.stderr
            raise ClusterError(f"{command[0]} ended with status {result.returncode}:\n{said}")
        return result.stdout

    def cut(self, link: str) -> None:
        """A link has the name of its node, or of its stack if it leads from there to stack1."""
        self._ask("cut", link)

    def mend(self, link: str) -> None:
        self._ask("mend", link)

    def rate(self, link: str, mbit: float) -> None:
        self._ask("rate", link, mbit)

    def traffic(self, link: str) -> Traffic:
        """Bytes since the cluster started, as the node or stack sees them."""
        return Traffic(*self._ask("traffic", link))

    def freeze(self, node: str) -> None:
        """Stops every process. The node's kernel still answers pings and keeps connections."""
        self._ask("freeze", node)

    def thaw(self, node: str) -> None:
        self._ask("thaw", node)

    def kill(self, node: str) -> None:
        """Cuts the power: the node falls silent, and its processes end."""
        self._ask("kill", node)

    def boot(self, node: str) -> None:
        """Starts a killed node again, with the files that it had."""
        self._ask("boot", node)

    def slow(self, node: str, share: float) -> None:
        """Lets the node use only that share of its cores' time. 1 is full speed again."""
        self._ask("slow", node, share)

    def processes(self, node: str) -> list[Process]:
        return [Process(*found) for found in self._ask("processes", node)]

    @property
    def memory_cap(self) -> str:
        """What the cap holds for: each "node", or each "process" where there is no cgroup."""
        return str(self._ask("memory_cap", self.head))
