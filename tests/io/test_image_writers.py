"""Each format, as other programs read it. A convolution by 1 copies an image."""

import cv2
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image


def picture(dtype, channels, width=61, height=45):
    """Noise above and a flat area below, so that some strips compress and some do not."""
    random = np.random.default_rng(channels)
    pixels = (random.random((height, width, channels)) * 65536 % (256 ** np.dtype(dtype).itemsize))
    pixels[height // 2:] = 7
    return pixels.astype(dtype)


def copy(starling, pixels, name):
    colours = 3 if pixels.shape[2] >= 3 else 1
    tifffile.imwrite(
        starling.folder / "in.tif",
        pixels if pixels.shape[2] > 1 else pixels[..., 0],
        photometric="rgb" if colours == 3 else "minisblack",
        planarconfig="contig" if pixels.shape[2] > 1 else None,
        extrasamples=["unassalpha"] * (pixels.shape[2] - colours),
    )
    starling.json("filter", "convolve", "in.tif", name, "--kernel", 1)
    return str(starling.folder / name)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_tiff_and_fits_hold_every_type(starling, dtype, channels):
    pixels = picture(dtype, channels)
    written = tifffile.imread(copy(starling, pixels, "out.TIFF"))
    assert written.dtype == dtype
    np.testing.assert_array_equal(np.atleast_3d(written), pixels)

    with fits.open(copy(starling, pixels, "out.fits")) as hdus:
        hdus.verify("exception")
        assert hdus[0].data.dtype.name == dtype
        planes = np.moveaxis(pixels, 2, 0)
        np.testing.assert_array_equal(hdus[0].data, planes[:3] if channels >= 3 else planes[0])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_png_holds_8_and_16_bits(starling, dtype, channels):
    pixels = picture(dtype, channels)
    path = copy(starling, pixels, "out.png")
    Image.open(path).verify()
    order = {1: [0], 2: [0, 3], 3: [2, 1, 0], 4: [2, 1, 0, 3]}[channels]
    written = np.atleast_3d(cv2.imread(path, cv2.IMREAD_UNCHANGED))
    np.testing.assert_array_equal(written[..., order], pixels)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_jpeg_is_close_and_has_no_alpha(starling, channels):
    pixels = picture("uint8", channels)
    written = np.atleast_3d(Image.open(copy(starling, pixels, "out.jpg")))
    assert np.abs(written - pixels[..., : 3 if channels >= 3 else 1].astype(int)).mean() < 3


@pytest.mark.arm
@pytest.mark.parametrize("name", ["out.tif", "out.png"])
def test_a_wide_mask_is_compressed_and_opencv_reads_it(starling, tmp_path, name):
    mask = (picture("uint8", 1, width=20000) > 200).astype(np.uint8) * 255
    path = copy(starling, mask, name)
    np.testing.assert_array_equal(cv2.imread(path, cv2.IMREAD_UNCHANGED), mask[..., 0])
    assert (tmp_path / name).stat().st_size < mask.size / 5


@pytest.mark.parametrize(
    "arguments, words",
    [
        (("sky.bmp",), ".tif, .fits, .png or .jpg"),
        (("sky.jpg", "--depth", 16), "JPEG does not hold 16-bit"),
        (("sky.png", "--depth", 32), "PNG does not hold floating-point"),
        (("sky.jpg", "--width", 70000), "at most 65500"),
    ],
)
def test_a_format_that_cannot_hold_the_image_is_refused(starling, arguments, words):
    assert words in starling.error("sky", *arguments)


@pytest.mark.parametrize("name", ["sky.tif", "sky.fits", "sky.png", "sky.jpg"])
def test_a_full_disk_is_one_message_wherever_it_strikes(starling, tmp_path, name):
    arguments = ("sky", name, "--width", 300, "--height", 200)
    starling.json(*arguments)
    size = (tmp_path / name).stat().st_size
    (tmp_path / name).unlink()
    for room in (0, size // 2, size - 1):
        message = starling.error(*arguments, status=1, prefix=("prlimit", f"--fsize={room}"))
        assert message.endswith(f"cannot write {name}: File too large")
