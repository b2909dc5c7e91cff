"""The deadline gate: when to stop waiting for a round's slowest modules."""

import math
import threading
import time
from collections.abc import Collection, Sequence

DEFAULT_THRESHOLDS = ((0.9, 0.0), (0.8, 0.5), (0.0, 1.0))
DEADLINE_FACTOR = 1.2
"""A round's deadline, as a multiple of one compile's time limit."""
_STRAGGLER_FACTOR, _STRAGGLER_SECONDS = 5, 20.0


class Gate:
    """Opens once any pair (share of modules finished, share of the deadline elapsed) is met.

    Modules that are `owed`, because an earlier round cut them, hold it shut until the deadline.
    """

    def __init__(
        self,
        modules: int,
        deadline: float,
        thresholds: Sequence[tuple[float, float]] = DEFAULT_THRESHOLDS,
        owed: Collection[str] = (),
    ) -> None:
        self._modules, self._deadline, self._thresholds = modules, deadline, thresholds
        self._owed = set(owed)
        self._finished: set[str] = set()
        self._changed = threading.Condition()
        self._started = time.monotonic()

    def is_open(self, finished: int, elapsed: float) -> bool:
        if finished < 0 or (self._owed and elapsed < self._deadline):
            return False
        share = finished / self._modules if self._modules else 1.0
        return any(share >= done and elapsed >= waited * self._deadline for done, waited in self._thresholds)

    def finish(self, module: str) -> None:
        with self._changed:
            self._finished.add(module)
            self._owed.discard(module)
            self._changed.notify_all()

    def wait(self, at_most: float = math.inf) -> float:
        """Block until the gate opens, or is `at_most` seconds old, and return the seconds waited."""
        moments = [
            at_most,
            threading.TIMEOUT_MAX,
            self._deadline,
            *(waited * self._deadline for _, waited in self._thresholds),
        ]
        with self._changed:
            while True:
                elapsed = time.monotonic() - self._started
                if elapsed >= at_most or self.is_open(len(self._finished), elapsed):
                    return elapsed
                self._changed.wait(min(moment for moment in moments if moment > elapsed) - elapsed)


def gate_for_trials(trials: int, time_limit: float, expected_seconds: float) -> Gate:
    """Trials of one unit end at about the same time, so cutting the last tenth would only waste it.

    This gate leaves one behind only when it has taken several times too long. Both times are of all the trials.
    """
    deadline = DEADLINE_FACTOR * time_limit
    too_long = max(_STRAGGLER_FACTOR * expected_seconds, _STRAGGLER_SECONDS) if expected_seconds else deadline
    return Gate(trials, deadline, [(1.0, 0.0), (0.5, min(too_long / deadline, 1.0)), (0.0, 1.0)])
