"""What checkpoints cost, what a slow node costs, and how busy an image keeps the head's link.

- Cost: the whole process on one core, with and without `--checkpoint`. These jobs end before a
  first save is due, so that is the cost of being ready to save. One save is timed apart, as the
  difference that a save every 0.25 s makes, and set against the default interval.
- Slow node: two virtual nodes of one core, the second held to half its time. The ideal is 4/3 of
  the time on the same nodes at full speed with even shares. Times are the report's `seconds`.
- Link: four virtual nodes of 512 MB, of which only the head has the 1.5 GB mosaic of the `stars`
  suite. The bytes that the head sent, over the report's `seconds`, are set against 1 Gbit/s.

The last two need the virtual cluster, and so root.
"""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.harness import Bench, Command, Row, on_cores, output_of, seconds_of
from bench.stars import Suite, made
from bench.train import FASHION
from deploy.vcluster import Cluster, Unavailable


def jobs(bench: Bench, scratch: Path) -> dict[str, Command]:
    def draw(path: Path) -> None:
        size: Command = ["--width", 12000, "--height", 12000, "--stars", 144000]
        output_of(bench.starling("sky", path, *size))

    sky = made(bench.data / "sky-12000.tif", draw)
    blur = ";".join(",".join(str(1 + (x * y) % 7) for x in range(9)) for y in range(9))
    return {
        "matmul": ["matmul", "--size", 3000, "--repeat", 4],
        "nbody": ["nbody", "--plummer", 8000, "--steps", 40],
        "train": ["train", FASHION, "--hidden", 2048, "--batch", 512, "--epochs", 1],
        "stars": ["stars", sky, "--catalog", scratch / "stars.csv"],
        "filter": ["filter", "convolve", sky, scratch / "o.png", "--kernel", blur, "--divide", 300],
    }


def cost(bench: Bench, name: str, job: Command, scratch: Path) -> Row:
    def seconds(*options: str | Path | float) -> float:
        for left in scratch.iterdir():
            left.unlink()
        return seconds_of([*on_cores(1), *bench.starling(*job, "--quiet", *options)])

    saving = partial(seconds, "--checkpoint", scratch / "c")
    plain, ready, often = bench.side_by_side(
        seconds, saving, partial(saving, "--checkpoint-every", 0.25)
    )
    save = max(often - ready, 0) / max(ready // 0.25, 1)
    return Row(
        f"{name} with checkpoints",
        f"{ready:.2f} s, and {1000 * save:.0f} ms a save",
        f"without: {plain:.2f} s",
        f"{100 * (ready / plain - 1 + save / 60):+.1f}% (target 3%)",
    )


def seconds_on(cluster: Cluster, *job: object) -> float:
    launcher = ["mpirun", "--hostfile", "/etc/starling/hosts"]
    return float(json.loads(cluster.output(*launcher, "starling", *job, "--json"))["seconds"])


def slow_node(bench: Bench, cluster: Cluster, name: str, job: Command) -> Row:
    def seconds(speed: float, *options: str) -> float:
        cluster.slow(cluster.nodes[1], speed)
        return seconds_on(cluster, *job, *options)

    even = [] if name in ("stars", "filter") else ["--even-shares"]
    fixed, like, unlike = bench.side_by_side(
        partial(seconds, 1, *even), partial(seconds, 1), partial(seconds, 0.5)
    )
    return Row(
        f"{name}, one of two nodes at half speed",
        f"{unlike:.2f} s; like nodes {like:.2f} s",
        f"ideal: {fixed * 4 / 3:.2f} s; like nodes {fixed:.2f} s",
        f"{100 * (0.75 * unlike / fixed - 1):+.0f}% (target 15%)",
    )


def link(bench: Bench, scratch: Path) -> Row:
    mosaic = Suite(bench, scratch).mosaic()
    alone, shared = scratch / "alone.csv", scratch / "shared.csv"
    output_of(bench.starling("stars", mosaic, "--catalog", alone))
    program = bench.build / "starling"
    with Cluster(4, program=program, folder=bench.data, memory_mb=512, cores=1) as cluster:

        def run() -> tuple[float, float]:
            before = cluster.traffic(cluster.head).sent
            seconds = seconds_on(cluster, "stars", mosaic, "--catalog", shared)
            return seconds, cluster.traffic(cluster.head).sent - before

        seconds, sent = min(run() for _ in range(bench.repeats))
    same = "the same" if shared.read_bytes() == alone.read_bytes() else "ANOTHER"
    return Row(
        "The mosaic on four nodes of 512 MB, from the head",
        f"{sent / 1e6:.0f} MB sent in {seconds:.1f} s",
        f"one host: {same} catalogue",
        f"link {100 * 8 * sent / seconds / 1e9:.0f}% busy (target 80%)",
    )


def compare(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=bench.data) as folder:
        scratch = Path(folder)
        all_jobs = jobs(bench, scratch)
        for name, job in all_jobs.items():
            yield cost(bench, name, job, scratch)
        try:
            program, seen = bench.build / "starling", [bench.data, FASHION]
            with Cluster(2, program=program, everywhere=seen, cores=1) as cluster:
                for name, job in all_jobs.items():
                    yield slow_node(bench, cluster, name, job)
            yield link(bench, scratch)
        except Unavailable as reason:
            yield Row("The virtual cluster", "", "", f"skipped: {reason}")
