"""What every comparison needs: the programs, a clock, and a row of the table."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# Data from outside the project, which may be absent.
SHARED = Path(os.environ.get("STARLING_SHARED", ROOT.parent / "shared"))
Word = str | int | float | Path
Command = Sequence[Word]


@dataclass(frozen=True)
class Row:
    """One comparison: what was measured, both figures with their units, and the outcome."""

    what: str
    starling: str
    peer: str
    result: str


@dataclass(frozen=True)
class Bench:
    build: Path  # holds starling and peers/
    data: Path  # keeps generated inputs between runs
    conda: Path  # the environment with the peers that Debian lacks
    repeats: int
    # Of each median since the last row: the range of its runs, as a fraction of it.
    spreads: list[float] = field(default_factory=list)

    def starling(self, *arguments: Word, ranks: int = 1) -> list[Word]:
        return [*mpirun(ranks), self.build / "starling", *arguments]

    def report(self, *arguments: Word, ranks: int = 1, cores: int = 0) -> dict[str, Any]:
        text = output_of([*on_cores(cores), *self.starling(*arguments, "--json", ranks=ranks)])
        return dict(json.loads(text))

    def median(self, runs: Iterable[float]) -> float:
        figures = list(runs)
        middle = statistics.median(figures)
        if len(figures) > 1:
            self.spreads.append((max(figures) - min(figures)) / middle)
        return middle

    def side_by_side(self, *sides: Callable[[], float]) -> list[float]:
        """The median of each side's figures. The sides take turns, so they share any noise."""
        rounds = [[side() for side in sides] for _ in range(self.repeats)]
        return [self.median(figures) for figures in zip(*rounds)]


def mpirun(ranks: int) -> list[Word]:
    return ["mpirun", "-n", ranks] if ranks > 1 else []


def on_cores(count: int) -> list[Word]:
    """A prefix that holds a command to the first `count` cores, or to none for 0."""
    cores = sorted(os.sched_getaffinity(0))[:count]
    return ["taskset", "-c", ",".join(map(str, cores))] if cores else []


def output_of(command: Command, environment: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    variables = {**os.environ, **(environment or {})}
    return subprocess.check_output(words, env=variables, text=True)


def seconds_of(command: Command, environment: Mapping[str, str] | None = None) -> float:
    """The time of the whole process."""
    started = time.perf_counter()
    output_of(command, environment)
    return time.perf_counter() - started


def peak_bytes_of(command: Command) -> int:
    """The largest resident size of any of the command's processes."""
    with tempfile.NamedTemporaryFile("r") as kibibytes:
        output_of(["/usr/bin/time", "--format", "%M", "--output", kibibytes.name, *command])
        return int(kibibytes.read()) * 1024
