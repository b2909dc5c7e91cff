"""The unit of a build's modules: the compiles that clang makes without LTO, with the chosen options."""

import dataclasses
from collections.abc import Collection

from trimtab.build.changes import MODULES, Change
from trimtab.build.database import DATABASE
from trimtab.build.link_options import Options
from trimtab.build.plain_programs import compiled_objects
from trimtab.build.recipe import ModuleAdvice
from trimtab.build.recorded import Component, Recorded
from trimtab.build.rule_maker import RuleMaker
from trimtab.build.source import Source
from trimtab.collect.budget import Budget
from trimtab.errors import UserError
from trimtab.pipeline.host import Held, Opened
from trimtab.pipeline.inputs import require_plugin
from trimtab.pipeline.learners import Learners
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.modules.advice import AdvisedModules
from trimtab.pipeline.modules.baseline import Terms, measure_modules, save_baseline
from trimtab.pipeline.modules.earlier import Earlier
from trimtab.pipeline.modules.unit import Modules
from trimtab.pipeline.turns import OpenUnit, UnitToOpen
from trimtab.pipeline.whole_build.incumbent import PublishedModules, why_denied
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime.builds.findings import LinkedObject
from trimtab.runtime.files import write_json
from trimtab.runtime.safeguards.groups import UNSAFE
from trimtab.runtime.safeguards.kept import ON_OFFER
from trimtab.searches.options.standing import size_of
from trimtab.settings.choices import Group
from trimtab.settings.models import RunOptions
from trimtab.settings.optimize import OptimizeSettings

_LEAST_SHARE = 0.02
"""Of the bytes. Less, such as a start-up file beside an LTO link, is not worth a turn."""


@dataclasses.dataclass
class ModulesOfBuild:
    start: Start
    chosen: ChosenOptions
    settings: OptimizeSettings
    run: Held
    problems: Collection[str]
    is_published_sound: bool
    modules: Modules | None = None
    is_a_unit: bool = False

    def to_open(self) -> list[UnitToOpen]:
        """Its size is its objects' share of the programs'."""
        rule_maker, entries, size = self.start.builder.rule_maker, [], 0
        for component, measured in self.chosen.best.items():
            objects = _objects(self.start, component)
            own = [one for one in objects if _is_advisable(one, measured.options, rule_maker)]
            for one in own:
                record, added = objects[one].record, rule_maker.compile_flags(one, measured.options)
                arguments = [*record.argv, *record.pins, *added, "-o", one.step.output]
                entries.append({"directory": one.step.directory, "file": one.sources[0], "arguments": arguments})
            all_bytes = max(sum(linked.size for linked in objects.values()), 1)
            size += measured.size * sum(objects[one].size for one in own) // all_bytes
        if not entries or size < _LEAST_SHARE * size_of(self.chosen.best):
            return []
        self.is_a_unit = True
        write_json(self.run.services.scratch / DATABASE, entries)
        return [UnitToOpen(MODULES, MODULES, size, self._open)]

    def _open(self, learners: Learners, rejected: Collection[Change], budget: Budget) -> OpenUnit | None:
        start, services, denied = self.start, self.run.services, self.start.permissions.denied
        has_modules = start.earlier and start.earlier.labels() and not why_denied(start.earlier, denied)
        earlier = Earlier.of(start.earlier if has_modules else None)
        terms = Terms(start.permissions.allowed & {*ON_OFFER, *UNSAFE})
        try:
            run = Opened(self.run.workspace, services, Source(services.scratch / DATABASE))
            if self.settings.encoder:
                require_plugin(run)
            baseline = measure_modules(run, self.settings.pick(RunOptions), earlier, terms, budget)
        except UserError as error:
            services.progress.note(f"The modules without LTO are not advised, in their share of the budget. {error}")
            return None
        save_baseline(run, baseline)
        programs = {program.name for program in start.build.programs}
        self.modules = Modules(dataclasses.replace(baseline, foreign=baseline.foreign | programs), services)
        self.modules.sound = baseline.published.compiles if self.is_published_sound else {}
        may_generate = Group.CODE_GENERATION not in denied
        return self.modules.open(
            learners, rejected, budget, problems=self.problems, keeps_code_generation=may_generate, is_alone=False
        )

    def advised(self, loop: Loop | None, budget: Budget) -> ModuleAdvice | None:
        """If they had no turn, their published advice stays. A policy is judged by its estimated size."""
        if not (self.modules and loop):
            earlier = self.start.earlier if self.is_a_unit and self.is_published_sound else None
            return PublishedModules(earlier.folder) if earlier and earlier.labels() else None
        baseline = self.modules.baseline
        published = baseline.earlier.policies if self.is_published_sound else {}
        policies = self.modules.policies_to_publish(published, lambda _, program: program.size <= baseline.plain.size)
        return AdvisedModules(self.modules, loop.best.parts, budget, policies) if loop.has_gained else None


def _objects(start: Start, component: Component) -> dict[Recorded, LinkedObject]:
    """Those that the links load."""
    objects: dict[Recorded, LinkedObject] = {}
    for program in component.programs:
        objects |= dict(compiled_objects(program, start.builder.programs[program].findings))
    return objects


def _is_advisable(one: Recorded, options: Options, rule_maker: RuleMaker) -> bool:
    is_ours = not (one.step.is_link or rule_maker.kept.gets_no_flags(one) or rule_maker.has_lto(one, options))
    return is_ours and one.compiler.default_slot is not None and not rule_maker.has_hot_code(one)
