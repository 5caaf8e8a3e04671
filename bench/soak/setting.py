"""What a soak is given, and what it finds."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.soak.jobs import Job


@dataclass(frozen=True)
class Setting:
    program: Path
    folder: Path  # for the jobs' files
    trials: int = 100
    seed: int = 1
    clusters: int = 3  # side by side
    repeats: int = 3  # of what is timed
    scale: int = 8  # of the timed jobs
    patience: float | None = None  # launch's own, if None
    jobs: Sequence[str] = ()  # all, if empty
    mosaic: Path | None = None

    def chosen(self, jobs: list[Job]) -> list[Job]:
        return [job for job in jobs if not self.jobs or job.name in self.jobs]

    def log(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Result:
    what: str
    measured: str
    target: str
    holds: bool
    failures: Sequence[str] = ()
