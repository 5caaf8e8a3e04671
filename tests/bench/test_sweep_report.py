"""The results' figures and files, and the report as a browser shows it."""

import csv
import html
import io
import json
import os
import re
import shutil
import subprocess

import pytest

from bench.sweep.errors import Refusal
from bench.sweep.labels import labels_of
from bench.sweep.plan import Stack
from bench.sweep.report import page
from bench.sweep.result_files import as_csv, as_json, read_results
from bench.sweep.results import Results, Row

HOSTILE = '=HYPERLINK("x") <img src=x onerror="document.title=1"></td><script>x</script> $\\oops$'

# Loads the report in a frame as wide as a projector and as a phone, and writes down what it sees.
INSPECTOR = """
<iframe src="report.html" width="1280"></iframe><iframe src="report.html" width="380"></iframe>
<script>onload = () => {
  const seen = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    title: page.title,
    text: page.body.innerText,
    headings: [...page.querySelectorAll("h2, h3")].map(heading => heading.textContent),
    pictures: [...page.images].map(image => [image.naturalWidth, image.alt, image.src.slice(0, 5)]),
    scripts: page.scripts.length,
    deadLinks: [...page.links].filter(link => !page.querySelector(link.hash)).length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }));
  document.body.textContent = JSON.stringify(seen);
};</script>
"""


def row(ranks, times, work=8.0, **fields):
    usual = {
        "experiment": "Strong",
        "app": "matmul",
        "program": "Starling",
        "size": "1000",
        "backend": "cpu",
        "threads": 1,
        "nodes": ranks,
        "status": "ok",
        "unit": "GFLOP",
        "cost_basis": "boards",
        "phases": {"read": 1, "compute": 6, "communicate": 2, "wait": 1} if times else {},
    }
    return Row(ranks=ranks, times=times, work=work, **{**usual, **fields})


def results(*rows, title="A sweep"):
    machine = {"kind": "cluster", "nodes": [{"host": "node1", "cores": 4}]}
    return Results(title, "2025-01-02T03:04", {}, Stack(), machine, {}, [], list(rows))


def test_speed_up_efficiency_and_costs_follow_their_definitions():
    failed, two, eight = results(
        row(1, [], status="failed"), row(2, [9, 8, 7]), row(8, [2, 4, 8])
    ).points
    assert failed.speedup is None and two.speedup == two.efficiency == 1
    assert (eight.speedup_min, eight.speedup, eight.speedup_max) == (1, 2, 4)
    assert eight.efficiency == 0.5
    assert eight.work_per_joule == pytest.approx(8 / (4 * 80))
    assert eight.rate_per_dollar == pytest.approx(8 / 4 / 466)


def test_weak_efficiency_allows_for_work_that_did_not_grow_exactly():
    _, four = results(row(1, [2], 10, scaling="weak"), row(4, [2], 38, scaling="weak")).points
    assert (four.speedup, four.efficiency) == pytest.approx((3.8, 0.95))


@pytest.mark.parametrize(
    "backend, report, labels",
    [
        ("cpu", {"ran_on": {"a": "cpu"}}, []),
        ("gles", {"ran_on": {"a": "gles"}, "software_renderer": False}, []),
        ("gles", {"ran_on": {"a": "gles"}, "software_renderer": True}, ["software GPU"]),
        ("npu", {"ran_on": {"a": "cpu"}, "modelled_us": 0}, ["ran on CPU"]),
        (
            "npu",
            {"ran_on": {"a": "npu", "b": "cpu"}, "modelled_us": 5},
            ["modelled NPU", "partly on CPU"],
        ),
    ],
)
def test_a_time_is_labelled_by_what_really_ran(backend, report, labels):
    assert labels_of(report, backend) == labels


