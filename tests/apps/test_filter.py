"""`filter` against OpenCV, and against the arithmetic of hue written out in NumPy."""

import struct

import cv2
import numpy as np
import pytest
import tifffile

TYPES = {
    "binary": cv2.THRESH_BINARY,
    "binary-inv": cv2.THRESH_BINARY_INV,
    "trunc": cv2.THRESH_TRUNC,
    "tozero": cv2.THRESH_TOZERO,
    "tozero-inv": cv2.THRESH_TOZERO_INV,
}
REPLICATE = cv2.BORDER_REPLICATE
BLUR = ("--kernel", "1,2,1;2,4,2;1,2,1", "--divide", 16)
LOPSIDED = np.array([[1, -2, 0], [0, 3, -1], [2, 0, -2]])


def noise(*shape, dtype="uint8", top=256):
    return np.random.default_rng(1).uniform(0, top, shape).astype(dtype)


def save(path, image):
    alpha = ["unassalpha"] if image.shape[2:] == (4,) else None
    colour = "rgb" if image.ndim == 3 else "minisblack"
    tifffile.imwrite(path, image, photometric=colour, extrasamples=alpha)


def filtered(starling, image, kind, *options, **how):
    save(starling.folder / "in.tif", image)
    starling.json("filter", kind, "in.tif", "out.tif", *options, **how)
    result = tifffile.imread(starling.folder / "out.tif")
    assert result.dtype == image.dtype
    return result


def text_of(kernel):
    return ";".join(",".join(map(str, row)) for row in kernel)


def filter2d(image, kernel):
    return cv2.filter2D(image, -1, np.array(kernel, float), borderType=REPLICATE)


def sobel(image):
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.ndim == 3 else image
    gx, gy = (
        cv2.Sobel(grey, cv2.CV_64F, *order, borderType=REPLICATE)
        for order in ((1, 0), (0, 1))
    )
    top = np.inf if image.dtype.kind == "f" else np.iinfo(image.dtype).max
    return np.minimum(abs(gx) + abs(gy), top).astype(image.dtype)


def threshold(image, thresholds, maxima=(255, 255, 255), kind="binary"):
    planes = zip(cv2.split(image), thresholds, maxima)
    return cv2.merge([cv2.threshold(*plane, TYPES[kind])[1] for plane in planes])


