"""Small jobs on two cores that a shell's endless loop shares with them.

Threads that wait for each other at every step suffer most there. Each job on two threads, or on two
ranks, is set against itself on one thread. Times are medians of the whole command.
"""

import subprocess
from collections.abc import Iterator
from functools import partial

import numpy as np

from bench.harness import Bench, Command, Row, mpirun, on_cores, seconds_of


def against_one_thread(bench: Bench, what: str, job: Command, ranks: int = 1) -> Row:
    shared = [*on_cores(2), *mpirun(ranks), *job, "--quiet", "--threads", 2 // ranks]
    alone = [*on_cores(2), *job, "--quiet", "--threads", 1]
    two, one = bench.side_by_side(partial(seconds_of, shared), partial(seconds_of, alone))
    return Row(what, f"{two:.3f} s", f"one thread: {one:.3f} s", f"{two / one:.2f}× the time")


def rows_of(bench: Bench) -> Iterator[Row]:
    table = bench.data / "small.csv"
    features = np.random.default_rng(1).normal(size=(200, 4))
    rows = np.column_stack([features, features[:, 0] > 0])
    np.savetxt(table, rows, "%.4g", ",", header="a,b,c,d,label", comments="")
    for epochs in (600, 50):
        job = bench.starling("train", table, "--label", "label", "--epochs", epochs)
        yield against_one_thread(bench, f"`train` on 200 rows, {epochs} epochs", job)
    product = bench.starling("matmul", "--size", 200, "--repeat", 1500)
    yield against_one_thread(bench, "`matmul --size 200 --repeat 1500`", product)
    heat: Command = [bench.build / "examples/heat/heat", "--size", 300, "--steps", 3000]
    yield against_one_thread(bench, "`heat --size 300 --steps 3000`", heat)
    bodies = bench.starling("nbody", "--plummer", 500, "--steps", 3000)
    yield against_one_thread(bench, "`nbody --plummer 500 --steps 3000`", bodies)
    yield against_one_thread(bench, "The same on two ranks", bodies, ranks=2)


def compare(bench: Bench) -> Iterator[Row]:
    with subprocess.Popen([*map(str, on_cores(2)), "sh", "-c", "while :; do :; done"]) as loop:
        try:
            yield from rows_of(bench)
        finally:
            loop.kill()
