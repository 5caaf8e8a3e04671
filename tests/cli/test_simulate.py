"""The apps under SimGrid: real answers, and times that obey the links' arithmetic."""

import subprocess
import time

import pytest
from program import BUILD, ENVIRONMENT
from simulation import BOARDS, simulate, write_board

FAST_CORES = ["--core-gflops", 10_000]
HEAT = [BUILD / "examples/heat/heat", "--size", 1002, "--steps", 10]


def write_costs(path, **cycles_a_unit):
    kinds = [f"{kind} = {{ cycles = {n}, units = 1 }}\n" for kind, n in cycles_a_unit.items()]
    head = 'format = "starling-costs"\nversion = 1\nclock_ghz = 1\n[kinds]\n'
    path.write_text(head + "".join(kinds))
    return path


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
    counted = simulate(starling, 5, "stars", "sky.tif", "--route", route)
    rows = len((tmp_path / "real.csv").read_text().splitlines()) - 1
    assert counted["stars"] + counted["extended"] == rows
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
    report = simulate(starling, 16, *command, options=["--core-gflops", 0.02])
    assert report["shares"] == [1 / 16] * 16


def test_a_board_three_times_as_fast_comes_to_do_three_quarters(starling, tmp_path):
    slow = write_board(tmp_path / "slow.toml", kernel_speed=0.1, other_speed=0.1)
    fast = write_board(tmp_path / "fast.toml", kernel_speed=0.3, other_speed=0.3)
    command = ["nbody", "--plummer", 1000, "--forces", "direct", "--steps", 40]
    balanced, even = (
        simulate(starling, 2, *command, *more, options=["--board", slow, "--board", fast])
        for more in ([], ["--even-shares"])
    )
    assert balanced["shares"] == pytest.approx([0.25, 0.75], abs=0.01)
    assert balanced["seconds"] < 0.9 * even["seconds"]
    assert balanced["checksum"] == even["checksum"]


@pytest.mark.parametrize(
    "job",
    [
        "matmul --size 300 --verify --out c.csv",
        "nbody --plummer 3000 --forces tree --steps 2",
        "nbody --plummer 200 --softening 0 --steps 1 --out end.csv",
        "sky other.png --width 300 --height 300",
        "stars sky.tif --catalog stars.csv",
        "stars sky.tif --method adaptive --route local",
        "filter sobel sky.tif edges.tif",
        "train samples.csv --epochs 2 --parallel data",
        "train samples.csv --epochs 2 --parallel model",
    ],
)
def test_the_times_of_a_built_in_app_repeat(starling, tmp_path, job):
    starling.json("sky", "sky.tif", "--width", 500, "--height", 1000)
    rows = (f"{n % 7},{n % 5},{'ab'[n % 2]}\n" for n in range(200))
    (tmp_path / "samples.csv").write_text("x,y,label\n" + "".join(rows))
    first, second = (simulate(starling, 3, *job.split()) for _ in range(2))
    assert first["timed"] == []
    assert (first["seconds"], first["phases"]) == (second["seconds"], second["phases"])


@pytest.mark.parametrize("threads", [1, 4])
def test_a_product_takes_its_multiply_adds_at_the_boards_speed(starling, threads):
    options = ["--core-gflops", 0.5, "--threads", threads]
    report = simulate(starling, 1, "matmul", "--size", 200, options=options)
    assert report["gflops"] == pytest.approx(0.5 * threads)


@pytest.mark.parametrize("cycles, step_seconds", [(400, 0.1), (1, 16e6 / 1.44e9)])
def test_stated_work_takes_its_cycles_or_its_bytes(starling, tmp_path, cycles, step_seconds):
    costs = write_costs(tmp_path / "costs.toml", heat_start=1, heat_step=cycles, heat_sum=1)
    ten, twenty = (
        simulate(starling, 1, *HEAT[:-1], steps, options=["--costs", costs]) for steps in (10, 20)
    )
    assert ten["timed"] == []
    assert twenty["seconds"] - ten["seconds"] == pytest.approx(10 * step_seconds)


