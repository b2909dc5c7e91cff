"""Tell lld's register allocator in which order to take a function's live ranges, by one of a few rules.

Any order gives right code. The channel is for the whole link and does not tell LLVM's own order, so the functions
with no rule of their own get the one that is best on the whole.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Mapping
from pathlib import Path

from trimtab.runtime.channel import Answerer, Header, Start
from trimtab.runtime.code_generation import ByFunction
from trimtab.runtime.questions.priority import SPLIT_STAGE, Priority

PriorityRule = Callable[[int, float, int], float]
"""From a live range's length, its weight and the number of earlier questions about its function. Higher goes first."""

_MOST = float(1 << 23)
_BEFORE_THOSE_THAT_WAIT = 1 << 24
_ADDED_LENGTH = 400
"""A weight is LLVM's count of uses, over the length plus this."""

RULES: Mapping[str, PriorityRule] = {
    "priority=shortest": lambda length, weight, place: _MOST - min(length, _MOST),
    "priority=longest": lambda length, weight, place: length,
    "priority=latest": lambda length, weight, place: place,
    "priority=earliest": lambda length, weight, place: _MOST - place,
    "priority=densest": lambda length, weight, place: 1e5 * weight,
}


def _most_used(length: int, weight: float, place: int) -> float:
    return 100 * weight * (length + _ADDED_LENGTH)


def priority_channel(priorities: ByFunction, scratch: Path) -> tuple[list[str], dict[Path, Start]]:
    """The words for lld, and who answers it. Both are empty if no rule is listed."""
    if not priorities:
        return [], {}
    rules = {function: RULES[name] for name, functions in priorities.items() for function in functions}
    base = scratch / "priority"
    words = [*Priority.channel_flags(base), "--lto-partitions=1", "--thinlto-jobs=1"]  # or several ask at once
    return words, {base: lambda header: _answerer(header, rules.get(header.context, _most_used))}


def _answerer(header: Header, rule: PriorityRule) -> Answerer:
    length_in, stage_in, weight_in = map(header.reader, ("li_size", "stage", "weight"))
    places, pack = itertools.count(), struct.Struct("f").pack

    def answer(observation: bytes) -> bytes:
        (length,) = length_in(observation)
        if stage_in(observation)[0] == SPLIT_STAGE:  # as in LLVM's own order
            return pack(min(length, _MOST))
        rank = rule(length, weight_in(observation)[0], next(places))
        return pack(_BEFORE_THOSE_THAT_WAIT + 2 * min(_MOST, rank))

    return answer
