"""Where each component stands with some link options."""

import dataclasses
from collections.abc import Mapping

from trimtab.build.link_options import Options
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Component
from trimtab.execution.built import Built
from trimtab.objects.demands import Excess


@dataclasses.dataclass(frozen=True)
class Measured:
    """A component with some options."""

    options: Options
    built: Built
    size: int
    lack: int
    """The bytes by which its regions overflow."""
    excess: Excess | None = None

    @classmethod
    def of(cls, component: Component, options: Options, built: Built) -> "Measured":
        excesses = (built.excesses[program] for program in component.programs if program in built.excesses)
        return cls(options, built, built.size_of(component) or 0, built.lack(component.programs), next(excesses, None))

    @property
    def rank(self) -> tuple[int, int]:
        return self.lack, self.size


Standing = Mapping[Component, Measured]


@dataclasses.dataclass(frozen=True)
class Offer:
    """An item of the priced menu."""

    group: str
    saved_bytes: int | None
    """None if there was no time to measure it."""
    gives_up: str
    relief: int = 0
    """How much less the regions would overflow."""


def recipe_of(standing: Standing) -> Recipe:
    return Recipe({component: measured.options for component, measured in standing.items()})


def size_of(standing: Standing) -> int:
    return sum(measured.size for measured in standing.values())
