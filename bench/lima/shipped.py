"""Tells which of the shader files under gles/ a program was made from."""

import re
from collections.abc import Iterable
from functools import cache

from bench.harness import ROOT

FOLDER = ROOT / "gles"


@cache
def shipped() -> dict[str, list[str]]:
    """For each file, the stretches of its text between #include lines."""
    files = sorted(file for kind in ("frag", "vert", "glsl") for file in FOLDER.rglob(f"*.{kind}"))
    return {
        str(file.relative_to(FOLDER)): re.split(r'#include "[^"]*"', file.read_text())
        for file in files
    }


def files_in(source: str) -> list[str]:
    return [name for name, parts in shipped().items() if all(part in source for part in parts)]


def left_out(sources: Iterable[str]) -> set[str]:
    """The files that are part of none of the sources."""
    return set(shipped()).difference(*map(files_in, sources))


def name_of(vertex: str, fragment: str) -> str:
    """The program's own files, and the macros that make it this variant."""
    files = [name for name in files_in(fragment) if name.endswith(".frag")]
    files += [name for name in files_in(vertex) if re.search(r"(?<!rectangle)\.vert$", name)]
    head = re.match(r"(?:#(?:version|define) .*\n)*", fragment)
    macros = re.findall(r"#define (\w+) (.+)", head[0] if head else "")
    variant = [f"{macro}={value}" for macro, value in macros if macro != "COORDINATES"]
    return " ".join([*(files or ["unnamed"]), *variant])
