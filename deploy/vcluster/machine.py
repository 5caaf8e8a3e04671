"""A set of namespaces with a first process: a node, the PC, or where a system is put together."""

import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from .plan import ClusterError
from .system import PATH, Word, call

HERE = Path(__file__).resolve().parent
ENVIRONMENT = {"PATH": PATH, "HOME": "/root", "USER": "root", "LANG": "C.UTF-8"}


class Machine(AbstractContextManager["Machine"]):
    def __init__(
        self,
        folder: Path,
        network: Path,
        layers: Sequence[Path] = (),
        binds: Sequence[tuple[Word, Word]] = (),
        limits: Sequence[str] = (),
    ) -> None:
        """The machine takes the folder's name, and keeps the files that it changes in disk/."""
        self.name = folder.name
        self._folder = folder
        self._limits = limits
        self._init: subprocess.Popen[str] | None = None
        # Relative paths hold none of the commas and colons that would break the mount's options.
        lower = ":".join(os.path.relpath(layer, folder) for layer in layers)
        self._boot = [
            *limits, "nsenter", f"--net={network}",
            "unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child",
            "bash", str(HERE / "boot.sh"), self.name, lower,
            *(str(path) for bind in binds for path in bind),
        ]
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> "Machine":
        self.boot()
        return self

    def __exit__(self, *exception: object) -> None:
        self.halt()

    def boot(self) -> None:
        if self._init:
            raise ClusterError(f"{self.name} is running already")
        self._init = subprocess.Popen(
            self._boot, cwd=self._folder, env=ENVIRONMENT, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )
        said = []
        for line in self._init.stdout or []:
            if line == "up\n":
                return
            said.append(line)
        self.halt()
        raise ClusterError(f"{self.name} did not start: {''.join(said).strip()}")

    def halt(self) -> None:
        """When the first process ends, the kernel kills all the others."""
        if self._init:
            self._init.communicate()
            self._init = None

    def _pid(self) -> int:
        if not self._init:
            raise ClusterError(f"{self.name} is off; boot it first")
        return self._init.pid

    def entry(self) -> list[str]:
        """Words that, followed by a folder and a command, run the command there."""
        return [*self._limits, sys.executable, "-IS", str(HERE / "enter.py"), str(self._pid())]

    def run(self, *command: Word) -> None:
        result = subprocess.run(
            [*self.entry(), "/", *map(str, command)], env=ENVIRONMENT, text=True,
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
        )
        if result.returncode != 0:
            ending = "\n".join(result.stdout.splitlines()[-15:])
            raise ClusterError(f"setting up the nodes' system failed:\n{ending}")

    def signal_all(self, name: str) -> None:
        """In a PID namespace, -1 means its own processes, but for the first and the caller."""
        inside = f"--pid=/proc/{self._pid()}/ns/pid_for_children"
        call("nsenter", inside, "sh", "-c", f"kill -s {name} -- -1 || true")

    def processes(self) -> list[tuple[int, str]]:
        """The number and name of each living process, as the machine itself sees them."""
        found = []
        for entry in Path(f"/proc/{self._pid()}/root/proc").glob("[0-9]*"):
            try:
                name, rest = (entry / "stat").read_text().partition("(")[2].rsplit(") ", 1)
            except (OSError, ValueError):
                continue
            if not rest.startswith("Z"):
                found.append((int(entry.name), name))
        return sorted(found)
