"""Shaders that are right on llvmpipe and wrong on the board, which the simulation has to catch."""

import subprocess
import sys
from pathlib import Path

import pytest

from bench.lima.compiler import Rejected
from bench.lima.mali import Mali


def drawing(precision, body):
    shader = f"""precision {precision} float;
      uniform vec4 given;
      void main() {{ vec4 bytes; {body} gl_FragColor = bytes * (1.0 / 255.0); }}"""
    return [sys.executable, Path(__file__).with_name("draw_once.py"), shader]


def on_desktop(command):
    return subprocess.check_output(command, text=True)


def test_a_shader_within_16_bits_draws_the_same_on_both(compiler):
    command = drawing("mediump", "bytes = given * given.wzyx * 40.0;")
    assert Mali(compiler).run(command).stdout == on_desktop(command) == "160 240 240 160\n"


@pytest.mark.parametrize("toward_zero", [False, True])
def test_the_usual_packing_of_a_number_into_bytes_is_caught(compiler, toward_zero):
    command = drawing(
        "highp",
        """float number = dot(given.xyz, vec3(1.0 / 65536.0, 1.0 / 256.0, 1.0));
           bytes = floor(fract(number * vec4(256.0, 1.0, 1.0 / 256.0, 0.0)) * 256.0);""",
    )
    assert on_desktop(command) == "1 2 3 0\n"
    assert Mali(compiler, toward_zero).run(command).stdout == "0 2 3 0\n"


def test_a_loop_that_counts_past_2048_is_caught_though_mediump_on_the_desktop_passes_it(compiler):
    body = "bytes = given; for (int i = 0; i < 3001; ++i) bytes = abs(9.0 - bytes);"
    command = drawing("mediump", body)
    assert on_desktop(command) == "8 7 6 5\n"
    with pytest.raises(Rejected, match="never ends"):
        Mali(compiler).run(command)


def test_dithering_left_on_is_caught(compiler):
    result = Mali(compiler).run([*drawing("mediump", "bytes = given;"), "dither"])
    assert result.returncode == 1 and "dithering" in result.stderr
