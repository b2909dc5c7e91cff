"""An outage is not a verdict: a failure counts only if it is repeated, and the plain build passes beside it."""

import enum
from collections.abc import Callable
from typing import TypeVar

from trimtab.build.link import Rejected
from trimtab.execution.progress import Progress
from trimtab.runtime.errors import UserError

Value = TypeVar("Value")

_SLOWER_AT_MOST = 10
_HUNG_AFTER_AT_LEAST = 10.0


class Evidence(enum.IntEnum):
    """How often a program must fail in a row, with the plain build passing each time, before it is rejected.

    Failures that strike all programs alike, at any rate, do that by chance at most once in 4 to that power.
    """

    AGAINST_A_CANDIDATE = 2
    AGAINST_THE_BEST = 3
    AGAINST_THE_PUBLISHED = 6


def hung_after(plain_seconds: float) -> float:
    """The time limit of a command that took this long on the plain build."""
    return max(_SLOWER_AT_MOST * plain_seconds, _HUNG_AFTER_AT_LEAST)


def on_evidence(
    attempt: Callable[[], Value], plainly: Callable[[], object], failures: int, progress: Progress
) -> Value:
    """Raises Rejected after that many failures, and UserError as soon as the plain build fails too."""
    try:
        return attempt()
    except Rejected:
        try:
            plainly()
        except Rejected as error:
            progress.event("check-failed", program="the unchanged build", cause=str(error))
            raise UserError(
                f"The unchanged build passed earlier in this run, but now {error}.\n"
                "Nothing is held against any result, and what was published stays. Run again once that works."
            ) from error
        if failures == 1:
            raise
    return on_evidence(attempt, plainly, failures - 1, progress)
