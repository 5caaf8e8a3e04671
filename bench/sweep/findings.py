"""What the rows of an experiment show, in a few sentences."""

from collections.abc import Iterator
from pathlib import Path

from bench.sweep.labels import CROWDED
from bench.sweep.results import Results, Row, grouped
from bench.sweep.wording import counted, figure, noted, seconds_text, size_text

LOSSES = {"read": "reading", "communicate": "communicating", "wait": "waiting", "write": "writing"}


def axis_noun(row: Row) -> str:
    """Ranks are called nodes where each had a node of its own."""
    if row.axis == "threads":
        return "thread"
    return "node" if row.nodes == row.ranks > 1 else "rank"


def curve_name(row: Row, rows: list[Row]) -> str:
    """Tells the row's curve from the others of its experiment."""
    other = counted(row.curve[-1], "thread" if row.axis == "ranks" else "rank")
    size = size_text(row.app, row.base_size)
    start = f"from {size}" if row.scaling == "weak" else size
    names = (row.program, start, row.backend, other)
    varied = [len({each.curve[part] for each in rows}) > 1 for part in range(1, 5)]
    varied[2] &= not row.is_peer
    name = ", ".join(name for name, varies in zip(names, varied) if varies)
    return name or (size and start) or row.input or Path(row.app).name


def best_scaling(rows: list[Row]) -> Row | None:
    """The greatest speed-up past a curve's start. Points with enough cores come first, and
    of those the ones that need no other label."""
    curves = grouped((r for r in rows if r.times and not r.is_peer), lambda row: row.curve).values()
    grown = [row for curve in curves for row in curve if row.x > min(each.x for each in curve)]
    if not grown:
        return None
    return max(grown, key=lambda row: (CROWDED not in row.labels, -len(row.labels), row.speedup))


def growth(best: Row, rows: list[Row]) -> str:
    start = min(row.x for row in rows if row.curve == best.curve)
    return f"on {counted(best.x, axis_noun(best))} against {start}"


def fastest(rows: list[Row]) -> Row:
    """Points whose times need no label come first."""
    return max(rows, key=lambda row: (not row.labels, row.rate))


def headline(rows: list[Row]) -> str:
    own = [row for row in rows if row.times and not row.is_peer]
    if not own:
        return "no point gave a time"
    best = best_scaling(rows)
    if not best:
        best = fastest(own)
        speed = f"{seconds_text(best.seconds or 0)} for {best.timed}"
        speed += f", {figure(best.rate or 0)} {best.unit}/s"
        return f"{speed}, {curve_name(best, own)}{noted(best.labels)}"
    return (
        f"{best.speedup:.2f}× {growth(best, own)}, "
        f"{best.efficiency:.0%} efficient; {curve_name(best, own)}{noted(best.labels)}"
    )


def headlines(results: Results) -> Iterator[str]:
    for name, rows in grouped(results.points, lambda row: row.experiment).items():
        yield f"{name}: {headline(rows)}"


def greatest_loss(rows: list[Row]) -> str:
    """What takes most of the time that is not computing, at the widest point with enough cores."""
    split = [row for row in rows if sum(row.phases.values()) > 0]
    row = max(split, key=lambda row: (CROWDED not in row.labels, row.x, row.work))
    total = sum(row.phases.values())
    phase = max(LOSSES, key=lambda name: row.phases.get(name, 0))
    return (
        f"On {counted(row.x, axis_noun(row))} ({curve_name(row, split)}), computing takes "
        f"{row.phases.get('compute', 0) / total:.0%} of the run. The largest other part is "
        f"{LOSSES[phase]}, at {row.phases.get(phase, 0) / total:.0%}."
    )


def miscounts(rows: list[Row]) -> Iterator[str]:
    """Where a peer's count is not the one that was checked."""
    right = {r.setting: r.answer for r in rows if not r.is_peer and r.answer.isdecimal()}
    counting = (r for r in rows if r.is_peer and r.answer.isdecimal() and r.setting in right)
    for peer, points in grouped(counting, lambda row: row.program).items():
        worst = max(points, key=lambda row: abs(int(row.answer) - int(right[row.setting])))
        count, true_count = int(worst.answer), int(right[worst.setting])
        if count != true_count:
            yield (
                f"{peer} counts {count:,} pixels on {counted(worst.ranks, 'rank')}, where the "
                f"right count is {true_count:,}: its slices have no halo."
            )
