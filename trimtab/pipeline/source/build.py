"""A SOURCE as a run's build: its modules are its one unit, and --link makes its program."""

import contextlib
import dataclasses
import functools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence

from trimtab.build.changes import MODULES
from trimtab.build.link import Rejected
from trimtab.build.recipe import Recipe
from trimtab.collect.budget import Budget
from trimtab.collect.built import Built
from trimtab.collect.evidence import Evidence
from trimtab.collect.program import Program
from trimtab.pipeline.build import Build, Confirming, Judged, Verdict
from trimtab.pipeline.host import Host, Opened, opened
from trimtab.pipeline.inputs import require_plugin
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.modules.advice import AdvisedModules
from trimtab.pipeline.modules.unit import Modules
from trimtab.pipeline.rounds import RoundLog
from trimtab.pipeline.source.evaluator import BuiltFromObjects, LinkEvaluator
from trimtab.pipeline.source.publishing import losses, publish_selection
from trimtab.pipeline.source.start import measure_start, seconds_for_extras
from trimtab.pipeline.source.summary import summarise
from trimtab.pipeline.turns import UnitToOpen
from trimtab.report.models import Report
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.allocation.allocation_search import AllocationSearch
from trimtab.searches.search import Search
from trimtab.settings.choices import Objective, Problem
from trimtab.settings.models import RunOptions
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.current import withdraw


def from_objects(built: Built) -> BuiltFromObjects:
    assert isinstance(built, BuiltFromObjects)
    return built


@dataclasses.dataclass(kw_only=True)
class SourceBuild(Build):
    run: Opened
    modules: Modules
    evaluator: LinkEvaluator
    wanted_name: str = "the best trajectories"
    searches: Sequence[Search] = ()
    policies: Mapping[str, Policy] = dataclasses.field(default_factory=dict)
    """Those that the launcher is to ask about new code."""
    policy_sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    for_speed: Built | None = None
    """With --objective score, what wins even if it is not the smallest."""

    @property
    def seconds_to_confirm(self) -> float:
        return self.modules.baseline.plain.check_seconds

    @property
    def seconds_afterwards(self) -> float:
        return seconds_for_extras(self.modules.baseline)

    def units(self, problems: Collection[str], budget: Budget) -> Sequence[UnitToOpen]:
        return [UnitToOpen(MODULES, MODULES, self.plain.size, functools.partial(self.modules.open, problems=problems))]

    def _advised(self, program: Program) -> AdvisedModules:
        return AdvisedModules(self.modules, program, self.budget, self.policies)

    def wanted(self, loops: Mapping[Hashable, Loop]) -> tuple[Recipe, None]:
        self.searches = loops[MODULES].searches
        return Recipe(modules=self._advised(loops[MODULES].best.parts)), None

    def judge(self, recipe: Recipe, *, is_quick: bool = False) -> Judged:
        assert isinstance(recipe.modules, AdvisedModules)
        try:
            built = self.evaluator.build(recipe.modules.program, 0 if is_quick else Evidence.AGAINST_THE_BEST)
        except Rejected as error:
            return Judged(recipe, self.plain, str(error))
        return Judged(recipe, built, self.evaluator.why_it_fails(built, is_quick=is_quick))

    def why_it_fails(self, built: Built, *, is_published: bool = False) -> str | None:
        return self.evaluator.why_it_fails(from_objects(built), is_published=is_published)

    def complete(self, confirmation: Confirming, wanted: Recipe, best: Judged) -> Judged:
        contenders = [best]

        def is_no_larger(problem: str, program: Program) -> bool | None:
            if not confirmation.has_time_for(0):
                return None
            judged = self.judge(Recipe(modules=self._advised(program)))
            if judged.cause:
                self.run.services.progress.rejected(f"the {problem} policy's own program", judged.cause)
                return False
            contenders.append(judged)
            self.policy_sizes[problem] = judged.built.size
            return judged.built.size <= self.plain.size

        published = {} if self.incumbent.fault else self.modules.baseline.earlier.policies
        self.policies = self.modules.policies_to_publish(published, is_no_larger)
        if self._is_for_speed(best):
            self.for_speed = best.built
            return best
        return min(contenders, key=lambda judged: judged.built.rank)

    def _is_for_speed(self, best: Judged) -> bool:
        """A better score is worth any size up to the plain build's."""
        program = from_objects(best.built).program
        is_allocated = self.modules.is_scored and any(compiled.functions for compiled in program.compiles.values())
        return is_allocated and best.built.size <= self.plain.size

    def rank(self, built: Built) -> tuple[int, int]:
        return (-1, 0) if built is self.for_speed else built.rank

    def publish(self, best: Judged) -> int:
        for sentence in losses(self.modules.baseline, best.built, self.incumbent.built):
            self.run.services.progress.note(sentence)
        return self.publish_revised(best.built)

    def publish_revised(self, revised: Built) -> int:
        return publish_selection(self._advised(from_objects(revised).program), from_objects(revised))

    def withdraw(self) -> None:
        """The results of other selections stay, so this one's place is taken by plain compiles."""
        baseline = self.modules.baseline
        if not baseline.earlier.others:
            withdraw(self.run.services.folder)
        elif baseline.published.compiles or not baseline.earlier.own:
            self.publish_revised(self.plain)

    def close(self, verdict: Verdict) -> None:
        self.evaluator.leave(from_objects(verdict.in_use).program)
        self.run.services.cache.prune()

    def report(self, verdict: Verdict, log: RoundLog) -> Report:
        in_use = from_objects(verdict.in_use)
        report = summarise(self.run, self.modules, in_use, verdict.publication, log.rounds, self.budget)
        allocation = (search for search in self.searches if isinstance(search, AllocationSearch))
        report.score_ratio = next((search.score_ratio(in_use.program) for search in allocation), None)
        report.policy_bytes = self.policy_sizes.get(Problem.INLINING)
        return report


@contextlib.contextmanager
def source_build(settings: OptimizeSettings, options: RunOptions, host: Host, budget: Budget) -> Iterator[Build]:
    with opened(options, host) as run:
        if settings.encoder:
            Encoder.load(run.workspace.encoder)  # to refuse a missing one before any time is spent
            run.services.runner.stage("build plugin", lambda: require_plugin(run))
        needs_inlining, is_scored = settings.problems == (Problem.INLINING,), settings.objective is Objective.SCORE
        yield measure_start(SourceBuild, run, options, budget, needs_inlining=needs_inlining, is_scored=is_scored)
