"""The user's --build command as a run's build."""

import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from trimtab.build.changes import MODULES, changes_in
from trimtab.build.link import Rejected
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Component, Shipped
from trimtab.build.tree import guarded_tree
from trimtab.collect.budget import CLOSING_SECONDS, Budget
from trimtab.collect.built import Built, BuiltInTree
from trimtab.collect.evidence import Evidence
from trimtab.pipeline.build import Build, Confirming, Judged, Verdict
from trimtab.pipeline.evaluate import check_the_incumbent
from trimtab.pipeline.host import Host, held
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.modules.advice import AdvisedModules
from trimtab.pipeline.remembered import all_to_deny, all_to_keep
from trimtab.pipeline.rounds import RoundLog
from trimtab.pipeline.turns import UnitToOpen
from trimtab.pipeline.whole_build import publishing
from trimtab.pipeline.whole_build.facts import flag_facts
from trimtab.pipeline.whole_build.modules import ModulesOfBuild
from trimtab.pipeline.whole_build.options import ChosenOptions, OptionsTurn
from trimtab.pipeline.whole_build.precedents import with_precedents
from trimtab.pipeline.whole_build.speed_summary import speed_report, unguarded_level
from trimtab.pipeline.whole_build.start import Start, measure_start
from trimtab.pipeline.whole_build.summary import Ending, summarise, too_short_to_search
from trimtab.pipeline.whole_build.switches import price_switches
from trimtab.pipeline.whole_build.trajectories import best_trajectories
from trimtab.pipeline.whole_build.units import UnitsOfBuild
from trimtab.pipeline.whole_build.wear import remember_gain
from trimtab.report.build_models import BuildReport, Tried
from trimtab.results.best import BestTrajectories
from trimtab.runtime.advice import Advice
from trimtab.searches.options.permissions import without_unusable_lto
from trimtab.searches.options.standing import size_of
from trimtab.settings.choices import Group, Problem
from trimtab.settings.models import RunOptions
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.current import withdraw

_MOST_FOR_EXTRAS = 1 / 3
"""Of the time that the searches could have, for the builds that make no program smaller."""
_MOST_BUILDS = 5
_SLOWER = 1.5
"""How much longer than the plain build one with a switch of the user's may take."""


