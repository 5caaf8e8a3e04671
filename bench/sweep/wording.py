"""Numbers and settings as a person reads them."""

import math
from collections.abc import Iterable
from pathlib import Path

from bench.sweep.plan import Point
from bench.sweep.workloads import workload_of


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def figure(value: float) -> str:
    """Three significant digits, with no exponent in the range that people read without one."""
    if not 1e-5 <= abs(value) < 1e9:
        return f"{value:.3g}"
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.{max(0, 2 - math.floor(math.log10(abs(rounded))))}f}"


def seconds_text(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{figure(seconds)} s"
    return f"{figure(seconds * 1e3)} ms" if seconds >= 0.9995e-3 else f"{figure(seconds * 1e6)} µs"


def noted(labels: Iterable[str]) -> str:
    text = ", ".join(dict.fromkeys(labels))
    return text and f" ({text})"


def size_text(app: str, size: str) -> str:
    form = workload_of(app).size_phrase
    return form.format(size.replace("x", " × ").replace(",", ", ")) if size else ""


def point_text(point: Point) -> str:
    app = point.problem.app
    parts = [
        point.experiment,
        point.program * point.is_peer,
        size_text(app, workload_of(app).size_text(point.problem.size)),
        Path(point.problem.input).name,
        f"{counted(point.ranks, 'rank')} × {counted(point.threads, 'thread')}",
        point.backend * (point.backend != "cpu"),
    ]
    return ", ".join(filter(None, parts))
