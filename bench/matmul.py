"""`starling matmul` in single precision against OpenBLAS's sgemm and ScaLAPACK's psgemm.

Every side times only the product, communication between ranks included, of operands that are
already in place and drawn evenly from [-1, 1], and reports its fastest repeat. The sides take turns
on the same cores.

The peers are tuned first. OpenBLAS runs the fastest of the kernel it picks and those that the
processor's flags allow, and ScaLAPACK runs on that kernel with the fastest of its grids and block
sizes. ScaLAPACK has two rows: as it is shipped, where it multiplies in panels 32 wide, and with its
routine PILAENV replaced by one that makes the panels as wide as the blocks. The rows name the
choices.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.harness import Bench, Command, Row, mpirun, on_cores, output_of

REPEATS = {1000: 20, 2000: 3, 4096: 2}
KERNELS = {"Haswell": "avx2", "Zen": "avx2", "SkylakeX": "avx512vl", "Cooperlake": "avx512_bf16"}

Layout = tuple[int, int, int]  # the grid's rows, the side of a block, the width of a panel
SHIPPED_LAYOUTS = [(1, 64, 32), (1, 256, 32), (2, 256, 32)]
TUNED_LAYOUTS = [(1, 256, 256), (1, 512, 512), (1, 1024, 1024), (2, 1024, 1024)]


def run_peer(command: Command, kernel: str, threads: int) -> tuple[float, str]:
    """The seconds, and the kernel that really ran. With no `kernel`, OpenBLAS chooses."""
    forced = {"OPENBLAS_CORETYPE": kernel} if kernel else {}
    seconds, used = output_of(command, {"OPENBLAS_NUM_THREADS": str(threads), **forced}).split()
    return float(seconds), used


def openblas(bench: Bench, kernel: str, size: int, threads: int) -> tuple[float, str]:
    program = bench.build / "peers/openblas_sgemm"
    return run_peer([*on_cores(threads), program, size, REPEATS[size]], kernel, threads)


def scalapack(bench: Bench, kernel: str, layout: Layout, repeats: int) -> float:
    program = bench.build / "peers/scalapack_psgemm"
    return run_peer([*on_cores(2), *mpirun(2), program, 4096, repeats, *layout], kernel, 1)[0]


def starling(bench: Bench, size: int, threads: int = 1, ranks: int = 1) -> float:
    options = ("--size", size, "--threads", threads, "--repeat", REPEATS[size])
    report = bench.report("matmul", *options, ranks=ranks, cores=ranks * threads)
    return float(report["multiply_seconds"])


def fastest_kernel(bench: Bench) -> str:
    flags = Path("/proc/cpuinfo").read_text().split()
    allowed = [kernel for kernel, flag in KERNELS.items() if flag in flags]
    kernels = list(dict.fromkeys([openblas(bench, "", 1000, 1)[1], *allowed]))
    trials = [openblas(bench, kernel, 2000, 1) for _ in range(bench.repeats) for kernel in kernels]
    return min(trials)[1]


def speed_row(what: str, size: int, seconds: list[float], peer: str, target: str) -> Row:
    ours, theirs = (2e-9 * size**3 / side for side in seconds)
    result = f"{ours / theirs:.2f}× ({target})"
    return Row(what, f"{ours:.1f} GFLOP/s", f"{theirs:.1f} GFLOP/s, {peer}", result)


def against_openblas(bench: Bench, kernel: str, size: int, threads: int) -> Row:
    seconds = bench.side_by_side(
        partial(starling, bench, size, threads), lambda: openblas(bench, kernel, size, threads)[0]
    )
    what = f"n = {size}, {threads} thread{'s' * (threads > 1)}"
    return speed_row(what, size, seconds, f"OpenBLAS ({kernel})", "target 0.9×, goal 1.05×")


def on_two_ranks(bench: Bench, kernel: str) -> Iterator[Row]:
    layouts = [
        min(candidates, key=lambda layout: scalapack(bench, kernel, layout, 1))
        for candidates in (SHIPPED_LAYOUTS, TUNED_LAYOUTS)
    ]
    one, two, *peers = bench.side_by_side(
        partial(starling, bench, 4096),
        partial(starling, bench, 4096, ranks=2),
        *(partial(scalapack, bench, kernel, layout, REPEATS[4096]) for layout in layouts),
    )
    for state, (rows, block, _), peer in zip(["as shipped", "with PILAENV tuned"], layouts, peers):
        name = f"ScaLAPACK {state} ({kernel}, {rows}×{2 // rows} grid, blocks of {block})"
        yield speed_row("n = 4096, 2 ranks", 4096, [two, peer], name, "target 1.1×, goal 1.3×")
    yield speed_row("n = 4096, 2 ranks against 1", 4096, [two, one], "one rank", "target 1.8×")


def checksums(bench: Bench) -> Row:
    def checksum(ranks: int, threads: int) -> str:
        return str(
            bench.report("matmul", "--size", 1000, "--threads", threads, ranks=ranks)["checksum"]
        )

    sums = [checksum(ranks, threads) for ranks in (1, 2, 3, 5, 8) for threads in (1, 2, 3, 4)]
    return Row(
        "checksum, n = 1000, on 1, 2, 3, 5 and 8 ranks of 1 to 4 threads",
        f"{len(set(sums))} distinct in {len(sums)} runs",
        "",
        "equal" if len(set(sums)) == 1 else "NOT EQUAL",
    )


def compare(bench: Bench) -> Iterator[Row]:
    kernel = fastest_kernel(bench)
    for size in (1000, 4096):
        for threads in (1, 2):
            yield against_openblas(bench, kernel, size, threads)
    yield from on_two_ranks(bench, kernel)
    yield checksums(bench)
