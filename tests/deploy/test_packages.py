"""A machine that happens to have a package would hide its absence from scripts/packages.sh."""

import ast
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict

import pytest
from program import ROOT

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-query"), reason="this system has no dpkg")


def output_of(*command):
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout


def files_installed_by(*lists):
    """The files of the packages in those lists, and of all that they depend on."""
    suppliers, needs = defaultdict(set), defaultdict(list)
    fields = "${Package}\t${Provides}\t${Depends},${Pre-Depends}\n"
    for line in output_of("dpkg-query", "--show", "--showformat", fields).splitlines():
        package, provides, depends = line.split("\t")
        for name in [package, *re.findall(r"(?:^|,) ?([\w.+-]+)", provides)]:
            suppliers[name].add(package)
        needs[package] += re.findall(r"(?:^|,|\|) ?([\w.+-]+)", depends)

    words = " ".join(f"${{{name}[*]}}" for name in lists)
    wanted = output_of("bash", "-c", f". scripts/packages.sh; echo {words}").split()
    packages = set()
    while wanted:
        for package in suppliers[wanted.pop()] - packages:
            packages.add(package)
            wanted += needs[package]
    return set(output_of("dpkg-query", "--listfiles", *packages).splitlines())


def unlisted(paths, *lists):
    installed = files_installed_by(*lists)
    # A package may name a file by either side of /lib -> /usr/lib, or by a link to it.
    installed |= {"/usr" + path for path in installed}
    return sorted(path for path in paths if not {path, os.path.realpath(path)} & installed)


def test_the_listed_packages_hold_every_header_and_library_of_the_program():
    ninja = ["ninja", "-C", "build", "-t"]
    commands = output_of(*ninja, "commands", "starling")
    headers = output_of(*ninja, "deps", *re.findall(r" -o (\S+\.o) ", commands))
    used = set(re.findall(r"(?m)^ +(/usr/(?:include|lib)/\S+)$", headers))
    used |= set(re.findall(r" (/usr/lib/\S+\.(?:a|so[.\d]*))(?= )", commands))
    assert any(path.endswith("/mpi.h") for path in used)
    assert unlisted(used, "COMPILER", "BUILD_TOOLS", "LIBRARIES", "NATIVE") == []


def imported_in(folder):
    for source in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(source.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield node.module.split(".")[0]


@pytest.mark.parametrize("folder, packages", [("tests", "PYTEST"), ("bench", "BENCH")])
def test_the_listed_packages_hold_every_python_module_taken_from_the_system(folder, packages):
    specs = map(importlib.util.find_spec, set(imported_in(folder)) - sys.stdlib_module_names)
    used = [spec.origin for spec in specs if spec and spec.origin]
    assert unlisted([path for path in used if path.startswith("/usr/lib/")], packages) == []