def hue_of(image):
    r, g, b = np.moveaxis(image[..., :3].astype(np.int32), 2, 0)
    most = np.maximum(np.maximum(r, g), b)
    chroma = most - np.minimum(np.minimum(r, g), b)
    origin = np.select([most == r, most == g], [0, 170], 340)
    lean = np.select([most == r, most == g], [g - b, b - r], r - g)
    share = np.sign(lean) * (85 * abs(lean) // np.maximum(chroma, 1))
    return np.where(chroma == 0, 0, ((origin + share + 1) >> 1) % 256)


def detect(image, *ranges):
    hue = hue_of(image)
    result = image.copy()
    result[~np.any([(low <= hue) & (hue <= high) for low, high in ranges], axis=0), :3] = 0
    return result


@pytest.mark.parametrize("seed", range(12))
def test_convolving_by_whole_weights_equals_filter2d(starling, seed):
    random = np.random.default_rng(seed)
    rows, columns = 2 * random.integers(0, 8, 2) + 1
    kernel = random.integers(-3, 5, (rows, columns))
    if seed % 2:
        kernel = np.outer(kernel[:, 0], kernel[0])
    divisor = 1 if kernel.size > 49 else 2 ** random.integers(0, 7)
    shape = (*random.integers(1, 150, 2), *[(), (3,), (4,)][seed % 3])
    image = noise(*shape, top=min(256, 2 + 512 * divisor // max(abs(kernel.sum()), 1)))
    result = filtered(starling, image, "convolve", "--kernel", text_of(kernel), "--divide", divisor)
    np.testing.assert_array_equal(result, filter2d(image, kernel / divisor))


@pytest.mark.parametrize("dtype, top", [("uint8", 256), ("uint16", 65536), ("float32", 1e4)])
@pytest.mark.parametrize("separable", [False, True])
def test_convolving_by_fractions_is_within_a_level_of_filter2d(starling, dtype, top, separable):
    taps = cv2.getGaussianKernel(9, 2)
    kernel = np.round(taps * taps.T, 6) if separable else noise(7, 5, dtype=float, top=0.06)
    image = noise(70, 90, 3, dtype=dtype, top=top)
    result = filtered(starling, image, "convolve", "--kernel", text_of(kernel))
    allowed = 0.01 if dtype == "float32" else 1
    np.testing.assert_allclose(result.astype(float), filter2d(image, kernel), atol=allowed, rtol=0)


def test_a_kernel_may_be_larger_than_the_image_and_be_divided_by_its_sum(starling):
    image, kernel = noise(5, 8), np.ones((41, 61), int)
    result = filtered(starling, image, "convolve", "--kernel", text_of(kernel), "--divide", "sum")
    np.testing.assert_array_equal(result, cv2.blur(image, (61, 41), None, (-1, -1), REPLICATE))


def test_a_blank_pixel_spreads_only_under_weights_that_are_not_zero(starling):
    image = np.ones((9, 9), np.float32)
    image[4, 4] = np.nan
    result = filtered(starling, image, "convolve", "--kernel", "1,1,1;1,0,1;1,1,1")
    assert np.isnan(result).sum() == 8 and result[4, 4] == 8


@pytest.mark.parametrize(
    "text",
    [
        "1 -2 0; 0 3 -1; 2 0 -2;",
        "[[1, -2, 0], [0, 3, -1], [2, 0, -2]]",
        "[[ 1. -2.  0.]\n [ 0.  3. -1.]\n [ 2.  0. -2.]]\n",
        "[1 -2 0;\r\n 0 3 -1;\r\n 2 0 -2]",
        "2/2,\u22122,0;0,+3,-1e0;2,0,-4/2",
    ],
)
def test_a_kernel_reads_the_same_typed_or_in_a_file(starling, tmp_path, text):
    (tmp_path / "kernel.txt").write_text(text)
    image = noise(9, 9, top=90)
    for kernel in (text, "kernel.txt"):
        result = filtered(starling, image, "convolve", "--kernel", kernel)
        np.testing.assert_array_equal(result, filter2d(image, LOPSIDED))


@pytest.mark.parametrize(
    "text",
    [
        "1,-2,0\n0,3,-1\n2,0,-2",
        "\ufeffMy kernel\r\n\r\n1,0;-2,0;0,0\r\n0,0;3,0;-1,0\r\n2,0;0,0;-2,0\r\n",
        "CONV NONORM\n# 3x3\n1 -2 0\n0 3 -1\n2 0 -2\n",
        "1,-2,0;0,3,-1;2,0,-2\n",
    ],
)
def test_a_kernel_file_may_be_a_table(starling, tmp_path, text):
    (tmp_path / "kernel.csv").write_text(text)
    image = noise(9, 9, top=90)
    result = filtered(starling, image, "convolve", "--kernel", "kernel.csv")
    np.testing.assert_array_equal(result, filter2d(image, LOPSIDED))


@pytest.mark.parametrize("channels", [(), (3,), (4,)])
@pytest.mark.parametrize("dtype, top", [("uint8", 90), ("uint16", 24000), ("float32", 1)])
def test_sobel_equals_opencv(starling, channels, dtype, top):
    image = noise(150, 201, *channels, dtype=dtype, top=top)
    result = filtered(starling, image, "sobel")
    np.testing.assert_allclose(result.astype(float), sobel(image), atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("dtype, unit", [("uint8", 1), ("uint16", 257), ("float32", 1 / 256)])
def test_color_threshold_equals_opencv(starling, kind, dtype, unit):
    image = (noise(40, 101, 3).astype(float) * unit).astype(dtype)
    thresholds, maxima = np.array([127, 41.5, 205]) * unit, np.array([255, 100, 9]) * unit
    options = ("--thresholds", text_of([thresholds]), "--max", text_of([maxima]), "--type", kind)
    result = filtered(starling, image, "color-threshold", *options)
    np.testing.assert_array_equal(result, threshold(image, thresholds, maxima, kind))


def test_each_stripe_has_its_own_thresholds_and_type(starling):
    image = noise(103, 50, 3)
    stripes = list(zip([(127, 41, 205), (14, 183, 92), (98, 70, 142), (201, 32, 115)], TYPES))
    options = sum((("--thresholds", text_of([t]), "--type", kind) for t, kind in stripes), ())
    parts = np.split(image, [25, 51, 77])
    expected = [threshold(part, t, kind=kind) for part, (t, kind) in zip(parts, stripes)]
    result = filtered(starling, image, "color-threshold", *options)
    np.testing.assert_array_equal(result, np.vstack(expected))


def test_color_threshold_keeps_alpha_unless_given_a_fourth_threshold(starling):
    image = noise(20, 70, 4)
    result = filtered(starling, image, "color-threshold", "--thresholds=1,2,3", "--type=trunc")
    np.testing.assert_array_equal(result, np.minimum(image, [1, 2, 3, 255]))
    result = filtered(starling, image, "color-threshold", "--thresholds", "1,2,3,99")
    np.testing.assert_array_equal(result, (image > [1, 2, 3, 99]) * 255)


def test_color_detect_follows_its_arithmetic_at_every_hue_and_chroma(starling):
    """Hue depends only on the differences between channels, so one of the three may be 0."""
    a, b = np.indices((256, 256))
    image = np.vstack([np.roll(np.dstack([a, b, 0 * a]), k, 2) for k in range(3)]).astype(np.uint8)
    for ranges in ([(0, 0), (85, 128)], [(1, 42), (214, 255)], [(43, 43), (170, 213)]):
        options = [word for low, high in ranges for word in ("--hue", f"{low}:{high}")]
        result = filtered(starling, image, "color-detect", *options)
        np.testing.assert_array_equal(result, detect(image, *ranges))


@pytest.mark.parametrize(
    "options, ranges", [((), [(150, 190), (230, 255)]), (("--hue", "240:9"), [(240, 255), (0, 9)])]
)
def test_color_detect_has_defaults_wraps_through_red_and_keeps_alpha(starling, options, ranges):
    image = noise(50, 99, 4)
    result = filtered(starling, image, "color-detect", *options)
    np.testing.assert_array_equal(result, detect(image, *ranges))


@pytest.mark.arm
def test_two_ranks_equal_opencv_across_their_seams(starling):
    image = noise(70, 90, 3)
    result = filtered(starling, image, "convolve", *BLUR, ranks=2)
    np.testing.assert_array_equal(result, filter2d(image, np.outer([1, 2, 1], [1, 2, 1]) / 16))


@pytest.mark.parametrize(
    "kind, output, options",
    [
        ("convolve", "out.tif", ("--kernel", "kernel.txt")),
        ("sobel", "out.png", ()),
        ("color-threshold", "out.fits", ("--thresholds=50", "--thresholds=150", "--thresholds=9")),
        ("color-detect", "out.jpg", ()),
    ],
)
def test_the_bytes_do_not_depend_on_ranks_or_threads(starling, tmp_path, kind, output, options):
    save(tmp_path / "in.tif", noise(211, 301, 3))
    np.savetxt(tmp_path / "kernel.txt", noise(37, 5, dtype=float, top=0.01))

    def written(threads, **how):
        report = starling.json("filter", kind, "in.tif", output, *options, threads, **how)
        assert list(report["ran_on"].values()) == ["cpu"]
        return (tmp_path / output).read_bytes()

    alone = written("--threads=1")
    assert written("--threads=3") == alone
    assert written("--threads=2", ranks=2) == alone
    assert written("--threads=1", ranks=5, hidden=True) == alone


def test_an_image_larger_than_the_memory_allowed_streams_through(starling, tmp_path):
    starling.json("sky", "in.tif", "--width", 12000, "--height", 4000, "--stars", 0)
    limit = 64 << 20
    assert (tmp_path / "in.tif").stat().st_size > limit
    cap = ("prlimit", f"--data={limit}")
    starling.json("filter", "sobel", "in.tif", "out.fits", "--threads", 1, prefix=cap)
    assert (tmp_path / "out.fits").stat().st_size > 12000 * 4000 * 2


@pytest.mark.parametrize(
    "arguments, words",
    [
        (("blur",), "convolve"),
        (("convolve",), "needs --kernel"),
        (("convolve", "--kernel", "1,2;3,4"), "no centre"),
        (("convolve", "--kernel", "1,2,1;2,4;1,2,1"), "row 2 has 2"),
        (("convolve", "--kernel", "1,,2,1"), "missing"),
        (("convolve", "--kernel", "1,x,1"), "'x'"),
        (("convolve", "--kernel", "1,2,(3)"), "(3)"),
        (("convolve", "--kernel", "1,nan,1"), "'nan'"),
        (("convolve", "--kernel", ";"), "no weights"),
        (("convolve", "--kernel", "1;2;1\n2;4;2\n1;2;1"), "semicolons"),
        (("convolve", "--kernel", "1," * 503), "at most 501"),
        (("convolve", "--kernel", "blur.txt"), "no file blur.txt"),
        (("convolve", "--kernel", "1", "--divide", 0), "--divide"),
        (("convolve", "--kernel", "-1,0,1", "--divide", "sum"), "add up to 0"),
        (("sobel", "--hue", "1:2"), "option of color-detect"),
        (("sobel", "--codec", "h264"), "for video"),
        (("color-threshold", "--thresholds", "1,2"), "R,G,B"),
        (("color-threshold", "--thresholds", "256"), "0 to 255"),
        (("color-threshold", "--thresholds", "1,2,3"), "is grey"),
        (("color-threshold", *("--thresholds", 1) * 3, *("--max", 1) * 2), "2 times for 3"),
        (("color-detect",), "is grey"),
        (("color-detect", "--hue", "10-20"), "LOW:HIGH"),
        (("color-detect", "--hue", "300:360"), "0 to 255"),
        (("color-detect", *("--hue", "1:2") * 3), "once or twice"),
    ],
)
def test_bad_options_are_refused(starling, tmp_path, arguments, words):
    save(tmp_path / "in.tif", noise(4, 4))
    assert words in starling.error("filter", arguments[0], "in.tif", "out.tif", *arguments[1:])


def test_bad_files_are_refused(starling, tmp_path):
    save(tmp_path / "in.tif", noise(4, 4, 3, dtype="uint16"))
    (tmp_path / "ragged.csv").write_text("1;2;1\n2;4\n1;2;1;0\n")
    assert "also uses" in starling.error("filter", "sobel", "in.tif", "in.tif")
    assert "8 bits" in starling.error("filter", "color-detect", "in.tif", "out.tif")
    ragged = ("filter", "convolve", "in.tif", "out.tif", "--kernel", "ragged.csv")
    assert "ragged.csv" in starling.error(*ragged, ranks=2)


def frames_of(path):
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    frames = []
    while capture.grab():
        frames.append(capture.retrieve()[1][..., ::-1])
    return np.array(frames), capture.get(cv2.CAP_PROP_FPS)


def film(path, fourcc="FFV1"):
    """Frames that all differ, smooth enough for a lossy codec."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*fourcc), 12.5, (96, 64))
    scene = cv2.resize(noise(4, 12, 3), (192, 64), interpolation=cv2.INTER_CUBIC)
    for frame in range(23):
        writer.write(np.roll(scene, 4 * frame, 1)[:, :96])
    writer.release()
    return frames_of(path)[0]


@pytest.mark.parametrize(
    "kind, options, oracle",
    [
        ("convolve", ("--kernel", text_of(LOPSIDED)), lambda frame: filter2d(frame, LOPSIDED)),
        ("sobel", (), lambda frame: np.dstack([sobel(frame)] * 3)),
        ("color-detect", ("--hue", "0:60"), lambda frame: detect(frame, (0, 60))),
    ],
)
def test_a_lossless_video_holds_every_frame_in_order(starling, tmp_path, kind, options, oracle):
    frames = film(tmp_path / "in.mp4", "mp4v")
    report = starling.json("filter", kind, "in.mp4", "out.mkv", *options, ranks=3, hidden=True)
    result, rate = frames_of(tmp_path / "out.mkv")
    assert (report["frames"], report["width"], report["height"], rate) == (23, 96, 64, 12.5)
    np.testing.assert_array_equal(result, [oracle(frame.copy()) for frame in frames])


@pytest.mark.parametrize(
    "output", [("out.mp4",), ("out.mov", "--codec", "mpeg4"), ("out.avi", "--codec", "mjpeg")]
)
def test_a_lossy_video_is_close_and_the_same_on_any_ranks(starling, tmp_path, output):
    frames = film(tmp_path / "in.avi")
    arguments = ("filter", "convolve", "in.avi", *output, "--kernel", 1)
    assert starling.run(*arguments).stderr == ""
    alone = (tmp_path / output[0]).read_bytes()
    starling.json(*arguments, ranks=2)
    assert (tmp_path / output[0]).read_bytes() == alone
    assert np.abs(frames_of(tmp_path / output[0])[0] - frames.astype(int)).mean() < 8


@pytest.mark.parametrize(
    "name, fourcc", [("in.avi", "MJPG"), ("in.mkv", "FFV1"), ("in.mp4", "mp4v")]
)
def test_a_truncated_video_is_refused(starling, tmp_path, name, fourcc):
    film(tmp_path / name, fourcc)
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: len(whole) * 2 // 3])
    assert "truncated" in starling.error("filter", "sobel", name, "out.avi")


def test_a_video_filmed_upright_comes_out_upright(starling, tmp_path):
    frames = film(tmp_path / "in.mp4", "mp4v")
    data = bytearray((tmp_path / "in.mp4").read_bytes())
    quarter_turn_clockwise = (0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    struct.pack_into(">9i", data, data.rindex(b"tkhd") + 44, *quarter_turn_clockwise)
    (tmp_path / "in.mp4").write_bytes(data)
    starling.json("filter", "convolve", "in.mp4", "out.avi", "--kernel", 1)
    np.testing.assert_array_equal(frames_of(tmp_path / "out.avi")[0], np.rot90(frames, -1, (1, 2)))


def test_what_cannot_become_a_video_is_refused(starling, tmp_path):
    film(tmp_path / "in.avi")
    for name in ("notes.mp4", "notes.txt"):
        (tmp_path / name).write_text("some words\n" * 999)
        assert "not a video" in starling.error("filter", "sobel", name, "out.avi")
    assert "is a video" in starling.error("filter", "sobel", "in.avi", "out.webm")
    assert ".mkv" in starling.error("filter", "sobel", "in.avi", "out.mp4", "--codec", "ffv1")


@pytest.mark.parametrize("name", ["out.avi", "out.mp4"])
def test_a_full_disk_under_a_video_is_one_message(starling, tmp_path, name):
    film(tmp_path / "in.avi")
    cap = ("prlimit", "--fsize=3000")
    message = starling.error("filter", "sobel", "in.avi", name, status=1, prefix=cap)
    assert message.endswith(f"cannot write {name}: File too large")
