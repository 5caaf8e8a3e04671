"""Compiles shaders for the Mali-400, or runs a program on a simulated one."""

import argparse
import sys
from pathlib import Path

from bench.lima.compiler import Compiler, Rejected, partner_of
from bench.lima.mali import Mali
from bench.lima.shipped import name_of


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


def run_command(command: list[str], toward_zero: bool, code: bool) -> int:
    with Compiler() as compiler:
        mali = Mali(compiler, toward_zero)
        try:
            result = mali.run(command)
        except Rejected as reason:
            sys.exit(f"the Mali cannot run this: {reason}")
    print(result.stdout, end="")
    print(result.stderr, end="", file=sys.stderr)
    print("vertex fragment spills   jobs  fragments  executed each  program", file=sys.stderr)
    for use in mali.uses.values():
        compiled = use.compiled
        print(
            f"{compiled.vertex_instructions:6} {compiled.fragment_instructions:8}",
            f"{compiled.spills:6} {use.jobs:6} {use.fragments:10}",
            f"{use.executed / max(use.fragments, 1):14.1f}  {name_of(use.vertex, use.fragment)}",
            *([f"\n{compiled.listing}"] if code else []),
            file=sys.stderr,
        )
    return result.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m bench.lima", description=__doc__)
    commands = parser.add_subparsers(dest="action", required=True)
    compiling = commands.add_parser("compile", help="count the instructions of shader files")
    compiling.add_argument("shaders", nargs="+", help="a .frag or .vert file; A+B joins files")
    running = commands.add_parser("run", help="run a command, and count what its shaders execute")
    running.add_argument("--toward-zero", action="store_true", help="do not round to nearest")
    running.add_argument("command", nargs="+", help="put -- before it")
    for action in compiling, running:
        action.add_argument("--code", action="store_true", help="list the fragment code")
    options = parser.parse_args()
    if options.action == "run":
        return run_command(options.command, options.toward_zero, options.code)
    return compile_files(options.shaders, options.code)


if __name__ == "__main__":
    sys.exit(main())
