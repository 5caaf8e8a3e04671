"""A user's own program, built on Starling's library, checked against a value that they state."""

import json
import math
import os
import shutil
import sys

from bench.sweep.errors import RunFailed
from bench.sweep.plan import Problem, Size
from bench.sweep.workloads.workload import Report, Workload, require

PLACEHOLDER = "{size}"


class OwnApp(Workload):
    unit = "unit"
    settings = ("answer", "expect", "tolerance", "work_exponent")
    size_form = "a whole number"
    size_range = range(1, 10**15)

    @classmethod
    def usual_size(cls, problem: Problem) -> Size:
        return ()

    @classmethod
    def grow(cls, size: Size, factor: float) -> Size:
        return (round(size[0] * factor),)

    @classmethod
    def conflict(cls, problem: Problem) -> str:
        can_run = problem.app.endswith(".py") or os.access(problem.app, os.X_OK)
        if not os.path.isfile(problem.app) or not can_run:
            return f"app: {problem.app} is not a program or a .py file"
        if not problem.answer:
            return 'name the key of the JSON that holds the result, as in answer = "pi"'
        if bool(problem.size) != any(PLACEHOLDER in word for word in problem.options):
            return f'size and {PLACEHOLDER} go together, as in options = "--steps {PLACEHOLDER}"'
        return ""

    def arguments(self) -> list[object]:
        if not self.problem.app.endswith(".py"):
            return [self.problem.app]
        # The user's python3 may have packages that the sweep's own lacks.
        return [shutil.which("python3") or sys.executable, self.problem.app]

    def command(self) -> list[object]:
        size = self.size_text(self.problem.size)
        return [*self.arguments(), *(w.replace(PLACEHOLDER, size) for w in self.problem.options)]

    def work(self, report: Report) -> float:
        return math.pow(math.prod(self.problem.size), self.problem.work_exponent)

    def answer(self, report: Report) -> str:
        if self.problem.answer not in report:
            raise RunFailed(f"its JSON has no key {self.problem.answer!r}")
        return json.dumps(report[self.problem.answer])

    def agree(self, first: str, second: str) -> bool:
        try:
            return math.isclose(float(first), float(second), rel_tol=self.problem.tolerance)
        except ValueError:
            return first == second

    def check(self, report: Report, backend: str) -> str:
        key, expected = self.problem.answer, self.problem.expect
        if expected is None:
            return ""
        allowed = self.problem.tolerance * (abs(expected) or 1)
        found = report[key]
        close = isinstance(found, int | float) and abs(found - expected) <= allowed
        require(close, f"{key} is {found}, and should be within {allowed:.2g} of {expected}")
        return "the expected value"
