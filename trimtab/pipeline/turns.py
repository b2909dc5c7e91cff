"""Give each unit its turn in the loop."""

import abc
import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.changes import Change
from trimtab.collect.budget import Budget
from trimtab.collect.trial import Detail, State, Trial
from trimtab.collect.unit_trials import UnitTrials, label_of
from trimtab.errors import CompileError
from trimtab.objects.demands import Violation
from trimtab.pipeline.learners import Learners
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.rounds import RoundLog
from trimtab.pipeline.services import Services
from trimtab.results.measurements import read_measurements, write_measurements
from trimtab.runtime.advice import Advice
from trimtab.runtime.files import digest, write_atomically
from trimtab.searches.search import Context, Search
from trimtab.settings.choices import Problem
from trimtab.workspace.folder import Workspace
from trimtab.workspace.problem_files import keep_newest
from trimtab.workspace.rejections import Rejections

_LEAST_SECONDS = 3.0
"""A smaller share is left to the larger units."""
_DATASETS_KEPT, _DATASETS = 200, "turn-*.parquet"


class Store(abc.ABC):
    """Where one unit's searches stand, in the workspace."""

    @abc.abstractmethod
    def memory_file(self, search: str) -> Path: ...

    @abc.abstractmethod
    def save(self, loop: Loop) -> None:
        """All that a run which was killed would need to go on from here, besides the searches' memories."""

    def end_turn(self) -> None:  # noqa: B027
        """Raises UserError if the turn must fail the run."""


class OpenUnit(NamedTuple):
    trials: UnitTrials
    context: Context
    store: Store
    size: int
    """Without advice, as its trials measure it."""
    resumed: Trial = Trial(Advice(), State.CUT)
    """Where it stands, if that is known with no trial."""


class UnitToOpen(NamedTuple):
    unit: Hashable
    name: str
    size: int
    open: Callable[[Learners, Collection[Change], Budget], OpenUnit | None]
    """It is told of its changes that have been rejected."""


@dataclasses.dataclass(frozen=True)
class SearchPlan:
    searches: Sequence[Callable[[Context], Search]]
    problems: Sequence[str]
    seed: int = 0
    rounds: int | None = None


@dataclasses.dataclass(frozen=True)
class Turns:
    plan: SearchPlan
    learners: Learners
    rejections: Rejections
    services: Services
    log: RoundLog

    def play(self, units: Sequence[UnitToOpen], budget: Budget) -> dict[Hashable, Loop]:
        """Each gets its share of the time by its size, and what a small one does not use goes to the larger."""
        loops, total, left = dict[Hashable, Loop](), self.log.size, sum(one.size for one in units)
        for one in sorted(units, key=lambda one: one.size):
            own_budget, left = budget.share(one.size / max(left, 1)), left - one.size
            rejected = {change for change in self.rejections.changes if change.program == one.name}
            open_it = functools.partial(one.open, self.learners, rejected, own_budget)
            has_time = own_budget.left > _LEAST_SECONDS or len(units) == 1
            if has_time and (opened := self.services.runner.stage("begin turn", open_it, f"of {one.name}")):
                loops[one.unit] = loop = self._turn(opened, rejected, total - opened.size, own_budget)
                total -= loop.size - loop.best.size if loop.has_gained else 0
        return loops

    def _turn(self, opened: OpenUnit, rejected: Collection[Change], others_size: int, budget: Budget) -> Loop:
        (trials, context, store, size, resumed), plan, services = opened, self.plan, self.services
        workspace = Workspace(services.folder)
        trials.known = _measured_before(workspace, trials.key)
        context = dataclasses.replace(
            context,
            space=context.space.without(rejected),
            seed=plan.seed + services.state.get("rounds", 0),
            memory=lambda search: path.read_bytes() if (path := store.memory_file(search)).is_file() else b"",
            policies=self.learners.policies,
            model=self.learners.model() if context.space.is_inlined_as_one else None,
        )
        searches = [make(context) for make in plan.searches]

        def save(loop: Loop) -> None:
            store.save(loop)
            for search in searches:
                if memory := search.memory():
                    write_atomically(store.memory_file(search.NAME), memory)

        rounds = plan.rounds or math.inf
        loop = Loop(trials, searches, plan.problems, rounds, self.learners, self.log, save, size, others_size, resumed)
        try:
            loop.play(list(self._starts(context)), budget)
        except CompileError as error:
            services.progress.note(f"{trials.name} cannot be advised: {error}.")
        store.end_turn()
        dataset = workspace.trials / f"turn-{services.state.get('rounds', 0):06d}-{digest(trials.name)}.parquet"
        write = functools.partial(write_measurements, loop.measurements)
        services.runner.dataset_stage("dataset", write, dataset, detail=f"of {trials.name}")
        keep_newest(workspace.trials, _DATASETS, _DATASETS_KEPT)
        return loop

    def _starts(self, context: Context) -> Iterator[Advice]:
        """Each once. Where earlier advice is known, a link is not tried with none, which would cost a whole trial."""
        space, earlier = context.space, context.earlier
        tries_likely = Problem.FLAGS in self.plan.problems and any(setting.is_likely for setting in space.known)
        starts = [*map(space.within, earlier), *([space.likely()] if tries_likely else [])]
        starts += [] if earlier else [Advice()]
        return iter({label_of(advice): advice for advice in starts}.values())


def _measured_before(workspace: Workspace, unit: str) -> Mapping[str, Trial]:
    """A failure may have been the machine's, so it is tried again. A violation only counts as one that loses."""
    rows = read_measurements(sorted(workspace.trials.glob(_DATASETS)), unit)
    return {
        row.advice: Trial(
            Advice(), size=row.size, lack=row.lack, violation=Violation(row.violation) if row.violation else None
        )
        for row in rows
        if row.detail == Detail.SIZE and not row.failure
    }
