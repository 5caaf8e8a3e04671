"""`npu map`, `npu devices`, their two file formats, and the example of the C++ API."""

import json
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from program import ENVIRONMENT, PROGRAM, ROOT

DEVICES = ["phoenix", "vc1902", "ascend-a2"]
SAXPY = ROOT / "examples/npu/saxpy.toml"
HEADER = 'format = "starling-npu-graph"\nversion = 1\n'
FILES = ("--input", "x=x.raw", "--input", "y=y.raw", "--output", "z=z.raw")


def operands(folder, launches=1):
    x = np.random.default_rng(1).normal(size=(launches, 4096)).astype("f4")
    y = np.arange(4096, dtype="f4")
    x.tofile(folder / "x.raw")
    y.tofile(folder / "y.raw")
    return x, y


@pytest.mark.arm
@pytest.mark.parametrize("device", DEVICES)
def test_a_graph_file_computes_on_any_device_in_the_time_that_timing_alone_gives(
    starling, tmp_path, device
):
    x, y = operands(tmp_path)
    report = starling.json("npu", "map", SAXPY, "--device", device, *FILES)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "z.raw", "f4"), 2 * x[0] + y)
    timed = starling.json("npu", "map", SAXPY, "--device", device)
    assert (report["timing_only"], timed["timing_only"]) == (False, True)
    assert report["modelled_us"] == timed["modelled_us"] > 0
    assert all(entry["used"] <= entry["available"] for entry in report["ledger"])


@pytest.mark.arm
def test_a_longer_input_makes_more_launches_with_the_parameters_given(starling, tmp_path):
    x, y = operands(tmp_path, launches=3)
    report = starling.json("npu", "map", SAXPY, *FILES, "--set", "scale=-4,0.5", ranks=2)
    assert report["launches"] == 3
    expected = x * np.float32(-4) + np.float32(0.5) + y
    np.testing.assert_array_equal(np.fromfile(tmp_path / "z.raw", "f4"), expected.ravel())


def test_a_file_can_split_a_product_over_k_and_add_the_parts(starling, tmp_path):
    text = HEADER + """
        array = [{ name = "A", bytes = 4096 }, { name = "B", bytes = 4096 },
                 { name = "C", bytes = 1024, cleared = true }]
    """
    for core in range(2):
        text += f"""
        [[fifo]]
        name = ["a{core}", "b{core}", "la{core}", "lb{core}", "c{core}"]
        block = 1024
        [[read]]
        array = "A"
        fifo = "a{core}"
        patterns = [{{ offset = {128 * core}, run = 64, loops = [[2, 64], [16, 256]] }}]
        [[read]]
        array = "B"
        fifo = "b{core}"
        patterns = [{{ offset = {2048 * core}, run = 2048 }}]
        [[relay]]
        name = "L1 {core}"
        inputs = ["a{core}", "b{core}"]
        outputs = ["la{core}", "lb{core}"]
        [[kernel]]
        name = "cube {core}"
        function = "matmul"
        shape = [16, 16, 16]
        inputs = ["la{core}", "lb{core}"]
        outputs = [{{ fifo = "c{core}", hold = 2 }}]
        [[write]]
        array = "C"
        fifo = "c{core}"
        accumulate = "fp32"
        """
    (tmp_path / "split.toml").write_text(text)
    a, b = np.random.default_rng(2).integers(-9, 9, (2, 1024)).astype("f4")
    a.tofile(tmp_path / "a")
    b.tofile(tmp_path / "b")
    files = ("--input", "A=a", "--input", "B=b", "--output", "C=c")
    starling.json("npu", "map", "split.toml", "--device", "ascend-a2", *files)
    product = a.reshape(16, 64) @ b.reshape(64, 16)
    np.testing.assert_array_equal(np.fromfile(tmp_path / "c", "f4"), product.ravel())


