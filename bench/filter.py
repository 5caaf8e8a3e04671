"""The filters against OpenCV.

Kernels: peers/filter_kernels.cpp runs each device operation and OpenCV's calls for the same result
in turns, on one core, on a 1920 x 1080 RGB frame of noise, and keeps each side's least time of
three. A figure is the median of such runs. Both write into memory that is already allocated.
Starling's frame has its halo, as the reader delivers it; OpenCV replicates the border itself. The
results must agree to one level, except that OpenCV's hue runs to 256 and so moves a few pixels
across the ends of a range.

Whole command: Sobel edges of a 12000 x 8000 RGB TIFF in the page cache, from file to file on two
cores, against peers/filter_file.py. Both write the result uncompressed.

Video: the peak memory of one rank that finds the edges in 60 frames of FFmpeg's test pattern, which
come as 8-bit H.264.
"""

import sys
from collections.abc import Callable, Iterable, Iterator

from bench.harness import ROOT, Bench, Row, on_cores, output_of, peak_bytes_of, seconds_of


def rows_of(*tables: str, pick: Callable[[Iterable[float]], float] = min) -> Iterator[Row]:
    """Of what runs of peers/filter_kernels.cpp print."""
    for lines in zip(*(table.splitlines() for table in tables)):
        runs = [line.split("\t") for line in lines]
        what, calls, *_, apart = runs[0]
        ours, theirs = (pick(float(run[side]) for run in runs) for side in (2, 3))
        if float(apart) > (0.02 if what == "color-detect" else 0):
            raise RuntimeError(f"{what} differs from OpenCV on {float(apart):.2%} of the samples")
        times = f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms ({calls})"
        yield Row(what, *times, f"{theirs / ours:.2f}× as fast")


def whole_command(bench: Bench) -> Row:
    sky, edges = bench.data / "filter-sky.tif", bench.data / "filter-edges.tif"
    size = ["--width", "12000", "--height", "8000"]
    output_of(bench.starling("sky", sky, *size, "--color", "--depth", 8))
    peer = ROOT / "bench/peers/filter_file.py"
    ours, theirs = bench.side_by_side(
        lambda: seconds_of([*on_cores(2), *bench.starling("filter", "sobel", sky, edges, ranks=2)]),
        lambda: seconds_of([*on_cores(2), sys.executable, peer, sky, edges]),
    )
    sky.unlink()
    edges.unlink()
    return Row(
        "sobel, 96 megapixels from file to file, two cores",
        f"{ours:.2f} s",
        f"{theirs:.2f} s (OpenCV in Python)",
        f"{theirs / ours:.1f}× as fast",
    )


def video_memory(bench: Bench, size: str) -> Iterator[Row]:
    video, edges = bench.data / "pattern.mp4", bench.data / "edges.mkv"
    pattern = ["-f", "lavfi", "-i", f"testsrc2=size={size}", "-frames:v", "60"]
    output_of(["ffmpeg", "-v", "error", "-y", *pattern, "-preset", "veryfast", video])
    for codec in ("h264", "mpeg4", "mjpeg", "ffv1"):
        peak = peak_bytes_of(bench.starling("filter", "sobel", video, edges, "--codec", codec))
        yield Row(f"Peak memory, video of {size} into {codec}", f"{peak / 1e6:.0f} MB", "", "")


def compare(bench: Bench) -> Iterator[Row]:
    kernels = bench.build / "peers/filter_kernels"
    tables = [output_of([*on_cores(1), kernels, 3, 1920, 1080]) for _ in range(bench.repeats)]
    yield from rows_of(*tables, pick=bench.median)
    yield whole_command(bench)
    for size in ("1920x1080", "3840x2160"):
        yield from video_memory(bench, size)
