"""Each app's check passes the true answer, and catches one that is a little wrong."""

import struct

import cv2
import numpy as np
import pytest
import tifffile

from bench.sweep.errors import WrongAnswer
from bench.sweep.plan import Problem
from bench.sweep.workloads import pixels, train, workload_of


@pytest.fixture
def solve(starling):
    """The workload and the report of a real run, whose answer has passed."""

    def run(app, size, options="", checked=True, **settings):
        problem = Problem(app, size, tuple(options.split()), seed=7, **settings)
        job = workload_of(app)(problem, starling.folder)
        job.prepare(lambda words: starling.json(*words))
        report = starling.json(*job.command(), "--seed", 7)
        assert bool(job.check(report, "cpu")) == checked
        return job, report

    return run


@pytest.mark.parametrize(
    "size, options, error",
    [((1000,), "", 0.2), ((37, 500, 3), "", 0.01), ((1,), "", 1e-4)]
    + [((200, 1, 3000), "--precision double", 1e-9)],
)
def test_one_wrong_element_of_a_product_is_caught(solve, size, options, error):
    job, report = solve("matmul", size, options)
    product = np.load(job.output)
    for wrong in (error, np.nan):
        product[-1, -1] += wrong
        np.save(job.output, product)
        with pytest.raises(WrongAnswer, match=f"row {len(product)} of the product"):
            job.check(report, "cpu")


@pytest.mark.parametrize("options", ["", "--precision single --integrator euler --steps 1"])
@pytest.mark.parametrize(
    "count, body, column, cause",
    [(2, 1, 4, "body 2 did not feel"), (3000, 1, 4, "momentum"), (300, 7, 1, "8 did not move")],
)
def test_one_stray_body_is_caught(solve, options, count, body, column, cause):
    job, report = solve("nbody", (count,), options)
    bodies = np.loadtxt(job.output, delimiter=",", skiprows=1)
    bodies[body, column] += 3e-5  # about half of a typical change of velocity
    np.savetxt(job.output, bodies, delimiter=",", header="bodies")
    with pytest.raises(WrongAnswer, match=cause):
        job.check(report, "cpu")


def test_a_count_that_is_off_by_one_is_caught(solve):
    job, report = solve("stars", (700, 300), "--method=adaptive --block 31 --offset -1.5")
    report["foreground_pixels"] += 1
    with pytest.raises(WrongAnswer, match="it counts"):
        job.check(report, "cpu")


@pytest.mark.parametrize(
    "edit", [lambda rows: rows[:-30], lambda rows: rows + rows[:30], lambda _: []]
)
def test_lost_or_doubled_stars_are_caught(solve, edit):
    job, report = solve("stars", (1000, 800))
    header, *rows = job.output.read_text().splitlines()
    job.output.write_text("\n".join([header, *edit(rows)]))
    with pytest.raises(WrongAnswer, match="of the 320 that were drawn"):
        job.check(report, "cpu")


def test_one_wrong_pixel_or_a_missing_row_is_caught(solve):
    job, report = solve("filter", (300, 200))
    edges = tifffile.imread(job.output)
    tifffile.imwrite(job.output, edges[:-1])
    with pytest.raises(WrongAnswer, match="row 199 "):
        job.check(report, "cpu")
    edges[123, 299] ^= 1
    tifffile.imwrite(job.output, edges)
    with pytest.raises(WrongAnswer, match="row 123 "):
        job.check(report, "cpu")


def test_a_network_that_is_not_as_good_as_reported_is_caught(solve):
    job, report = solve("train", (32, 16), samples=3000)
    with pytest.raises(WrongAnswer, match="reported"):
        job.check({"test_accuracy": report["test_accuracy"] - 0.01}, "cpu")
    data = job.output.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    job.output.write_bytes(data[:start] + bytes(len(data) - start))
    first_class = np.mean(train.read_idx(job.data / "t10k-labels-idx1-ubyte") == 0)
    with pytest.raises(WrongAnswer, match="no better than guessing"):
        job.check({"test_accuracy": first_class}, "cpu")


def test_training_makes_its_own_data_where_none_is_installed(solve, monkeypatch, tmp_path):
    monkeypatch.setattr(train, "FASHION_MNIST", tmp_path / "absent")
    monkeypatch.setattr(train, "USUAL_SAMPLES", 2000)
    job, report = solve("train", (32,))
    assert (report["train_samples"], job.source()) == (2000, "2,000 generated images")


@pytest.mark.parametrize("kind, channels", [("u1", 1), ("u1", 3), ("u2", 1), ("u2", 3)])
@pytest.mark.parametrize("height, strip", [(5, 2), (333, 7)])
def test_the_twin_of_the_count_equals_opencv(tmp_path, monkeypatch, kind, channels, height, strip):
    monkeypatch.setattr(pixels, "BAND_PIXELS", 1000)
    noise = np.random.default_rng(1).integers(0, np.iinfo(kind).max, (height, 90, channels), kind)
    tifffile.imwrite(path := tmp_path / "noise.tif", noise.squeeze(), rowsperstrip=strip)
    grey = cv2.imread(str(path), 0)
    mask = cv2.adaptiveThreshold(grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 21, 3)
    assert pixels.foreground_pixels(path, 21, 3) == cv2.countNonZero(mask)


@pytest.mark.parametrize("name", ["sky.jpg", "sky.png", "sky.fits --color", "sky.tif --color"])
def test_a_users_own_image_is_checked_too(starling, solve, name):
    starling.json("sky", *name.split(), "--width", 300, "--height", 200)
    solve("stars", (), "--method adaptive", input=str(starling.folder / name.split()[0]))


@pytest.mark.parametrize("name", ["sky.jpg", "sky.png"])
def test_a_count_that_has_no_twin_is_not_called_checked_or_wrong(starling, solve, name):
    starling.json("sky", name, "--width", 300, "--height", 200, "--color")
    solve("stars", (), "--method adaptive", checked=False, input=str(starling.folder / name))
