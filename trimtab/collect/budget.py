"""The time that is left, as a value."""

import dataclasses
import math
import time
from collections.abc import Callable

from trimtab.errors import UserError

Clock = Callable[[], float]
LEEWAY = 0.1
"""The share by which a run may overrun its budget."""
CLOSING_SECONDS = 6.0
"""To publish, and to report."""


class OutOfTime(Exception):
    """The budget ended before a measurement did."""


@dataclasses.dataclass(frozen=True)
class Budget:
    ends: float = math.inf
    started: float = 0.0
    """When the whole run's began."""
    as_given: str = ""
    clock: Clock = time.monotonic

    @property
    def left(self) -> float:
        return self.ends - self.clock()

    @property
    def elapsed(self) -> float:
        return self.clock() - self.started

    @property
    def total(self) -> float:
        return self.ends - self.started

    def less(self, seconds: float) -> "Budget":
        """What remains if these seconds are reserved for something that comes after."""
        return dataclasses.replace(self, ends=self.ends - seconds)

    def share(self, fraction: float) -> "Budget":
        """The first part of what is left."""
        return dataclasses.replace(self, ends=self.clock() + fraction * self.left)

    def from_now(self) -> "Budget":
        """For a run of its own."""
        return dataclasses.replace(self, started=self.clock())

    def too_short(self, work: str) -> UserError:
        return UserError(f"The budget of {self.as_given} ran out while {work}. Give a longer --budget.")
