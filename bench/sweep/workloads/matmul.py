"""The matrix product, checked against operands that are generated again here."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.sweep.plan import Problem, Size
from bench.sweep.workloads.workload import Report, Workload, require

REPEATS = "2"  # the first product of a run also pays for touching its memory
BLOCK_ELEMENTS = 1 << 20
STEP = np.uint64(0x9E3779B97F4A7C15)


def mix(value: NDArray[np.uint64]) -> NDArray[np.uint64]:
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


def blocks_of(rows: int, columns: int) -> Iterator[range]:
    height = max(1, BLOCK_ELEMENTS // columns)
    return (range(top, min(top + height, rows)) for top in range(0, rows, height))


def operand_rows(seed: int, operand: int, rows: range, columns: int) -> NDArray[np.float64]:
    """Rows of A (operand 0) or B (1) by SplitMix64, as docs/reference/matmul.md defines them."""
    streams = np.array([2 * row + operand for row in rows], np.uint64)
    starts = mix(mix(np.array([seed], np.uint64) + STEP) ^ streams)
    bits = mix(starts[:, None] + STEP * np.arange(1, columns + 1, dtype=np.uint64))
    return (bits >> np.uint64(11)).astype(np.float64) * 2.0**-52 - 1


class Matmul(Workload):
    title = "Matrix product"
    timed = "one product"
    unit = "GFLOP"
    reserved = ("size", "shape", "out", "dry-run")
    size_phrase = "n = {}"
    size_form = 'N or "MxKxN"'
    size_lengths = range(1, 4, 2)
    size_range = range(1, 2**24 + 1)

    @classmethod
    def usual_size(cls, problem: Problem) -> Size:
        return (1000,)

    @classmethod
    def grow(cls, size: Size, factor: float) -> Size:
        return tuple(round(side * factor ** (1 / 3)) for side in size)

    @property
    def shape(self) -> Size:
        return (self.problem.size * 3)[:3]

    @property
    def output(self) -> Path:
        return self.folder / "product.npy"

    def arguments(self) -> list[object]:
        repeats = [] if self.option("repeat") else ["--repeat", REPEATS]
        return ["matmul", "--shape", self.size_text(self.shape), *repeats, "--out", self.output]

    def seconds(self, report: Report) -> float:
        return float(report["multiply_seconds"])

    @classmethod
    def conflict(cls, problem: Problem) -> str:
        repeats = cls(problem, Path()).option("repeat", "1")
        return "" if repeats.isdecimal() else "--repeat takes digits"

    def passes(self, report: Report) -> int:
        return int(self.option("repeat", REPEATS))

    def work(self, report: Report) -> float:
        return 2e-9 * math.prod(self.shape)

    def check(self, report: Report, backend: str) -> str:
        """Freivalds's test, C x = A (B x), a block of rows at a time."""
        m, k, n = self.shape
        seed = self.problem.seed
        x = np.random.default_rng(seed).choice([-1.0, -0.75, 0.75, 1.0], n)
        bx = np.concatenate([operand_rows(seed, 1, rows, n) @ x for rows in blocks_of(k, n)])
        abx = np.concatenate([operand_rows(seed, 0, rows, k) @ bx for rows in blocks_of(m, k)])
        with self.output.open("rb") as file:
            np.lib.format.read_magic(file)  # type: ignore[no-untyped-call]
            shape, _, kind = np.lib.format.read_array_header_1_0(file)  # type: ignore
            require(shape == (m, n), f"the product is {shape}, and should be {(m, n)}")
            blocks = (np.fromfile(file, kind, len(rows) * n) for rows in blocks_of(m, n))
            cx = np.concatenate([block.reshape(-1, n) @ x for block in blocks])

        # An element of C x is typically √(k n) / 3. Roundings to nearest add up as a random walk,
        # while a GPU may round every sum the same way, and an NPU may take 16-bit operands.
        roundings = 16 * math.sqrt(k) + math.sqrt(n) * (kind == np.float64)
        share = np.finfo(kind).eps * (roundings if backend == "cpu" else roundings + 4 * k)
        allowed = (
            (0.05 if backend.startswith("npu") or backend.endswith(":half") else share)
            * math.sqrt(k * n)
            / 3
        )
        errors = np.abs(cx - abx)
        row = int(np.argmax(errors))
        require(
            errors[row] <= allowed,
            f"row {row + 1} of the product is off by {errors[row]:.3g}, "
            f"where rounding explains {allowed:.3g}",
        )
        return "C x = A (B x) in NumPy"
