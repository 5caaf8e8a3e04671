"""report.html: one file with no script, which needs nothing from any other."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bench.sweep import charts, sections
from bench.sweep.findings import best_scaling, curve_name, fastest, growth
from bench.sweep.labels import CROWDED, MEANINGS
from bench.sweep.markup import Html, definitions, picture, table, tag
from bench.sweep.results import BOARDS, Results, Row, grouped
from bench.sweep.sections import chips, setting_text
from bench.sweep.wording import counted, figure, seconds_text

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
TERMS = {
    "Time": "The median of the repeats, by the program's own clock, which leaves out its start. "
    "Bands and whiskers reach the fastest and slowest repeats.",
    "Speed-up": "The work done in a second, over that at the first point of the same curve.",
    "Efficiency": "The speed-up, over the factor by which the ranks or threads grew. "
    "At 100%, nothing is lost to sharing out the work.",
    "Waiting": "A rank is idle until a message starts to arrive. Communicating is the rest of it.",
}


def nodes_of(results: Results) -> list[tuple[str, object]]:
    nodes = results.machine.get("nodes")
    listed = [node for node in nodes if isinstance(node, dict)] if isinstance(nodes, list) else []
    return [(str(node.get("host")), node.get("cores")) for node in listed]


def place(results: Results) -> str:
    machine, nodes = results.machine, nodes_of(results)
    name = machine.get("board") or machine.get("processor") or machine.get("architecture")
    if results.simulated:
        board = re.search(r"--board[ =](\S+)", str(machine.get("platform")))
        return f"simulated stacks of {Path(board[1]).stem if board else 'NanoPi'} boards"
    if len(nodes) == 1:
        return f"one machine with {nodes[0][1]} core{'s' * (nodes[0][1] != 1)} ({name})"
    return f"{counted(len(nodes), 'node')} (the first: {name})"


def caution(results: Results) -> Iterator[Html]:
    sentences = []
    if results.simulated:
        sentences.append(
            "Every time here is simulated, from modelled costs of the work. No board was timed."
        )
    elif not any(row.cost_basis == BOARDS for row in results.own):
        sentences.append("These times are not from NanoPi boards.")
    if crowded := sum(CROWDED in row.labels for row in results.own):
        sentences.append(
            f"In {crowded} of {counted(len(results.own), 'point')}, drawn hollow, "
            "there were more threads than cores to run them."
        )
    if results.machine.get("was_busy"):
        sentences.append("Other programs were using the cores when the sweep began.")
    if results.settings.get("quick"):
        sentences.append("This was a quick run, with small sizes and few repeats.")
    if waiting := sum(row.status == "not run" for row in results.own):
        sentences.append(f"The sweep was interrupted with {counted(waiting, 'point')} not run.")
    if sentences:
        yield tag("p", " ".join(sentences), class_="caution")


def card(number: int, rows: list[Row]) -> Html:
    own = [row for row in rows if row.times and not row.is_peer]
    if best := best_scaling(rows):
        large = f"{best.speedup:.2f}×"
        small = f"best speed-up, {growth(best, own)}\n{best.efficiency:.0%} efficient"
    elif own:
        best = fastest(own)
        large, small = figure(best.rate or 0), f"{best.unit}/s"
    else:
        large, small = "—", "no point gave a time"
    detail = [tag("small", curve_name(best, own), " ", chips(best.labels))] if best else []
    lines = [tag("b", rows[0].experiment), tag("strong", large), tag("span", small), *detail]
    return tag("a", *lines, class_="card", href=f"#experiment-{number}")


def tally(results: Results) -> Html:
    counts, total = Counter(row.status for row in results.own), len(results.own)
    words = {"wrong": "gave a wrong answer", "not run": "not run"}
    bad = [f"{n} {words.get(status, status)}" for status, n in counts.items() if status != "ok"]
    lines = [
        tag("b", "Answers"),
        tag("strong", f"{counts['ok']}/{total}"),
        tag("span", "points passed their checks"),
        tag("small", ", ".join(bad)),
    ]
    return tag("div", *lines, class_="card bad" if bad else "card good")


def comparison(results: Results, other: Results) -> Iterator[Html]:
    theirs = {(row.setting, row.backend): row for row in other.own if row.times}
    shared = [row for row in results.own if row.times and (row.setting, row.backend) in theirs]
    yield tag("h2", "Against another run")
    version = other.versions.get("Starling")
    yield tag(
        "p",
        f"The other is “{other.title}” of {date_of(other)}, with Starling {version} on "
        f"{place(other)}. The two share {counted(len(shared), 'timed point')} with the same app, "
        f"options, input, size, ranks, threads and backend, of this run's {len(results.own)}.",
    )
    for name, rows in grouped(shared, lambda row: row.experiment).items():
        pairs = {
            f"{setting_text(row)}, {row.backend}".removesuffix(", cpu")
            + "*" * (CROWDED in row.labels + then.labels): (row, then)
            for row, then in ((row, theirs[row.setting, row.backend]) for row in rows)
        }
        yield tag("h3", name)
        for some in sections.in_figures(pairs, 24):
            yield picture(charts.comparison(some), f"{name}: speeds against the other run")
        lines = [
            (
                point,
                seconds_text(now.seconds or 0),
                seconds_text(then.seconds or 0),
                f"{(then.seconds or 0) / (now.seconds or 1):.2f}×",
                "the same" if now.answer == then.answer else "another",
            )
            for point, (now, then) in pairs.items()
        ]
        heads = ("Point", "This run", "The other", "Speed", "Answer")
        yield tag("details", tag("summary", "Table"), table(heads, lines, range(1, 4)))


def date_of(results: Results) -> str:
    return results.date[:16].replace("T", " ")


def method(results: Results) -> Iterator[Html]:
    machine = results.machine
    warmup, repeats = map(results.settings.get, ("warmup", "repeats"))
    used = {label for row in results.points for label in row.labels}
    yield tag("h2", "How to read this")
    yield definitions(
        [*TERMS.items(), *((chips([name]), MEANINGS[name]) for name in MEANINGS if name in used)]
    )

    def listed(*keys: str) -> str:
        return ", ".join(str(machine[key]) for key in keys if machine.get(key))

    devices = {row.device for row in results.own if row.backend != "cpu" and row.device}
    yield tag("h2", "The simulating machine" if results.simulated else "The machine")
    yield definitions(
        {
            "Hardware": listed("board", "processor", "architecture", "simd"),
            "Memory": f"{machine.get('memory_gb')} GB",
            "Nodes": ", ".join(f"{host} (cores: {cores})" for host, cores in nodes_of(results)),
            "Simulator's options": listed("platform"),
            "Devices": ", ".join(sorted(devices)),
            "System": listed("system", "kernel"),
            "Versions": ", ".join(
                version if name == "MPI" else f"{name} {version}"
                for name, version in results.versions.items()
            ),
            "Runs of a point": f"{warmup} to warm up, then {repeats} timed",
            "Peers not installed": ", ".join(results.missing_peers),
        }.items()
    )


def page(results: Results, other: Results | None = None) -> str:
    experiments = list(grouped(results.points, lambda row: row.experiment).values())
    cards = [card(number, rows) for number, rows in enumerate(experiments, 1)]
    style = Html(Path(__file__).with_suffix(".css").read_text())
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": POLICY}),
        tag("title", results.title + " (simulated)" * results.simulated),
        tag("style", style),
    ]
    header = [
        tag("h1", results.title),
        tag("p", f"Starling on {place(results)} · {date_of(results)}", class_="aside"),
        *caution(results),
        tag("nav", *cards, tally(results)),
    ]
    body = [
        tag("header", *header),
        *([tag("section", *comparison(results, other), id="comparison")] if other else []),
        *(
            tag("section", *sections.experiment(rows, results.stack), id=f"experiment-{number}")
            for number, rows in enumerate(experiments, 1)
        ),
        tag("section", *method(results), id="method"),
    ]
    return "<!DOCTYPE html>\n" + tag("html", tag("head", *head), tag("body", *body), lang="en")
