"""The units of a build besides its modules: each LTO link, and the files that GCC builds into each component."""

import dataclasses
import functools
from collections.abc import Callable, Collection

from trimtab.build.link import Rejected
from trimtab.build.link_units import link_unit
from trimtab.build.recorded import Component, Shipped
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.component_trials import ReplayedTrials, TrialsInTree
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.unit_trials import UnitTrials
from trimtab.pipeline.services import Services
from trimtab.pipeline.turns import OpenUnit, UnitToOpen
from trimtab.pipeline.whole_build.gcc_spaces import gcc_space, is_tunable
from trimtab.pipeline.whole_build.incumbent import published_rules
from trimtab.pipeline.whole_build.link_limits import advised_links, why_left_alone
from trimtab.pipeline.whole_build.link_spaces import link_space
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start, trial_collector
from trimtab.pipeline.whole_build.stored_advice import StoredAdvice
from trimtab.runtime.advice import Advice
from trimtab.runtime.files import digest
from trimtab.runtime.published import MAX_SLOWDOWN
from trimtab.searches.search import Context
from trimtab.searches.space import Space
from trimtab.settings.choices import Problem
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.folder import Workspace

Opener = Callable[[], tuple[Space, UnitTrials]]


@dataclasses.dataclass(frozen=True)
class UnitsOfBuild:
    start: Start
    chosen: ChosenOptions
    settings: OptimizeSettings
    services: Services
    has_cluster: bool

    def to_open(self, problems: Collection[str], budget: Budget) -> list[UnitToOpen]:
        openers = {**self._links(problems, budget), **self._components(problems, budget)}
        return [
            UnitToOpen(unit, unit.name, self._size_of(unit), functools.partial(self._open, unit, opener))
            for unit, opener in openers.items()
        ]

    def _open(self, unit: Shipped | Component, opener: Opener, *_: object) -> OpenUnit:
        """What was found with no limit on slowdown has spared no function, so it is kept apart."""
        (space, trials), start, links = opener(), self.start, Workspace(self.services.folder).links
        stored = StoredAdvice(links / "timed" if start.speed else links, unit)
        is_comparable = not start.speed or (start.earlier and MAX_SLOWDOWN in start.earlier.facts)
        earlier = list(stored.earlier(published_rules(start.earlier if is_comparable else None), start.build))
        return OpenUnit(trials, Context(space, trials, earlier=earlier), stored, self._size_of(unit))

    def _size_of(self, unit: Shipped | Component) -> int:
        """As its links give it, which is what trials measure."""
        sizes = {program: size for one in self.chosen.best.values() for program, size in one.sizes.items()}
        programs = unit.programs if isinstance(unit, Component) else [unit]
        is_as_shipped = isinstance(unit, Component) and not self.start.trusts_the_replay
        return sum(sizes[one] - (0 if is_as_shipped else self.start.replayer.after_the_link[one]) for one in programs)

    def _links(self, problems: Collection[str], budget: Budget) -> dict[Shipped | Component, Opener]:
        start, recipe, note = self.start, self.chosen.recipe, self.services.progress.note
        rules, ltos = start.builder.rule_maker.rules_by_command(recipe), advised_links(start, recipe)
        for program in start.build.programs:
            if cause := why_left_alone(start, program, has_lto=bool(rules[program.link].lto)):
                note(f"The link of {program.name} is not advised, as {cause}.")
        asks_for_allocation = self.settings.problem and {Problem.PRIORITY, Problem.EVICTION} & set(problems)
        if ltos and asks_for_allocation and Problem.PASSES not in problems:
            note("In an LTO link, register allocation is searched only with the passes.")
        try:
            replicas = start.builder.build_keeping_links(recipe, budget).link_replicas if ltos else {}
        except OutOfTime:
            return {}
        except Rejected as error:
            note(f"The links are not advised, as {error}.")
            return {}

        def open_link(program: Shipped) -> tuple[Space, UnitTrials]:
            component = next(one for one in self.chosen.best if program in one.programs)
            own_rules = repr([rules[one] for one in (*program.compiles, program.link)])
            identity, demands = (
                digest(start.replayer.replicas[component].identity, own_rules),
                start.builder.programs[program].demands,
            )
            unit = link_unit(program, ltos[program], replicas[program], identity, demands)
            collector = trial_collector(self.services, self.settings, start.builder.plain)
            return link_space(start, self.chosen, program, unit), LinkTrials(unit, collector, self.services.scratch)

        return {one: functools.partial(open_link, one) for one in ltos if one in replicas and replicas[one].exists()}

    def _components(self, problems: Collection[str], budget: Budget) -> dict[Shipped | Component, Opener]:
        start, collector = self.start, trial_collector(self.services, self.settings, self.start.builder.plain)

        def open_component(component: Component) -> tuple[Space, UnitTrials]:
            options = self.chosen.best[component].options
            space, files = gcc_space(start, component, options)
            replica = start.replayer.replica_for_trials(
                component, budget, self.services.progress, tries_cluster=self.has_cluster
            )
            replica = replica.changed(
                identity=digest(
                    replica.identity, repr(start.builder.rule_maker.changed_rules(files.recipe(Advice())).values())
                )
            )
            if not start.trusts_the_replay:
                return space, TrialsInTree(files, replica, start.builder, collector)
            links = [start.replayer.links[program] for program in component.programs]
            return space, ReplayedTrials(files, replica, links, start.builder, collector)

        has_a_search = set(problems) - {Problem.INLINING, Problem.PRIORITY, Problem.EVICTION}
        tunable = (one for one in self.chosen.best if has_a_search and is_tunable(start, one))
        return {component: functools.partial(open_component, component) for component in tunable}
