"""The two image designs, as graph files and behind `filter`, against OpenCV and NumPy."""

import numpy as np
import pytest
from program import ROOT

cv2 = pytest.importorskip("cv2")

THRESHOLD = ROOT / "examples/npu/color-threshold.toml"
DETECT = ROOT / "examples/npu/color-detect.toml"
FILES = ("--input", "frame=in.rgba", "--output", "result=out.rgba")
STRIPES = [(127, 41, 205, 0, 0), (14, 183, 92, 0, 1), (98, 70, 142, 0, 2), (201, 32, 115, 0, 3)]


def frames(count, height=720, width=1280, channels=4):
    return np.random.default_rng(1).integers(0, 256, (count, height, width, channels), np.uint8)


def thresholded(frame, stripes):
    """OpenCV numbers the five types as the design does."""
    result = frame.copy()
    for stripe, (*levels, kind) in zip(np.split(result, 4), stripes):
        for channel, level in enumerate(levels):
            stripe[..., channel] = cv2.threshold(stripe[..., channel].copy(), level, 255, kind)[1]
    return result


def detected(frame, *ranges):
    r, g, b = (frame[..., channel].astype("i4") for channel in range(3))
    most = np.maximum(np.maximum(r, g), b)
    chroma = most - np.minimum(np.minimum(r, g), b)
    origin = np.select([most == r, most == g], [0, 170], 340)
    lean = np.select([most == r, most == g], [g - b, b - r], r - g)
    hue = (origin + (85 * lean / np.maximum(chroma, 1)).astype("i4") + 1) >> 1 & 255
    result = frame.copy()
    result[~np.any([(low <= hue) & (hue <= high) for low, high in ranges], axis=0), :3] = 0
    return result


def used(report, resource):
    return {e["row"]: e["used"] for e in report["ledger"] if e["resource"] == resource}


def test_the_threshold_example_gives_each_stripe_its_rule_on_every_frame(starling, tmp_path):
    video = frames(2)
    video.tofile(tmp_path / "in.rgba")
    changed = [STRIPES[0], (200, 100, 50, 255, 4), *STRIPES[2:]]
    for stripes, options in ((STRIPES, ()), (changed, ("--set", "stripe1=200,100,50,255,4"))):
        report = starling.json("npu", "map", THRESHOLD, *FILES, *options)
        result = np.fromfile(tmp_path / "out.rgba", "u1").reshape(video.shape)
        assert np.array_equal(result, [thresholded(frame, stripes) for frame in video])
    assert {kernel["column"] for kernel in report["kernels"]} == {0}
    for side in ("input movers", "output movers"):
        assert used(report, side) == {1: 5, 2: 1, 3: 1, 4: 1, 5: 1}


def test_the_detection_example_keeps_two_ranges_of_hue(starling, tmp_path):
    (frame,) = frames(1)
    frame.tofile(tmp_path / "in.rgba")
    for ranges, rules in (
        ([(150, 190)], ()),
        ([(70, 100)], ("upper0=100,4", "lower0=69,0")),
        ([(0, 60)], ("upper0=60,1", "lower0=0,0")),
        ([(240, 255), (0, 20)], ("upper0=239,4", "lower0=20,1")),
    ):
        options = [word for rule in rules for word in ("--set", rule)]
        report = starling.json("npu", "map", DETECT, *FILES, *options)
        expected = detected(frame, *ranges, (230, 255))
        assert (tmp_path / "out.rgba").read_bytes() == expected.tobytes()
    assert [kernel["row"] for kernel in report["kernels"]] == [5, 4, 4, 3, 3, 2, 2, 2]
    assert used(report, "input movers") == {1: 1, 2: 2, 3: 1, 5: 1}
    assert used(report, "output movers") == {1: 1, 2: 1, 4: 1, 5: 1}


def test_a_rule_that_a_core_cannot_hold_is_refused_with_its_kernel(starling, tmp_path):
    frames(1).tofile(tmp_path / "in.rgba")
    for graph, rule, cause in (
        (DETECT, "lower0=-1,0", "'lower0' takes thresholds from 0 to 255, not -1"),
        (THRESHOLD, "stripe2=1,2,300,4,0", "'stripe2' takes thresholds from 0 to 255, not 300"),
        (THRESHOLD, "stripe2=1,2,3,4,2.5", "'stripe2' takes a type of 0, 1, 2, 3 or 4"),
    ):
        assert cause in starling.error("npu", "map", graph, *FILES, "--set", rule)


def read_video(path):
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
    return [capture.retrieve()[1][..., ::-1] for _ in iter(capture.grab, False)]


@pytest.mark.parametrize("width, height", [(1280, 720), (1920, 1080)])
def test_video_is_filtered_on_phoenix(starling, tmp_path, width, height):
    fourcc = cv2.VideoWriter_fourcc(*"MJPG")
    writer = cv2.VideoWriter(str(tmp_path / "in.avi"), fourcc, 25, (width, height))
    for patches in frames(2, 9, 16, 3):
        writer.write(cv2.resize(patches, (width, height)))
    writer.release()
    video = read_video(tmp_path / "in.avi")
    rules = [word for *ts, _, _ in STRIPES for word in ("--thresholds", ",".join(map(str, ts)))]
    stripes = [(*stripe[:3], cv2.THRESH_TRUNC) for stripe in STRIPES]
    for kind, options, oracle in (
        ("color-threshold", (*rules, "--type", "trunc"), lambda f: thresholded(f, stripes)),
        ("color-detect", ("--hue", "0:60"), lambda f: detected(f, (0, 60))),
    ):
        report = starling.json(
            "filter", kind, "in.avi", "out.mkv", *options, "--backend", "npu:phoenix"
        )
        assert report["ran_on"] == {kind.replace("-", "_"): "npu:phoenix"}
        # One stream of 4 bytes a cycle at 1.8 GHz carries every frame.
        assert report["modelled_us"] > 2 * width * height * 3 / 4 / 1800
        assert np.array_equal(read_video(tmp_path / "out.mkv"), [oracle(f) for f in video])
