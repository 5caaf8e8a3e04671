"""Runs the points, checks each answer, and records whatever happens."""

import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median

from bench.sweep.errors import RunFailed, WrongAnswer
from bench.sweep.journal import Journal, Run, key_of
from bench.sweep.labels import MODELLED, labels_of
from bench.sweep.machine import Machine, parse_report
from bench.sweep.peers import Peers
from bench.sweep.plan import Point, Problem, Sweep
from bench.sweep.process import output_of
from bench.sweep.progress import Progress
from bench.sweep.wording import noted, point_text, seconds_text
from bench.sweep.workloads import workload_of
from bench.sweep.workloads.workload import Report, Workload

ONLY_COMPARED = "the other points only"

# What reading a missing, short or malformed result raises.
UNREADABLE = (ArithmeticError, LookupError, OSError, RuntimeError, TypeError, ValueError)


@dataclass
class Runner:
    sweep: Sweep
    machine: Machine
    peers: Peers
    journal: Journal
    scratch: Path
    progress: Progress = field(init=False)
    verdicts: dict[tuple[Problem, str, str], str] = field(default_factory=dict)
    first_answers: dict[tuple[Problem, str], tuple[str, Point]] = field(default_factory=dict)

    def run(self, points: list[Point], quiet: bool) -> None:
        distinct = {key_of(point): point for point in points}.values()
        pending = [point for point in distinct if self.runs_left(point)]
        runs = {point: self.sweep.warmup_of(point) + self.runs_left(point) for point in pending}
        self.progress = Progress(runs, quiet)
        for point in distinct:
            for run in self.journal.of(point):
                if run.checked_against == ONLY_COMPARED:
                    self.first_answers.setdefault(
                        (point.problem, point.backend), (run.answer, point)
                    )
        by_problem = defaultdict(list)
        for point in pending:
            by_problem[point.problem].append(point)
        for problem, group in by_problem.items():
            try:
                self.scratch.mkdir(exist_ok=True)
                self.run_in_turns(workload_of(problem.app)(problem, self.scratch), group)
            finally:
                self.progress.clear()
                shutil.rmtree(self.scratch, ignore_errors=True)

    def runs_left(self, point: Point) -> int:
        return self.journal.runs_left(point, self.sweep.repeats)

    def run_in_turns(self, job: Workload, points: list[Point]) -> None:
        """The points of one problem take turns, so that they share any drift of the machine."""
        try:
            self.progress.start(f"{points[0].experiment}: making the input")
            job.prepare(self.make_input)
        except RunFailed as failure:
            for point in points:
                self.record_failure(point, RunFailed(f"its input could not be made: {failure}"))
            return
        for turn in range(-self.sweep.warmup, self.sweep.repeats):
            for point in points:
                if not self.runs_left(point) or turn < -self.sweep.warmup_of(point):
                    continue
                self.progress.start(point_text(point) + " (warm-up)" * (turn < 0))
                try:
                    run = self.run_peer(job, point) if point.is_peer else self.run_own(job, point)
                except RunFailed as failure:
                    self.record_failure(point, failure)
                    continue
                self.progress.finish(point, run.wall_seconds)
                if turn >= 0:
                    self.record(point, run)

    def record(self, point: Point, run: Run) -> None:
        self.journal.add(point, run)
        if not self.runs_left(point):
            seconds = median(run.seconds for run in self.journal.of(point))
            notes = noted([*run.labels, *self.machine.labels(point)])
            self.progress.tell(f"{point_text(point)}: {seconds_text(seconds)}{notes}")

    def record_failure(self, point: Point, failure: RunFailed) -> None:
        self.journal.add(point, Run(failure.status, str(failure)))
        self.progress.finish(point, None)
        self.progress.tell(f"{point_text(point)}: {failure.status.upper()}: {failure}")

    def make_input(self, words: Sequence[object]) -> Report:
        limit = max(600, self.sweep.timeout)
        command = [self.machine.program, *words, "--json"]
        return parse_report(output_of(command, limit, each_second=self.progress.draw))

    def run_own(self, job: Workload, point: Point) -> Run:
        job.output.unlink(missing_ok=True)
        shared = ["--seed", point.problem.seed, "--json", "--quiet"]
        shared += ["--backend", point.backend] * (point.backend != "cpu")
        command = self.machine.command([*job.command(), *shared], point.ranks, point.threads)
        started = time.monotonic()
        report = parse_report(output_of(command, self.sweep.timeout, {}, self.progress.draw))
        wall_seconds = time.monotonic() - started
        try:
            if report["ranks"] != point.ranks:
                raise RunFailed(f"it ran on {report['ranks']} ranks, and not {point.ranks}")
            labels = labels_of(report, point.backend)
            seconds = job.seconds(report)
            phases = {name: fmean(ranks) for name, ranks in report["phases"].items()}
            if MODELLED in labels:  # the phases are then those of the simulator
                seconds, phases = 1e-6 * report["modelled_us"] / job.passes(report), {}
            answer = job.answer(report)
            return Run(
                seconds=max(seconds, 1e-9),
                work=job.work(report),
                phases=phases,
                answer=answer,
                checked_against=self.check(job, point, report, answer),
                labels=labels,
                device=str(report.get("renderer") or report["backend"]),
                wall_seconds=wall_seconds,
            )
        except UNREADABLE as error:
            cause = f"{type(error).__name__}: {error}"
            raise WrongAnswer(f"its result cannot be read ({cause})") from None

    def check(self, job: Workload, point: Point, report: Report, answer: str) -> str:
        """Each distinct answer is checked once. Most apps give just one on any ranks."""
        case = (point.problem, point.backend, answer)
        if case not in self.verdicts:
            self.progress.start(f"{point_text(point)}: checking the answer")
            self.verdicts[case] = job.check(report, point.backend)
        if self.verdicts[case]:
            return self.verdicts[case]
        first, its_point = self.first_answers.setdefault(case[:2], (answer, point))
        if not job.agree(first, answer):
            raise WrongAnswer(f"it gives {answer}, where {point_text(its_point)} gave {first}")
        return ONLY_COMPARED

    def run_peer(self, job: Workload, point: Point) -> Run:
        peers = self.peers.of(job, point.ranks, point.threads)
        peer = next(peer for peer in peers if peer.name == point.program)
        launcher = self.machine.launcher(point.ranks) if point.ranks > 1 else []
        # mpi4py is built on the system's default MPI, whichever Starling is.
        launcher = ["mpirun" if word == self.machine.mpirun else word for word in launcher]
        command = [*launcher, "/usr/bin/env", *peer.environment, *peer.command]
        started = time.monotonic()
        unbound = {  # as Starling unbinds itself
            "OMPI_MCA_hwloc_base_binding_policy": "none",
            "PRTE_MCA_hwloc_default_binding_policy": "none",
        }
        text = output_of(command, self.sweep.timeout, unbound, self.progress.draw)
        try:
            reading = peer.read(text)
        except UNREADABLE:
            raise RunFailed(f"it printed {text[:80]!r}, and not its time") from None
        return Run(
            seconds=max(reading.seconds, 1e-9),
            answer=reading.answer,
            device=reading.version,
            wall_seconds=time.monotonic() - started,
        )
