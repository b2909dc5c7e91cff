"""The advice for modules as a part of a recipe, which can be taken apart into changes and written as a result."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from trimtab.build.changes import MODULES, Change, Layer
from trimtab.build.units import LinkInput
from trimtab.collect.budget import LEEWAY, Budget
from trimtab.collect.compiled import Compiled
from trimtab.collect.program import Program
from trimtab.collect.requests import Compile
from trimtab.pipeline.modules.unit import Modules
from trimtab.runtime.advice import Advice
from trimtab.runtime.files import digest
from trimtab.runtime.inference.policy import Policy
from trimtab.workspace.publish import Choice, Result, write_result

_LESSER_LEVEL = {"-Oz": "-Os"}
"""What a module gets in the place of a level that is rejected."""


@dataclasses.dataclass(frozen=True, eq=False)
class AdvisedModules:
    modules: Modules
    program: Program
    budget: Budget
    policies: Mapping[str, Policy] = dataclasses.field(default_factory=dict)
    is_whole: bool = True

    @property
    def seconds(self) -> float:
        """The compiles without some module's inlining are at hand."""
        needs_compiles = any(change.layer is not Layer.INLINING for change in self.changes())
        return self.modules.services.collector.wall_seconds(self.modules.baseline.units) if needs_compiles else 0.0

    def _has_new_inlining(self, name: str) -> bool:
        compiled, sound = self.program[name], self.modules.sound.get(name)
        return compiled.departs and not (sound and sound.inlining_label == compiled.inlining_label)

    def _changes_of(self, name: str) -> Iterator[Change]:
        compiled = self.program[name]
        lesser = (_LESSER_LEVEL[flag] for flag in compiled.flags if flag in _LESSER_LEVEL)
        yield from (Change(Layer.FLAG, flag, MODULES) for flag in (*lesser, *compiled.flags))
        yield from (Change(Layer.TWEAK, text, MODULES) for text, _ in compiled.generation.tweaks())
        yield from [Change(Layer.INLINING, name, MODULES)] if self._has_new_inlining(name) else ()
        yield from [Change(Layer.ALLOCATION, name, MODULES)] if compiled.functions else ()

    def changes(self) -> list[Change]:
        return list(dict.fromkeys(change for name in self.modules.baseline.units for change in self._changes_of(name)))

    def only(self, is_kept: Callable[[Change], bool]) -> "AdvisedModules":
        baseline, services = self.modules.baseline, self.modules.services
        changed = [name for name in baseline.units if not all(map(is_kept, self._changes_of(name)))]
        if not changed:
            return self
        compiles, requests = {name: baseline.plain.program[name] for name in changed}, []
        for name in changed:
            if isinstance(lesser := self._lesser(name, is_kept), Compiled):
                compiles[name] = lesser
            else:
                is_traced = name in baseline.advised_units and not lesser.generation
                requests.append(Compile(baseline.units[name].as_launched(), lesser, is_traced))
        with_leeway = self.budget.less(-LEEWAY / 2 * self.budget.total)
        made = services.collector.collect("bisection", requests, with_leeway, expendable=True).by_unit()
        program = self.program.with_compiles(compiles | made)
        return dataclasses.replace(self, program=program, is_whole=len(made) == len(requests))

    def _lesser(self, name: str, is_kept: Callable[[Change], bool]) -> Compiled | Advice:
        """Its allocation goes with any other change, since it suits only the very same code."""
        baseline, advisor, compiled = self.modules.baseline, self.modules.advisor, self.program[name]

        def keeps(layer: Layer, text: str) -> bool:
            return is_kept(Change(layer, text, MODULES))

        wanted = (flag if keeps(Layer.FLAG, flag) else _LESSER_LEVEL.get(flag, flag) for flag in compiled.flags)
        flags = advisor.safe_flags(name, compiled, tuple(flag for flag in wanted if keeps(Layer.FLAG, flag)))
        tweaks = compiled.generation.with_only([t for t, _ in compiled.generation.tweaks() if keeps(Layer.TWEAK, t)])
        loses_inlining = self._has_new_inlining(name) and not keeps(Layer.INLINING, name)
        if loses_inlining or not compiled.departs:
            sound = self.modules.sound.get(name) if loses_inlining else None
            known = sound, baseline.default[name], baseline.plain.program[name]
            if same := next((one for one in known if one and (one.flags, one.generation) == (flags, tweaks)), None):
                return same
            compiled = baseline.default[name]
        elif flags != compiled.flags and not compiled.is_traced:
            compiled = baseline.default[name]
        return dataclasses.replace(advisor.with_flags(name, compiled, flags), generation=tweaks)

    def choices(self) -> list[Choice]:
        baseline, program = self.modules.baseline, self.program
        return [
            Choice.of(linked, program[name], program.cost_of(program[name]), script_words(self.modules, linked))
            for name, linked in baseline.plain.inputs.items()
        ]

    @functools.cached_property
    def folder(self) -> Path:
        folder = self.modules.services.scratch / "modules" / digest(*self.program.labels, *self.policies)
        write_result(folder, Result(self.choices(), self.policies, {}))
        return folder

    def keep_as_published(self) -> None:
        """The next run then has the compiles at hand."""
        units = self.modules.baseline.plain.units
        self.modules.services.cache.keep("published", ((unit, self.program[name]) for name, unit in units.items()))


def script_words(modules: Modules, linked: LinkInput) -> list[str] | None:
    script = modules.baseline.terms.script
    return script.words(Path(linked.query.source).parent) if script else None
