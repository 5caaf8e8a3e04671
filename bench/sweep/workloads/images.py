"""`stars` and `filter`, on a generated sky or on the user's own image."""

import math
import shutil
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.sweep.errors import RunFailed
from bench.sweep.plan import Problem, Size
from bench.sweep.workloads import pixels
from bench.sweep.workloads.workload import Report, RunStarling, Workload, require

FILTERS = ("convolve", "sobel", "color-threshold", "color-detect")


class ImageWorkload(Workload):
    unit = "Mpixel"
    settings = ("input",)
    size_phrase = "{} pixels"
    size_form = '"WIDTHxHEIGHT"'
    size_lengths = range(1, 3)
    size_range = range(64, 10**6 + 1)

    @classmethod
    def parse_size(cls, value: object) -> Size:
        return (super().parse_size(value) * 2)[:2]

    @classmethod
    def usual_size(cls, problem: Problem) -> Size:
        return () if problem.input else (4000, 3000)

    @classmethod
    def grow(cls, size: Size, factor: float) -> Size:
        return (size[0], round(size[1] * factor))

    @classmethod
    def conflict(cls, problem: Problem) -> str:
        both = problem.input and problem.size
        return "size is that of a generated image; leave out it or input" if both else ""

    @property
    def plain_copy(self) -> Path:
        """The pixels in a form that the checks can stream."""
        return self.folder / "image.tif"

    @property
    def image(self) -> Path:
        return Path(self.problem.input) if self.problem.input else self.plain_copy

    @property
    def truth(self) -> Path:
        return self.folder / "truth.csv"

    def source(self) -> str:
        return self.image.name if self.problem.input else "a generated sky"

    def prepare(self, starling: RunStarling) -> None:
        if self.problem.input:
            starling(["filter", "convolve", self.image, self.plain_copy, "--kernel", 1])
            return
        width, height = self.problem.size
        if 3 * width * height > shutil.disk_usage(self.folder).free:
            raise RunFailed(f"the disk has no room for an image of {3e-9 * width * height:.3g} GB")
        form = ["--width", width, "--height", height, "--depth", 8, "--color"]
        starling(["sky", self.image, *form, "--seed", self.problem.seed, "--truth", self.truth])

    def work(self, report: Report) -> float:
        return 1e-6 * int(report["width"]) * int(report["height"]) * int(report.get("frames", 1))


def star_pixels(catalog: Path) -> NDArray[np.int64]:
    """Each star's pixel as one number, so that a neighbour's differs by a constant."""
    rows = catalog.read_text().splitlines()[1:]
    places = np.array([row.split(",", 2)[:2] for row in rows], float).reshape(-1, 2)
    return np.asarray(np.rint(places).astype(np.int64) @ np.array([1, 1 << 24], np.int64))


class Stars(ImageWorkload):
    title = "Star count"
    reserved = ("catalog", "region", "page", "hdu")

    @property
    def adaptive(self) -> bool:
        return self.option("method") == "adaptive"

    @property
    def output(self) -> Path:
        return self.folder / "catalog.csv"

    def arguments(self) -> list[object]:
        return ["stars", self.image, *([] if self.adaptive else ["--catalog", self.output])]

    def answer(self, report: Report) -> str:
        return str(report["foreground_pixels"]) if self.adaptive else super().answer(report)

    def is_greyed_by_codec(self) -> bool:
        """The libraries of JPEG and PNG turn colour into grey by their own rules."""
        with self.image.open("rb") as file:
            coded = file.read(4).startswith((b"\xff\xd8", b"\x89PNG"))
        return coded and next(pixels.strips_of(self.plain_copy)).shape[2] > 1

    @cached_property
    def true_count(self) -> int:
        block, offset = float(self.option("block", "59")), float(self.option("offset", "0"))
        offset = min(max(offset, -256), 256)
        return pixels.foreground_pixels(self.plain_copy, int(block), math.ceil(offset))

    def check(self, report: Report, backend: str) -> str:
        if self.adaptive:
            if not pixels.is_plain(self.plain_copy, 8, 16) or self.is_greyed_by_codec():
                return ""
            count = report["foreground_pixels"]
            require(count == self.true_count, f"it counts {count} pixels of {self.true_count}")
            return "an exact count in NumPy"
        if self.problem.input or self.option("threshold") or self.option("fwhm"):
            return ""
        drawn, listed = star_pixels(self.truth), star_pixels(self.output)
        around = np.add.outer(np.array([-1, 0, 1], np.int64) << 24, [-1, 0, 1]).ravel()
        found = np.count_nonzero(np.isin(np.add.outer(drawn, around), listed).any(axis=1))
        allowed = 2 + 0.02 * len(drawn)
        require(
            max(len(drawn), len(listed)) - found <= allowed,
            f"it lists {len(listed)} stars, and {found} of the {len(drawn)} that were drawn",
        )
        return "the stars that were drawn"


class Filter(ImageWorkload):
    title = "Image filter"
    reserved = ("page", "hdu")

    @classmethod
    def conflict(cls, problem: Problem) -> str:
        if problem.options and problem.options[0] not in (*FILTERS, "--route"):
            return f"a filter's options start with its kind: {', '.join(FILTERS)}"
        return super().conflict(problem)

    @property
    def kind(self) -> str:
        return next((word for word in self.problem.options[:1] if word in FILTERS), "sobel")

    @property
    def output(self) -> Path:
        return self.folder / "filtered.tif"

    def arguments(self) -> list[object]:
        return ["filter", self.kind, self.image, self.output]

    def command(self) -> list[object]:
        return [*self.arguments(), *(word for word in self.problem.options if word != self.kind)]

    def check(self, report: Report, backend: str) -> str:
        if self.kind != "sobel" or not pixels.is_plain(self.plain_copy, 8):
            return ""
        written = (row[:, 0] for strip in pixels.strips_of(self.output) for row in strip)
        for y, (row, right) in enumerate(zip_longest(written, pixels.sobel_rows(self.plain_copy))):
            require(np.array_equal(row, right), f"row {y} of the picture is not the Sobel filter's")
        return "every pixel in NumPy"
