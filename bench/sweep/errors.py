"""The ways in which a sweep, or one of its runs, ends badly."""

import difflib
from collections.abc import Iterable


class Refusal(Exception):
    """Bad usage or bad input. The message names the file or option, the cause and the remedy."""


class RunFailed(Exception):
    """One run gave no time. The sweep records it and goes on."""

    status = "failed"


class RunHung(RunFailed):
    status = "hung"


class WrongAnswer(RunFailed):
    status = "wrong"


def hint_for(word: str, names: Iterable[str]) -> str:
    names = list(names)
    close = difflib.get_close_matches(word, names, n=1)
    return f"did you mean {close[0]}?" if close else f"use one of {', '.join(names)}"
