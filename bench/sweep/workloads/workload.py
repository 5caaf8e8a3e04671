"""What a sweep needs to know of an app."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from bench.sweep.errors import WrongAnswer
from bench.sweep.plan import Problem, Size

Report = dict[str, Any]  # what a run prints with --json
RunStarling = Callable[[Sequence[object]], Report]

SET_BY_THE_SWEEP = ("backend", "threads", "seed", "json", "quiet", "help", "version", "checkpoint")


class Workload(ABC):
    """One problem of one app, with a folder for its input and for the latest run's output."""

    title: ClassVar[str]
    timed: ClassVar[str] = "the whole job"
    unit: ClassVar[str]  # of work
    settings: ClassVar[tuple[str, ...]] = ()  # the keys of a sweep file that only some apps take
    reserved: ClassVar[tuple[str, ...]] = ()  # the options that `arguments` gives, or depends on
    size_phrase: ClassVar[str] = "size {}"
    size_form: ClassVar[str]
    size_lengths: ClassVar[range] = range(1, 2)
    size_range: ClassVar[range]
    separator: ClassVar[str] = "x"

    def __init__(self, problem: Problem, folder: Path) -> None:
        self.problem = problem
        self.folder = folder

    @classmethod
    def parse_size(cls, value: object) -> Size:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        parts = re.split(rf"\s*[xX×{cls.separator}]\s*", str(value).strip())
        size = tuple(int(part) if re.fullmatch(r"[0-9]{1,15}", part) else 0 for part in parts)
        if len(size) not in cls.size_lengths or any(n not in cls.size_range for n in size):
            limits = f"each number from {cls.size_range[0]} to {cls.size_range[-1]}"
            raise ValueError(f"{str(value)[:40]!r} is not {cls.size_form}, with {limits}")
        return size

    @classmethod
    def size_text(cls, size: Size) -> str:
        return cls.separator.join(map(str, size))

    @classmethod
    def permit(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        for word in options:
            name = word.partition("=")[0]
            if name.startswith("--") and name[2:] in SET_BY_THE_SWEEP + cls.reserved:
                raise ValueError(f"{name} is the sweep's to set; leave it out")
        return options

    @classmethod
    def conflict(cls, problem: Problem) -> str:
        """Why the settings do not go together, if they do not."""
        return ""

    @classmethod
    @abstractmethod
    def usual_size(cls, problem: Problem) -> Size:
        """The size of an experiment that states none."""

    @classmethod
    @abstractmethod
    def grow(cls, size: Size, factor: float) -> Size:
        """The size that takes about `factor` times the work."""

    def option(self, name: str, default: str = "") -> str:
        words = [part for word in self.problem.options for part in word.split("=", 1)]
        return dict(zip(words, words[1:])).get(f"--{name}", default)

    @property
    def output(self) -> Path:
        """Where a run writes its answer. It is removed before each run."""
        return self.folder / "output"

    def source(self) -> str:
        """What the input is, where the size alone does not say."""
        return ""

    def prepare(self, starling: RunStarling) -> None:
        """Makes the input."""

    @abstractmethod
    def arguments(self) -> list[object]:
        """The command, less the user's options and those that all apps share."""

    def command(self) -> list[object]:
        return [*self.arguments(), *self.problem.options]

    def seconds(self, report: Report) -> float:
        return float(report["seconds"])

    def passes(self, report: Report) -> int:
        """How many times one run does what is timed."""
        return 1

    @abstractmethod
    def work(self, report: Report) -> float:
        """What is done in the time, in `unit`."""

    def answer(self, report: Report) -> str:
        """A short text that two runs share only if their results are the same."""
        with self.output.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:12]

    def agree(self, first: str, second: str) -> bool:
        return first == second

    @abstractmethod
    def check(self, report: Report, backend: str) -> str:
        """Raises WrongAnswer, or names what the answer agrees with: "" if nothing can tell."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise WrongAnswer(otherwise)
