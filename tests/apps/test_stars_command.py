"""The adaptive method, the files that `stars` writes, and its refusals."""

import cv2
import numpy as np
import pytest
import star_fields as fields
import tifffile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st


def opencv_mask(path, block=59, offset=0):
    grey = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
    return cv2.adaptiveThreshold(
        grey, 255, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, block, offset
    )


@pytest.fixture
def sky(starling):
    """An RGB image of three bands and two columns of tiles."""
    light, _ = fields.scattered(800, 700, fields.gaussian(1.4))
    grey = fields.noisy(light[:700], sky=40)
    image = (grey[..., None] * [1.1, 1, 0.8]).clip(0, 255).astype("u1")
    tifffile.imwrite(starling.folder / "sky.tif", image, compression="zlib", rowsperstrip=7)
    return starling.folder / "sky.tif"


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.integers(1, 600), st.integers(1, 200), st.integers(1, 81), st.floats(-4, 4))
def test_the_adaptive_mask_is_that_of_opencv(starling, height, width, radius, offset):
    image = np.random.default_rng(height).integers(90, 100, (height, width, 3), dtype="u1")
    tifffile.imwrite(starling.folder / "in.tif", image, photometric="rgb", planarconfig="contig")
    block = 2 * radius + 1
    report = starling.json(
        "stars", "in.tif", "--method", "adaptive", "--block", block, "--offset", offset,
        "--mask", "mask.png",
    )
    expected = opencv_mask(starling.folder / "in.tif", block, offset)
    assert np.array_equal(cv2.imread(str(starling.folder / "mask.png"), 0), expected)
    assert report["foreground_pixels"] == np.count_nonzero(expected)


@pytest.mark.arm
@pytest.mark.parametrize("hidden", [False, True], ids=["local reads", "shipped strips"])
def test_the_adaptive_mask_is_that_of_opencv_on_two_ranks(starling, sky, hidden):
    arguments = ["stars", "sky.tif", "--method", "adaptive", "--mask", "mask.tif"]
    report = starling.json(*arguments, ranks=2, hidden=hidden)
    assert np.array_equal(tifffile.imread(starling.folder / "mask.tif"), opencv_mask(sky))
    assert report["ranks_reading_locally"] == (1 if hidden else 2)
    assert report["ran_on"] == {"mean_threshold": "cpu"}


@pytest.mark.parametrize(
    "name, foreground",
    [
        ("andromeda_heic1502a_1280_rgb8.tif", 241349),
        ("orion_nebula_rgb8.tif", 360839),
        ("tetra3_sparse_gradient_u16.tif", 215546),
        ("tetra3_rich_u16.tif", 134310),
    ],
)
def test_real_images_have_the_foreground_that_opencv_counts(starling, shared, name, foreground):
    report = starling.json("stars", shared / "data/images" / name, "--method", "adaptive", ranks=2)
    assert report["foreground_pixels"] == foreground


@pytest.mark.parametrize("method", ["peaks", "adaptive"])
def test_the_files_are_the_same_on_any_ranks_and_threads(starling, sky, method):
    files = {"--mask": "mask.tif", "--preview": "preview.png"}
    if method == "peaks":
        files["--catalog"] = "stars.csv"
    options = [word for pair in files.items() for word in pair]
    written = set()
    for ranks, threads in [(1, 1), (1, 4), (2, 3), (3, 2), (5, 1), (8, 1)]:
        starling.json("stars", "sky.tif", "--method", method, "--threads", threads, *options,
                      ranks=ranks, hidden=ranks % 2 == 1)
        written.add(tuple((starling.folder / name).read_bytes() for name in files.values()))
    assert len(written) == 1


def test_a_region_has_the_mask_that_the_whole_image_has_there(starling, sky):
    starling.json("stars", sky, "--method", "adaptive", "--region", "300,5,411,600",
                  "--mask", "mask.tif")
    mask = tifffile.imread(starling.folder / "mask.tif")
    assert np.array_equal(mask, opencv_mask(sky)[5:605, 300:711])


