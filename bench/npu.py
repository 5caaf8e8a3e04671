"""The NPU model against published hardware timings, and the speed of its simulator.

Each record of a whole matrix product in `npu_measurements.json` is turned into the flags of
`starling npu gemm`, and its `modelled_us` is compared with the published time. The file is outside
data, found in the `data` folder of STARLING_SHARED. The device files' constants were fitted to the
records in FITTED and FITTED_ON_SMALL_PAGES alone. `python3 -m bench.npu` prints every row.

The speeds are wall-clock times of the whole process, the median of the repeats.
"""

import json
import re
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from bench.harness import ROOT, SHARED, Bench, Row, Word, seconds_of

MEASUREMENTS = "data/npu_measurements.json"
DEVICES = ("phoenix", "ascend-a2")

FITTED = {
    "phoenix-gemm-int8-1024x1024x1024-b64x64x32-c2",
    "phoenix-gemm-int8-2048x2048x2048-b64x64x32-c2",
    "phoenix-gemm-int8-128x4096x4096-b16x64x32-c2",
    "phoenix-gemm-int8-512x4096x4096-b64x64x32-c2",
    "phoenix-gemm-int8-2048x2048x2048-b64x64x64-c2",
    "phoenix-gemm-int8-512x4096x4096-b64x64x64-c2",
    "phoenix-gemm-bf16-256x4096x4096-b32x64x32-c2",
    "phoenix-gemm-bf16-2048x2048x2048-b64x64x64-c1",
    "phoenix-gemm-bf16-2048x2048x2048-b128x32x64-c1",
    "a2-mm8192-case0",
    "a2-mm8192-case1",
    "a2-constant-tiling-on",
    "a2-constant-tiling-off",
}

# No record states its page size. The costs of a page walk and of clearing C were fitted to these
# two with pages of 4 KiB, which the built-in device does not have.
FITTED_ON_SMALL_PAGES = {"a2-splitk-off", "a2-splitk-on"}

Record = Mapping[str, Any]


@dataclass(frozen=True)
class Comparison:
    name: str
    device: str
    published_us: float
    modelled_us: float
    small_pages_us: float | None = None

    @property
    def error(self) -> float:
        return self.modelled_us / self.published_us - 1

    @property
    def role(self) -> str:
        if self.name in FITTED_ON_SMALL_PAGES:
            return "fitted on small pages"
        return "fitted" if self.name in FITTED else "held out"


def sides(shape: Record) -> str:
    return f"{shape['m']}x{shape['k']}x{shape['n']}"


