"""Tells how far a sweep is: a line for each finished point, and a bar where a person watches."""

import shutil
import sys
import time
from collections import Counter, defaultdict
from statistics import fmean

from bench.sweep.plan import Point


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


class Progress:
    def __init__(self, runs: dict[Point, int], quiet: bool) -> None:
        self.left = Counter(runs)
        self.total = self.left.total()
        self.quiet = quiet
        self.watched = sys.stderr.isatty() and not quiet
        self.latest: dict[Point, float] = {}
        self.doing, self.since = "", time.monotonic()

    def seconds_left(self) -> float | None:
        """A point that has not run yet is taken to be like the others of its experiment."""
        if not self.latest:
            return None
        alike = defaultdict(list)
        for point, seconds in self.latest.items():
            alike[point.experiment].append(seconds)
        usual = {name: fmean(times) for name, times in alike.items()}
        overall = fmean(usual.values())
        return sum(
            count * self.latest.get(point, usual.get(point.experiment, overall))
            for point, count in self.left.items()
        )

    def state(self, spent: float = 0) -> str:
        share, seconds = 1 - self.left.total() / max(1, self.total), self.seconds_left()
        known = seconds is not None and share < 1
        return f"{share:4.0%}" + f", {duration_text((seconds or 0) - spent)} left" * known

    def start(self, doing: str) -> None:
        self.doing, self.since = doing, time.monotonic()
        self.draw()

    def finish(self, point: Point, wall_seconds: float | None) -> None:
        """Without a time the point has failed, and its other runs are dropped."""
        if wall_seconds is None:
            self.left[point] = 0
        else:
            self.left[point] -= 1
            self.latest[point] = wall_seconds

    def draw(self) -> None:
        if self.watched:
            filled = 20 - 20 * self.left.total() // max(1, self.total)
            line = (
                f"[{'#' * filled:-<20}] {self.state(time.monotonic() - self.since)}  {self.doing}"
            )
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{line[:width]}\033[K", end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        if self.watched:
            print("\r\033[K", end="", file=sys.stderr, flush=True)

    def tell(self, line: str) -> None:
        self.clear()
        if not self.quiet:
            print(line if self.watched else f"[{self.state()}] {line}", file=sys.stderr, flush=True)