def test_a_users_text_stays_text_in_a_spreadsheet():
    table = as_csv(results(row(1, [1], experiment=HOSTILE, options="--plan grid", size="256,128")))
    (cells,) = csv.DictReader(io.StringIO(table))
    assert (cells["experiment"], cells["options"]) == ("'" + HOSTILE, "'--plan grid")
    assert (cells["size"], cells["seconds"], cells["wait_seconds"]) == ("256x128", "1", "1")


def test_results_read_back_whole_and_pass_over_later_keys(tmp_path):
    written = results(row(1, [2.5, 3]), row(2, [], status="hung"))
    values = json.loads(as_json(written))
    values["points"][0]["added_later"] = values["added_later"] = 1
    (tmp_path / "results.json").write_text(json.dumps(values))
    assert read_results(tmp_path) == written


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ('"version": 1', '"version": 2', "needs a later Starling"),
        ("starling-sweep", "other", "does not say"),
        ('"ranks": 1', '"ranks": "1"', "ranks cannot be"),
        ('"ranks": 1', '"ranks": 0', "not a sweep's"),
        ("2.5", "NaN", "cannot be NaN"),
        ('"title"', '"name"', "title"),
        ("{", "[" * 100_000, "not a sweep's"),
    ],
    ids=range(7),
)
def test_damaged_results_are_refused(tmp_path, old, new, cause):
    (tmp_path / "results.json").write_text(as_json(results(row(1, [2.5]))).replace(old, new))
    with pytest.raises(Refusal, match=cause):
        read_results(tmp_path)


def test_two_runs_are_compared_without_running_either_again(starling, tmp_path):
    for name, seconds in (("old", 3), ("new", 2)):
        (tmp_path / name).mkdir()
        point = row(1, [seconds], phases={}, cost_basis="")
        (tmp_path / name / "results.json").write_text(as_json(results(point)))
    assert starling.json("bench", "--compare", "old", "--out", "new")["points"] == {"ok": 1}
    text = re.sub(r"<.*?>|\n", " ", (tmp_path / "new/report.html").read_text())
    assert re.search(r"1 rank × 1 thread +2.00 s +3.00 s +1.50× +the same", text)


def seen_in_chromium(folder):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (folder / "inspector.html").write_text(INSPECTOR)
    flags = """--headless --disable-gpu --disable-quic --no-first-run --disable-sync --dump-dom
        --disable-background-networking --disable-component-update --allow-file-access-from-files"""
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={folder / 'profile'}"]
    command.append((folder / "inspector.html").as_uri())
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_a_browser_shows_every_figure_and_a_users_text_as_text(tmp_path):
    strong = [row(n, [8 / n + 0.1, 8 / n + 0.2], input=HOSTILE) for n in (1, 4, 8)]
    weak = {"experiment": HOSTILE, "scaling": "weak", "phases": {}, "cost_basis": ""}
    now = results(
        *strong,
        row(1, [20], program=HOSTILE, phases={}),
        row(16, [], status="wrong", message=HOSTILE),
        *(row(n, [1], 8 * n, size=str(n), **weak) for n in (1, 2)),
        title=HOSTILE,
    )
    (tmp_path / "report.html").write_text(page(now, results(row(4, [3], input=HOSTILE))))
    for seen in seen_in_chromium(tmp_path):
        assert seen["title"] == HOSTILE and seen["text"].count(HOSTILE) >= 5
        assert (seen["scripts"], seen["deadLinks"], seen["overflow"]) == (0, 0, 0)
        assert len(seen["pictures"]) == 6
        assert all(width and alt and source == "data:" for width, alt, source in seen["pictures"])
        assert {heading.partition(":")[0] for heading in seen["headings"]} >= {
            "Against another run",
            "Points that gave no time",
            "Strong scaling",
            "Weak scaling",
            "Where the time goes",
            "Side by side",
            "Work per joule and per dollar",
            "What another stack buys",
        }
        assert "stated figures, 40 W and $233" in seen["text"]
        assert "1 gave a wrong answer" in seen["text"]