def test_a_person_is_told_what_was_timed_on_this_machine(starling):
    assert "Timed on this machine" in starling.run("simulate", "--", *HEAT).stdout
    assert {"own loops", "heat_step"} <= set(simulate(starling, 2, *HEAT)["timed"])
    timed = simulate(starling, 2, "matmul", "--size", 8, options=["--slowdown", 3])
    assert (timed["timed"], timed["slowdown"]) == (["all work"], 3)


def test_each_board_file_is_built_in_and_later_boards_are_faster(starling):
    job = ["matmul", "--size", 200]
    seconds = []
    for path in sorted(BOARDS.iterdir()):
        named, read = (
            simulate(starling, 1, *job, options=["--board", b]) for b in (path.stem, path)
        )
        assert (named["board"], named["seconds"]) == (path.stem, read["seconds"])
        seconds.append(named["seconds"])
    assert len(seconds) == 4 and seconds == sorted(seconds, reverse=True)


@pytest.mark.parametrize(
    "megabytes, job, cause",
    [
        (900, "matmul --size 20000", "836 MB for matrices on each"),
        (900, "nbody --plummer 9000000", "has room for"),
        (1, "sky sky.fits --width 30000 --height 100", "does not fit a nanopi-m1-plus"),
    ],
)
def test_a_job_that_would_not_fit_a_board_says_so(starling, tmp_path, megabytes, job, cause):
    board = write_board(tmp_path / "board.toml", memory_mb=megabytes)
    assert cause in starling.error("simulate", "--nodes", 1, "--board", board, "--", *job.split())


@pytest.mark.parametrize(
    "figures, cause",
    [
        ({"version": 2}, "update it"),
        ({"format": "starling-costs"}, "is not a starling-board file"),
        ({"memory_mb": 0}, "memory_mb"),
        ({"memory_gb": 1}, "memory_gb"),
        ({"name": "two\nlines"}, "one line"),
    ],
)
def test_a_bad_board_file_is_one_message(starling, tmp_path, figures, cause):
    board = write_board(tmp_path / "board.toml", **figures)
    assert cause in starling.error("simulate", "--board", board, "--", "matmul", "--size", 8)


def test_ranks_share_their_code(starling):
    """Each rank's copy of the library would take megabytes of memory, or of a disk that is."""
    job = ("simulate", "--nodes", 32, "--", "nbody", "--plummer", 1024, "--steps", 10**9)
    with subprocess.Popen(starling.command(*job), env=ENVIRONMENT) as process:
        deadline, shared = time.monotonic() + 60, 0
        while shared < 32 and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
            with open(f"/proc/{process.pid}/maps") as maps:
                shared = sum(
                    "r-xp" in m and m.endswith("/libstarling_simulated.so\n") for m in maps
                )
        process.terminate()
    assert shared == 32


def test_a_person_is_told_that_the_times_are_simulated(starling):
    assert "simulated" in starling.run("simulate", "--quiet", "--", "matmul", "--size", 8).stdout


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--", "stars", "absent.tif", "--catalog", "stars.csv"], "absent.tif"),
        (["--", "matmul", "--size", 8, "--backend", "gles"], "--backend"),
        (["--", "matmul", "--cfg=x"], "--cfg"),
        (["--nodes", 5000, "--", "matmul"], "at most 1024"),
        (["--board", "pi-9", "--", "matmul"], "raspberry-pi-5 or the path"),
        (["--costs", "absent.toml", "--", "matmul"], "absent.toml"),
        (["--costs", "costs.toml", "--slowdown", 2, "--", "matmul"], "leave out --costs"),
        ([], "COMMAND is missing"),
        (["--", "npu", "gemm"], "not a command that can be simulated"),
        (["--", "python3", "app.py"], "a Python app cannot be simulated"),
        (["--", "./app.py"], "a Python app cannot be simulated"),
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
