"""Reading a sweep file, and spreading it into points."""

import math
import time
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from program import ROOT

from bench.sweep.errors import Refusal
from bench.sweep.grid import points_of
from bench.sweep.plan import Stack
from bench.sweep.sweep_file import EXPERIMENT_KEYS, SWEEP_KEYS, read_sweep


@pytest.fixture
def read(tmp_path):
    def read_text(text, quick=False):
        (tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_sweep(tmp_path / "s.toml", quick)

    return read_text


def points(experiment):
    return list(points_of(experiment, experiment.ranks))


def test_the_grid_is_every_combination(read):
    sweep = read(
        'app = ["matmul", "nbody"]\nsize = [100, 200]\nranks = [4, 1, 2, 2]\n'
        'threads = [1, 4]\nbackend = ["cpu", "npu:phoenix"]'
    )
    assert [experiment.name for experiment in sweep.experiments] == ["Matrix product", "N-body"]
    assert sweep.experiments[0].ranks == (1, 2, 4)
    assert [len(set(points(experiment))) for experiment in sweep.experiments] == [24, 24]
    assert (sweep.repeats, sweep.warmup, sweep.stack) == (3, 1, Stack(4, 40, 233))


def test_experiments_of_one_name_are_numbered_and_a_kernel_lies_beside_the_file(read, tmp_path):
    (tmp_path / "k.txt").write_text("1")
    tables = ['app = "nbody"', *['app = "filter"\noptions = "convolve --kernel k.txt"'] * 3]
    _, *filters = read("".join(f"[[experiment]]\n{table}\n" for table in tables)).experiments
    assert [each.name.removeprefix(filters[0].name) for each in filters] == ["", " (2)", " (3)"]
    assert filters[0].problems[0].options[-1] == str(tmp_path / "k.txt")


def test_a_list_of_whole_options_is_not_taken_for_words(read):
    with pytest.raises(Refusal, match="give each its own"):
        read('app = "nbody"\noptions = ["--precision single", "--precision double"]')


def test_an_experiment_overrides_the_top_and_quick_overrides_both(read):
    text = """
        app = "matmul"
        size = 100
        repeats = 9
        [[experiment]]
        [[experiment]]
        size = "3x4x5"
        quick = { size = 7 }
    """
    for quick, sizes, repeats in ((False, [(100,), (3, 4, 5)], 9), (True, [(100,), (7,)], 2)):
        sweep = read(text, quick)
        assert [experiment.problems[0].size for experiment in sweep.experiments] == sizes
        assert sweep.repeats == repeats
        assert len({experiment.name for experiment in sweep.experiments}) == 2


def test_a_file_as_people_type_it_means_the_same(read):
    clean = read(
        'app = "stars"\nsize = "800x600"\nranks_per_node = 2\nranks = 10\noptions = "-x 1"'
    )
    typed = '\ufeffApp = "Stars"\r\n\r\nSIZE="800 × 600"\r\nranks-per-node=2\r\nranks=[1e1]\r\n'
    assert read(typed + 'options = ["-x", 1]') == clean


@pytest.mark.parametrize(
    "app, size, work",
    [
        ("matmul", "500", lambda size: size[0] ** 3),
        ("matmul", "100x800x300", math.prod),
        ("nbody", "1000", lambda size: size[0] ** 2),
        ("stars", "900x700", math.prod),
        ("train", "64", lambda size: size[0]),
    ],
)
@pytest.mark.parametrize("axis", ["ranks", "threads"])
def test_weak_scaling_keeps_the_work_of_each_worker(read, app, size, work, axis):
    layout = {"ranks": 1, "threads": 1, axis: [2, 6, 256]}
    text = "".join(f"{key} = {value}\n" for key, value in layout.items())
    grid = points(read(f'{text}app = "{app}"\nsize = "{size}"\nscaling = "weak"').experiments[0])
    shares = [work(point.problem.size) / getattr(point, axis) for point in grid]
    assert grid[0].problem.size == grid[0].base_size
    assert shares == pytest.approx([shares[0]] * 3, rel=0.01)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("", "names no app"),
        ("experiment = []", "has no experiment"),
        ("app = matmul", "not TOML.*line 1"),
        ("app = “matmul”", "straight quotes"),
        ('app = "matmull"', "did you mean matmul"),
        ('app = "matmul"\nrank = 2', "'rank' is unknown; did you mean ranks"),
        ('app = "matmul"\nRanks = 2\nranks = 3', "ranks is given twice"),
        ('app = "matmul"\nranks = "1,2"', "ranks: '1,2' is not a whole number"),
        ('app = "matmul"\nranks = [1, 257]', "257 is not a whole number from 1 to 256"),
        ('app = "matmul"\nranks = true', "ranks: true is not"),
        ('app = "matmul"\nranks = []', "the list is empty"),
        ('app = "matmul"\nrepeats = nan', "repeats: nan"),
        ('app = "matmul"\nsize = "1,000"', "size: '1,000' is not N or"),
        ('app = "matmul"\nsize = 1.5', "size: '1.5'"),
        ('app = "matmul"\nbackend = "gpu"', "backend: 'gpu' is unknown"),
        ('app = "matmul"\noptions = "--threads=2"', "--threads is the sweep's to set"),
        ('app = "matmul"\noptions = "--plan \'grid"', "options: No closing quotation"),
        ('app = "matmul"\ninput = "s.toml"', "matmul takes no input"),
        ('app = "stars"\ninput = "absent.tif"', "absent.tif does not exist"),
        ('app = "stars"\ninput = "s.toml"\nsize = 100', "leave out it or input"),
        ('app = "stars"\ninput = "s.toml"\nscaling = "weak"', "needs a size to grow"),
        ('app = "train"\ninput = "s.toml"', "not a folder of IDX files"),
        ('app = "nbody"\noptions = "--steps 0"', "at least 1"),
        ('app = "./s.toml"\nanswer = "x"', "is not a program"),
        ('[[experiment]]\napp = "matmul"\nrepeats = 2', "experiment 1: repeats is for the whole"),
        ('app = "matmul"\n[stack]\nwatts = 0', "stack: watts: 0 is not"),
        ('app = "matmul"\nquick = { sise = 1 }', "quick: the key 'sise'"),
        ('app = "matmul"'.encode("utf-16"), "not UTF-8"),
        (f'app = "matmul"\nranks = {[*range(1, 99)]}\nsize = {[*range(1, 99)]}', "2000 points"),
        ("a = " + "[\n" * 20000, "nested too deeply"),
        ("a" + ".a" * 30000 + " = 1", "more than 2000 characters"),
        ("#\n" * 40000, "64 KiB"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_refused_at_once_with_its_cause(read, text, cause):
    started = time.process_time()
    with pytest.raises(Refusal, match=f"s.toml.*{cause}"):
        read(text)
    assert time.process_time() - started < 1


VALUES = st.sampled_from(
    ["1", "-1", "1e99", "inf", "true", '""', '"x"', '"~nobody/x"', '"a\\u0000/"', '"weak"', "[]"]
    + ["[[1]]", "{}", "{ a = 1 }", "[{}]", "2020-01-01", '"stars"', '"train"', '"100x100"']
    + ['"' + "x/" * 140 + '"', '"' + "x" * 290 + '"']
)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(SWEEP_KEYS + EXPERIMENT_KEYS), VALUES, max_size=3))
def test_any_value_of_any_key_is_read_or_refused(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text("".join(f"{k} = {v}\n" for k, v in {"app": '"stars"', **values}.items()))
    try:
        assert read_sweep(path).experiments
    except Refusal as refusal:
        assert str(refusal).startswith(str(path)) and "\n" not in str(refusal)


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/sweeps/*.toml")), ids=lambda p: p.name)
def test_the_examples_are_valid(path):
    listed = len(tomllib.loads(path.read_text()).get("experiment", [{}]))
    assert len(read_sweep(path).experiments) == len(read_sweep(path, True).experiments) >= listed
