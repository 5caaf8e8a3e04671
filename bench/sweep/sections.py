"""The report's account of one experiment."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from bench.sweep import charts
from bench.sweep.findings import axis_noun, curve_name, greatest_loss, headline, miscounts
from bench.sweep.markup import Html, picture, table, tag
from bench.sweep.plan import Stack
from bench.sweep.results import BOARDS, HYPOTHETICAL, Row, grouped
from bench.sweep.wording import counted, figure, seconds_text, size_text

T = TypeVar("T")
MOST_FIGURES = 6  # of one kind in an experiment; its table has every point


def in_figures(items: dict[str, T], each: int) -> Iterator[dict[str, T]]:
    listed = list(items.items())[: each * MOST_FIGURES]
    return (dict(listed[start:][:each]) for start in range(0, len(listed), each))


def curves_of(rows: list[Row], least_points: int = 2) -> charts.Curves:
    curves = grouped(sorted(rows, key=lambda row: row.x), lambda row: row.curve).values()
    return {curve_name(curve[0], rows): curve for curve in curves if len(curve) >= least_points}


def setting_text(row: Row) -> str:
    layout = f"{counted(row.ranks, 'rank')} × {counted(row.threads, 'thread')}"
    return ", ".join(filter(None, [size_text(row.app, row.size), layout]))


def chips(labels: Sequence[str]) -> Html:
    return Html("".join(tag("span", label, class_="chip") for label in labels))


def description(rows: list[Row]) -> Html:
    first = rows[0]
    sizes = dict.fromkeys(size_text(row.app, row.base_size) for row in rows)
    growing = "and growing" * (first.scaling == "weak")
    facts = ", ".join(
        filter(None, ["; ".join(sizes), growing, first.input and f"on {first.input}"])
    )
    checks = " and ".join(dict.fromkeys(row.checked_against for row in rows if row.checked_against))
    return tag(
        "p",
        tag("code", f"{first.app} {first.options}".strip()),
        f"{facts}. " * bool(facts) + f"Answers checked against {checks}." * bool(checks),
        class_="aside",
    )


def failures(rows: list[Row]) -> Iterator[Html]:
    failed = [row for row in rows if row.status not in ("ok", "not run")]
    if failed:
        cells = [(r.program, setting_text(r), r.backend, r.status, r.message) for r in failed]
        listed = table(("Program", "Point", "Backend", "Outcome", "Cause"), cells, range(0))
        yield tag("div", tag("h3", "Points that gave no time"), listed, class_="failures")


def scaling(own: list[Row]) -> Iterator[Html]:
    if not (curves := curves_of(own)):
        return
    noun = axis_noun(max(own, key=lambda row: row.x))
    if own[0].scaling == "weak":
        yield tag("h3", f"Weak scaling: more {noun}s, and as much more work")
        yield tag("p", f"Each {noun} has the same work throughout, so ideally the time stays flat.")
    else:
        yield tag("h3", f"Strong scaling: more {noun}s, and the same work")
        yield tag("p", f"Ideally, twice the {noun}s take half the time.")
    for some in in_figures(curves, len(charts.COLORS)):
        yield picture(charts.scaling(some), f"Time, speed-up and efficiency: {headline(own)}")


def time_split(own: list[Row]) -> Iterator[Html]:
    if split := [row for row in own if sum(row.phases.values()) > 0]:
        yield tag("h3", "Where the time goes")
        scope = "A bar is the whole run with its input and output, averaged over the ranks."
        yield tag("p", f"{scope} {greatest_loss(split)}")
        if curves_of(split):
            figures = map(charts.time_split, in_figures(curves_of(split, 1), 6))
            yield from (picture(svg, greatest_loss(split)) for svg in figures)
            return
        for some in in_figures(curves_of(split, 1), 24):
            panel = {"": [row for curve in some.values() for row in curve]}
            svg = charts.time_split(panel, lambda row: curve_name(row, split))
            yield picture(svg, greatest_loss(split))


def contender(row: Row, several_backends: bool) -> str:
    return f"{row.program}, {row.backend}" if several_backends and not row.is_peer else row.program


def side_by_side(timed: list[Row]) -> Iterator[Html]:
    """Backends and peers at the points that they share, or every point if there is no curve."""
    groups = grouped(sorted(timed, key=lambda row: row.is_peer), setting_text)
    has_curves = bool(curves_of([row for row in timed if not row.is_peer]))
    groups = {name: rows for name, rows in groups.items() if len(rows) > 1 or not has_curves}
    if not groups:
        return
    yield tag("h3", "Side by side")
    peers = {row.program: row.device for row in timed if row.is_peer}
    if peers:
        names = ", ".join(f"{name} {version}".strip() for name, version in peers.items())
        sentences = [f"Timed on the same job, in turns with Starling: {names}.", *miscounts(timed)]
        yield tag("p", " ".join(sentences))
    several = len({row.backend for row in timed}) > 1
    named = {
        name: [(contender(row, several), row) for row in rows] for name, rows in groups.items()
    }
    for some in in_figures(named, 8):
        yield picture(charts.side_by_side(some), "The speed of each program and backend")


def more_stacks(curves: charts.Curves, stack: Stack) -> Iterator[Sequence[str]]:
    for name, curve in curves.items():
        whole = [row for row in curve if row.boards % stack.nodes == 0]
        if len({row.boards for row in whole}) < 2:
            continue
        for row in whole:
            count = row.boards // stack.nodes
            yield (
                name,
                str(count),
                f"${count * stack.dollars:,.0f}",
                f"{count * stack.watts:,g} W",
                seconds_text(row.seconds or 0),
                f"{(row.rate or 0) / (whole[0].rate or 1):.2f}×",
                figure(row.work_per_joule or 0),
                figure(row.rate_per_dollar or 0),
                chips(row.labels),
            )


def economy(own: list[Row], stack: Stack) -> Iterator[Html]:
    priced = [row for row in own if row.cost_basis]
    if not priced:
        return
    basis, unit = priced[0].cost_basis, priced[0].unit
    stated = f"{stack.watts:g} W and ${stack.dollars:g} for {counted(stack.nodes, 'board')}"
    caveat = {
        BOARDS: "",
        HYPOTHETICAL: "This run was not on boards. Each rank is charged as one board though it ran "
        "at this machine's speed, so the figures compare only with each other.",
    }.get(basis, "The speeds are simulated.")
    yield tag("h3", "Work per joule and per dollar")
    yield tag("p", f"From a stack's stated figures, {stated}; no power was measured. {caveat}")
    note = f"stated: {stated}" + " · not run on boards" * (basis == HYPOTHETICAL)
    curves = curves_of(priced, 1)
    if not curves_of(priced):
        cells = [
            (
                name,
                figure(row.work_per_joule or 0),
                figure(row.rate_per_dollar or 0),
                chips(row.labels),
            )
            for name, (row,) in curves.items()
        ]
        yield table(("", f"{unit}/J", f"{unit}/s per $", ""), cells, range(1, 3))
        return
    for some in in_figures(curves, len(charts.COLORS)):
        yield picture(charts.economy(some, note), "Work per joule, and speed per dollar")
    if basis != HYPOTHETICAL and (lines := list(more_stacks(curves, stack))):
        yield tag("h3", "What another stack buys")
        heads = ("Stacks", "Price", "Power", "Time", "Speed", f"{unit}/J", f"{unit}/s per $")
        yield table(("", *heads, ""), lines, range(1, 8))


def every_point(rows: list[Row]) -> Html:
    def cells(row: Row) -> Sequence[str]:
        figures = [""] * 5
        if row.times:
            figures = [
                seconds_text(row.seconds or 0),
                f"{seconds_text(min(row.times))} – {seconds_text(max(row.times))}",
                figure(row.rate or 0),
                f"{row.speedup:.2f}×",
                f"{row.efficiency:.0%}",
            ]
        setting = (row.program, row.size, row.backend, str(row.ranks), str(row.threads))
        notes = chips([row.status] * (row.status != "ok") + row.labels)
        return (*setting, *figures, tag("code", row.answer) if row.answer else "", notes)

    heads = ("Program", "Size", "Backend", "Ranks", "Threads", "Time", "Range", f"{rows[0].unit}/s")
    listed = table((*heads, "Speed-up", "Efficiency", "Answer", ""), map(cells, rows), range(3, 10))
    return tag("details", tag("summary", f"Table of {counted(len(rows), 'point')}"), listed)


def experiment(rows: list[Row], stack: Stack) -> Iterator[Html]:
    timed = [row for row in rows if row.times]
    own = [row for row in timed if not row.is_peer]
    yield tag("h2", rows[0].experiment)
    yield description(rows)
    yield from failures(rows)
    yield from scaling(own)
    yield from time_split(own)
    yield from side_by_side(timed)
    yield from economy(own, stack)
    if len(curves_of(own, 1)) > MOST_FIGURES * len(charts.COLORS):
        yield tag("p", "There are too many curves to draw them all. The table has every point.")
    yield every_point(sorted(rows, key=lambda row: row.is_peer))
