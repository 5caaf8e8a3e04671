"""The other programs that do a point's job, of those that are installed."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from bench.sweep.errors import Refusal, RunFailed
from bench.sweep.process import output_of
from bench.sweep.workloads.images import Filter, Stars
from bench.sweep.workloads.matmul import Matmul
from bench.sweep.workloads.nbody import SOFTENING, Nbody
from bench.sweep.workloads.train import BATCH, Train
from bench.sweep.workloads.workload import Workload

SCRIPTS = Path(__file__).resolve().parent.parent / "peers"
MODULES = ("cv2", "mpi4py", "numpy", "rebound", "safetensors", "torch")
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)
LIST_MODULES = "import importlib.util, sys; print(*filter(importlib.util.find_spec, sys.argv[1:]))"


@dataclass(frozen=True)
class Reading:
    """A peer's time for what Starling is timed on, by its own clock as Starling's is."""

    seconds: float
    answer: str = ""
    version: str = ""


def read_json(text: str) -> Reading:
    found = json.loads(text)
    return Reading(found["seconds"], str(found.get("answer", "")), found["version"])


def read_blas(text: str) -> Reading:
    seconds, kernel = text.split()
    return Reading(float(seconds), version=f"({kernel} kernel)")


def read_pytorch(text: str) -> Reading:
    found = json.loads(text)
    return Reading(min(found["plain"], found["tuned"]), version=found["version"])


@dataclass(frozen=True)
class Peer:
    name: str
    command: list[object]
    read: Callable[[str], Reading]
    threads: int = 1

    @property
    def environment(self) -> list[str]:
        return [f"{name}={self.threads}" for name in THREAD_VARIABLES]


@dataclass
class Peers:
    """`build` is the folder of the program, where a developer's build also has its peers."""

    build: Path
    extra_python: str | None = None
    missing: set[str] = field(default_factory=set)

    @cached_property
    def pythons(self) -> dict[str, set[str]]:
        """The peers' modules that each interpreter has."""

        def modules_of(python: str) -> set[str]:
            try:
                return set(output_of([python, "-c", LIST_MODULES, *MODULES], 60).split())
            except RunFailed as failure:
                raise Refusal(f"--peer-python: {failure}") from None

        conda = self.build / "bench-conda/bin/python"
        others = [self.extra_python] if self.extra_python else [str(conda)] * conda.exists()
        return {python: modules_of(python) for python in [sys.executable, *others]}

    def script(self, name: str, file: str, *modules: str) -> list[object]:
        for python, installed in self.pythons.items():
            if installed.issuperset(modules):
                return [python, "-B", SCRIPTS / file]
        self.missing.add(name)
        return []

    def built(self, name: str, file: str) -> list[object]:
        if (self.build / "peers" / file).exists():
            return [self.build / "peers" / file]
        self.missing.add(name)
        return []

    def of(self, job: Workload, ranks: int, threads: int) -> Iterator[Peer]:
        """The peers that can do the very same job on these ranks and threads."""
        if isinstance(job, Stars) and job.adaptive:
            name = "PHINEAS method"
            if start := self.script(name, "phineas.py", "cv2", "mpi4py"):
                window = [job.option("block", "59"), job.option("offset", "0")]
                yield Peer(name, [*start, job.image, *window], read_json, threads)
        elif isinstance(job, Filter) and job.kind == "sobel" and ranks == 1:
            if start := self.script("OpenCV", "filter_file.py", "cv2"):
                yield Peer("OpenCV", [*start, job.image, job.output], read_json, threads)
        elif isinstance(job, Matmul):
            yield from self.of_product(job, ranks, threads)
        elif isinstance(job, Nbody) and ranks == threads == 1:
            if start := self.script("REBOUND", "rebound_steps.py", "rebound"):
                command = [*start, job.bodies, job.steps, SOFTENING]
                pairs = 1e6 * job.work({})
                yield Peer("REBOUND", command, lambda speed: Reading(pairs / float(speed)))
        elif isinstance(job, Train) and ranks == 1 and job.option("optimizer", "adam") == "adam":
            if start := self.script("PyTorch", "pytorch_network.py", "torch", "safetensors"):
                files = ["train", job.data, job.output, "--threads", threads]
                recipe = ["--hidden", *job.problem.size, "--batch", job.option("batch", BATCH)]
                yield Peer("PyTorch", [*start, *files, *recipe], read_pytorch, threads)

    def of_product(self, job: Matmul, ranks: int, threads: int) -> Iterator[Peer]:
        precision, repeats = job.option("precision", "single"), job.passes({})
        if ranks == 1 and (start := self.script("NumPy", "numpy_product.py", "numpy")):
            yield Peer("NumPy", [*start, *job.shape, precision, repeats], read_json, threads)
        if precision != "single" or len(set(job.shape)) > 1:
            return
        side = job.shape[0]
        if ranks == 1 and (start := self.built("OpenBLAS", "openblas_sgemm")):
            yield Peer("OpenBLAS", [*start, side, repeats], read_blas, threads)
        if start := self.built("ScaLAPACK", "scalapack_psgemm"):
            rows = max(n for n in range(1, ranks + 1) if ranks % n == 0 and n * n <= ranks)
            block = max(1, min(256, side // (2 * ranks // rows)))
            layout = [rows, block, block]
            yield Peer("ScaLAPACK", [*start, side, repeats, *layout], read_blas, threads)