@pytest.mark.parametrize("x, y, width, height", [(410, 240, 300, 200), (0, 0, 400, 234)])
def test_a_region_has_the_stars_that_the_whole_image_has_there(starling, sky, x, y, width, height):
    starling.json("stars", sky, "--catalog", "whole.csv")
    starling.json("stars", sky, "--catalog", "part.csv", "--region", f"{x},{y},{width},{height}",
                  "--mask", "mask.tif", "--preview", "preview.png")
    whole = fields.read_catalog(starling.folder / "whole.csv")
    offsets = fields.positions_of(whole).round() - [x, y]
    inside = whole[((offsets >= 0) & (offsets < [width, height])).all(axis=1)]
    assert len(inside) > 20
    assert fields.read_catalog(starling.folder / "part.csv").tolist() == inside.tolist()


def test_the_mask_of_stars_has_a_disc_for_each(starling, sky):
    starling.json("stars", sky, "--catalog", "stars.csv", "--mask", "mask.tif")
    stars = fields.read_catalog(starling.folder / "stars.csv")
    assert (np.diff(stars.y) >= 0).all()
    x, y = np.arange(800), np.arange(700)[:, None]
    expected = np.zeros((700, 800), bool)
    for star in stars:
        rows = slice(max(0, int(star.y) - 30), int(star.y) + 30)
        expected[rows] |= np.hypot(x - star.x, y[rows] - star.y) <= star.fwhm
    mask = tifffile.imread(starling.folder / "mask.tif")
    # The catalogue's figures are rounded, which moves the odd pixel of a rim.
    assert np.count_nonzero(mask != 255 * expected) < 0.002 * np.count_nonzero(mask)


def test_the_preview_rings_each_star(starling):
    tifffile.imwrite(starling.folder / "sky.tif", fields.sixteen_stars())
    starling.json("stars", "sky.tif", "--preview", "preview.png")
    blue, green, _ = cv2.split(cv2.imread(str(starling.folder / "preview.png")).astype(int))
    count, _, _, centres = cv2.connectedComponentsWithStats((green > blue + 20).astype("u1"))
    zoom = green.shape[0] / 256
    assert count - 1 == 16
    assert (centres[1:] + 0.5) / zoom - 0.5 == pytest.approx(fields.SIXTEEN, abs=0.3)


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--method", "best"], "--method"),
        (["--method", "adaptive", "--block", "58"], "must be odd"),
        (["--method", "adaptive", "--block", "165"], "at most 163"),
        (["--method", "adaptive", "--catalog", "stars.csv"], "only with --method peaks"),
        (["--block", "31"], "only with --method adaptive"),
        (["--fwhm", "0"], "--fwhm"),
        (["--region", "1,2,3"], "X,Y,W,H"),
        (["--region", "700,0,101,10"], "outside the image, which is 800 x 700"),
        (["--catalog", "stars.txt"], "stars.txt"),
        (["--preview", "picture.doc"], "picture.doc"),
        (["--mask", "mask.JPG"], "would blur"),
        (["--mask", "sky.tif"], "also uses that file"),
        (["--mask", "same.png", "--preview", "same.png"], "also uses that file"),
        (["--catalog", "nowhere/stars.csv"], "folder does not exist"),
    ],
)
def test_a_bad_option_is_named(starling, sky, options, cause):
    assert cause in starling.error("stars", "sky.tif", *options)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("output", [["--catalog", "stars.csv"], ["--mask", "mask.fits"]])
def test_a_full_disk_leaves_the_old_file_and_no_other(starling, sky, output, ranks):
    (starling.folder / output[1]).write_text("the old result")
    # MPI's shared memory is a file too, so the job talks over loopback.
    small_disk = ["env", "OMPI_MCA_btl=self,tcp", "OMPI_MCA_btl_tcp_if_include=lo",
                  "MPIR_CVAR_NOLOCAL=1", "UCX_TLS=self,tcp", "UCX_NET_DEVICES=lo",
                  "prlimit", "--fsize=20000"]
    message = starling.error("stars", "sky.tif", *output, status=1, prefix=small_disk, ranks=ranks)
    assert f"cannot write {output[1]}" in message
    assert (starling.folder / output[1]).read_text() == "the old result"