@pytest.mark.parametrize(
    "function, more, oracle",
    [
        ('"copy"', 'outputs = ["out"]', lambda x: x),
        ('"in_range"', 'outputs = ["out"]\nparameters = [10, 99]',
         lambda x: np.where((x >= 10) & (x <= 99), 255, 0).astype("u1")),
        ('"multiply"\ntype = "int32"', 'outputs = ["out"]', lambda x: x.view("i4") ** 2),
        ('"sum"\ntype = "uint8"', 'outputs = [{ fifo = "out", hold = 4 }]',
         lambda x: x.reshape(4, 64).sum(0, dtype="u1")),
    ],
)
def test_the_functions_of_graph_files_equal_numpy(starling, tmp_path, function, more, oracle):
    x = np.random.default_rng(3).permutation(256).astype("u1")
    x.tofile(tmp_path / "x")
    inputs = '"in", "in"' if "multiply" in function else '"in"'
    (tmp_path / "g.toml").write_text(
        f"""{HEADER}
        array = [{{ name = "x", bytes = 256 }}, {{ name = "y", bytes = {oracle(x).nbytes} }}]
        fifo = [{{ name = ["in", "out"], block = 64 }}]
        read = [{{ array = "x", fifo = "in" }}]
        write = [{{ array = "y", fifo = "out" }}]
        [[kernel]]
        name = "k"
        inputs = [{inputs}]
        function = {function}
        {more}
        """
    )
    starling.json("npu", "map", "g.toml", "--input", "x=x", "--output", "y=y")
    assert (tmp_path / "y").read_bytes() == oracle(x).tobytes()


def test_the_report_the_picture_and_the_trace_say_modelled_and_keep_names_as_text(
    starling, tmp_path
):
    (tmp_path / "g.toml").write_text(SAXPY.read_text().replace('name = "add"', 'name = "<a>&é"'))
    text = starling.run("npu", "map", "g.toml", "--layout", "g.svg", "--trace", "g.json").stdout
    assert re.search(r"1 of 2 +dma write movers", text)
    for words in ("Modelled time", "Modelled utilisation", "Modelled bottleneck", "Timing only"):
        assert words in text
    picture = "".join(ElementTree.parse(tmp_path / "g.svg").getroot().itertext())
    assert "<a>&é" in picture and "Modelled time" in picture
    events = json.loads((tmp_path / "g.json").read_text())["traceEvents"]
    tracks = [event["args"]["name"] for event in events if event["name"] == "thread_name"]
    assert sum(name.endswith("core, modelled") for name in tracks) == 2
    assert sum(bool(re.search(r"(in|out|read|write) \d, modelled", name)) for name in tracks) == 6
    assert sum(event["name"] == "<a>&é" for event in events) == 16


@pytest.mark.parametrize(
    "old, new, cause",
    [
        ("version = 1", "version = 2", "has version 2, and this release reads up to 1"),
        ("npu-graph", "npu-device", "is not a starling-npu-graph file"),
        ("block = 1024", "blok = 1024", "line 11: blok is not a key of fifo"),
        ("block = 1024", 'block = "1 KiB"', "without quotes or a unit"),
        ("block = 1024", "block = 1000", "not a whole number of the 1000-byte blocks"),
        ("block = 1024", "block = 16384, depth = 4", "bytes of data memory and has 65536"),
        ('inputs = ["x"]', 'inputs = ["w"]', "names 'w', but no [[fifo]] has that name"),
        ('inputs = ["x"]', 'inputs = ["x"', "not valid TOML"),
        ('inputs = ["x"]', 'inputs = ["x", "y"]', "scale takes one input and one output"),
        ('function = "add"', 'function = "divide"', "must be one of copy, add"),
        ('function = "add"', "", "needs a function, or its cycles"),
        ("[2, 0]", "[2]", "must be 2 numbers for scale"),
    ],
)
def test_a_faulty_graph_file_is_refused_with_the_cause(starling, tmp_path, old, new, cause):
    (tmp_path / "g.toml").write_text(SAXPY.read_text().replace(old, new))
    message = starling.error("npu", "map", "g.toml", "--layout", "g.svg")
    assert "g.toml" in message and cause in message


