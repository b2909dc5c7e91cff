"""Find few bytes of code that, kept fast, hold a program within its limit on slowdown.

It first finds any set of functions that does, and then tries to do without groups of them, which it halves when that
fails. A profile says which to try first. With none it is slower, but needs nothing more.
"""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

Fast = frozenset[str]
_COVERED_AT_FIRST, _COVERED_LATER, _BUSY = 0.9, 0.99, 0.95
"""Shares of a profile's samples."""
_LEAST_AT_STAKE, _LEAST_IF_NOISY = 0.003, 0.02
"""Of all the functions' bytes, for an experiment. A noisy one is slow, and passing by luck uses up the limit."""


class Experiments(Protocol):
    def is_within_the_limit(self, fast: Fast) -> bool: ...

    def profile(self, fast: Fast | None) -> Counter[str]:
        """Samples by function, with these kept fast or, with None, of the plain build."""


def covering(samples: Counter[str], share: float = _BUSY) -> Fast:
    """The fewest functions that have this share of the samples."""
    ranked = samples.most_common()
    before_each = itertools.accumulate((count for _, count in ranked), initial=0)
    wanted = share * samples.total()
    return frozenset(name for (name, _), before in zip(ranked, before_each, strict=False) if before < wanted)


class SpeedSearch:
    def __init__(self, sizes: Mapping[str, int], experiments: Experiments, *, is_noisy: bool = False) -> None:
        """`sizes` has the plain bytes of each function whose level can be chosen, with neighbours side by side."""
        self._sizes, self._experiments = sizes, experiments
        self._least_at_stake = (_LEAST_IF_NOISY if is_noisy else _LEAST_AT_STAKE) * sum(sizes.values())
        self.samples = experiments.profile(None)
        self.passed: list[Fast] = [frozenset(sizes)]
        """Each is smaller than the one before. The first is everything, and is taken to pass."""
        self.has_a_start, self.last_tried = False, Fast()

    @property
    def fast(self) -> Fast:
        return self.passed[-1]

    def find_a_start(self, earlier: Fast, has_time: Callable[[], bool]) -> None:
        """`earlier` are those of the published result."""
        for fast in self._starts(earlier):
            if fast and not has_time():
                return
            self.last_tried = fast
            if self._experiments.is_within_the_limit(fast):
                self.passed.append(fast)
                self.has_a_start = True
                return

    def _starts(self, earlier: Fast) -> Iterator[Fast]:
        """A function that was inlined in the plain build shows only in a profile of what has failed."""
        known = frozenset(self._sizes)
        yield frozenset()
        yield earlier & known
        yield (fast := covering(self.samples, _COVERED_AT_FIRST) & known)
        for _ in range(2 if fast else 0):
            self.samples |= self._experiments.profile(fast)
            yield (fast := fast | covering(self.samples, _COVERED_LATER) & known)

    def prune(self, has_time: Callable[[], bool]) -> None:
        """The group with the most bytes for its time goes first."""
        ranked = sorted((name for name in self._sizes if name in self.fast), key=self._time_for_bytes)
        waiting: list[tuple[float, list[str]]] = []
        self._offer_halves(ranked, waiting)
        while waiting and has_time():
            _, group = heapq.heappop(waiting)
            if self._experiments.is_within_the_limit(self.fast.difference(group)):
                self.passed.append(self.fast.difference(group))
            else:
                self._offer_halves(group, waiting)

    def _time_for_bytes(self, name: str) -> float:
        return self.samples[name] / self._sizes[name]

    def _offer_halves(self, group: Sequence[str], waiting: list[tuple[float, list[str]]]) -> None:
        """Of about as many bytes each."""
        if len(group) < 2:
            return
        sums = list(itertools.accumulate(self._sizes[name] for name in group))
        middle = min(range(1, len(group)), key=lambda place: abs(2 * sums[place - 1] - sums[-1]))
        for half in (list(group[:middle]), list(group[middle:])):
            at_stake, samples = (sum(figures[name] for name in half) for figures in (self._sizes, self.samples))
            if at_stake >= self._least_at_stake:
                heapq.heappush(waiting, (-at_stake / (samples + 1 + self.samples.total() / 100), half))
