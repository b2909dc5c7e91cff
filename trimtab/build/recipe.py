"""A recipe says what to change about each program of a build."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Protocol

from trimtab.build.changes import Change, Layer, changes_in, with_only
from trimtab.build.link_options import LTO_KINDS, OPTIONS, Options
from trimtab.build.recorded import Component, Shipped
from trimtab.runtime.advice import Advice

_LTO_LAST = sorted(OPTIONS, key=LTO_KINDS.__contains__)
"""It depends on the others: on lld, and on those that keep it within the limit on the stack."""


class ModuleAdvice(Protocol):
    """The advice for the modules that are compiled without LTO."""

    @property
    def folder(self) -> Path:
        """It has the layout of a published result."""

    @property
    def seconds(self) -> float:
        """What `only` may take, since it compiles."""

    @property
    def is_whole(self) -> bool:
        """False if `only` had to leave some module plain, as its compile failed or was cut."""

    def changes(self) -> list[Change]: ...

    def only(self, is_kept: Callable[[Change], bool]) -> "ModuleAdvice | None": ...


@dataclasses.dataclass(frozen=True)
class Recipe:
    """With no fields given, it is the plain build."""

    options: Mapping[Component, Options] = dataclasses.field(default_factory=dict)
    advice: Mapping[Shipped | Component, Advice] = dataclasses.field(default_factory=dict)
    """By unit: a program's LTO link, or the files that GCC builds into a component."""
    modules: ModuleAdvice | None = None
    is_in_flags: bool = False
    """Whether it must do without the launcher. Of the advice for links, only the settings then count."""
    lifted: frozenset[str] = frozenset()
    """The causes for which nothing is kept. Such a recipe is only measured, and never checked or published."""

    def __bool__(self) -> bool:
        return bool(self.advice or self.modules or any(self.options.values()))

    def of(self, component: Component) -> Options:
        return self.options.get(component, frozenset())

    def in_flags(self) -> "Recipe":
        """The part of it that a makefile can hold, and a reviewer can read."""
        flags = {
            unit: Advice(generation=own.generation.for_all_functions(), flags_by_source=own.flags_by_source)
            for unit, own in self.advice.items()
        }
        return Recipe(self.options, {unit: own for unit, own in flags.items() if not own.is_plain}, is_in_flags=True)

    def changes(self) -> list[Change]:
        """In the order of their layers."""
        found = [
            Change(Layer.LINK_OPTION, name, component.name)
            for name in _LTO_LAST
            for component, options in self.options.items()
            if name in options
        ]
        found += [Change(Layer.PIPELINE, "", unit.name) for unit in self.advice if isinstance(unit, Shipped)]
        found += [change for unit, own in self.advice.items() for change in changes_in(own, unit.name)]
        found += self.modules.changes() if self.modules else []
        return sorted(found, key=lambda change: list(Layer).index(change.layer))

    def only(self, is_kept: Callable[[Change], bool]) -> "Recipe":
        options = {
            component: frozenset(name for name in own if is_kept(Change(Layer.LINK_OPTION, name, component.name)))
            for component, own in self.options.items()
        }
        advice = {
            unit: with_only(own, unit.name, is_kept)
            for unit, own in self.advice.items()
            if isinstance(unit, Component) or is_kept(Change(Layer.PIPELINE, "", unit.name))
        }
        advice = {unit: own for unit, own in advice.items() if isinstance(unit, Shipped) or not own.is_plain}
        return Recipe(options, advice, self.modules and self.modules.only(is_kept))
