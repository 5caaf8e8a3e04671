"""The report's figures, drawn by Matplotlib as SVG, large enough to project."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator, PercentFormatter

from bench.sweep.findings import axis_noun
from bench.sweep.labels import CROWDED, MODELLED, SIMULATED, SOFTWARE_GPU
from bench.sweep.results import PHASES, Row
from bench.sweep.wording import figure, seconds_text

Axes = Any
Curves = dict[str, list[Row]]  # by name, each in ascending x
Spread = tuple[float, float, float]  # the value, its least and its greatest

WIDTH = 12
INK, GREY, LIGHT = "#1d2733", "#8a94a0", "#e4e8ec"
# Okabe and Ito's colours, which stay apart for colour-blind readers. Markers differ too.
COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "osD^vP"
PHASE_STYLES = {
    "read": ("Reading", "#009e73"),
    "compute": ("Computing", "#0072b2"),
    "communicate": ("Communicating", "#e69f00"),
    "wait": ("Waiting", "#d55e00"),
    "write": ("Writing", "#cc79a7"),
}

matplotlib.rcParams.update(
    {
        "font.size": 12.5,
        "text.color": INK,
        "text.parse_math": False,  # a $ in a user's name for something is a dollar
        "axes.titlesize": 14,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.titlepad": 10,
        "axes.edgecolor": GREY,
        "axes.axisbelow": True,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": LIGHT,
        "legend.frameon": False,
        "svg.hashsalt": "starling",
    }
)


def short(text: str, most: int = 44) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def as_svg(drawing: Figure, legend: Sequence[Any], rows: Sequence[Row], note: str = "") -> str:
    """Stamps the figure with what its times are not, so that it stays honest on a slide."""
    labels = {label for row in rows for label in row.labels}
    notes = [label for label in (SIMULATED, MODELLED, SOFTWARE_GPU) if label in labels]
    height = drawing.get_figheight()
    lengths = [len(entry.get_label()) + 7 for entry in legend] or [1]
    columns = len(lengths) if sum(lengths) <= 118 else 118 // max(lengths)
    below, above = 0.32 * math.ceil(len(legend) / columns), 0.35 * bool(notes or note)
    drawing.set_figheight(total := height + below + above)
    drawing.set_layout_engine(
        "constrained", rect=(0, below / total, 1, height / total), wspace=0.05, hspace=0.08
    )
    if legend:
        drawing.legend(handles=legend, loc="lower center", ncols=columns, borderaxespad=0)
    stamp = " · ".join(filter(None, [*notes, note]))
    drawing.text(0.995, 0.995, stamp[:1].upper() + stamp[1:], ha="right", va="top", color="#9a4a00")
    text = io.StringIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing.savefig(text, format="svg", metadata={"Date": None})
    return text.getvalue()


def all_of(curves: Curves) -> list[Row]:
    return [row for curve in curves.values() for row in curve]


def crowding_note(rows: list[Row]) -> str:
    return "* more threads than cores" * any(CROWDED in row.labels for row in rows)


def x_label(rows: list[Row]) -> str:
    return axis_noun(max(rows, key=lambda row: row.x)).capitalize() + "s"


def use_log_scale(axis: Any, values: list[int]) -> None:
    """Doublings are evenly spaced, with a tick for each value that has room."""
    getattr(axis.axes, f"set_{axis.axis_name}scale")("log")
    ticks = values[:1]
    for value in values[1:]:
        if math.log(value / ticks[-1]) > 0.045 * len(str(value)) * math.log(values[-1] / values[0]):
            ticks.append(value)
    axis.set_ticks(ticks, list(map(str, ticks)))
    axis.set_minor_locator(NullLocator())


def use_log_values(axes: Axes, text: Callable[[float], str]) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    steps = (1,) if high > 300 * low else (1, 2, 5)
    axes.yaxis.set_major_locator(LogLocator(subs=steps))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: text(value)))


def tick_seconds(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 or seconds == 0 else (1e3, "ms")
    return f"{seconds * scale:g} {unit}"


def draw_curves(axes: Axes, title: str, curves: Curves, spread: Callable[[Row], Spread]) -> None:
    for curve, color, marker in zip(curves.values(), COLORS, MARKERS):
        xs, (values, lows, highs) = [row.x for row in curve], zip(*map(spread, curve))
        axes.fill_between(xs, lows, highs, color=color, alpha=0.15, linewidth=0)
        axes.vlines(xs, lows, highs, color=color, linewidth=1.2)
        axes.plot(xs, values, color=color, linewidth=2.2)
        fills = ["white" if CROWDED in row.labels else color for row in curve]
        axes.scatter(xs, values, 64, fills, marker, edgecolors=color, linewidths=2, zorder=3)
    rows = all_of(curves)
    use_log_scale(axes.xaxis, sorted({row.x for row in rows}))
    axes.set(title=title, xlabel=x_label(rows))
    axes.grid(True)


def curve_legend(curves: Curves) -> list[Any]:
    entries = [
        Line2D([], [], color=color, marker=marker, markersize=8, linewidth=2.2, label=short(name))
        for name, color, marker in zip(curves, COLORS, MARKERS)
    ]
    if any(CROWDED in row.labels for row in all_of(curves)):
        hollow = {"markerfacecolor": "white", "markeredgewidth": 2, "markersize": 8}
        label = "more threads than cores"
        entries.append(Line2D([], [], color=GREY, marker="o", linestyle="", label=label, **hollow))
    return entries


def around(value: float | None, row: Row) -> Spread:
    """A figure that is proportional to speed, at the median, slowest and fastest repeats."""
    work = (value or 0) * (row.seconds or 0)
    return value or 0, work / max(row.times), work / min(row.times)


def scaling(curves: Curves) -> str:
    rows = all_of(curves)
    weak, xs = rows[0].scaling == "weak", sorted({row.x for row in rows})
    drawing = Figure((WIDTH, 4))
    time, speedup, efficiency = drawing.subplots(1, 3)
    ideal = {"color": GREY, "linestyle": "--", "linewidth": 1.6, "zorder": 1}

    title = "Time" if any(MODELLED in row.labels for row in rows) else f"Time of {rows[0].timed}"
    draw_curves(time, title, curves, lambda row: (row.seconds or 0, min(row.times), max(row.times)))
    if max(max(row.times) for row in rows) > 8 * min(min(row.times) for row in rows):
        use_log_values(time, tick_seconds)
    else:
        time.set_ylim(bottom=0)
        time.yaxis.set_major_formatter(FuncFormatter(lambda value, _: tick_seconds(value)))

    title = "Scaled speed-up" if weak else "Speed-up"
    draw_curves(speedup, title, curves, lambda row: around(row.speedup, row))
    for start in {curve[0].x for curve in curves.values()}:
        speedup.plot([start, xs[-1]], [1, xs[-1] / start], **ideal)
    use_log_values(speedup, lambda value: f"{value:g}×")
    if (span := speedup.get_ylim())[1] < 600 * span[0]:
        speedup.yaxis.set_major_locator(LogLocator(2, numticks=12))

    draw_curves(efficiency, "Efficiency", curves, lambda row: around(row.efficiency, row))
    efficiency.axhline(1, **ideal)
    efficiency.set_ylim(0, max(1.1, efficiency.get_ylim()[1]))
    efficiency.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return as_svg(drawing, [*curve_legend(curves), Line2D([], [], label="ideal", **ideal)], rows)


def time_split(curves: Curves, name_of: Callable[[Row], str] | None = None) -> str:
    """A panel for each curve, with a bar for each point that is as long as its whole run."""
    across = 2 if len(curves) == 4 else min(3, len(curves))
    down, most_bars = math.ceil(len(curves) / across), max(map(len, curves.values()))
    drawing = Figure((WIDTH, down * (0.75 + 0.42 * most_bars)))
    for place, (name, curve) in enumerate(curves.items(), 1):
        axes = drawing.add_subplot(down, across, place)
        ends, places = [0.0] * len(curve), range(len(curve))
        for phase in PHASES:
            widths = [row.phases.get(phase, 0) for row in curve]
            bars = axes.barh(places, widths, 0.72, ends, color=PHASE_STYLES[phase][1])
            ends = [end + width for end, width in zip(ends, widths)]
        axes.bar_label(bars, list(map(seconds_text, ends)), padding=5)
        names = [short(name_of(row)) if name_of else str(row.x) for row in curve]
        axes.set_yticks(places, [n + "*" * (CROWDED in r.labels) for n, r in zip(names, curve)])
        axes.set_ylabel("" if name_of else x_label(all_of(curves)))
        axes.set(title=short(name, 96 // across), xticks=[])
        axes.set(xlim=(0, max(ends) * (1 + 0.11 * across)), ylim=(most_bars - 0.5, -0.5))
        axes.spines["bottom"].set_visible(False)
    legend = [Patch(color=color, label=name) for name, color in PHASE_STYLES.values()]
    return as_svg(drawing, legend, all_of(curves), crowding_note(all_of(curves)))


def side_by_side(groups: dict[str, list[tuple[str, Row]]]) -> str:
    """The speeds of each group's contenders. Starling is in colour, and the peers are grey."""
    rows = [row for group in groups.values() for _, row in group]
    drawing = Figure((WIDTH, 0.7 + 0.3 * len(rows) + 0.42 * len(groups)))
    axes, y, places, names = drawing.subplots(), 0.0, [], []
    backends = list(dict.fromkeys(row.backend for row in rows))
    for title, group in groups.items():
        axes.annotate(title, (0, y), (6, 0), textcoords="offset points", va="center", weight="bold")
        for name, row in group:
            y += 1
            rate, low, high = around(row.rate, row)
            color = GREY if row.is_peer else COLORS[backends.index(row.backend) % len(COLORS)]
            axes.barh(y, rate, 0.74, color=color, hatch="//" * (MODELLED in row.labels), ec="white")
            axes.hlines(y, low, high, color=INK, linewidth=1.4)
            text = " ".join([figure(rate), *(f"({label})" for label in row.labels)])
            axes.annotate(text, (high, y), (6, 0), textcoords="offset points", va="center")
            places.append(y)
            names.append(short(name))
        y += 1.4
    most = max(around(row.rate, row)[2] for row in rows)
    axes.set_yticks(places, names)
    axes.set(ylim=(y - 0.7, -0.7), xlim=(0, most * (1.4 if any(r.labels for r in rows) else 1.1)))
    axes.set_xlabel(f"{rows[0].unit}/s; longer is faster")
    axes.xaxis.set_major_locator(MaxNLocator(8))
    return as_svg(drawing, [], rows)


