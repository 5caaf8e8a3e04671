"""Training, checked by running the saved network here on the test set."""

import gzip
import json
import math
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.sweep.plan import Problem, Size
from bench.sweep.workloads.workload import Report, RunStarling, Workload, require

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
USUAL_SAMPLES = 60_000
BATCH = "128"
SIDE, CLASSES, BLOCK = 28, 10, 1000
TEST_FILES = ("t10k-images*", "t10k-labels*")
IDX_BYTES = 8


def write_data_set(folder: Path, samples: int, seed: int) -> None:
    """Images of MNIST's shape: a pattern for each class, under enough noise to confuse a few."""
    random = np.random.default_rng(seed)
    patterns = random.integers(0, 32, (CLASSES, SIDE * SIDE), np.uint8)
    folder.mkdir(exist_ok=True)
    for name, count in (("train", samples), ("t10k", max(BLOCK, samples // 6))):
        labels = random.integers(0, CLASSES, count, np.uint8)
        header = struct.pack(">xxBBI", IDX_BYTES, 1, count)
        (folder / f"{name}-labels-idx1-ubyte").write_bytes(header + labels.tobytes())
        with (folder / f"{name}-images-idx3-ubyte").open("wb") as file:
            file.write(struct.pack(">xxBBIII", IDX_BYTES, 3, count, SIDE, SIDE))
            for start in range(0, count, BLOCK):
                images = patterns[labels[start:][:BLOCK]]
                file.write((images + random.integers(0, 160, images.shape, np.uint8)).tobytes())


def read_idx(path: Path) -> NDArray[np.float32]:
    """A row for each sample, with bytes divided by 255 where they are pixels."""
    data = path.read_bytes()
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    kind, axes, count = struct.unpack_from(">xxBBI", data)
    stored = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}[kind]
    values = np.frombuffer(data, stored, offset=4 + 4 * axes).reshape(count, -1).astype(np.float32)
    return values / np.float32(255) if kind == IDX_BYTES and axes > 1 else values


def read_layers(path: Path) -> list[tuple[NDArray[np.float32], NDArray[np.float32]]]:
    data = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", data)[0]
    tensors = json.loads(data[8:start])

    def tensor(name: str) -> NDArray[np.float32]:
        shape, offset = tensors[name]["shape"], start + tensors[name]["data_offsets"][0]
        return np.frombuffer(data, "<f4", math.prod(shape), offset).reshape(shape)

    count = sum(name.endswith(".weight") for name in tensors)
    return [(tensor(f"{2 * n}.weight"), tensor(f"{2 * n}.bias")) for n in range(count)]


class Train(Workload):
    title = "Training"
    timed = "one epoch"
    unit = "GFLOP"
    settings = ("input", "samples")
    reserved = ("hidden", "out")
    size_phrase = "hidden {}"
    size_form = 'a hidden width, or several such as "256,128"'
    size_lengths = range(1, 101)
    size_range = range(4, 2**20 + 1)
    separator = ","

    @classmethod
    def usual_size(cls, problem: Problem) -> Size:
        return (256,)

    @classmethod
    def grow(cls, size: Size, factor: float) -> Size:
        return (round(size[0] * factor), *size[1:])

    @classmethod
    def conflict(cls, problem: Problem) -> str:
        if problem.input and problem.samples:
            return "samples is the size of a generated data set; leave out it or input"
        if problem.input and not all(any(Path(problem.input).glob(name)) for name in TEST_FILES):
            return f"input: {problem.input} is not a folder of IDX files, train-* and t10k-*"
        return ""

    @property
    def data(self) -> Path:
        if self.problem.input:
            return Path(self.problem.input)
        installed = FASHION_MNIST.is_dir() and not self.problem.samples
        return FASHION_MNIST if installed else self.folder / "data"

    @property
    def output(self) -> Path:
        return self.folder / "model.safetensors"

    def source(self) -> str:
        if self.data.is_relative_to(self.folder):
            return f"{self.problem.samples or USUAL_SAMPLES:,} generated images"
        return "Fashion-MNIST" if self.data == FASHION_MNIST else self.data.name

    def prepare(self, starling: RunStarling) -> None:
        if self.data.is_relative_to(self.folder):
            write_data_set(self.data, self.problem.samples or USUAL_SAMPLES, self.problem.seed)

    def arguments(self) -> list[object]:
        epochs = [] if self.option("epochs") else ["--epochs", 2]
        batch = [] if self.option("batch") else ["--batch", BATCH]
        hidden = self.size_text(self.problem.size)
        return ["train", self.data, "--hidden", hidden, *epochs, *batch, "--out", self.output]

    def seconds(self, report: Report) -> float:
        return float(report["seconds_per_epoch"])

    def passes(self, report: Report) -> int:
        return int(report["epochs"])

    def work(self, report: Report) -> float:
        """Three products a layer, less the first layer's errors, which nothing needs."""
        widths = [int(width) for width in report["layers"].split("-")]
        weights = [inputs * outputs for inputs, outputs in zip(widths, widths[1:])]
        return 2e-9 * int(report["train_samples"]) * (3 * sum(weights) - weights[0])

    def check(self, report: Report, backend: str) -> str:
        images, labels = (read_idx(min(self.data.glob(name))) for name in TEST_FILES)
        *hidden, (weights, biases) = read_layers(self.output)
        guesses = []
        for values in np.array_split(images, math.ceil(len(images) / 250)):
            for layer, offsets in hidden:
                values = np.maximum(values @ layer.T + offsets, 0)
            guesses.append(np.argmax(values @ weights.T + biases, axis=1))
        accuracy = float(np.mean(np.concatenate(guesses) == labels[:, 0]))
        claimed = float(report["test_accuracy"])
        found = f"the saved network gets {accuracy:.1%} of the test set right"
        allowed = 0.002 if backend == "cpu" else 0.02
        require(abs(accuracy - claimed) <= allowed, f"{found}, and not the {claimed:.1%} reported")
        # Five standard errors above always naming the commonest class cannot be luck.
        chance = np.unique(labels, return_counts=True)[1].max() / len(labels)
        luck = 5 * math.sqrt(chance * (1 - chance) / len(labels))
        require(accuracy > chance + luck, f"{found}, which is no better than guessing")
        return "the saved network's accuracy in NumPy"