@dataclasses.dataclass(kw_only=True)
class CommandBuild(Build):
    start: Start
    settings: OptimizeSettings
    has_cluster: bool
    chosen: ChosenOptions = dataclasses.field(init=False)
    loops: Mapping[Shipped | Component, Loop] = dataclasses.field(default_factory=dict)
    in_flags: Judged | None = None
    """The best's form in plain flags."""
    tried: list[Tried] = dataclasses.field(default_factory=list)

    @property
    def seconds_to_confirm(self) -> float:
        return self.start.seconds_to_confirm

    def choose_options(self, confirmation: Confirming, log: RoundLog) -> None:
        self._options = OptionsTurn(self.start, confirmation, self.run.services, log, self.budget)
        self.chosen = self._options.choose(has_incumbent=bool(self.incumbent.built))

    @property
    def seconds_afterwards(self) -> float:
        """Of the extras, in their order, it keeps time only for those that fit whole. The menu can use any rest."""
        confirming, plain = self.seconds_to_confirm, self.plain.seconds
        room = _MOST_FOR_EXTRAS * max(self.budget.left - confirming, 0)
        sums = list(itertools.accumulate([self._options.later_stock_seconds, confirming, plain]))
        for_extras = max((seconds for seconds in sums if seconds <= room), default=0.0)
        if sums[-1] <= room:
            for_extras = min(for_extras + self._options.menu_seconds, room)
        return for_extras + len(self.settings.try_flags) * plain * _SLOWER

    def units(self, problems: Collection[str], budget: Budget) -> Sequence[UnitToOpen]:
        self._modules = ModulesOfBuild(
            self.start, self.chosen, self.settings, self.run, problems, bool(self.incumbent.built)
        )
        linked = UnitsOfBuild(self.start, self.chosen, self.settings, self.run.services, self.has_cluster)
        return [*linked.to_open(problems, budget), *self._modules.to_open()]

    def wanted(self, loops: Mapping[Hashable, Loop]) -> tuple[Recipe, int | None]:
        """What advice for modules saves is only estimated."""
        self.loops = {unit: loop for unit, loop in loops.items() if isinstance(unit, Shipped | Component)}
        gaining = {unit: loop for unit, loop in self.loops.items() if loop.has_gained}
        modules = self._modules.advised(loops.get(MODULES), self.budget)
        wanted = Recipe(self.chosen.recipe.options, {unit: self._lasting(unit) for unit in gaining}, modules)
        size = size_of(self.chosen.best) - sum(loop.size - loop.best.size for loop in gaining.values())
        self.chosen = self._options.with_later_stock()
        if size_of(self.chosen.best) < size and not modules:
            wanted, size = self.chosen.recipe, size_of(self.chosen.best)
        self._wanted = wanted
        return wanted, None if modules else size

    def _lasting(self, unit: Shipped | Component) -> Advice:
        loop, builder = self.loops[unit], self.start.builder
        if isinstance(unit, Component):
            return loop.best.advice
        demands, machine = builder.programs[unit].demands, builder.plain.footprints[unit].machine
        return with_precedents(loop.best.advice, loop.traced, unit, demands, machine)

    def judge(self, recipe: Recipe, *, is_quick: bool = False) -> Judged:
        builder, evaluator = self.start.builder, self.start.evaluator
        options = {component: without_unusable_lto(own, component) for component, own in recipe.options.items()}
        recipe = dataclasses.replace(recipe, options=options)
        if not any(rule.changes_something for rule in builder.rule_maker.rules(recipe)):
            return Judged(Recipe(), self.plain)
        try:
            if not (self.plain.fits or recipe.is_in_flags or (built := builder.build(recipe, Budget())).fits):
                return Judged(recipe, built, built.violation)
            evidence = 0 if is_quick else Evidence.AGAINST_THE_BEST
            built = evaluator.build(builder.rule_maker.rules(recipe), builder.candidate(recipe), evidence)
        except Rejected as error:
            return Judged(recipe, self.plain, str(error))
        if cause := built.violation or evaluator.why_it_fails(built, is_quick=is_quick):
            return Judged(recipe, built, cause)
        cause = self._why_too_slow(built)
        return Judged(recipe, built, cause, is_too_slow=bool(cause))

    def _why_too_slow(self, built: BuiltInTree, *, is_published: bool = False) -> str | None:
        speed = self.start.speed
        return speed.why_too_slow(built, is_published=is_published) if speed and built.fits else None

    def why_it_fails(self, built: Built, *, is_published: bool = False) -> str | None:
        """What was only replayed does not fit, and is never checked."""
        if not isinstance(built, BuiltInTree):
            return None
        cause = self.start.evaluator.why_it_fails(built, is_published=is_published)
        return cause or self._why_too_slow(built, is_published=is_published)

    def complete(self, confirmation: Confirming, wanted: Recipe, best: Judged) -> Judged:
        chosen = self.chosen
        with_options = sum(one.lack for one in chosen.best.values()), size_of(chosen.best)
        if best.recipe == wanted != chosen.recipe and best.built.rank >= with_options:
            best = min(confirmation.best_of(chosen.recipe, "the link options"), best, key=lambda one: one.built.rank)
        self.in_flags = publishing.in_plain_flags(self, self.start, confirmation, best) if self.wins(best) else None
        return best

    def publish(self, best: Judged) -> int:
        shares = [*self.chosen.shares.items(), *self._shares(best.recipe)]
        if isinstance(best.recipe.modules, AdvisedModules):
            best.recipe.modules.keep_as_published()
        facts = flag_facts(shares, self.in_flags.built if self.in_flags else None)
        return publishing.publish(self.start, best, facts, self.run.services)

    def _shares(self, passed: Recipe) -> Iterator[tuple[str, int | None]]:
        """Of the settings in a recipe."""
        for unit, loop in self.loops.items():
            words = {change.text for change in changes_in(passed.advice.get(unit, Advice()))}
            shares = (pair for search in loop.searches for pair in search.shares.items())
            yield from ((text, share) for text, share in shares if words.issuperset(text.split()))

    def publish_revised(self, revised: Built) -> int:
        return publishing.publish_revised(self.start, revised, self.run.services)

    def withdraw(self) -> None:
        withdraw(self.run.services.folder)

    def close(self, verdict: Verdict) -> None:
        """Where the form in plain flags took two tries, the closing build would be one more than is promised."""
        evaluator, stage, in_use = self.start.evaluator, self.run.services.runner.stage, verdict.in_use
        assert isinstance(in_use, BuiltInTree)
        is_within_the_promise = evaluator.builds != _MOST_BUILDS
        if switches := self.settings.try_flags:
            self.tried = stage("price your switches", lambda: list(price_switches(self.start, switches, self.budget)))
        builds_again = self.budget.left - CLOSING_SECONDS > self.plain.seconds and is_within_the_promise
        stage("restore the tree", lambda: evaluator.leave(in_use, builds_again=builds_again))
        self.chosen = stage("price the menu", lambda: self._options.with_menu(self.budget.less(CLOSING_SECONDS)))

    def trajectories(self, verdict: Verdict) -> BestTrajectories:
        best = verdict.best.recipe or dataclasses.replace(self._wanted, modules=None)
        return best_trajectories(self.start, self.rejections.taken_out_of(best), verdict.in_use.size, self.loops)

    def report(self, verdict: Verdict, log: RoundLog) -> BuildReport:
        services, in_use = self.run.services, verdict.in_use
        assert isinstance(in_use, BuiltInTree)
        closest = min(in_use, verdict.best.built, key=lambda built: built.rank)
        if complaint := too_short_to_search(log.rounds, self.seconds_to_confirm, self.budget.total):
            services.progress.ask_to_act(complaint)
        ending = Ending(verdict.publication, in_use, closest, self.incumbent)
        report = summarise(self.start, self.chosen, ending, log.rounds, services, self.budget)
        report.tried, report.speed = self.tried, speed_report(self.start, self._options.speed_turn, in_use, services)
        report.unguarded_level = None if self.start.speed else unguarded_level(self.start, in_use, services)
        remember_gain(report, services)
        return report


