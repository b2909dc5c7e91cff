"""Choose the runs of steps to outline, greedily by the bytes that each saves.

A run that ends as another does needs no copy of that end: its stub falls into the other's, or jumps to it.
So each choice may make others cheaper, and the choosing is repeated until nothing more gains.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trimtab.runtime.outlining.dialect import CALL_BYTES, NEAR_JUMP_BYTES, RETURN_BYTES, WORD_BYTES
from trimtab.runtime.outlining.functions import MovableStep, StepCode

_LONGEST_RUN, _MOST_PASSES = 48, 4


class _Repeat(NamedTuple):
    key: tuple[int, ...]
    """A number for the code of each of its steps."""
    ends: Sequence[int]
    """The last step of each of its places."""


def choose_runs(
    stretches: Sequence[Sequence[MovableStep]], sizes: Mapping[StepCode, int]
) -> list[Sequence[MovableStep]]:
    """Each is to become a call. None is shorter than that, so no distance in the code grows."""
    choice = _Choice(stretches, sizes)
    repeats = list(choice.repeats())
    for _ in range(_MOST_PASSES):
        if not choice.take_the_gaining(repeats):
            break
    return [choice.steps[end - length + 1 : end + 1] for end, length in sorted(choice.lengths.items())]


class _Choice:
    def __init__(self, stretches: Sequence[Sequence[MovableStep]], sizes: Mapping[StepCode, int]) -> None:
        self.steps = [step for stretch in stretches for step in stretch]
        self._depths = [depth for stretch in stretches for depth in range(len(stretch))]
        numbers: dict[StepCode, int] = {}
        self._numbers = [numbers.setdefault(step.code, len(numbers)) for step in self.steps]
        self._bytes_before = [0, *itertools.accumulate(sizes[step.code] for step in self.steps)]
        self._pool_bytes_before = [0.0, *itertools.accumulate(step.pool_bytes for step in self.steps)]
        self.lengths: dict[int, int] = {}
        """Of the chosen runs, by their last steps."""
        self._is_taken = bytearray(len(self.steps))
        self._in_stubs, self._first_in_stubs = set[tuple[int, ...]](), set[tuple[int, ...]]()
        self._literals = set[str]()

    def repeats(self) -> Iterator[_Repeat]:
        """They grow backwards from each step after which a call may return."""
        growing = [_Repeat((), [end for end, step in enumerate(self.steps) if step.is_call or step.is_link_free])]
        while growing:
            key, ends = growing.pop()
            by_step = defaultdict(list)
            for end in (end for end in ends if self._depths[end] >= len(key)):
                by_step[self._numbers[end - len(key)]].append(end)
            longer = [_Repeat((number, *key), own) for number, own in by_step.items() if len(own) > 1]
            yield from (one for one in longer if self._bytes(one.ends[0], len(one.key)) >= CALL_BYTES)
            growing += longer if len(key) + 1 < _LONGEST_RUN else []

    def take_the_gaining(self, repeats: Sequence[_Repeat]) -> bool:
        """False if there are none. A gain is reckoned again when its turn comes."""
        gains = ((self._gain(repeat)[0], number) for number, repeat in enumerate(repeats))
        queue = [(-gain, number) for gain, number in gains if gain > 0]
        has_any = bool(queue)
        heapq.heapify(queue)
        while queue:
            expected, number = heapq.heappop(queue)
            gain, ends = self._gain(repeats[number])
            if gain >= -expected:
                self._take(repeats[number].key, ends)
            elif gain > 0:
                heapq.heappush(queue, (-gain, number))
        return has_any

    def _bytes(self, end: int, length: int) -> int:
        return self._bytes_before[end + 1] - self._bytes_before[end + 1 - length]

    def _gain(self, repeat: _Repeat) -> tuple[float, list[int]]:
        """With the places that give it. One that has a shorter run already takes in the steps before that."""
        length, saved, ends = len(repeat.key), 0.0, list[int]()
        for end in repeat.ends:
            start, chosen = end + 1 - length, self.lengths.get(end, 0)
            stop = end + 1 - chosen
            if start < stop and not (ends and ends[-1] >= start) and not any(self._is_taken[start:stop]):
                in_pools = self._pool_bytes_before[stop] - self._pool_bytes_before[start]
                gain = self._bytes(stop - 1, stop - start) + in_pools - (0 if chosen else CALL_BYTES)
                if gain > 0:
                    saved += gain
                    ends.append(end)
        return (saved - self._cost(repeat.key, ends[0]) if ends else 0), ends

    def _cost(self, key: tuple[int, ...], end: int) -> int:
        """Of its stub, beside those that there are."""
        new_steps = next((count for count in range(len(key)) if key[count:] in self._in_stubs), len(key))
        if new_steps == len(key):
            way_out = 0 if self.steps[end].is_call else RETURN_BYTES
        else:
            way_out = NEAR_JUMP_BYTES if new_steps and key[new_steps:] not in self._first_in_stubs else 0
        new_words = self._literals_of(end, len(key)) - self._literals
        return self._bytes(end - len(key) + new_steps, new_steps) + way_out + WORD_BYTES * len(new_words)

    def _literals_of(self, end: int, length: int) -> set[str]:
        steps = self.steps[end + 1 - length : end + 1]
        return {moved.literal for step in steps if step.pool_bytes for moved in step.code if moved.literal}

    def _take(self, key: tuple[int, ...], ends: Sequence[int]) -> None:
        for end in ends:
            self.lengths[end] = len(key)
            self._is_taken[end + 1 - len(key) : end + 1] = b"\1" * len(key)
        if key not in self._in_stubs:
            tails = {key[count:] for count in range(len(key))}
            joined = max(tails & self._in_stubs, key=len, default=())
            self._first_in_stubs.discard(joined)
            self._first_in_stubs.add(key)
            self._in_stubs |= tails
        self._literals |= self._literals_of(ends[0], len(key))
