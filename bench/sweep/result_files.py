"""results.json, which every later release reads, and results.csv, for spreadsheets."""

import csv
import io
import json
import re
from dataclasses import asdict, fields
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from bench.sweep.errors import Refusal
from bench.sweep.plan import Stack
from bench.sweep.results import PHASES, Results, Row

T = TypeVar("T", Results, Row, Stack)

FORMAT, VERSION = "starling-sweep", 1
MOST_BYTES = 64 << 20


def as_json(results: Results) -> str:
    return json.dumps({"format": FORMAT, "version": VERSION, **asdict(results)}, indent=1) + "\n"


def cell(value: object) -> object:
    """Text that a spreadsheet would take for a formula gets the apostrophe that keeps it text."""
    if isinstance(value, list):
        value = "; ".join(value)
    if isinstance(value, str):
        return "'" + value if re.match(r"\s*[=+\-@]|[\t\r]", value) else value
    return f"{value:.6g}" if isinstance(value, float) else value


def as_csv(results: Results) -> str:
    text = io.StringIO()
    table = csv.writer(text)
    for row in results.points:
        cells = asdict(row)
        cells["repeats"] = len(cells.pop("times"))
        del cells["phases"]
        cells |= {f"{name}_seconds": row.phases.get(name) for name in PHASES}
        cells |= {key: results.machine.get(key) for key in ("board", "processor")}
        cells |= {"starling_version": results.versions.get("Starling"), "format_version": VERSION}
        # A spreadsheet would read the widths 256,128 as one number.
        cells |= {key: cells[key].replace(",", "x") for key in ("size", "base_size")}
        if row is results.points[0]:
            table.writerow(cells)
        table.writerow(map(cell, cells.values()))
    return text.getvalue()


def typed(value: Any, kind: Any, name: str) -> Any:
    """The value, if it is of the annotated kind. Keys from later releases are passed over."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is UnionType:
        return None  # the optional figures are worked out again from the times
    if kind in (Row, Stack):
        return built(kind, typed(value, dict, name))
    if origin is list:
        return [typed(item, inner[0], name) for item in typed(value, list, name)]
    if origin is dict:
        return {key: typed(item, inner[1], key) for key, item in typed(value, dict, name).items()}
    if kind in (int, float):
        if type(value) in (int, kind) and 0 <= value < 1e30:
            return value
    elif kind is Any or isinstance(value, kind):
        return value
    raise ValueError(f"{name} cannot be {json.dumps(value)[:40]}")


def built(kind: type[T], values: dict[str, Any]) -> T:
    known = [field for field in fields(kind) if field.name in values]
    return kind(
        **{field.name: typed(values[field.name], field.type, field.name) for field in known}
    )


def read_results(path: Path) -> Results:
    """`path` is a results.json or its folder."""
    path = path / "results.json" if path.is_dir() else path
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise ValueError(f"it is larger than {MOST_BYTES >> 20} MiB")
        values = json.loads(data)
        if not isinstance(values, dict) or values.get("format") != FORMAT:
            raise ValueError(f'it does not say "format": "{FORMAT}"')
        if typed(values.get("version"), int, "version") > VERSION:
            raise Refusal(f"{path} is of version {values['version']}; it needs a later Starling")
        return built(Results, values)
    except OSError as error:
        raise Refusal(
            f"cannot read {path}: {error.strerror}; name an earlier sweep's --out"
        ) from None
    except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
        raise Refusal(f"{path} is not a sweep's results.json: {error}") from None
