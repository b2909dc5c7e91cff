"""The trials of the files that GCC builds into one component's programs."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

from trimtab.build.link import Rejected
from trimtab.build.link_options import Options
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Component
from trimtab.build.replica import Replica, ReplicaLink
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.builder import Builder
from trimtab.collect.built import trial_of
from trimtab.collect.collector import Collector
from trimtab.collect.replay_requests import ReplayComponent
from trimtab.collect.trial import Detail, Proposal, State, Trial
from trimtab.collect.unit_trials import UnitTrials
from trimtab.objects.function_costs import FunctionCost
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import can_be_named

_MOST_NAME_BYTES = 11_000
"""GCC hands all its options on in one variable of at most 128 KiB, and a trial names a function about ten times."""


def nameable_groups(costs: Mapping[str, FunctionCost], may_change: Callable[[str], bool] = bool) -> list[list[str]]:
    """As many functions as a command can name, those with the most bytes for their names first."""
    ours = (name for name in costs if may_change(name) and can_be_named(name))
    groups, room = [], _MOST_NAME_BYTES
    for name in sorted(ours, key=lambda name: -costs[name].size / len(name)):
        if (room := room - len(name) - 1) >= 0 and not name[0].isdigit():
            groups.append([name])
    return groups


@dataclasses.dataclass(frozen=True)
class GccFiles:
    component: Component
    options: Options
    may_change: Callable[[str], bool]
    """Whether a function may have advice of its own."""

    def recipe(self, advice: Advice) -> Recipe:
        return Recipe({self.component: self.options}, {self.component: advice})

    def with_groups(self, trial: Trial) -> Trial:
        return dataclasses.replace(trial, groups=nameable_groups(trial.functions, self.may_change))


class ReplayedTrials(UnitTrials):
    """With LTO, a trial of passes finds its objects in the cache, and only links."""

    def __init__(
        self, files: GccFiles, replica: Replica, links: Sequence[ReplicaLink], builder: Builder, collector: Collector
    ) -> None:
        expected_seconds = sum(one.step.seconds for one in files.component.compiles) / 2
        super().__init__(replica.name, replica.identity, collector, expected_seconds)
        self._files, self._replica, self._links, self._builder = files, replica, links, builder

    @property
    def seconds_with_the_same_flags(self) -> float:
        return self.seconds_of(Detail.FUNCTIONS) or self.seconds

    def _measure(self, proposal: Proposal, budget: Budget) -> list[Trial]:
        trials = self._collect(list(map(self._request, proposal.advice)), proposal.detail, budget)
        return list(map(self._files.with_groups, trials))

    def _request(self, advice: Advice) -> ReplayComponent:
        recipe = self._files.recipe(advice)
        rules = {one.step.output: rule for one, rule in self._builder.rule_maker.changed_rules(recipe).items()}
        candidate = self._builder.candidate(recipe)
        return ReplayComponent(self._replica, advice, links=self._links, rules=rules, candidate=candidate)


class TrialsInTree(UnitTrials):
    """Each is a real build, so they run one at a time."""

    def __init__(self, files: GccFiles, replica: Replica, builder: Builder, collector: Collector) -> None:
        super().__init__(replica.name, replica.identity, collector, builder.longest_seconds)
        self._files, self._builder = files, builder

    @property
    def width(self) -> int:
        return 1

    def _measure(self, proposal: Proposal, budget: Budget) -> list[Trial]:
        return [self._build(advice, budget) for advice in proposal.advice]

    def _build(self, advice: Advice, budget: Budget) -> Trial:
        try:
            built = self._builder.build(self._files.recipe(advice), budget)
        except OutOfTime:
            return Trial(advice, State.CUT)
        except Rejected as error:
            return Trial(advice, State.FAILED, failure=str(error))
        return self._files.with_groups(
            trial_of(advice, [built.programs[one] for one in self._files.component.programs])
        )