@contextlib.contextmanager
def command_build(settings: OptimizeSettings, options: RunOptions, host: Host, budget: Budget) -> Iterator[Build]:
    assert settings.build
    with (
        held(options, host) as run,
        guarded_tree(settings.build, settings.check, options.path(), options.folder) as tree,
    ):
        state, stage = run.services.state, run.services.runner.stage
        keep, deny = all_to_keep(settings.keep, state), all_to_deny(settings.deny, settings.allow, state)
        settings = OptimizeSettings.of(**dict(settings) | {"keep": keep, "deny": deny})
        start, incumbent = measure_start(run, tree, settings, budget)
        build = CommandBuild(
            run=run,
            budget=budget,
            plain=start.builder.plain,
            incumbent=incumbent,
            rejections=start.rejections,
            checks=start.evaluator.checks,
            holds_back=start.holds_back,
            denied_problems=(Problem.FLAGS, Problem.PASSES) if Group.CODE_GENERATION in deny else (),
            is_timed=bool(start.speed),
            start=start,
            settings=settings,
            has_cluster=bool(host.dask_client),
        )
        if incumbent.built:
            stage("check the published result", lambda: check_the_incumbent(build))
        if build.incumbent.built:
            run.services.progress.say(f"With the published result: {build.incumbent.built.size:,} bytes")
        start.evaluator.put_back()
        yield build
