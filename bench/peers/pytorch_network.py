"""The same networks in PyTorch. Prints one JSON object."""

import argparse
import gzip
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file

BATCH = 128
WARM_UP_SAMPLES = 20 * BATCH


def read_set(folder: Path, name: str) -> tuple[Any, Any]:
    def read(kind: str, header: int) -> Any:
        data = gzip.decompress((folder / f"{name}-{kind}-ubyte.gz").read_bytes())
        return torch.from_numpy(np.frombuffer(data, np.uint8, offset=header).copy())

    return read("images-idx3", 16).reshape(-1, 784) / 255, read("labels-idx1", 8).long()


def make_network() -> Any:
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    return torch.nn.Sequential(linear(784, 256), relu(), linear(256, 128), relu(), linear(128, 10))


def time_epoch(network: Any, images: Any, labels: Any, tuned: bool) -> float:
    torch.set_flush_denormal(tuned)
    optimizer = torch.optim.Adam(network.parameters(), lr=2e-3, fused=tuned or None)
    for samples in (WARM_UP_SAMPLES, len(images)):
        started = time.perf_counter()
        for batch in torch.randperm(samples).split(BATCH):
            optimizer.zero_grad()
            outputs = network(images.index_select(0, batch))
            torch.nn.functional.cross_entropy(outputs, labels[batch]).backward()
            optimizer.step()
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["train", "predict"])
    parser.add_argument("data", type=Path)
    parser.add_argument("model", type=Path, help="the file that train saves and predict loads")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    torch.manual_seed(1)
    result: dict[str, Any] = {"version": torch.__version__}
    network = make_network()
    if options.task == "train":
        images, labels = read_set(options.data, "train")
        result["plain"] = time_epoch(make_network(), images, labels, tuned=False)
        result["tuned"] = time_epoch(network, images, labels, tuned=True)
        save_file(network.state_dict(), options.model)
    else:
        network.load_state_dict(load_file(options.model))
        with torch.no_grad():
            best = network(read_set(options.data, "t10k")[0]).softmax(dim=1).max(dim=1)
        result.update(labels=best.indices.tolist(), probabilities=best.values.tolist())
    print(json.dumps(result))


if __name__ == "__main__":
    main()
