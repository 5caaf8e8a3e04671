"""Compiles shaders for the Mali-400."""

import argparse
import sys
from pathlib import Path

from bench.lima.compiler import Compiler, Rejected, partner_of


def compile_files(shaders: list[str], code: bool) -> int:
    status = 0
    with Compiler() as compiler:
        for shader in shaders:
            source = "".join(Path(part).read_text() for part in shader.split("+"))
            is_vertex = shader.endswith(".vert")
            pair = [source, partner_of(source, is_vertex)]
            try:
                compiled = compiler.compile(*(pair if is_vertex else reversed(pair)))
            except Rejected as reason:
                print(f"{shader}: {reason}")
                status = 1
                continue
            if is_vertex:
                print(f"{shader}: {compiled.vertex_instructions} instructions of at most 512")
                continue
            print(f"{shader}: {compiled.fragment_instructions} instructions, "
                  f"{compiled.spills} spills")
            if code:
                print(compiled.listing)
    return status


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.lima", description=__doc__)
    commands = parser.add_subparsers(dest="action", required=True)
    compiling = commands.add_parser("compile", help="count the instructions of shader files")
    compiling.add_argument("shaders", nargs="+", help="a .frag or .vert file; A+B joins files")
    compiling.add_argument("--code", action="store_true", help="list the fragment code")
    options = parser.parse_args()
    return compile_files(options.shaders, options.code)


if __name__ == "__main__":
    sys.exit(main())
