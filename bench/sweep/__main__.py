"""Started by `starling bench`, which has checked the options and holds their help."""

import argparse
import importlib.util
import io
import os
import signal
import sys
from pathlib import Path

from bench.sweep.errors import Refusal, RunFailed

MODULES = ("numpy", "matplotlib", "tifffile")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 -m bench.sweep", description=__doc__)
    parser.add_argument("--program", type=Path, required=True)
    for name in ("sweep", "out", "hosts", "compare"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("preset", "peer-python"):
        parser.add_argument(f"--{name}")
    for name in ("simulate", "quick", "fresh", "dry-run", "json", "quiet"):
        parser.add_argument(f"--{name}", action="store_true")
    return parser.parse_args()


def fail(message: object, status: int) -> int:
    print(f"starling: error: {message}", file=sys.stderr)
    return status


def main() -> int:
    if missing := [f"python3-{name}" for name in MODULES if not importlib.util.find_spec(name)]:
        return fail(f"bench needs more packages; run: sudo apt install {' '.join(missing)}", 1)
    # The threads of NumPy's BLAS would still be spinning when the next run is timed.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a locale that lacks a user's letters
    for ending in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(ending) != signal.SIG_IGN:  # as it is under nohup
            signal.signal(ending, signal.default_int_handler)
    try:
        from bench.sweep.command import bench

        return bench(parse_options())
    except Refusal as refusal:
        return fail(refusal, 2)
    except RunFailed as failure:
        return fail(failure, 1)
    except OSError as error:
        return fail(f"{error.filename}: {error.strerror}" if error.filename else error, 1)
    except KeyboardInterrupt:
        return fail("interrupted; run the same command again to resume", 130)


if __name__ == "__main__":
    sys.exit(main())
