"""A space of options, in which a point is one set of flags."""

import dataclasses
import functools
import random
from collections.abc import Callable, Generator, Iterable, Mapping

from trimtab.collect.flag_journal import Flags, Outcome

ABSENT = -1

Point = tuple[int, ...]
"""For each option, the index of its flag, or ABSENT."""
Changes = Mapping[int, int]
"""New choices, by the option's index."""


Walk = Generator[list[Point], list[Outcome], None]
"""Yields points that can be measured together, and is sent their outcomes. It never ends by itself."""


def rank(point: Point, outcome: Outcome) -> tuple[float, int]:
    """Smaller wins."""
    return outcome.size, sum(point)


def changed(point: Point, changes: Changes) -> Point:
    return tuple(changes.get(index, choice) for index, choice in enumerate(point))


@dataclasses.dataclass(frozen=True)
class Option:
    flags: Flags
    """One word for each value, in order."""
    probes: tuple[int, ...]
    """The few values that stand for all the others, and differ from the compiler's default."""
    group: str | None = None
    """The unsafe group that it belongs to."""

    def only(self, is_kept: Callable[[str], bool]) -> "Option":
        flags, probed = tuple(filter(is_kept, self.flags)), (self.flags[choice] for choice in self.probes)
        return Option(flags, tuple(flags.index(flag) for flag in probed if flag in flags), self.group)

    def clamp(self, choice: int) -> int:
        return max(ABSENT, min(choice, len(self.flags) - 1))

    def draw(self, chance: random.Random) -> int:
        return chance.randint(ABSENT, len(self.flags) - 1)


@dataclasses.dataclass(frozen=True)
class FlagSpace:
    options: tuple[Option, ...]
    start: Flags = ()
    """Where searches begin, and what scales are relative to."""

    def flags(self, point: Point) -> Flags:
        return tuple(option.flags[choice] for option, choice in zip(self.options, point, strict=True) if choice >= 0)

    @functools.cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """Each flag's option and choice."""
        return {flag: (i, choice) for i, option in enumerate(self.options) for choice, flag in enumerate(option.flags)}

    def point(self, flags: Iterable[str]) -> Point:
        """Flags that are not in the space are passed over."""
        return changed((ABSENT,) * len(self.options), dict(self.places[f] for f in flags if f in self.places))

    def draw(self, chance: random.Random) -> Point:
        return tuple(option.draw(chance) for option in self.options)
