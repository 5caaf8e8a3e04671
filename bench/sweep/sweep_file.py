"""Reads a sweep from TOML, and refuses whatever it cannot take exactly as written."""

import math
import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, count
from pathlib import Path
from typing import Any, TypeVar

from bench.sweep.errors import Refusal, hint_for
from bench.sweep.plan import MOST_RANKS, Experiment, Problem, Stack, Sweep
from bench.sweep.workloads import APPS, workload_of

T = TypeVar("T")

MOST_BYTES = 64 * 1024
LONGEST_LINE = 2000  # tomllib takes quadratic memory in the length of a dotted key
MOST_POINTS = 2000
QUICK_REPEATS = 2

SWEEP_KEYS = (
    "title",
    "repeats",
    "warmup",
    "timeout",
    "ranks_per_node",
    "simulate",
    "simulate_options",
    "stack",
    "experiment",
)
EXPERIMENT_KEYS = (
    "name",
    "app",
    "size",
    "ranks",
    "threads",
    "backend",
    "scaling",
    "options",
    "input",
    "samples",
    "seed",
    "peers",
    "answer",
    "expect",
    "tolerance",
    "work_exponent",
    "quick",
)
BACKEND = re.compile(r"cpu|auto|(cpu\+)?gles(:\w+)?|npu(:.+)?")


