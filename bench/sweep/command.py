"""The command from start to end: read the sweep, run what is left of it, write the results."""

import contextlib
import fcntl
import hashlib
import json
import os
import platform
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from bench.sweep.errors import Refusal
from bench.sweep.findings import headlines
from bench.sweep.grid import all_points
from bench.sweep.journal import Journal, files_of, replace_file, sync_folder
from bench.sweep.machine import Machine, machine_for, mpi_version
from bench.sweep.peers import Peers
from bench.sweep.plan import Point, Sweep
from bench.sweep.result_files import as_csv, as_json, read_results
from bench.sweep.results import Results, row_of
from bench.sweep.runner import Runner
from bench.sweep.sweep_file import read_sweep
from bench.sweep.wording import counted, noted, point_text

PRESETS = Path(__file__).parent
RESULTS = ("results.csv", "results.json", "report.html")
JOURNAL = "runs.jsonl"


def chosen_sweep(options: Namespace) -> Sweep:
    if options.sweep and options.preset:
        raise Refusal(f"{options.sweep} and --preset are two sweeps; give one of them")
    sweep = read_sweep(options.sweep or PRESETS / f"{options.preset}.toml", options.quick)
    return replace(sweep, simulate=sweep.simulate or options.simulate)


@contextlib.contextmanager
def exclusive_use(folder: Path) -> Iterator[None]:
    try:
        missing = [path for path in (folder, *folder.parents) if not path.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        for made in missing:
            sync_folder(made.parent)
    except OSError as error:
        raise Refusal(f"--out: cannot make the folder {folder}: {error.strerror}") from None
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(
                f"another sweep is using {folder}; wait, or choose another --out"
            ) from None
        yield
    finally:
        os.close(handle)


def require_inputs_spared(options: Namespace, points: list[Point]) -> None:
    written = {(options.out / name).resolve() for name in (*RESULTS, JOURNAL)}
    compared = options.compare
    if compared and compared.is_dir():
        compared /= "results.json"
    for path in {options.sweep, options.hosts, compared}.union(*map(files_of, points)):
        if path and Path(path).resolve() in written:
            raise Refusal(
                f"cannot write {path}: this run also uses that file; choose another --out"
            )


def conditions_of(sweep: Sweep, machine: Machine) -> dict[str, Any]:
    with machine.program.open("rb") as file:
        build = hashlib.file_digest(file, "sha256").hexdigest()
    described = machine.describe()
    return {
        "build of Starling": build,
        "machine": [described.get(key) for key in ("kind", "processor", "nodes", "platform")],
        "ranks_per_node": sweep.ranks_per_node,
    }


def collect(runner: Runner, points: list[Point]) -> Results:
    sweep, machine, journal = runner.sweep, runner.machine, runner.journal
    work = {point.problem: run.work for point in points for run in journal.of(point) if run.work}
    settings = ("repeats", "warmup", "timeout", "ranks_per_node", "quick")
    return Results(
        title=sweep.title,
        date=datetime.now().astimezone().isoformat(timespec="seconds"),
        settings={key: getattr(sweep, key) for key in settings},
        stack=sweep.stack,
        machine=machine.describe(),
        versions={
            "Starling": machine.greeting["version"],
            "MPI": mpi_version(machine.mpirun),
            "Python": platform.python_version(),
            **{name: metadata.version(name) for name in ("NumPy", "Matplotlib")},
        },
        missing_peers=sorted(runner.peers.missing),
        points=[row_of(p, journal.of(p), machine, work.get(p.problem, 0)) for p in points],
    )


def write_report(folder: Path, results: Results, earlier: Results | None) -> None:
    from bench.sweep.report import page  # Matplotlib takes seconds to load on a board

    replace_file(folder / "report.html", page(results, earlier))


def measure(runner: Runner, points: list[Point], options: Namespace) -> Results:
    """Leaves results.json and results.csv with what was measured, even when interrupted."""
    if not any(map(runner.runs_left, points)):
        runner.journal.forget_failures()
    own = [point for point in points if not point.is_peer]
    done = sum(not runner.runs_left(point) for point in own)
    if done and not options.quiet:
        print(
            f"{done} of {counted(len(own), 'point')} are in {options.out} already; "
            "--fresh measures them again",
            file=sys.stderr,
        )
    if runner.machine.was_busy and not options.quiet:
        print("starling: warning: other programs are using the cores", file=sys.stderr)
    try:
        runner.run(points, options.quiet)
    finally:
        results = collect(runner, points)
        replace_file(options.out / "results.json", as_json(results))
        (options.out / "report.html").unlink(missing_ok=True)
        replace_file(options.out / "results.csv", as_csv(results))
    return results


def print_outcome(options: Namespace, lines: list[str], keys: dict[str, Any]) -> None:
    common = {"command": "bench", "backend": "cpu", "ranks": 1, "threads": 1, "ran_on": {}}
    print(json.dumps(common | keys) if options.json else "\n".join(lines))


def conclude(options: Namespace, results: Results, started: float) -> int:
    files = [str(options.out / name) for name in RESULTS]
    counts = Counter(row.status for row in results.own)
    tally = ", ".join(f"{count} {status}" for status, count in counts.items())
    lines = [*headlines(results), f"{counted(len(results.own), 'point')}: {tally}"]
    keys = {
        "version": results.versions.get("Starling"),
        "seconds": time.monotonic() - started,
        "simulated": results.simulated,
        "points": counts,
        "files": files,
    }
    print_outcome(options, [*lines, f"The report is {files[-1]}"], keys)
    return int(counts["ok"] < len(results.own))


def redraw(options: Namespace, earlier: Results | None) -> int:
    started = time.monotonic()
    measuring = ("hosts", "simulate", "quick", "fresh", "dry_run")
    if any(getattr(options, name) for name in measuring) or not (
        options.out and (options.out / "results.json").exists()
    ):
        raise Refusal("there is nothing to measure; give a sweep file, or --preset phineas")
    with exclusive_use(options.out):
        results = read_results(options.out)
        write_report(options.out, results, earlier)
    conclude(options, results, started)
    return 0


def bench(options: Namespace) -> int:
    started = time.monotonic()
    earlier = read_results(options.compare) if options.compare else None
    if not options.sweep and not options.preset:
        return redraw(options, earlier)
    sweep = chosen_sweep(options)
    if not options.out and not options.dry_run:
        raise Refusal("--out is missing; name a folder for the results")
    machine = machine_for(options.program, sweep, options.hosts)
    peers = Peers(options.program.parent, options.peer_python)
    points = all_points(sweep, machine, peers)
    if options.dry_run:
        lines = [point_text(point) + noted(machine.labels(point)) for point in points]
        runs = counted(sum(sweep.warmup_of(point) + sweep.repeats for point in points), "run")
        keys = {"version": machine.greeting["version"], "seconds": 0, "plan": lines}
        print_outcome(options, [*lines, f"{counted(len(points), 'point')}, {runs}"], keys)
        return 0
    require_inputs_spared(options, points)
    with exclusive_use(options.out):
        journal = Journal(options.out / JOURNAL, conditions_of(sweep, machine), options.fresh)
        runner = Runner(sweep, machine, peers, journal, options.out.absolute() / ".starling-sweep")
        results = measure(runner, points, options)
        write_report(options.out, results, earlier)
    return conclude(options, results, started)
