"""Inlining's turn: the search, sampled episodes for the agent, and trials of each newly trained policy."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path

from trimtab.build.corpus import held_out
from trimtab.build.units import Unit
from trimtab.data.best import BestTrajectories
from trimtab.data.episode import write_episodes
from trimtab.data.policies import untrained_for_inlining
from trimtab.execution.budget import Budget
from trimtab.execution.compiled import Compiled
from trimtab.execution.requests import Compile, Request
from trimtab.learning.evolution import Evolution
from trimtab.learning.session import Dataset
from trimtab.optimizers import sampling
from trimtab.optimizers.inlining import lessons
from trimtab.optimizers.inlining.credit import rewarded_by_decision
from trimtab.optimizers.inlining.evolving import evolve
from trimtab.optimizers.inlining.search import DecisionSearch, affordable_units
from trimtab.optimizers.inlining.store import InliningStore
from trimtab.optimizers.learning_turn import LearningOptions, LearningTurn
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Baseline, Played, TriedPolicy
from trimtab.optimizers.schedule import Kind
from trimtab.optimizers.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Explore, Greedy
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import IDENTIFIER, NAME
from trimtab.settings.choices import Agent

_CLONING_STEPS = 300
_BASELINE_MEMORY = 0.8
_BEST = "best"


def want_policy_compiles(services: Services, units: Mapping[str, Unit]) -> None:
    labels = services.state.get("policy", dict[str, str]())
    services.cache.want("inlining policy", ((unit, labels[unit.key]) for unit in units.values() if unit.key in labels))


class InliningTurn(LearningTurn):
    """In the saved state it has, by unit, `policy`, the label of the best policy's compile, and `baselines`, the
    moving average of sampled episodes' costs."""

    TRAINING_SHARE = 0.3

    def __init__(
        self,
        baseline: Baseline,
        services: Services,
        options: LearningOptions,
        budget: Budget,
        store: InliningStore,
        first_policy: Policy | None,
    ) -> None:
        super().__init__(NAME, services, options, budget)
        self._default, self._store, self._first_policy = baseline.default, store, first_policy
        self._units = {name: unit for name, unit in baseline.clang_units.items() if len(self._default[name].episode)}
        self._held_out = held_out(self._units)
        self._search = DecisionSearch(self._units, services, options.seed, budget)
        self._best: tuple[Policy, Mapping[str, Compiled]] | None = None
        """The policy that has done best alone, and its compiles."""
        self._evolution: Evolution | None = None

    @property
    def active(self) -> list[str]:
        return [name for name in self._units if name not in self.services.collector.set_aside]

    @property
    def training(self) -> list[str]:
        return [name for name in self.active if name not in self._held_out]

    def tried_policies(self) -> list[TriedPolicy]:
        if not self._best or not self._best[1].keys() >= set(self.active):
            return []
        return [TriedPolicy(NAME, self._best[0], self._default.with_compiles(self._best[1]))]

    def _request(self, name: str, advisor: Advisor) -> Compile:
        return Compile(self._units[name], Advice(self._default[name].flags, advisor))

    def start(self, number: int, program: Program) -> Played:
        if not self.active:
            return Played(program)
        services, traces = self.services, [self._default[name].episode for name in self.training]
        labels = services.state.get("policy", dict[str, str]())
        if not self.files.has_policy(services.progress.note):
            self.files.start_from(self._first_policy or untrained_for_inlining(traces, self.options.seed))
        policy = Policy.load(self.files.best_policy)
        if policy.is_untrained:
            write_episodes(services.scratch / "default.parquet", traces)
            self.learner.start([Dataset(Agent.BC, (services.scratch / "default.parquet",), _CLONING_STEPS)], number - 1)
            self.learner.wait()
            policy, labels = self.learner.latest_policy, {}
        if services.state.get("policy_identity", policy.identity) != policy.identity:
            labels = {}
        wanted = [(labels.get(self._units[name].key), self._request(name, Greedy(policy))) for name in self.active]
        compiles = dict(services.obtain("policy", wanted, self.budget))
        outdated = [self._request(n, Greedy(policy)) for n, c in compiles.items() if self._has_other_flags(n, c)]
        compiles |= services.collector.collect("policy", outdated, self.budget).by_unit()
        compiles = {name: compiled for name, compiled in compiles.items() if not self._has_other_flags(name, compiled)}
        self._adopt(policy, compiles)
        self.tried.add(policy.identity)
        return Played(program.improved_by(compiles))

    def _has_other_flags(self, name: str, compiled: Compiled) -> bool:
        return compiled.flags != self._default[name].flags and not compiled.breach

    def _adopt(self, policy: Policy, compiles: Mapping[str, Compiled]) -> None:
        for name, compiled in compiles.items():
            self.services.cache.store(self._units[name], compiled)
        self._best = policy, compiles
        policy.save(self.files.best_policy)
        labels = {self._units[name].key: compiled.label for name, compiled in compiles.items()}
        self.services.state.put(policy=labels, policy_identity=policy.identity)
        want_policy_compiles(self.services, self._units)

    def pass_seconds(self) -> float:
        return self.services.collector.wall_seconds(self.active)

    def _affordable(self) -> list[str]:
        chance = random.Random(f"{self.options.seed} {len(self.schedule.rounds)}")
        is_first = not self.schedule.of(Kind.SEARCH)
        return affordable_units(self.active, self.services.collector, self.budget.left, chance, is_first=is_first)

    def can_search(self) -> bool:
        return bool(self._affordable())

    def search(self, number: int, program: Program) -> Played:
        assert self._best
        names = self._affordable() or self.active
        found = self._search.round(number, program, names, ranking=self.learner.latest_policy, fallback=self._best[0])
        if taught := lessons.from_effects(found.gains, program, set(self.training)):
            write_episodes(self.files.lessons / f"round-{number:06d}.parquet", taught)
        self.has_moves = found.had_moves or len(names) < len(self.active)
        return Played(found.program)

    def explore(self, number: int, program: Program) -> Played:
        return self._evolve(number, program) if self.options.agent is Agent.ES else self._sample(number, program)

    def _evolve(self, number: int, program: Program) -> Played:
        """It starts afresh from any policy that cloning has made the best."""
        assert self._best
        if not (self._evolution and self._best[0].identity in self._evolution.lineage):
            self._evolution = Evolution(self._best[0], [self._default[name].episode for name in self.training])
        units, chance = (
            {name: self._units[name] for name in self.training},
            random.Random(f"{self.options.seed} {number}"),
        )
        return evolve(self._evolution, units, program, self.services.collector, self.budget, number, chance)

    def untried_policy(self) -> Policy | None:
        if self._evolution and self._evolution.policy.identity not in self.tried:
            return self._evolution.policy
        return super().untried_policy()

    def _sample(self, number: int, program: Program) -> Played:
        """Sample one episode a unit. Each shard writes its episodes, and its best trajectories for the merge."""
        assert self._best
        services, policy, by_policy = self.services, self.learner.latest_policy, self._best[1]
        chance, epsilon = random.Random(f"{self.options.seed} {number}"), sampling.epsilon(self.options.agent)
        names = sampling.draw_units(self.training, services.collector, self.budget, chance)
        requests = [self._request(name, Explore(policy, chance.getrandbits(32), epsilon)) for name in names]
        reference = self._default.with_compiles(by_policy)
        stored = services.state.get("baselines", dict[str, float]())
        averages = {unit.key: stored[unit.key] for unit in self._units.values() if unit.key in stored}
        usual_cost = {name: averages.get(self._units[name].key) or program.cost_of(reference[name]) for name in names}

        def write_shard(shard: str, answers: Mapping[Request[Compiled], Compiled]) -> dict[str, Path]:
            sampled = {request.unit.name: compiled for request, compiled in answers.items() if not compiled.breach}
            files = {
                sampling.EPISODES: services.scratch / f"{shard}.parquet",
                _BEST: services.scratch / f"{shard}.json",
            }
            if sampled:
                write_episodes(files[sampling.EPISODES], list(rewarded_by_decision(sampled, reference).values()))
                self._store.scored(sampled, program).save(files[_BEST])
            return files if sampled else {}

        batch = services.collector.collect(
            f"explore round {number}", requests, self.budget, gated=True, sink=write_shard
        )
        sampled = {name: compiled for name, compiled in batch.by_unit().items() if not compiled.breach}
        for name, compiled in sampled.items():
            average = _BASELINE_MEMORY * usual_cost[name] + (1 - _BASELINE_MEMORY) * program.cost_of(compiled)
            averages[self._units[name].key] = average
        services.state.put(baselines=averages)
        self.keep_episodes(number, batch)
        rewards = sampling.reward_facts(
            [sampling.reward(program.cost_of(one), usual_cost[n]) for n, one in sampled.items()]
        )
        improved = self._merge_best(number, program, sampled, [files[_BEST] for files in batch.files if files])
        return Played(improved, rewards=rewards, gate=sampling.gate_facts(batch))

    def _merge_best(
        self, number: int, program: Program, sampled: Mapping[str, Compiled], shards: list[Path]
    ) -> Program:
        """Merge the shards' stores with the workspace's, and offer the program the episodes that won there."""
        services = self.services
        merged_file = services.runner.merge_best([self.files.best, *shards], services.scratch / "merged.json")
        before, merged = map(BestTrajectories.load, (self.files.best, merged_file))
        keys = {name: self._units[name].key for name in sampled}
        winners = (name for name, key in keys.items() if merged.get(key, IDENTIFIER) != before.get(key, IDENTIFIER))
        traced = [Compile(self._units[name], sampled[name].inlining_advice()) for name in winners]
        return program.improved_by(services.collector.collect(f"keep round {number}", traced, self.budget).by_unit())

    def try_policy(self, number: int, program: Program, policy: Policy) -> Played:
        assert self._best
        requests = [self._request(name, Greedy(policy)) for name in self.active]
        batch = self.services.collector.collect(f"policy round {number}", requests, self.budget)
        compiles = batch.by_unit()
        new, old = (self._default.with_compiles(alone).size for alone in (compiles, self._best[1]))
        if not batch.cut and new < old:
            self._adopt(policy, compiles)
        self.services.board.write(number, {"policy": {"estimated_bytes": new}})
        return Played(program.improved_by(compiles))

    def lessons(self, program: Program) -> Sequence[Path]:
        if taught := lessons.from_best(program, self.training):
            write_episodes(self.files.lessons / "best.parquet", taught)
        return self.files.lesson_files()

    def save(self, program: Program) -> None:
        self._store.save(program)
