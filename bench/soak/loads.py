"""The rows that are timed, by medians. They need a quiet machine with two cores or more."""

import filecmp
import json
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bench.soak.jobs import Answer, Job, make_jobs
from bench.soak.run import IN_MOVED_TO, Run, watching
from bench.soak.setting import Result, Setting
from deploy.vcluster import Cluster

DEFAULT_INTERVAL = 60
SAVES = 10


def timed_jobs(setting: Setting) -> list[Job]:
    """The product with split sums is left out, as it would not fit on one node."""
    jobs = make_jobs(setting.program, setting.folder / "inputs", setting.scale)
    return [job for job in setting.chosen(jobs) if not job.measure]


def answer_of(
    cluster: Cluster, folder: Path, job: Job, *options: object, launch: Sequence[object] = ()
) -> Answer:
    run = Run(cluster, folder, [*job.words, *options, "--json"], ["--no-checkpoint", *launch])
    answer = Answer.of(job, folder, run.succeed().stdout)
    for path in folder.iterdir():
        path.unlink()
    return answer


def cost(setting: Setting) -> Iterator[Result]:
    """A job of a few seconds never reaches the default interval. So its cost is taken in two parts:
    that of having a checkpoint at all, and that of one save, which is spread over 60 s."""
    folder = setting.folder / "cost"
    with Cluster(2, program=setting.program, folder=setting.folder, cores=1) as cluster:
        for job in timed_jobs(setting):
            rounds: list[tuple[float, float, float, int]] = []
            for _ in range(setting.repeats):
                plain = answer_of(cluster, folder, job).report["seconds"]
                idle = answer_of(cluster, folder, job, "--checkpoint", "state").report["seconds"]
                with watching(folder, IN_MOVED_TO) as take:
                    often = ["--checkpoint", "state", "--checkpoint-every", plain / SAVES]
                    busy = answer_of(cluster, folder, job, *often).report["seconds"]
                    rounds.append((plain, idle, busy, take(0).count("state")))
            plain, idle, busy, saves = np.median(rounds, axis=0)
            save = max(busy - idle, 0) / max(saves, 1)
            share = idle / plain - 1 + save / DEFAULT_INTERVAL
            measured = f"{share:.1%}: {idle:.2f} s against {plain:.2f} s, and {save:.3f} s a save"
            yield Result(f"Cost of checkpoints, {job}", measured, "3%", share <= 0.03 and saves > 0)


def uneven(setting: Setting) -> Iterator[Result]:
    """The ideal time is 4/3 of that on two nodes at full speed. Both nodes see the input, so that
    it is the processors that are measured and not the link."""
    folder, jobs = setting.folder / "uneven", timed_jobs(setting)
    folder.mkdir(exist_ok=True)
    with Cluster(2, program=setting.program, folder=folder, cores=1,
                 everywhere=[setting.folder / "inputs"]) as cluster:
        for job in jobs:
            alone = answer_of(cluster, folder, job, launch=["--ranks", 1])
            rounds: list[tuple[float, float]] = []
            failures: list[str] = []
            for _ in range(setting.repeats):
                even = answer_of(cluster, folder, job)
                cluster.slow(cluster.nodes[1], 0.5)
                slowed = answer_of(cluster, folder, job)
                cluster.slow(cluster.nodes[1], 1)
                rounds.append((even.report["seconds"], slowed.report["seconds"]))
                failures += filter(None, [slowed.difference_from(even, job)])
            both, half = np.median(rounds, axis=0)
            excess = half / (both * 4 / 3) - 1
            measured = (f"{excess:+.0%}: {half:.2f} s; {both:.2f} s at full speed, "
                        f"{alone.report['seconds']:.2f} s on one node")
            yield Result(f"One of two nodes at half speed, {job}", measured,
                         "within 15% of the ideal", excess <= 0.15 and not failures, failures)


def draw_mosaic(setting: Setting) -> Path:
    drawn, path = setting.folder / "drawn.tif", setting.folder / "inputs/mosaic.tif"
    path.parent.mkdir(exist_ok=True)
    size = "--width 40000 --height 12788 --depth 8 --color --stars 511520".split()
    subprocess.run([setting.program, "sky", drawn, *size], check=True, stdout=subprocess.DEVNULL)
    subprocess.run(["tiffcp", "-c", "none", "-r", "8", drawn, path], check=True)
    drawn.unlink()
    return path


def mosaic(setting: Setting) -> Iterator[Result]:
    """The link's use is what the head sent, over what the link could carry in the job's seconds."""
    image = (setting.mosaic or draw_mosaic(setting)).resolve()
    folder = image.parent / f".soak-{time.time_ns()}"  # where the head alone can see both
    folder.mkdir()
    try:
        single = [setting.program, "stars", image, "--catalog", folder / "single.csv"]
        subprocess.run([str(word) for word in single], check=True, stdout=subprocess.DEVNULL)
        # On more cores, the nodes' threads outnumber a small machine's cores and starve the sender.
        with Cluster(4, program=setting.program, folder=image.parent, memory_mb=512,
                     cores=1) as cluster:
            before = cluster.traffic(cluster.head).sent
            run = Run(cluster, folder, ["stars", image, "--catalog", "cluster.csv", "--json"])
            result = run.succeed()
            sent = cluster.traffic(cluster.head).sent - before
        same = filecmp.cmp(folder / "single.csv", folder / "cluster.csv", shallow=False)
    finally:
        shutil.rmtree(folder)
    report = json.loads(result.stdout)
    busy = 8 * sent / 1e9 / report["seconds"]
    whole = report["ranks"] == 4 and "resumed_from" not in report
    yield Result(
        f"The {image.stat().st_size / 1e9:.1f} GB mosaic on four nodes of 512 MB",
        f"{'the same' if same else 'ANOTHER'} catalogue on {report['ranks']} ranks; "
        f"link {busy:.0%} busy ({sent / 1e6:.0f} MB in {report['seconds']:.1f} s)",
        "the single host's catalogue; link 80% busy", same and whole and busy >= 0.8,
    )