def economy(curves: Curves, note: str) -> str:
    rows = all_of(curves)
    drawing = Figure((WIDTH, 3.6))
    energy, money = drawing.subplots(1, 2)
    unit = rows[0].unit
    draw_curves(energy, f"{unit} per joule", curves, lambda r: around(r.work_per_joule, r))
    draw_curves(money, f"{unit}/s per dollar", curves, lambda r: around(r.rate_per_dollar, r))
    for axes in (energy, money):
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.6g}"))
    return as_svg(drawing, curve_legend(curves), rows, note)


def comparison(pairs: dict[str, tuple[Row, Row]]) -> str:
    """Each point's speed in this run over its speed in the other, with the repeats' extremes."""
    drawing = Figure((WIDTH, 0.9 + 0.32 * len(pairs)))
    axes = drawing.subplots()
    for y, (now, then) in enumerate(pairs.values()):
        ratio = (then.seconds or 0) / (now.seconds or 1)
        low, high = min(then.times) / max(now.times), max(then.times) / min(now.times)
        color = COLORS[0] if low > 1 else COLORS[1] if high < 1 else GREY
        axes.hlines(y, low, high, color=color, linewidth=2.2)
        axes.scatter(ratio, y, 64, color, zorder=3)
    axes.axvline(1, color=INK, linewidth=1)
    axes.set_yticks(range(len(pairs)), [short(name, 64) for name in pairs])
    axes.set_xscale("log")
    reach = max(2.1, 1 / axes.get_xlim()[0], axes.get_xlim()[1])
    axes.set(xlim=(1 / reach, reach), ylim=(len(pairs) - 0.4, -0.6))
    axes.xaxis.set_major_locator(LogLocator(2 if reach < 20 else 10))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
    axes.set_xlabel("Speed in this run over speed in the other")
    axes.grid(True)
    styles = {"faster": COLORS[0], "slower": COLORS[1], "the repeats overlap": GREY}
    legend = [Line2D([], [], color=color, marker="o", label=name) for name, color in styles.items()]
    rows = [row for pair in pairs.values() for row in pair]
    return as_svg(drawing, legend, rows, crowding_note(rows))