def test_faulty_options_are_refused_with_the_cause(starling, tmp_path):
    operands(tmp_path)
    (tmp_path / "short.raw").write_bytes(bytes(100))
    for options, cause in [
        (FILES[:2], "add --input y=FILE"),
        (("--input", "x=short.raw"), "takes 16384 raw bytes for each launch"),
        (("--input", "w=x.raw"), "no array 'w'"),
        ((*FILES[:4], "--output", "z=x.raw"), "x.raw"),
        ((*FILES, "--timing-only"), "computes nothing"),
        (("--set", "scale=1"), "takes 2 parameters"),
        (("--set", "scale=1,two"), "--set"),
        (("--backend", "npu:vc1902"), "takes its array from --device"),
        (("--device", "tpu"), "phoenix, vc1902, ascend-a2"),
    ]:
        assert cause in starling.error("npu", "map", SAXPY, *options)


def test_files_saved_on_windows_or_typed_in_capitals_read_the_same(starling, tmp_path):
    text = SAXPY.read_text().replace("[[kernel]]", "[[Kernel]]").replace("1024", "1024.0")
    text = text.replace('function = "add"', 'FUNCTION = "Add"')
    (tmp_path / "g.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    reports = [starling.json("npu", "map", path) for path in ("g.toml", SAXPY)]
    assert reports[0]["ledger"] == reports[1]["ledger"]
    (tmp_path / "g.toml").write_text(text, encoding="utf-16")
    assert "save it as UTF-8" in starling.error("npu", "map", "g.toml")


@pytest.mark.arm
def test_the_three_devices_are_listed(starling):
    devices = starling.json("npu", "devices")["devices"]
    assert [(device["name"], device["cores"]) for device in devices] == list(
        zip(DEVICES, (16, 400, 72))
    )


def test_a_printed_device_is_the_start_of_a_users_own(starling, tmp_path):
    text = starling.run("npu", "devices", "phoenix", "--print").stdout
    assert text == (ROOT / "npu/devices/phoenix.toml").read_text()
    (tmp_path / "half.toml").write_text(re.sub(r"clock_ghz = \S+", "clock_ghz = 0.9", text))
    (tmp_path / "g.toml").write_text(SAXPY.read_text().replace(HEADER, HEADER + "launch_us = 0\n"))
    full, half = (
        starling.json("npu", "map", "g.toml", "--device", device)["modelled_us"]
        for device in ("phoenix", "half.toml")
    )
    assert half == pytest.approx(2 * full)

    for old, new, cause in [
        ("rows = [2, 3, 4, 5]", "rows = [2, 3, 4]", "gives row 5 to 0 kinds"),
        ("movers_in = 2", "movers_in = -2", "movers_in must be a whole number from 0"),
        ('"west"', '"left"', "must be one of north, south, east, west"),
        ("kernel_share", "kernel_shar", "kernel_shar is not a key of gemm"),
        ("constants.gravity", "constants.nbody", "nbody is not a key of constants"),
        ("columns = 4", "", "lacks the key columns"),
    ]:
        (tmp_path / "bad.toml").write_text(text.replace(old, new))
        message = starling.error("npu", "devices", "bad.toml")
        assert "bad.toml" in message and cause in message


@pytest.mark.parametrize("device", DEVICES)
def test_the_example_of_the_graph_api_counts_as_numpy_does(device):
    program = Path(PROGRAM[-1]).parent / "examples/npu_graph/npu_graph"
    text = subprocess.check_output([*PROGRAM[:-1], program, device], env=ENVIRONMENT, text=True)
    wave = np.sin(np.arange(4 * 64 * 1024)).astype("f4")
    counts = [int(line.split()[0]) for line in text.splitlines()]
    assert counts == [(wave > 0).sum(), (wave > 0.5).sum()]
