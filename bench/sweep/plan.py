"""What a sweep measures: plain values, which know nothing of files or processes."""

from dataclasses import dataclass

Size = tuple[int, ...]
STARLING = "Starling"
MOST_RANKS = 256


@dataclass(frozen=True)
class Stack:
    """The stated figures of a stack of boards. Nothing here is measured."""

    nodes: int = 4
    watts: float = 40
    dollars: float = 233


@dataclass(frozen=True)
class Problem:
    """All that decides the answer, and so all that points may share an input and a check by."""

    app: str
    size: Size
    options: tuple[str, ...] = ()
    seed: int = 1
    input: str = ""
    samples: int = 0
    answer: str = ""
    expect: float | None = None
    tolerance: float = 1e-9
    work_exponent: float = 1  # of a user's app: its work is the size to this power


@dataclass(frozen=True)
class Experiment:
    """One app over a grid. Its problems differ only in size."""

    name: str
    problems: tuple[Problem, ...]
    ranks: tuple[int, ...]  # empty for as many as the machine suggests
    threads: tuple[int, ...]
    backends: tuple[str, ...]
    weak: bool
    peers: bool


@dataclass(frozen=True)
class Sweep:
    title: str
    experiments: tuple[Experiment, ...]
    repeats: int
    warmup: int
    timeout: float
    ranks_per_node: int
    simulate: bool
    simulate_options: tuple[str, ...]
    quick: bool
    stack: Stack

    def warmup_of(self, point: "Point") -> int:
        """Some peers take many seconds to load, which a quick sweep cannot spare."""
        return 0 if self.quick and point.is_peer else self.warmup


@dataclass(frozen=True)
class Point:
    """One setting, which is run several times. `program` is Starling or the name of a peer."""

    experiment: str
    weak: bool
    axis: str  # "ranks" or "threads": what a curve of this experiment runs along
    base_size: Size  # before weak scaling grew it
    problem: Problem
    ranks: int
    threads: int
    backend: str
    program: str = STARLING

    @property
    def is_peer(self) -> bool:
        return self.program != STARLING
