"""An outage is not a verdict: a failure counts only if the plain build passes beside it."""

import enum
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TypeVar

from trimtab.build.link import Rejected
from trimtab.collect.progress import Progress
from trimtab.errors import UserError

Value = TypeVar("Value")

_SLOWER_AT_MOST = 10
_HUNG_AFTER_AT_LEAST = 10.0
_PASSES_IN_A_ROW = 4
"""What clears a program once the check has been seen to both fail and pass on the same bytes."""


class Evidence(enum.IntEnum):
    """How often a build or a link must fail in a row, with the plain one passing each time, before it is rejected.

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
        _require(plainly, progress)
        if failures == 1:
            raise
    return on_evidence(attempt, plainly, failures - 1, progress)


def _require(plainly: Callable[[], object], progress: Progress) -> None:
    try:
        plainly()
    except Rejected as error:
        progress.event("check-failed", program="the unchanged build", cause=str(error))
        raise UserError(
            f"The unchanged build passed earlier in this run, but now {error}.\n"
            "Nothing is held against any result, and what was published stays. Run again once that works."
        ) from error


class Checks:
    """The user's check on the programs of one run. A race shows only at times, so a later pass clears no candidate."""

    def __init__(self, plainly: Callable[[], object], progress: Progress) -> None:
        self._plainly, self._progress = plainly, progress
        self._passes = Counter[Hashable]()
        self.is_intermittent = False
        """Whether it has failed and passed on one program. What has passed it only once must then pass again."""

    def has_cleared(self, program: Hashable) -> bool:
        return self._passes[program] >= (_PASSES_IN_A_ROW if self.is_intermittent else 1)

    def require_plain(self) -> None:
        _require(self._plainly, self._progress)

    def clear(
        self, program: Hashable, check: Callable[[], object], *, is_published: bool = False, is_quick: bool = False
    ) -> None:
        """Raises Rejected, or UserError if the plain build fails too. What is published is forgiven a stray failure.

        For a step of a bisection, which `is_quick`, the plain build is not tried.
        """
        failures = runs = 0
        while not self.has_cleared(program):
            runs += 1
            if (failure := _failure_of(check)) is None:
                self._passes[program] += 1
                if failures:
                    self._note_intermittence()
                continue
            del self._passes[program]
            if is_quick:
                raise failure
            for _ in range(runs):  # the plain build gets as many chances to fail
                self.require_plain()
            failures, runs = failures + 1, 0
            if not (is_published or self.is_intermittent) and _failure_of(check) is None:
                self._note_intermittence()
            if not is_published or failures == Evidence.AGAINST_THE_PUBLISHED:
                raise failure

    def _note_intermittence(self) -> None:
        if not self.is_intermittent:
            self.is_intermittent = True
            self._progress.note(
                f"The check fails only at times, so a program must now pass it {_PASSES_IN_A_ROW} times."
            )


def _failure_of(check: Callable[[], object]) -> Rejected | None:
    try:
        check()
    except Rejected as error:
        return error
    return None
