"""How fast the processor is while a command runs.

On a shared machine, the CPU time of the same work changes by tens of percent from one moment to the next. A fixed
scrap of work, done now and then on the command's own core, changes with it, and so tells most of that noise.
"""

import contextlib
import functools
import os
import random
import statistics
import time
from collections.abc import Iterator, Sequence

from trimtab.collect.watching import Running, watching

_STEPS, _READS, _NUMBERS = 2500, 1200, 200_000


@functools.cache
def _scattered() -> list[int]:
    """Their objects lie in memory in another order, so that reading them misses the nearest caches."""
    return random.Random(0).sample(list(range(_NUMBERS)), _NUMBERS)


def _seconds_for_a_scrap(count: int) -> float:
    numbers, first, started = _scattered(), count * _READS % (_NUMBERS - _READS), time.thread_time()
    total = sum(numbers[first : first + _READS])
    for step in range(_STEPS):
        total += step & 3
    return time.thread_time() - started


class Pace:
    def __init__(self) -> None:
        self._scraps: list[float] = []

    @property
    def seconds(self) -> float | None:
        """Of a scrap, on average over the work that the command got done. None if it was never seen to run."""
        return statistics.harmonic_mean(self._scraps) if self._scraps and all(self._scraps) else None

    def look(self, process: int, running: Sequence[Running]) -> None:
        os.sched_setaffinity(0, {running[len(self._scraps) % len(running)].core})  # for this thread alone
        self._scraps.append(_seconds_for_a_scrap(len(self._scraps)))


@contextlib.contextmanager
def keeping_pace() -> Iterator[Pace]:
    _scattered()
    pace = Pace()
    with watching(pace.look):
        yield pace