def shown(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 40 else text[:37] + "..."


def whole(low: int, high: int) -> Callable[[Any], int]:
    def read(value: Any) -> int:
        if type(value) not in (int, float) or not low <= value <= high or value != int(value):
            quotes = ", without quotes" if isinstance(value, str) else ""
            raise ValueError(f"{shown(value)} is not a whole number from {low} to {high}{quotes}")
        return int(value)

    return read


def real(low: float = -1e300, high: float = 1e300) -> Callable[[Any], float]:
    def read(value: Any) -> float:
        if type(value) not in (int, float) or not low <= value <= high:
            raise ValueError(f"{shown(value)} is not a number from {low:g} to {high:g}")
        return float(value)

    return read


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{shown(value)} is not true or false, without quotes")
    return value


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{shown(value)} is not text in quotes")
    if not 0 < len(value.strip()) <= 300 or re.search(r"[\0-\x1f\x7f]", value):
        raise ValueError(f"{shown(value)} is not one line of 1 to 300 characters")
    return value.strip()


def one_of(*names: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        word = text(value).lower()
        if word not in names:
            raise ValueError(f"{shown(value)} is unknown; {hint_for(word, names)}")
        return word

    return read


def several(read_one: Callable[[Any], T]) -> Callable[[Any], tuple[T, ...]]:
    def read(value: Any) -> tuple[T, ...]:
        if value == []:
            raise ValueError("the list is empty")
        return tuple(dict.fromkeys(map(read_one, value if isinstance(value, list) else [value])))

    return read


def backend(value: Any) -> str:
    kind, colon, device = text(value).partition(":")
    name = kind.lower() + colon + device
    if not BACKEND.fullmatch(name):
        hint = hint_for(name, ["cpu", "gles", "cpu+gles", "npu", "npu:DEVICE", "auto"])
        hint = 'the GPU is "gles"' if "gpu" in name else hint
        raise ValueError(f"{shown(value)} is unknown; {hint}")
    return name


def app_name(value: Any) -> str:
    """A name with a slash is the path of the user's own program."""
    name = text(value)
    if "/" in name:
        return name
    return f"./{name}" if name.endswith(".py") else one_of(*APPS)(name)


def words(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list):
        return tuple(shlex.split(text(value))) if value != "" else ()
    listed = tuple(str(word) if type(word) in (int, float) else text(word) for word in value)
    for word in listed:
        if re.match(r"--[\w-]+ ", word):
            raise ValueError(
                f"{shown(word)} is several words, and a list holds those of one command; "
                "to compare options, give each its own [[experiment]]"
            )
    return listed


def with_files_of(folder: Path, options: tuple[str, ...]) -> tuple[str, ...]:
    """A kernel's file lies beside the sweep file, wherever the sweep is started."""
    return tuple(
        str((folder / word).absolute())
        if before == "--kernel" and os.path.isfile(folder / word)
        else word
        for before, word in zip(("", *options), options)
    )


class Table:
    """A TOML table whose errors say where they are. Keys may be in any case, with - for _."""

    def __init__(self, place: str, values: object, keys: tuple[str, ...]) -> None:
        self.place = place
        self.values: dict[str, Any] = {}
        if not isinstance(values, dict):
            raise Refusal(f"{place} is {shown(values)}, and should be a table")
        for typed, value in values.items():
            key = typed.lower().replace("-", "_")
            if key in SWEEP_KEYS and key not in keys:
                raise Refusal(f"{place}: {key} is for the whole sweep; put it above every [table]")
            if key not in keys:
                raise Refusal(f"{place}: the key {shown(typed)} is unknown; {hint_for(key, keys)}")
            if key in self.values:
                raise Refusal(f"{place}: {key} is given twice")
            self.values[key] = value

    def get(self, key: str, read: Callable[[Any], T], default: T) -> T:
        try:
            return read(self.values[key]) if key in self.values else default
        except ValueError as error:
            raise Refusal(f"{self.place}: {key}: {error}") from None

    def get_all(self, key: str, read: Callable[[Any], T], *defaults: T) -> tuple[T, ...]:
        """One value or a list of them."""
        return self.get(key, several(read), defaults)


def parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise Refusal(f"{path} is larger than a sweep file may be, {MOST_BYTES // 1024} KiB")
        lines = data.decode("utf-8-sig").split("\n")
        if max(map(len, lines)) > LONGEST_LINE:
            raise Refusal(f"{path} has a line of more than {LONGEST_LINE} characters; break it")
        return tomllib.loads("\n".join(lines))
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise Refusal(f"{path} is nested too deeply; a sweep's lists are flat") from None
    except tomllib.TOMLDecodeError as error:
        form = 'write settings as app = "matmul" and ranks = [1, 2, 4], with straight quotes'
        raise Refusal(f"{path} is not TOML: {error}; {form}") from None


def problems_of(app: str, table: Table, folder: Path) -> tuple[Problem, ...]:
    def file(value: Any) -> str:
        path = (folder / os.path.expanduser(text(value))).absolute()
        if not os.path.exists(path):
            raise ValueError(f"{path} does not exist")
        return str(path)

    workload = workload_of(app)
    for key in ("input", "samples", "answer", "expect", "tolerance", "work_exponent"):
        if key in table.values and key not in workload.settings:
            raise Refusal(f"{table.place}: {app} takes no {key}")
    options: tuple[str, ...] = table.get("options", lambda value: workload.permit(words(value)), ())
    problem = Problem(
        app=table.get("app", lambda _: file(app), app) if "/" in app else app,
        size=(),
        options=with_files_of(folder, options),
        seed=table.get("seed", whole(0, 2**53), 1),
        input=table.get("input", file, ""),
        samples=table.get("samples", whole(1000, 500_000), 0),
        answer=table.get("answer", text, ""),
        expect=table.get("expect", real(), None),
        tolerance=table.get("tolerance", real(0, 1), Problem.tolerance),
        work_exponent=table.get("work_exponent", real(0.1, 10), Problem.work_exponent),
    )
    sizes = table.get_all("size", workload.parse_size, workload.usual_size(problem))
    problems = tuple(replace(problem, size=size) for size in sizes)
    if conflict := workload.conflict(problems[0]):
        raise Refusal(f"{table.place}: {conflict}")
    return problems


def experiments_of(table: Table, folder: Path) -> Iterator[Experiment]:
    """One for each app and each kind of scaling that the table lists."""
    apps = table.get_all("app", app_name)
    if not apps:
        raise Refusal(f'{table.place} names no app; add one, as in app = "matmul"')
    scalings = table.get_all("scaling", one_of("strong", "weak"), "strong")
    given_name = table.get("name", text, "")
    for app in apps:
        problems = problems_of(app, table, folder)
        if "weak" in scalings and not problems[0].size:
            raise Refusal(f"{table.place}: weak scaling needs a size to grow")
        title = APPS[app].title if app in APPS else Path(app).name
        name = f"{given_name}: {app}" if given_name and len(apps) > 1 else given_name or title
        for scaling in scalings:
            yield Experiment(
                name=f"{name}, {scaling} scaling" if len(scalings) > 1 else name,
                problems=problems,
                ranks=tuple(sorted(table.get_all("ranks", whole(1, MOST_RANKS)))),
                threads=tuple(sorted(table.get_all("threads", whole(1, 1024), 1))),
                backends=table.get_all("backend", backend, "cpu"),
                weak=scaling == "weak",
                peers=table.get("peers", flag, True),
            )


def experiment_tables(top: Table, quick: bool) -> Iterator[Table]:
    """Each [[experiment]] over the top of the file, or the top alone if there is none."""
    listed = top.values.get("experiment", [{}])
    for number, values in enumerate(listed if isinstance(listed, list) else [listed], 1):
        place = f"{top.place}, experiment {number}" if "experiment" in top.values else top.place
        table = Table(place, values, EXPERIMENT_KEYS)
        layers = [top, table]
        for owner in (top, table):
            small = owner.values.get("quick", {})
            overrides = Table(f"{owner.place}, quick", small, EXPERIMENT_KEYS[:-1])
            layers += [overrides] if quick else []
        table.values = {key: value for layer in layers for key, value in layer.values.items()}
        yield table


def read_stack(top: Table) -> Stack:
    table = Table(f"{top.place}, stack", top.values.get("stack", {}), ("nodes", "watts", "dollars"))
    return Stack(
        table.get("nodes", whole(1, MOST_RANKS), Stack.nodes),
        table.get("watts", real(0.001, 1e9), Stack.watts),
        table.get("dollars", real(0.001, 1e9), Stack.dollars),
    )


def require_few_points(points: int, place: object) -> None:
    if points > MOST_POINTS:
        raise Refusal(f"{place} has more than {MOST_POINTS} points; split it into several sweeps")


def read_sweep(path: Path, quick: bool = False) -> Sweep:
    top = Table(str(path), parse(path), SWEEP_KEYS + EXPERIMENT_KEYS)
    experiments: dict[str, Experiment] = {}
    points = 0
    for table in experiment_tables(top, quick):
        for experiment in experiments_of(table, path.parent):
            axes = experiment.problems, experiment.ranks, experiment.threads, experiment.backends
            points += math.prod(len(axis) or 1 for axis in axes)
            require_few_points(points, path)
            numbered = (f"{experiment.name} ({number})" for number in count(2))
            name = next(n for n in chain([experiment.name], numbered) if n not in experiments)
            experiments[name] = replace(experiment, name=name)
    if not experiments:
        raise Refusal(f"{path} has no experiment; add an [[experiment]] with an app")
    repeats, warmup = top.get("repeats", whole(1, 100), 3), top.get("warmup", whole(0, 100), 1)
    return Sweep(
        title=top.get("title", text, path.stem),
        experiments=tuple(experiments.values()),
        repeats=min(repeats, QUICK_REPEATS) if quick else repeats,
        warmup=min(warmup, 1) if quick else warmup,
        timeout=top.get("timeout", real(0.1, 7 * 86400), 900.0),
        ranks_per_node=top.get("ranks_per_node", whole(1, MOST_RANKS), 1),
        simulate=top.get("simulate", flag, False),
        simulate_options=top.get("simulate_options", words, ()),
        quick=quick,
        stack=read_stack(top),
    )
