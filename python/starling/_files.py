"""Arrays as the files that a command reads and writes. None of them touches a disk."""

import contextlib
import csv
import io
import operator
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike, NDArray

from starling import _core
from starling._errors import InputError

Path = str | os.PathLike[str]
Data = ArrayLike | Path


def is_path(value: Any) -> bool:
    return isinstance(value, (str, os.PathLike))


def as_array(name: str, value: Any) -> NDArray[Any]:
    if value is None:
        raise InputError(f"{name} is None on rank 0, which passes the data")
    if np.ma.is_masked(value):
        raise InputError(f"{name} has masked values; drop them, or use its filled()")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise InputError(f"{name} is not an array: {error}") from None


class Loan:
    """The inputs and outputs of one call. Each method gives the name of a file."""

    def __init__(self) -> None:
        self.inputs: dict[str, tuple[bytes, Any]] = {}
        self.outputs: list[str] = []

    def contents(self, name: str, contents: bytes) -> str:
        self.inputs[f"<{name}>"] = (b"", contents)
        return f"<{name}>"

    def numbers(self, name: str, value: Any) -> str:
        """An array is read where it lies, whatever its strides and its byte order."""
        if is_path(value):
            return str(os.fspath(value))
        array = as_array(name, value)
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise InputError(f"{name} holds {array.dtype}; give real numbers of up to 64 bits")
        if array.size == 0:
            raise InputError(f"{name} is empty: its shape is {array.shape}")
        header = io.BytesIO()
        described = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
        npy.write_array_header_1_0(header, described)
        self.inputs[f"<{name}>"] = (header.getvalue(), array)
        return f"<{name}>"

    def image(self, name: str, value: Any) -> str:
        """Masked pixels are blanks, which Starling knows as NaN."""
        if np.ma.is_masked(value) and value.dtype.kind in "biuf":
            value = value.astype(np.float32).filled(np.nan)
        return self.numbers(name, value)

    def table(self, name: str, columns: Mapping[str, NDArray[Any]]) -> str:
        def cells(column: NDArray[Any]) -> Any:
            return (np.char.decode(column) if column.dtype.kind == "S" else column).tolist()

        if any(column.ndim != 1 for column in columns.values()):
            raise InputError(f"{name} needs one axis, and one value in each field")
        text = io.StringIO()
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*map(cells, columns.values())))
        return self.contents(name, os.fsencode(text.getvalue()))

    def samples(self, name: str, value: Any) -> str:
        """An array with named fields is a table."""
        if is_path(value):
            return self.numbers(name, value)
        if not (array := as_array(name, value)).dtype.names:
            return self.numbers(name, array)
        return self.table(name, {field: array[field] for field in array.dtype.names})

    def output(self, name: str, extension: str) -> str:
        self.outputs.append(f"<{name}>{extension}")
        return self.outputs[-1]


def bytes_of(memory: _core.Memory) -> NDArray[np.uint8]:
    return np.frombuffer(memory, np.uint8)  # type: ignore[call-overload,no-any-return]


def read_npy(memory: _core.Memory) -> NDArray[Any]:
    """The array lies where the command wrote it."""
    contents = bytes_of(memory)
    header = io.BytesIO(contents[:4096].tobytes())
    npy.read_magic(header)
    shape, _, dtype = npy.read_array_header_1_0(header)
    return np.ndarray(shape, dtype, contents.data, header.tell())


def read_catalogue(memory: _core.Memory) -> NDArray[Any]:
    """Starling's FITS catalogue: an empty header, the table's header, and then its rows."""
    record, card = 2880, 80
    contents = bytes_of(memory)
    cards = {}
    at = record
    while not (line := contents[at:at + card].tobytes().decode()).startswith("END "):
        cards[line[:8].strip()] = line[10:].partition("/")[0].strip(" '")
        at += card
    numbers = {"D": "f8", "E": "f4", "J": "i4"}
    forms = {cards[f"TTYPE{n + 1}"]: cards[f"TFORM{n + 1}"] for n in range(int(cards["TFIELDS"]))}
    stored = [(name, ">" + numbers.get(form, f"S{form[:-1]}")) for name, form in forms.items()]
    rows = np.frombuffer(contents.data, stored, int(cards["NAXIS2"]), at - at % record + record)
    catalogue = np.empty(len(rows), [(name, form[1:].replace("S", "U")) for name, form in stored])
    for name, form in forms.items():
        catalogue[name] = rows[name] if form in numbers else list(map(os.fsdecode, rows[name]))
    return catalogue


def read_labels(memory: _core.Memory) -> NDArray[Any]:
    """The first column of predictions: whole numbers if all are, else reals, else words."""
    rows = csv.reader(io.StringIO(os.fsdecode(bytes_of(memory).tobytes())))
    cells = list(map(operator.itemgetter(0), rows))[1:]
    places = {cell: place for place, cell in enumerate(dict.fromkeys(cells))}
    order = np.fromiter(map(places.get, cells), np.intp, len(cells))
    # The apostrophe keeps a spreadsheet from running a word as a formula.
    words = [cell[cell[:2] in ("'=", "'+", "'-", "'@"):] for cell in places]
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            if all(repr(kind(word)).removesuffix(".0") == word for word in words):
                return np.array(list(map(kind, words)))[order]
    return np.array(words)[order]
