"""Tells which of the shader files under gles/ a program was made from."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from bench.harness import ROOT

FOLDER = ROOT / "gles"
INCLUDE = re.compile(r'#include "([^"]*)"')


@cache
def files_under(folder: Path) -> dict[str, list[str]]:
    """For each file, the stretches of its text between #include lines."""
    files = sorted(file for kind in ("frag", "vert", "glsl") for file in folder.rglob(f"*.{kind}"))
    return {
        str(file.relative_to(folder)): INCLUDE.split(file.read_text())[::2] for file in files
    }


def expanded(name: str) -> str:
    """A file with those that it includes."""
    return INCLUDE.sub(lambda line: expanded(line[1]), (FOLDER / name).read_text())


def files_in(source: str) -> list[str]:
    files = files_under(FOLDER)
    return [name for name, parts in files.items() if all(part in source for part in parts)]


def left_out(sources: Iterable[str]) -> set[str]:
    """The files that are part of none of the sources."""
    return set(files_under(FOLDER)).difference(*map(files_in, sources))


def name_of(vertex: str, fragment: str) -> str:
    """The program's own files, and the macros that make it this variant."""
    files = [name for name in files_in(fragment) if name.endswith(".frag")]
    files += [name for name in files_in(vertex) if re.search(r"(?<!rectangle)\.vert$", name)]
    head = re.match(r"(?:#(?:version|define) .*\n)*", fragment)
    macros = re.findall(r"#define (\w+) (.+)", head[0] if head else "")
    variant = [f"{macro}={value}" for macro, value in macros if macro != "COORDINATES"]
    return " ".join([*(files or ["unnamed"]), *variant])