def grid(given: Record) -> tuple[int, int]:
    """The record's grid of cores; failing that, the squarest grid of as many."""
    if "core_grid" in given:
        return given["core_grid"][0], given["core_grid"][1]
    cores = given["cores"] // given.get("split_k", 1)
    if "per_core" in given:
        rows = -(-given["m"] // given["per_core"]["m"])
    else:
        rows = max(side for side in range(1, cores + 1) if cores % side == 0 and side**2 <= cores)
    return rows, cores // rows


def flags(record: Record) -> list[Word]:
    """What the record says of its design. The rest is left to the mapper."""
    given = record["parameters"]
    chosen = {
        "--device": record["device"],
        "--shape": sides(given),
        "--type": given["type"],
        "--cores": "{}x{}".format(*grid(given)),
        "--block": sides(given["block"]) if "block" in given else None,
        "--split-k": given.get("split_k"),
        "--load-depth": 1 if given.get("template") == "norm" else given.get("blocks_per_load_a"),
        "--c-buffers": given.get("c_buffers"),
    }
    return [word for flag, value in chosen.items() if value is not None for word in (flag, value)]


def published_us(record: Record) -> float:
    given = record["parameters"]
    if record["unit"] == "GOP/s":
        return float(2e-3 * given["m"] * given["k"] * given["n"] / record["value"])
    return float(record["value"])


def with_small_pages(folder: Path) -> Path:
    """Writes a copy of `ascend-a2` whose arrays lie on pages of 4 KiB."""
    text = (ROOT / "npu/devices/ascend-a2.toml").read_text()
    path = folder / "small-pages.toml"
    path.write_text(re.sub(r"(?m)^huge_page_bytes = .*", "huge_page_bytes = 0", text))
    return path


def comparisons(
    shared: Path, report: Callable[..., Record], small_pages: Path | None = None
) -> list[Comparison]:
    """`report` runs starling with its arguments, and gives the JSON object. Ascend's records also
    run on the device file `small_pages`, if it is given."""

    def modelled(record: Record) -> float:
        return float(report("npu", "gemm", *flags(record), "--timing-only")["modelled_us"])

    def on_small_pages(record: Record) -> float | None:
        is_wanted = small_pages and record["device"] == "ascend-a2"
        return modelled({**record, "device": small_pages}) if is_wanted else None

    records = json.loads((shared / MEASUREMENTS).read_text())["measurements"]
    return [
        Comparison(each["id"], each["device"], published_us(each), modelled(each),
                   on_small_pages(each))
        for each in records
        if each["workload"] == "gemm" and each["kind"] == "hardware"
    ]


def accuracy(rows: Sequence[Comparison], device: str) -> Iterator[Row]:
    every = [row for row in rows if row.device == device]
    held_out = [row for row in every if row.role == "held out"]
    for what, chosen in ("all records", every), ("held out alone", held_out):
        errors = [abs(row.error) for row in chosen]
        median, worst = statistics.median(errors), max(errors)
        yield Row(
            f"Modelled time of {len(errors)} products on `{device}`, {what}",
            f"median error {median:.1%}, worst {worst:.1%}",
            "published hardware timings",
            f"{'within' if median <= 0.15 and worst <= 0.35 else 'beyond'} 15% and 35%",
        )


def speed(bench: Bench, what: str, command: Sequence[Word], target: float) -> Row:
    (seconds,) = bench.side_by_side(partial(seconds_of, command))
    verdict = "within" if seconds <= target else "over"
    return Row(what, f"{seconds:.2f} s", "", f"{verdict} {target} s")


def compare(bench: Bench) -> Iterator[Row]:
    if (SHARED / MEASUREMENTS).exists():
        rows = comparisons(SHARED, bench.report)
        for device in DEVICES:
            yield from accuracy(rows, device)
    else:
        yield Row("Modelled times", "", "", f"skipped: STARLING_SHARED lacks {MEASUREMENTS}")

    example = bench.build / "examples/npu-nbody/npu-nbody"
    yield speed(bench, "One step of the 400-tile N-body design, with real data", [example], 2)
    bodies = ("--plummer", 12_800, "--steps", 1, "--integrator", "euler", "--precision", "single")
    step = bench.starling("nbody", *bodies, "--backend", "npu:vc1902", "--quiet")
    yield speed(bench, "The same through `nbody --backend npu:vc1902`", step, 2)
    for device, kind in (("phoenix", "bf16"), ("vc1902", "fp32"), ("ascend-a2", "fp16")):
        product = ("--device", device, "--shape", "8192x8192x8192", "--type", kind)
        command = bench.starling("npu", "gemm", *product, "--timing-only")
        yield speed(bench, f"Timing alone for 8192³ in {kind} on `{device}`", command, 10)


def main() -> None:
    bench = Bench(ROOT / "build", ROOT / "build", ROOT / "build", repeats=1)
    with tempfile.TemporaryDirectory() as folder:
        rows = comparisons(SHARED, bench.report, with_small_pages(Path(folder)))
    print("| record | published, µs | modelled, µs | error | on small pages | use |")
    print("|---|--:|--:|--:|--:|---|")
    for row in rows:
        times = f"{row.published_us:,.1f} | {row.modelled_us:,.1f} | {row.error:+.0%}"
        small = f"{row.small_pages_us / row.published_us - 1:+.0%}" if row.small_pages_us else ""
        print(f"| `{row.name.removeprefix('phoenix-gemm-')}` | {times} | {small} | {row.role} |")
    for device in DEVICES:
        for summary in accuracy(rows, device):
            print(*astuple(summary)[:2], sep=": ")


if __name__ == "__main__":
    main()
