"""Measure what each of some flags earns, by leaving it out, and drop those that earn nothing."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

Flag = TypeVar("Flag")


class Sized(NamedTuple):
    size: int
    is_allowed: bool = True
    """False if it is over a limit. The flag that prevents that stays, whatever it costs."""


def audit(
    flags: Sequence[Flag], size: int, measure: Callable[[Sequence[tuple[Flag, ...]]], Sequence[Sized | None]]
) -> dict[Flag, int | None]:
    """The flags that stay, each with the bytes that come back without it."""
    kept = tuple(flags)
    while True:
        outcomes = dict(zip(kept, measure([_without(kept, flag) for flag in kept]), strict=True))
        idle = {flag: one.size for flag, one in outcomes.items() if one and one.is_allowed and one.size <= size}
        if not idle:
            return {flag: one.size - size if one else None for flag, one in outcomes.items()}
        # Two flags that do the same are both idle, but one of them must stay.
        (together,) = measure([_without(kept, *idle)])
        worst = min(idle, key=idle.__getitem__)
        if together and together.is_allowed and together.size <= size:
            kept, size = _without(kept, *idle), together.size
        else:
            kept, size = _without(kept, worst), idle[worst]


def _without(flags: tuple[Flag, ...], *dropped: Flag) -> tuple[Flag, ...]:
    return tuple(flag for flag in flags if flag not in dropped)
