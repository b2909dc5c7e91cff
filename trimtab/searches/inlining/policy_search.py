"""Inline as a policy would: each newly trained one in turn, and with chance mixed in for its agent to learn from."""

import random
from collections.abc import Mapping

from trimtab.collect.compiled import Compiled
from trimtab.collect.program import Program
from trimtab.collect.trial import Detail, Proposal, Trial
from trimtab.learning.evolution import Evolution
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Explore, Greedy
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import NAME
from trimtab.searches import sampling
from trimtab.searches.inlining.credit import rewarded_by_decision
from trimtab.searches.inlining.evolving import evolve
from trimtab.searches.policies import EXPLORE, PATIENCE, POLICY, Policies, TriedPolicy
from trimtab.searches.search import Asking, Context, Play, Search, Steps
from trimtab.settings.choices import Agent


class PolicySearch(Search):
    """Its compiles have the published flags, as new code would."""

    NAME = NAME

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._policies, self._chance = context.policies.get(NAME, Policies()), random.Random(context.seed)
        self._evolution: Evolution | None = None

    @property
    def has_ideas(self) -> bool:
        return bool(self.context.default and self._policies.best and self._working)

    @property
    def _default(self) -> Program:
        assert self.context.default
        return self.context.default

    @property
    def _working(self) -> list[str]:
        return self.context.parts.working(self.space.inlined_parts)

    @property
    def _training(self) -> list[str]:
        return [name for name in self._working if name not in self.space.held_out]

    def _compile(self, advisors: Mapping[str, Advisor], *, is_sample: bool = False) -> Asking[Mapping[str, Compiled]]:
        by_part = {name: Advice(self._default[name].flags, advisor) for name, advisor in advisors.items()}
        trials = yield Proposal([Advice(by_part=by_part)] if by_part else [], Detail.WHOLE, is_sample=is_sample)
        return trials[0].made if trials else {}

    def begin(self, best: Trial) -> Steps:
        policy, known = self._policies.best, self._policies.compiles
        assert policy
        made = yield from self._compile({name: Greedy(policy) for name in self._working if name not in known})
        self._adopt(policy, {**known, **made})
        self._policies.measured.add(policy.identity)
        return best.improved_by({name: one for name, one in self._policies.compiles.items() if name in self._working})

    def _adopt(self, policy: Policy, compiles: Mapping[str, Compiled]) -> None:
        policies, is_whole = self._policies, compiles.keys() >= set(self._working)
        policies.best, policies.compiles = policy, compiles
        policies.tried = TriedPolicy(policy, self._default.with_compiles(compiles)) if is_whole else None

    def _untried(self) -> Policy | None:
        if self._evolution and self._evolution.policy.identity not in self._policies.measured:
            return self._evolution.policy
        return self._policies.untried()

    def plays(self, room: float) -> list[Play]:
        explore = self._evolve if self._policies.agent is Agent.ES else self._sample
        plays = [Play(NAME, EXPLORE, explore, PATIENCE)] if self._training and self._policies.can_explore(room) else []
        return plays + (
            [Play(NAME, POLICY, self.round, PATIENCE)] if self._untried() and Policies.can_try(room) else []
        )

    def round(self, best: Trial, room: float) -> Steps:
        """The newest policy becomes the best one if it does better alone."""
        policy = self._untried()
        assert policy
        self._policies.measured.add(policy.identity)
        compiles = yield from self._compile(dict.fromkeys(self._working, Greedy(policy)))
        new, old = (self._default.with_compiles(alone).size for alone in (compiles, self._policies.compiles))
        if new < old and compiles.keys() >= set(self._working):
            self._adopt(policy, compiles)
        self.facts.scalars[POLICY] = {"estimated_bytes": new}
        return best.improved_by(compiles)

    def _sample(self, best: Trial, room: float) -> Steps:
        """One episode of each part that is drawn."""
        policies, policy = self._policies, self._policies.latest
        assert policy
        names = sampling.draw_parts(self._training, self.context.parts, room, self._chance)
        advisors = {
            name: Explore(policy, self._chance.getrandbits(32), sampling.epsilon(policies.agent)) for name in names
        }
        made = yield from self._compile(advisors, is_sample=True)
        sampled = {name: compiled for name, compiled in made.items() if not compiled.breach}
        reference, cost_of = self._default.with_compiles(policies.compiles), best.parts.cost_of
        policies.episodes += rewarded_by_decision(sampled, reference).values()
        rewards = [sampling.reward(cost_of(one), cost_of(reference[name])) for name, one in sampled.items()]
        self.facts.rewards = sampling.reward_facts(rewards)
        return best.improved_by(sampled)

    def _evolve(self, best: Trial, room: float) -> Steps:
        """It starts afresh from any policy that cloning has made the best."""
        policy = self._policies.best
        assert policy
        if not (self._evolution and policy.identity in self._evolution.lineage):
            self._evolution = Evolution(policy, [self._default[name].episode for name in self._training])
        names = sampling.draw_parts(self._training, self.context.parts, room, self._chance)
        winners, rewards = yield from evolve(self._evolution, names, best.parts, self._chance.getrandbits(32))
        self.facts.rewards = sampling.reward_facts(rewards)
        return best.improved_by(winners)
