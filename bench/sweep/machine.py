"""Where the points run: this host, the nodes of a host file, or simulated stacks."""

import json
import math
import os
import platform
import re
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.sweep.errors import Refusal, RunFailed
from bench.sweep.labels import CROWDED, SIMULATED
from bench.sweep.plan import MOST_RANKS, Point, Sweep
from bench.sweep.process import output_of
from bench.sweep.workloads.workload import Report

QUESTION_SECONDS = 120
BOARD_CORES = 4
TRIFLE = ("matmul", "--size", 1, "--json")  # a job that is run only for what its report tells


def parse_report(text: str) -> Report:
    try:
        report = json.loads(text)
    except ValueError:
        report = None
    if not isinstance(report, dict):
        raise RunFailed(f"it printed {text[:80]!r}, and not one JSON object")
    return report


def text_of(path: str) -> str:
    return Path(path).read_text(errors="replace").strip("\0\n") if os.path.exists(path) else ""


def first_match(pattern: str, text: str) -> str:
    match = re.search(pattern, text, re.MULTILINE)
    return match[1].strip() if match else ""


def mpirun_for(program: Path) -> str:
    """Debian installs both MPIs side by side, and the other one's would start lone ranks."""
    is_mpich = b"\0libmpich.so" in program.read_bytes()
    return shutil.which("mpirun.mpich" if is_mpich else "mpirun.openmpi") or "mpirun"


def mpi_version(mpirun: str) -> str:
    try:
        text = output_of([mpirun, "--version"], QUESTION_SECONDS)
    except RunFailed:
        return ""
    name = "MPICH" if "HYDRA" in text else first_match(r"\((.*)\)", text)
    return name + " " + first_match(r"(\d+\.[\d.]+)", text)


def busy_share() -> float:
    """How much of a moment the cores that this process may use spent on other work."""

    def ticks() -> tuple[int, int]:
        names = {f"cpu{core}" for core in os.sched_getaffinity(0)}
        rows = [
            row for row in map(str.split, text_of("/proc/stat").splitlines()) if row[0] in names
        ]
        idle = sum(int(row[4]) + int(row[5]) for row in rows)
        return idle, sum(int(count) for row in rows for count in row[1:9])

    before = ticks()
    time.sleep(0.2)
    idle, total = (now - then for now, then in zip(ticks(), before))
    return 1 - idle / total if total else 0


@dataclass(frozen=True)
class Node:
    host: str
    cores: int


class Machine:
    """This host alone."""

    kind = "host"
    simulated = False

    def __init__(self, program: Path) -> None:
        self.program = program
        self.mpirun = mpirun_for(program)
        # The program's default threads allow for a CPU quota, as well as for the affinity.
        question = ["env", "-u", "OMP_NUM_THREADS", program, *TRIFLE]
        self.greeting = parse_report(output_of(question, QUESTION_SECONDS))
        self.nodes = [Node(platform.node(), self.greeting["threads"])]
        self.was_busy = not self.simulated and busy_share() > 0.4
        self.board = text_of("/proc/device-tree/model")
        self.on_boards = "nanopi" in self.board.lower()

    def usual_ranks(self, quick: bool) -> tuple[int, ...]:
        most = 4 if quick else max(8, min(self.nodes[0].cores, MOST_RANKS))
        return tuple(sorted({2**power for power in range(most.bit_length())} | {most}))

    def require_room(self, point: Point) -> None:
        """Refuses a point that cannot run at all."""

    def nodes_for(self, ranks: int) -> int:
        return 1

    def is_crowded(self, ranks: int, threads: int) -> bool:
        return ranks * threads > self.nodes[0].cores

    def labels(self, point: Point) -> list[str]:
        return [CROWDED] if self.is_crowded(point.ranks, point.threads) else []

    def launcher(self, ranks: int) -> list[object]:
        """What goes before a program's path."""
        return [self.mpirun, "-n", ranks] if ranks > 1 else []

    def command(self, words: Sequence[object], ranks: int, threads: int) -> list[object]:
        """`words` start with one of Starling's commands, or with the path of a user's app."""
        program = [] if "/" in str(words[0]) else [self.program]
        return [*self.launcher(ranks), *program, *words, "--threads", threads]

    def describe(self) -> dict[str, Any]:
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return {
            "kind": self.kind,
            "board": self.board,
            "processor": first_match(r"^model name\s*:(.*)", text_of("/proc/cpuinfo")),
            "architecture": platform.machine(),
            "simd": self.greeting["simd"],
            "memory_gb": round(memory / 1e9, 1),
            "system": first_match(r'^PRETTY_NAME="(.*)"', text_of("/etc/os-release")),
            "was_busy": self.was_busy,
            "kernel": platform.release(),
            "nodes": [{"host": node.host, "cores": node.cores} for node in self.nodes],
        }


