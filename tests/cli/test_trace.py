"""--trace writes Chrome's format: a process a rank, whose main row is the rank's whole time."""

import json
from collections import Counter, defaultdict

import numpy as np
import pytest

COMMANDS = {
    "stars": (["stars", "sky.tif", "--route", "ship"], "matched_filter"),
    "filter": (["filter", "sobel", "sky.tif", "edges.tif", "--route", "ship"], "sobel"),
    "matmul": (["matmul", "--size", 300], "matrix_product"),
    "nbody": (["nbody", "--plummer", 800, "--steps", 3], "accelerations"),
    "train": (["train", "table.csv", "--label", "y", "--epochs", 1], "dense"),
}


def rows_of(path):
    """{process: {row: [(name, start, end)]}}, in nanoseconds."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {(e["name"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    processes = defaultdict(lambda: defaultdict(list))
    for event in events:
        if event["ph"] == "X":
            start = round(event["ts"] * 1000)
            row = processes[names["process_name", event["pid"]]][names["thread_name", event["tid"]]]
            row.append((event["name"], start, start + round(event["dur"] * 1000)))
    return processes


@pytest.mark.parametrize("app", COMMANDS)
def test_every_app_shows_each_ranks_phases_as_its_report_counts_them(starling, tmp_path, app):
    words, operation = COMMANDS[app]
    starling.json("sky", "sky.tif", "--width", 600, "--height", 3000)
    table = np.column_stack([np.random.default_rng(1).normal(size=(200, 3)), np.arange(200) % 2])
    np.savetxt(tmp_path / "table.csv", table, "%g", ",", header="a,b,c,y", comments="")
    report = starling.json(*words, "--trace", "trace.json", ranks=2, hidden=True)

    processes = rows_of(tmp_path / "trace.json")
    assert sorted(processes) == ["rank 0", "rank 1"]
    for rank in range(2):
        rows = processes[f"rank {rank}"]
        for spans in rows.values():
            assert all(first[2] <= second[1] for first, second in zip(spans, spans[1:]))
        spent = Counter()
        for name, start, end in rows["main"]:
            spent[name] += (end - start) / 1e9
        for phase in ("read", "write"):
            assert spent[phase] == pytest.approx(report["phases"][phase][rank], abs=1e-4)
        for phase in ("compute", "communicate", "wait"):
            assert spent[phase] >= report["phases"][phase][rank] - 1e-4 and spent[phase] > 0
    shown = {span[0] for spans in processes["rank 0"].values() for span in spans}
    assert operation in shown
    assert app not in ("stars", "filter") or {"read", "send"} <= shown


@pytest.mark.parametrize("option", ["sky.tif", "./sky.tif", "stars.csv"])
def test_a_trace_never_replaces_another_file_of_the_run(starling, option):
    starling.json("sky", "sky.tif", "--width", 64, "--height", 64)
    assert option in starling.error("stars", "sky.tif", "--catalog=stars.csv", "--trace", option)


def test_an_unwritable_trace_is_refused_before_the_work(starling):
    assert "nowhere" in starling.error("matmul", "--size", 10**6, "--trace", "nowhere/trace.json")
