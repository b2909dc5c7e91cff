"""Where each component stands with some link options."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trimtab.build.link_options import Options
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Component, Shipped
from trimtab.collect.built import Built, trial_of
from trimtab.objects.demands import Violation
from trimtab.runtime.advice import Advice


@dataclasses.dataclass(frozen=True)
class Measured:
    """A component with some options."""

    options: Options
    sizes: Mapping[Shipped, int]
    lack: int
    """The bytes by which its regions overflow."""
    violation: Violation | None
    """Of a limit. With any other there is nothing to measure."""

    @classmethod
    def of(cls, component: Component, options: Options, built: Built) -> "Measured":
        programs = {program: built.programs[program] for program in component.programs}
        trial = trial_of(Advice(), list(programs.values()))
        return cls(options, {program: linked.size for program, linked in programs.items()}, trial.lack, trial.violation)

    @property
    def size(self) -> int:
        return sum(self.sizes.values())

    @property
    def rank(self) -> tuple[int, int]:
        return self.lack, self.size


Standing = Mapping[Component, Measured]


class PricedOption(NamedTuple):
    """One of several options that a group lets through, on top of those before it."""

    flags: str
    saved_bytes: int
    gives_up: str


@dataclasses.dataclass(frozen=True)
class Offer:
    """An item of the priced menu."""

    group: str
    saved_bytes: int | None
    """None if there was no time to measure it."""
    gives_up: str
    relief: int = 0
    """How much less the regions would overflow."""
    parts: Sequence[PricedOption] = ()


def recipe_of(standing: Standing) -> Recipe:
    return Recipe({component: measured.options for component, measured in standing.items()})


def size_of(standing: Standing) -> int:
    return sum(measured.size for measured in standing.values())
