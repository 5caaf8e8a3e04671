"""`starling bench` as a user runs it."""

import csv
import json
import math
import os
import pty
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest
from pages import blocks_run_by, type_in
from program import ENVIRONMENT, HANG_SECONDS, PROGRAM, ROOT

BUILD = Path(PROGRAM[-1]).parent
PI = BUILD / "examples/pi/pi"
SMALL = 'app = "matmul"\nranks = 1\npeers = false\n'


def results_of(folder):
    return json.loads((folder / "out/results.json").read_text())


def sweep(starling, text, *options, status=0):
    (starling.folder / "s.toml").write_text(text)
    result = starling.run("bench", "s.toml", "--out", "out", *options)
    assert result.returncode == status, result.stderr
    return results_of(starling.folder)["points"]


def start_faulty(folder, text, **streams):
    """Sweeps a program whose products of size 11 fail, 12 hang, and 13 are once wrong."""
    program = folder / "faulty"
    source = (Path(__file__).parent / "faulty_starling.py").read_text()
    program.write_text(f"#!{sys.executable}\n{source}")
    program.chmod(0o755)
    (folder / "s.toml").write_text(SMALL + text)
    return subprocess.Popen(
        [
            sys.executable,
            "-m",
            "bench.sweep",
            f"--program={program}",
            "--sweep=s.toml",
            "--out=out",
        ],
        cwd=folder,
        env={**ENVIRONMENT, "PYTHONPATH": str(ROOT), "REAL_STARLING": PROGRAM[-1]},
        **{"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True, **streams},
    )


def has_ended(pid):
    stat = Path(f"/proc/{pid}/stat")
    return not stat.exists() or stat.read_text().split()[2] == "Z"


def test_the_quick_preset_runs_the_three_experiments(starling):
    (text,) = blocks_run_by(__file__)
    _, *arguments = shlex.split(text, comments=True)
    report = starling.json(*arguments)
    assert report["points"] == {"ok": 15} and report["command"] == "bench"
    out = starling.folder / "out"
    assert sorted(os.listdir(out)) == ["report.html", "results.csv", "results.json", "runs.jsonl"]
    results = results_of(starling.folder)
    assert results["version"] == 1 and results["versions"]["Starling"] == report["version"]
    own = [point for point in results["points"] if point["program"] == "Starling"]
    assert {(p["app"], p["size"], p["threads"]) for p in own} == {
        ("stars", "8000x3000", 1),
        ("matmul", "1000", 1),
        ("matmul", "1000", 4),
        ("train", "64", 1),
        ("train", "1024", 1),
    }
    cores = results["machine"]["nodes"][0]["cores"]
    for point in own:
        base = next(p for p in own if all(p[key] == point[key] for key in ("size", "threads")))
        assert "NumPy" in point["checked_against"] and point["answer"] == base["answer"]
        assert len(point["times"]) == 2 and point["seconds"] == statistics.median(point["times"])
        assert point["speedup"] == pytest.approx(base["seconds"] / point["seconds"])
        assert point["efficiency"] == pytest.approx(point["speedup"] / point["ranks"])
        assert ("oversubscribed" in point["labels"]) == (point["ranks"] * point["threads"] > cores)
        assert point["phases"]["compute"] > 0
    assert "NumPy" in {point["program"] for point in results["points"]}
    with (out / "results.csv").open() as file:
        seconds = [float(row["seconds"]) for row in csv.DictReader(file)]
    assert seconds == pytest.approx([point["seconds"] for point in results["points"]], rel=1e-5)


def test_a_failed_a_hung_and_a_wrong_point_are_recorded_and_the_rest_go_on(tmp_path):
    process = start_faulty(tmp_path, "size = [11, 12, 13, 14]\nrepeats = 2\ntimeout = 4")
    errors = process.communicate(timeout=HANG_SECONDS)[1]
    assert process.returncode == 1 and "left]" in errors and "WRONG" in errors
    failed, hung, wrong, good = results_of(tmp_path)["points"]
    assert (failed["status"], failed["message"]) == ("failed", "the board caught fire")
    assert hung["status"] == "hung" and has_ended((tmp_path / "sleeper").read_text())
    assert wrong["status"] == "wrong" and "row 13 of the product" in wrong["message"]
    assert wrong["seconds"] is None and good["status"] == "ok" and len(good["times"]) == 2
    assert "the board caught fire" in (tmp_path / "out/report.html").read_text()


def test_an_interrupted_sweep_resumes_and_runs_nothing_twice(starling, tmp_path):
    text = "size = [10, 12]\nrepeats = 2\nwarmup = 0"
    terminal, other_end = pty.openpty()
    process = start_faulty(tmp_path, text, stderr=other_end)
    while not (tmp_path / "sleeper").exists():
        assert process.poll() is None
        time.sleep(0.05)
    assert "another sweep" in starling.error("bench", "s.toml", "--out", "out")
    process.send_signal(signal.SIGINT)
    assert process.wait(HANG_SECONDS) == 130 and has_ended((tmp_path / "sleeper").read_text())
    shown = os.read(terminal, 1 << 16).decode()
    assert "[##########----------]  50%, " in shown and " left " in shown and "resume" in shown
    before = results_of(tmp_path)["points"]
    assert [point["status"] for point in before] == ["ok", "not run"]

    assert "another build of Starling" in starling.error("bench", "s.toml", "--out", "out")
    with (tmp_path / "out/runs.jsonl").open("a") as journal:
        journal.write('{"point": "cut short by a power cu')
    (tmp_path / "mended").touch()
    assert start_faulty(tmp_path, text, stderr=None).wait(HANG_SECONDS) == 0
    first, second = results_of(tmp_path)["points"]
    assert first["times"] == before[0]["times"] and len(second["times"]) == 2
    assert (tmp_path / "runs").read_text().split() == ["10x10x10"] * 2 + ["12x12x12"] * 2


def test_a_users_own_app_is_held_to_the_value_they_expect(starling):
    shutil.copy(PI, starling.folder)
    right, wrong = sweep(
        starling,
        """
        app = "./pi"
        options = "--steps {size}"
        size = [1e6, 10]
        answer = "pi"
        expect = 3.14159265359
        ranks = 2
        repeats = 1
        warmup = 0
        """,
        status=1,
    )
    assert (right["status"], right["checked_against"]) == ("ok", "the expected value")
    assert wrong["status"] == "wrong" and "pi is 3.142" in wrong["message"]


def test_the_weak_scaling_of_a_simulated_app_follows_how_its_work_grows(starling):
    heat = BUILD / "examples/heat/heat"
    if not heat.with_suffix(".simulated").exists():
        pytest.skip("this build has no SimGrid")
    text = f'app = "{heat}"\noptions = "--size {{size}} --steps 5"\nsize = 100\nanswer = "heat"\n'
    text += 'work_exponent = 2\nscaling = "weak"\nranks = [1, 4]\nrepeats = 1\nwarmup = 0'
    text += '\nsimulate_options = "--board raspberry-pi-5"'
    one, four = sweep(starling, text, "--simulate")
    assert "stacks of raspberry-pi-5 boards" in (starling.folder / "out/report.html").read_text()
    assert (one["size"], four["size"], four["work"] / one["work"]) == ("100", "200", 4)
    assert "simulated" in four["labels"]


def test_a_python_app_is_swept_but_not_simulated(starling):
    if not (BUILD / "python/starling").is_dir():
        pytest.skip("this build has no Python package")
    shutil.copy(ROOT / "examples/heat/heat.py", starling.folder)
    angle = math.pi / 39
    heat = ((1 + 4 * math.cos(angle)) / 5) ** 5 / math.tan(angle / 2) ** 2
    text = f'app = "heat.py"\noptions = "--size 40 --steps 5"\nanswer = "heat"\nexpect = {heat}\n'
    (starling.folder / "s.toml").write_text(text + "ranks = [1, 2]\nrepeats = 1\nwarmup = 0")
    type_in(starling.folder, "starling bench s.toml --out out")
    points = results_of(starling.folder)["points"]
    assert [(p["ranks"], p["checked_against"]) for p in points] == [
        (ranks, "the expected value") for ranks in (1, 2)
    ]
    if (BUILD / "modules/libstarling_simulated.so").exists():
        result = starling.run("bench", "s.toml", "--simulate", "--dry-run")
        assert result.returncode == 2 and "Python app cannot be simulated" in result.stderr


def test_without_an_oracle_a_point_must_agree_with_the_others(starling):
    shutil.copy(PI, starling.folder)
    text = 'app = "./pi"\noptions = "--steps 10"\nranks = 1\nthreads = [1, 2]\nanswer = "threads"'
    first, second = sweep(starling, text + "\nrepeats = 1\nwarmup = 0", status=1)
    assert (first["checked_against"], second["status"]) == ("the other points only", "wrong")


def test_a_software_gpu_and_a_modelled_npu_are_labelled(starling):
    product = ("matmul", "--size", 64, "--repeat", 2, "--backend")
    if starling.run(*product, "gles").returncode:
        pytest.skip("there is no OpenGL ES here")
    text = SMALL + 'size = 64\nbackend = ["gles", "npu:phoenix"]\nrepeats = 1\nwarmup = 0'
    gpu, npu = sweep(starling, text)
    assert gpu["labels"] == ["software GPU"] * starling.json(*product, "gles")["software_renderer"]
    assert npu["labels"] == ["modelled NPU"] and npu["work_per_joule"] is None
    both_products = 1e-6 * starling.json(*product, "npu:phoenix")["modelled_us"]
    assert npu["seconds"] == pytest.approx(both_products / 2)


def test_a_simulated_sweep_says_so_everywhere(starling):
    if starling.run("simulate", "--nodes", 1, "--", "matmul", "--size", 1).returncode:
        pytest.skip("this build has no SimGrid")
    text = 'app = "nbody"\nsize = 2000\nranks = [4, 8]\nthreads = 4\nrepeats = 1\nwarmup = 0'
    one_stack, two_stacks = sweep(starling, text, "--simulate")
    for point, watts, dollars in ((one_stack, 40, 233), (two_stacks, 80, 466)):
        assert (point["labels"], point["cost_basis"]) == (["simulated"], "simulated boards")
        assert point["work_per_joule"] == pytest.approx(point["work"] / point["seconds"] / watts)
        assert point["rate_per_dollar"] == pytest.approx(point["rate"] / dollars)
    page = (starling.folder / "out/report.html").read_text()
    assert "Every time here is simulated" in page and "What another stack buys" in page


def test_the_installed_program_finds_its_package(starling, tmp_path):
    install = ["cmake", "--install", BUILD / "cli/bench", "--prefix", tmp_path / "usr"]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / "usr/bin").mkdir()
    program = shutil.copy(PROGRAM[-1], tmp_path / "usr/bin")
    (tmp_path / "bench.py").write_text("raise SystemExit('a file of the user, not the package')")
    (tmp_path / "s.toml").write_text('app = "matmul"\nsize = 50\nranks = 1\nrepeats = 1')
    subprocess.run([program, "bench", "s.toml", "--out", "out"], cwd=tmp_path, check=True)
    points = results_of(tmp_path)["points"]
    assert [(p["program"], p["status"]) for p in points] == [("Starling", "ok"), ("NumPy", "ok")]
    assert (tmp_path / "usr/share/starling/python/bench/sweep/phineas.toml").exists()


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("--out out", "nothing to measure"),
        ("s.toml", "--out is missing"),
        ("s.toml --preset phineas --out out", "two sweeps"),
        ("absent.toml --out out", "cannot read absent.toml"),
        ("s.toml --out s.toml", "cannot make the folder"),
        ("s.toml --out out --simulate --hosts s.toml", "leave out --hosts"),
        ("s.toml --out out --compare s.toml", "not a sweep's results.json"),
    ],
)
def test_bad_usage_is_refused_before_any_work(starling, arguments, cause):
    (starling.folder / "s.toml").write_text(SMALL)
    assert cause in starling.error("bench", *arguments.split())


@pytest.mark.parametrize("words", [("out/results.csv",), ("s.toml", "--fresh", "--compare", "out")])
def test_the_results_replace_no_file_that_the_sweep_reads(starling, tmp_path, words):
    shutil.copytree(ROOT / "tests/released/0.1.0/sweep", tmp_path / "out")
    for name in ("s.toml", "out/results.csv"):
        (tmp_path / name).write_text(SMALL)
    assert "also uses that file" in starling.error("bench", *words, "--out", "out")


def test_a_sweep_stops_when_its_input_is_changed(starling, tmp_path):
    starling.json("sky", "sky.tif", "--width", 200, "--height", 200)
    (tmp_path / "s.toml").write_text('app = "stars"\ninput = "sky.tif"\nranks = 1\npeers = false\n')
    command = starling.command("bench", "s.toml", "--out", "out")
    with subprocess.Popen(command, cwd=tmp_path, env=ENVIRONMENT, stderr=subprocess.PIPE) as job:
        while job.poll() is None:
            (tmp_path / "sky.tif").touch()
            time.sleep(0.01)
        assert job.returncode == 2 and b"sky.tif was changed" in job.stderr.read()
