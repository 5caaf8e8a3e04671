"""Every shader under gles/ goes through the Mali's compiler and the 16-bit interpreter.

The C++ tests know the right answers. Here they are run again, on the simulated Mali.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from program import ENVIRONMENT, PROGRAM

from bench.lima import shipped
from bench.lima.mali import Mali
from bench.lima.shipped import expanded, files_in, left_out, name_of

TESTS = Path(PROGRAM[-1]).parent / "tests/gles_test"
RECORD = Path(__file__).with_name("instructions.csv")
# Those that reach every shader, and are quick enough for the interpreter.
CASES = [
    "Gles/Images.*",
    "Gles/Gpu.Accelerations*",
    "Gles/Gpu.HalfPrecision*",
    "Gles/Gpu.TheIdentity*",
    "Gles/Gpu.WholeNumbers*",
    "Gles/Conformance.DenseAgrees*",
    "Gles/Conformance.SingleAccelerations*",
    "Gles/Kernel.AllButSubnormals*",
    "Gles/Kernel.EveryKind*",
    "Gles/Kernel.ExactComparisons*",
    "Gles/Kernel.ExactProducts*",
    "Gles/Kernel.ExactSums*",
]
# A GPU with 16-bit floats is never given these, so the interpreter has nothing to prove of them.
ONLY_FOR_HIGHP = {"shaders/float_product.frag"}


def run_cases(compiler, cases, toward_zero=False):
    mali = Mali(compiler, toward_zero)
    patterns = ":".join(f"{case}/medium" for case in cases)
    environment = {**ENVIRONMENT, "MESA_GLES_VERSION_OVERRIDE": "2.0"}
    result = mali.run([TESTS, f"--gtest_filter={patterns}"], environment)
    assert result.returncode == 0 and "SKIPPED" not in result.stdout, result.stdout + result.stderr
    for case in cases:
        assert re.search(rf"OK \] {case.replace('*', '.*')}/", result.stdout), f"no test is {case}"
    return list(mali.uses.values())


def files_left_out(uses):
    return left_out(use.vertex + use.fragment for use in uses if use.fragments)


def highp_programs(uses):
    """One variant of each program that has a second path, and those that have no other."""
    programs = {}
    for use in uses:
        sources = use.vertex, use.fragment
        flipped = [source.replace("#define HIGHP 0", "#define HIGHP 1") for source in sources]
        programs.setdefault(tuple(files_in(use.vertex + use.fragment)), flipped)
    head = "#define HIGHP 1\n#define COORDINATES 1\n"
    vertex, prelude = (head + expanded(f"shaders/{n}") for n in ("rectangle.vert", "prelude.glsl"))
    return [*programs.values(), *([vertex, prelude + expanded(name)] for name in ONLY_FOR_HIGHP)]


def sizes_of(compiler, programs):
    lines = set()
    for sources in programs:
        code = compiler.compile(*sources)
        counts = code.vertex_instructions, code.fragment_instructions, code.spills
        lines.add(",".join([name_of(*sources), *map(str, counts)]))
    return ["program,vertex,fragment,spills", *sorted(lines)]


@pytest.mark.parametrize("toward_zero", [False, True], ids=["nearest", "toward-zero"])
def test_every_shader_fits_the_mali_and_gives_the_right_answers(compiler, toward_zero):
    uses = run_cases(compiler, CASES, toward_zero)
    assert files_left_out(uses) == ONLY_FOR_HIGHP, "add a test that draws with it to CASES"

    programs = [(use.vertex, use.fragment) for use in uses]
    sizes = sizes_of(compiler, programs + highp_programs(uses))
    if os.environ.get("STARLING_RECORD"):
        RECORD.write_text("\n".join(sizes) + "\n")
    assert sizes == RECORD.read_text().splitlines(), "if that is meant, set STARLING_RECORD=1"


def test_a_shader_that_no_test_draws_with_is_noticed(compiler, tmp_path, monkeypatch):
    uses = run_cases(compiler, ["Gles/Images.InfinitiesAndNotANumber*"])
    assert "image/weighted_sum.frag" not in files_left_out(uses)
    assert "image/hue.frag" in files_left_out(uses)

    monkeypatch.setattr(shipped, "FOLDER", shutil.copytree(shipped.FOLDER, tmp_path / "gles"))
    (shipped.FOLDER / "image/new.frag").write_text("void main() { gl_FragColor = vec4(0.5); }\n")
    assert "image/new.frag" in files_left_out(uses)