class Cluster(Machine):
    """The nodes of a host file that answer. This host is the first, and runs rank 0."""

    kind = "cluster"

    def __init__(self, program: Path, hosts: Path, ranks_per_node: int) -> None:
        super().__init__(program)
        self.hosts, self.ranks_per_node = hosts, ranks_per_node
        try:
            question = [program, "launch", f"--hosts={hosts}", "--list", "--json"]
            roll = parse_report(output_of(question, QUESTION_SECONDS))
        except RunFailed as failure:
            raise Refusal(f"--hosts: {failure}") from None
        self.nodes = [Node(node["host"], node["cores"]) for node in roll["nodes"]]
        self.absent = [f"{node['host']} ({node['reason']})" for node in roll.get("absent", [])]

    def usual_ranks(self, quick: bool) -> tuple[int, ...]:
        most = min(len(self.nodes), MOST_RANKS // self.ranks_per_node)
        counts = {2**power for power in range(most.bit_length())} | {most}
        counts |= set() if quick else set(range(1, min(most, 8) + 1))
        return tuple(count * self.ranks_per_node for count in sorted(counts))

    def require_room(self, point: Point) -> None:
        if (needed := self.nodes_for(point.ranks)) > len(self.nodes):
            absent = f", without {', '.join(self.absent)}" if self.absent else ""
            raise Refusal(
                f"{point.ranks} ranks need {needed} nodes, and {self.hosts} gives "
                f"{len(self.nodes)}{absent}; lower ranks, or raise ranks_per_node"
            )

    def nodes_for(self, ranks: int) -> int:
        return math.ceil(ranks / self.ranks_per_node)

    def is_crowded(self, ranks: int, threads: int) -> bool:
        cores = min(node.cores for node in self.nodes[: self.nodes_for(ranks)])
        return min(ranks, self.ranks_per_node) * threads > cores

    def launcher(self, ranks: int) -> list[object]:
        places = [f"--hosts={self.hosts}", "--ranks", ranks]
        places += ["--ranks-per-node", self.ranks_per_node]
        # A job that was saved or restarted on the way would not give a true time.
        return [self.program, "launch", *places, "--restarts", 0, "--no-checkpoint", "--"]

    def command(self, words: Sequence[object], ranks: int, threads: int) -> list[object]:
        return [*self.launcher(ranks), *words, "--threads", threads]


class Simulation(Machine):
    """Stacks of boards under SimGrid, with a rank on each node."""

    kind = "simulation"
    simulated = True

    def __init__(self, program: Path, sweep: Sweep) -> None:
        super().__init__(program)
        self.platform = ["--stack-size", str(sweep.stack.nodes), *sweep.simulate_options]
        try:
            trial = [program, "simulate", "--nodes", 1, *self.platform, "--", *TRIFLE]
            self.slowdown = parse_report(output_of(trial, QUESTION_SECONDS))["slowdown"]
        except RunFailed as failure:
            raise Refusal(f"cannot simulate: {failure}") from None

    def usual_ranks(self, quick: bool) -> tuple[int, ...]:
        return (1, 2, 4, 8) if quick else (1, 2, 4, 8, 16, 32)

    def require_room(self, point: Point) -> None:
        if point.threads > BOARD_CORES:
            raise Refusal(f"{point.experiment}: a simulated board has four cores; lower threads")
        if point.backend != "cpu":
            raise Refusal(f"{point.experiment}: only the backend cpu can be simulated")
        if point.problem.app.endswith(".py"):
            raise Refusal(
                f"{point.experiment}: a Python app cannot be simulated; "
                "sweep it on this machine, or on real nodes with --hosts"
            )

    def nodes_for(self, ranks: int) -> int:
        return ranks

    def labels(self, point: Point) -> list[str]:
        return [SIMULATED]

    def command(self, words: Sequence[object], ranks: int, threads: int) -> list[object]:
        boards = ["--nodes", ranks, "--threads", threads, *self.platform]
        # An own app's loops are timed. Each run would otherwise measure this machine again, and
        # add that noise to its times.
        is_timed = "/" in str(words[0])
        if is_timed and not any(w.startswith(("--slowdown", "--costs")) for w in self.platform):
            boards += ["--slowdown", self.slowdown]
        return [self.program, "simulate", *boards, "--", *words]

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"platform": " ".join(self.platform), "slowdown": self.slowdown}


def machine_for(program: Path, sweep: Sweep, hosts: Path | None) -> Machine:
    if sweep.simulate and hosts:
        raise Refusal("a simulated sweep runs on this machine alone; leave out --hosts")
    if sweep.simulate:
        return Simulation(program, sweep)
    return Cluster(program, hosts, sweep.ranks_per_node) if hosts else Machine(program)
