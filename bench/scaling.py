"""Weak scaling on simulated stacks of boards, and the simulator against the virtual cluster.

Each node keeps the same share as nodes are added: a block of C of one size for `matmul` (so n grows
as the root of the nodes, at constant memory), as many pairs for `nbody`, as many pixels for
`stars`, and as many weights for `train`. Efficiency is the rate on N nodes over N times the rate on
one. The rate is `gflops`, `pairs_per_second`, or work over the whole run's seconds. The image is a
local copy on every node, already known to equal the head's.

STARLING_NODES lists the node counts (default 1,4,16,64,256). The products that do not fit this
machine's memory are left out.

The check runs jobs that do little but communicate on a virtual cluster with 200 Mbit/s links, which
two cores can keep full, and simulates the same with cores as fast as this machine's.
"""

import functools
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from deploy.vcluster import Cluster

from .harness import Bench, Row, Word

NODES = [int(word) for word in os.environ.get("STARLING_NODES", "1,4,16,64,256").split(",")]
BLOCK = 1500
BODIES = 8192
SKY_WIDTH, SKY_ROWS = 4096, 8192
LINK_MBITS = 200
Report = dict[str, Any]


def simulate(bench: Bench, nodes: int, *command: Word, options: tuple[Word, ...] = ()) -> Report:
    return bench.report("simulate", "--nodes", nodes, *options, "--", *command)


def matmul_rate(bench: Bench, nodes: int) -> float:
    size = round(BLOCK * math.sqrt(nodes))
    return float(simulate(bench, nodes, "matmul", "--size", size)["gflops"])


def nbody_rate(bench: Bench, nodes: int) -> float:
    command = ("nbody", "--plummer", round(BODIES * math.sqrt(nodes)), "--precision", "single")
    return float(simulate(bench, nodes, *command, "--steps", 2)["pairs_per_second"])


def stars_rate(bench: Bench, nodes: int, method: str) -> float:
    rows = SKY_ROWS * nodes
    sky = bench.data / f"sky-{SKY_WIDTH}x{rows}.tif"
    if not sky.exists():
        bench.report("sky", sky, "--width", SKY_WIDTH, "--height", rows)
        simulate(bench, 2, "stars", sky, "--route", "local", "--region", "0,0,64,64")
    report = simulate(bench, nodes, "stars", sky, "--route", "local", "--method", method)
    return rows / float(report["seconds"])


def efficiencies(what: str, rate: Callable[[int], float], bench: Bench, most: int) -> Iterator[Row]:
    alone = max(rate(1) for _ in range(bench.repeats))
    for nodes in NODES:
        if 1 < nodes <= most:
            efficiency = rate(nodes) / (nodes * alone)
            target = "target 80%" if nodes == 64 else ""
            yield Row(f"{what}, {nodes} nodes", f"{efficiency:.0%}, simulated", "one node", target)


def against_virtual_cluster(bench: Bench) -> Iterator[Row]:
    here = bench.report("matmul", "--size", 1000, "--threads", 1, "--repeat", 5)["gflops"]
    options = ("--link-mbits", LINK_MBITS, "--threads", 1, "--core-gflops", here)
    with tempfile.TemporaryDirectory() as name:
        sky = Path(name) / "sky.tif"
        bench.report("sky", sky, "--width", 8000, "--height", 8000)
        jobs: list[tuple[str, tuple[Word, ...]]] = [
            ("multiply_seconds", ("matmul", "--shape", "400x40000x400", "--grid", "2x2")),
            ("multiply_seconds", ("matmul", "--size", 2000, "--plan", "phineas")),
            ("seconds", ("filter", "sobel", sky, Path(name) / "edges.fits", "--route", "ship")),
        ]
        with Cluster(nodes=4, program=bench.build / "starling", folder=Path(name)) as cluster:
            for node in cluster.nodes:
                cluster.rate(node, LINK_MBITS)
            for key, job in jobs:
                words = ["mpirun", "--hostfile", "/etc/starling/hosts", "starling", *map(str, job)]
                real = min(
                    report_of(cluster.run(*words, "--threads", "1", "--json"))[key]
                    for _ in range(bench.repeats)
                )
                simulated = simulate(bench, 4, *job, options=options)[key]
                what = " ".join(str(word) for word in job if not isinstance(word, Path))
                yield Row(
                    what,
                    f"{simulated:.2f} s, simulated",
                    f"{real:.2f} s, virtual cluster",
                    f"{simulated / real - 1:+.0%}",
                )


def report_of(result: "subprocess.CompletedProcess[str]") -> Report:
    result.check_returncode()
    return dict(json.loads(result.stdout))


def compare(bench: Bench) -> Iterator[Row]:
    yield from against_virtual_cluster(bench)
    yield from efficiencies("nbody", lambda nodes: nbody_rate(bench, nodes), bench, 256)
    yield from efficiencies("matmul", lambda nodes: matmul_rate(bench, nodes), bench, 256)
    for method in ("peaks", "adaptive"):
        rate = functools.partial(stars_rate, bench, method=method)
        yield from efficiencies(f"stars, {method}", rate, bench, 256)
