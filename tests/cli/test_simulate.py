"""The apps under SimGrid: real answers, and times that obey the links' arithmetic."""

import json
import subprocess
import time

import pytest

FAST_CORES = ["--core-gflops", 10_000]


def simulate(starling, nodes, *command, options=()):
    result = starling.run("simulate", "--nodes", nodes, *options, "--json", "--", *command)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "command", [["matmul", "--shape", "130x70x90"], ["nbody", "--plummer", 700, "--steps", 2]]
)
@pytest.mark.parametrize("nodes", [1, 7, 64])
def test_simulated_nodes_give_the_answer_of_a_real_one(starling, command, nodes):
    report = simulate(starling, nodes, *command)
    assert (report["simulated"], len(report["phases"]["wait"])) == (True, nodes)
    real = starling.json(*command)
    assert report["checksum"] == real["checksum"] and "simulated" not in real


@pytest.mark.parametrize("route, readers", [("auto", 1), ("local", 5)])
def test_only_the_head_has_the_image_unless_there_are_copies(starling, tmp_path, route, readers):
    starling.json("sky", "sky.tif", "--width", 500, "--height", 4000)
    starling.json("stars", "sky.tif", "--catalog", "real.csv")
    report = simulate(starling, 5, "stars", "sky.tif", "--catalog", "a b.csv", "--route", route)
    assert report["ranks_reading_locally"] == readers
    assert (tmp_path / "a b.csv").read_bytes() == (tmp_path / "real.csv").read_bytes()


@pytest.mark.parametrize("mbits", [10, 100])
def test_a_transfer_takes_its_bytes_over_the_links_rate(starling, mbits):
    # On a grid of 1x2, each node sends the other half of A, and they take turns.
    command = ["matmul", "--shape", "500x2000x2", "--grid", "1x2"]
    report = simulate(starling, 2, *command, options=[*FAST_CORES, "--link-mbits", mbits])
    wire_seconds = 500 * 2000 * 4 * 8 / (mbits * 1e6 * 1448 / 1538)
    assert report["multiply_seconds"] == pytest.approx(wire_seconds, rel=0.05)


def test_the_stacks_share_their_uplinks(starling):
    command = ["matmul", "--shape", "2x4000x2000", "--grid", "2x4"]
    one, four = (
        simulate(starling, 8, *command, options=[*FAST_CORES, "--uplinks", uplinks])
        for uplinks in (1, 4)
    )
    assert one["multiply_seconds"] / four["multiply_seconds"] == pytest.approx(4, rel=0.15)


def test_boards_that_are_alike_keep_even_shares(starling):
    command = ["nbody", "--plummer", 800, "--steps", 20]
    report = simulate(starling, 16, *command, options=["--slowdown", 10_000])
    assert report["shares"] == [1 / 16] * 16


def test_a_person_is_told_that_the_times_are_simulated(starling):
    assert "simulated" in starling.run("simulate", "--quiet", "--", "matmul", "--size", 8).stdout


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--", "stars", "absent.tif", "--catalog", "stars.csv"], "absent.tif"),
        (["--", "matmul", "--size", 8, "--backend", "gles"], "--backend"),
        (["--", "matmul", "--cfg=x"], "--cfg"),
        (["--nodes", 5000, "--", "matmul"], "at most 1024"),
        ([], "COMMAND is missing"),
        (["--", "npu", "gemm"], "not a command that can be simulated"),
        (["matmul", "--size", 8], "put -- before matmul"),
    ],
)
def test_bad_input_is_one_message(starling, words, cause):
    assert cause in starling.error("simulate", *words)


def test_the_platform_is_saved_only_as_xml(starling, tmp_path):
    job = ("--", "matmul", "--size", 8)
    (tmp_path / "mine.csv").write_text("1,2")
    assert ".xml" in starling.error("simulate", "--platform-out", "mine.csv", *job)
    assert (tmp_path / "mine.csv").read_text() == "1,2"
    assert starling.run("simulate", "--nodes", 5, "--platform-out", "p.xml", *job).returncode == 0
    assert (tmp_path / "p.xml").read_text().count("<host ") == 5


def test_a_signal_leaves_no_unfinished_file(starling, tmp_path):
    job = ("nbody", "--plummer", 200, "--steps", 10**9, "--out", "out.csv")
    with subprocess.Popen(starling.command("simulate", "--", *job), cwd=tmp_path) as process:
        while process.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.01)
        time.sleep(0.1)  # a file is noted a moment after it is made
        process.terminate()
    assert process.returncode < 0
    assert list(tmp_path.iterdir()) == []
