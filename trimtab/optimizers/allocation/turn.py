"""The turn of any problem of the register allocator."""

import dataclasses
import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from trimtab.build.corpus import held_out
from trimtab.data.episode import Episode, write_episodes
from trimtab.data.policies import untrained_for_allocation
from trimtab.execution.budget import Budget
from trimtab.execution.functions import Function, Recording
from trimtab.execution.requests import Compile, Request
from trimtab.optimizers import sampling
from trimtab.optimizers.allocation.search import UnitSearch, share_trials
from trimtab.optimizers.allocation.searches import Functions, Searches
from trimtab.optimizers.allocation.variants import switch_to_encoder
from trimtab.optimizers.learning_turn import LearningOptions, LearningTurn
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Played, TriedPolicy
from trimtab.optimizers.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Explore, Greedy
from trimtab.runtime.allocator import Plan
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import ALLOCATION
from trimtab.runtime.questions.priority import Priority
from trimtab.settings.choices import Agent

_ROUNDS = 25
"""A search round goes on for about this fraction of the turn, which keeps the run's graph short."""
_CLONED_UNITS, _CLONED_STEPS = 100, 40_000
_HEAVIEST_LESSON = 20


def _episodes(compiles: Iterable[Functions]) -> list[Episode]:
    return [function.episode for functions in compiles for function in functions.values() if function.episode]


class AllocationTurn(LearningTurn):
    TRAINING_SHARE = 0.15

    def __init__(
        self,
        problem: str,
        searches: Searches,
        services: Services,
        options: LearningOptions,
        budget: Budget,
        encoder: Encoder | None,
    ) -> None:
        if problem == Priority.NAME and options.agent is Agent.DQN:  # which needs a choice of actions
            options = dataclasses.replace(options, agent=Agent.PPO)
        if options.agent is Agent.ES:  # which is for inlining
            options = dataclasses.replace(options, agent=Agent.BC)
        super().__init__(problem, services, options, budget)
        self._searches, self._encoder = searches, encoder
        self._problems = [name for name in ALLOCATION if name == problem or name in searches.store.problems]
        self._chance = random.Random(f"{options.seed} {services.state.get('rounds', 0) + 1}")
        self._round_seconds = budget.left / _ROUNDS
        self._held_out = held_out(searches.units)
        self._active: dict[str, UnitSearch] = {}
        self._best_gain: float | None = None
        self.best: TriedPolicy | None = None

    @property
    def active(self) -> list[str]:
        return list(self._active)

    @property
    def training(self) -> list[str]:
        return [name for name in self._active if name not in self._held_out]

    def _recording(self, to_beat: Mapping[str, float] | None = None) -> Recording:
        return Recording(problem=self.problem, encoder=self._encoder, to_beat=to_beat)

    def _played(self, program: Program, gain: float | None = None) -> Played:
        return Played(program, sum(search.saved_bytes() for search in self._searches.on(program).values()), gain)

    def start(self, number: int, program: Program) -> Played:
        note, names = self.services.progress.note, [n for n in self._searches.units if not program[n].is_plain]
        switch_to_encoder(self.files, self._encoder, note)
        has_policy = self.files.has_policy(note)
        trained = [name for name in names if name not in self._held_out]
        cloned = [] if has_policy else self._chance.sample(trained, len(trained))[:_CLONED_UNITS]
        recordings = dict.fromkeys(cloned, self._recording())
        default = self._searches.open(program, names, self._problems, self.budget, recordings)
        self._active = {
            name: search for name, search in self._searches.on(program).items() if search.steps(self.problem)
        }
        if self._active and not has_policy:
            has_policy = self._make_first_policy(_episodes(default[name] for name in cloned if name in default))
        if self._active and has_policy:
            self.tried.add(Policy.load(self.files.best_policy).identity)
        else:
            cause = "the budget ran out first" if self.budget.left <= 0 else "the compiler asks no such question here"
            note(f"There was no turn for {self.problem}: {cause}.")
            self._active = {}
        return self._played(program)

    def _make_first_policy(self, episodes: list[Episode]) -> bool:
        """An untrained policy, and the default's episodes as its first lessons. Says whether there were any."""
        episodes = episodes[: 1 + np.searchsorted(np.cumsum([len(episode) for episode in episodes]), _CLONED_STEPS)]
        if not episodes:  # only held-out units ask
            self._held_out.clear()
            plans, searches = {self.problem: Plan()}, list(self._active.values())[:_CLONED_UNITS]
            requests = [self._searches.request(search, plans, self._recording()) for search in searches]
            episodes = _episodes(self._searches.collect("default episodes", requests, self.budget).answers.values())
        if episodes:
            write_episodes(self.files.lessons / "default.parquet", [self._lesson(episode, 0) for episode in episodes])
            self.files.start_from(untrained_for_allocation(self.problem, episodes, self.options.seed, self._encoder))
        return bool(episodes)

    def _lesson(self, episode: Episode, gain: float) -> Episode:
        """The steps that depart from the default share the gain between them."""
        departs = episode.extras["departs"]
        weight = 1 + departs * np.float32(min(gain / max(departs.sum(), 1), _HEAVIEST_LESSON))
        actions = ALLOCATION[self.problem].teach(episode.actions)
        return dataclasses.replace(episode, actions=actions, extras={"weight": weight})

    def pass_seconds(self) -> float:
        times = [search.seconds for search in self._active.values()]
        return max(sum(times) / self.services.collector.workers.size, *times)

    def can_search(self) -> bool:
        return self.budget.left > min(search.seconds for search in self._active.values()) + 0.5

    def search(self, number: int, program: Program) -> Played:
        lessons, total_gain, is_first = dict[tuple[str, str], Episode](), 0.0, True
        ends = self.budget.clock() + self._round_seconds
        while is_first or (self.budget.clock() < ends and self.can_search()):
            requests = []
            for search in map(self._active.__getitem__, share_trials(self._active, self.problem, self._chance)):
                plans = search.trial(self._problems, self.problem, self._chance)
                requests.append(self._searches.request(search, plans, self._recording(search.to_beat())))
            collect = self.services.collector.collect
            batch = collect(f"search round {number}", requests, self.budget, listed=is_first, expendable=True)
            for request, functions in batch.answers.items():
                name = request.unit.name
                gains = self._active[name].take(functions)
                self._active[name].tried(sum(gains.values()))
                total_gain += sum(gains.values())
                for function, gain in gains.items():
                    if name not in self._held_out and (episode := functions[function].episode):
                        lessons[name, function] = self._lesson(episode, gain)
            is_first = False
        if lessons:
            write_episodes(self.files.lessons / f"round-{number:06d}.parquet", list(lessons.values()))
        return self._played(program, total_gain)

    def _rewarded(self, answers: Mapping[Request[dict[str, Function]], Functions]) -> Iterator[Episode]:
        for request, functions in answers.items():
            own = self._active[request.unit.name].own
            for name, function in functions.items():
                if function.episode:
                    yield dataclasses.replace(function.episode, reward=sampling.reward(function.cost, own[name].cost))

    def _write_shard(self, shard: str, answers: Mapping[Request[dict[str, Function]], Functions]) -> dict[str, Path]:
        if not (episodes := list(self._rewarded(answers))):
            return {}
        write_episodes(self.services.scratch / f"{shard}.parquet", episodes)
        return {sampling.EPISODES: self.services.scratch / f"{shard}.parquet"}

    def explore(self, number: int, program: Program) -> Played:
        collector, chance, policy = self.services.collector, self._chance, self.learner.latest_policy
        epsilon, requests = sampling.epsilon(self.options.agent), []
        for search in map(self._active.__getitem__, sampling.draw_units(self.training, collector, self.budget, chance)):
            advisors = {function: Explore(policy, chance.getrandbits(32), epsilon) for function in search.own}
            plans = search.plans(self._problems) | {self.problem: Plan(advisors)}
            requests.append(self._searches.request(search, plans, self._recording(dict.fromkeys(search.own, math.inf))))
        name = f"explore round {number}"
        batch = collector.collect(name, requests, self.budget, gated=True, expendable=True, sink=self._write_shard)
        self.keep_episodes(number, batch)
        rewards = sampling.reward_facts([episode.reward for episode in self._rewarded(batch.answers)])
        played = self._played(program, self._take(batch.by_unit()))
        return dataclasses.replace(played, rewards=rewards, gate=sampling.gate_facts(batch))

    def _take(self, compiles: Mapping[str, Functions]) -> float:
        return sum(sum(self._active[name].take(functions).values()) for name, functions in compiles.items())

    def try_policy(self, number: int, program: Program, policy: Policy) -> Played:
        earlier = Policy.load(self.files.best_policy)
        is_unmeasured = self._best_gain is None and not earlier.is_untrained  # an earlier run's, on today's code
        gain = sum(self._try(number, program, one) for one in ([earlier, policy] if is_unmeasured else [policy]))
        return self._played(program, gain)

    def _try(self, number: int, program: Program, policy: Policy) -> float:
        """Returns what its episodes add to the best trajectories."""
        plans = {self.problem: Plan({}, Greedy(policy))}
        requests = [
            Compile(
                s.unit,
                Advice(s.flags, allocation=plans, generation=s.generation),
                False,
                self._searches.recording(s.unit, Recording()),
            )
            for s in self._active.values()
        ]
        batch = self.services.collector.collect(f"policy round {number}", requests, self.budget, expendable=True)
        compiles = {name: compiled for name, compiled in batch.by_unit().items() if not compiled.breach}
        gain = sum(self._active[name].gain(compiled.functions) for name, compiled in compiles.items())
        self.services.board.write(number, {f"{self.problem} policy": {"gain": gain}})
        if len(batch.answers) == len(requests) and (self._best_gain is None or gain > self._best_gain):
            policy.save(self.files.best_policy)
            on_inlining = {name: dataclasses.replace(c, episode=program[name].episode) for name, c in compiles.items()}
            alone = program.with_compiles(on_inlining)
            wins = gain > 0 and alone.size <= program.size
            self.best, self._best_gain = TriedPolicy(self.problem, policy, alone if wins else None), gain
        if self._problems != [self.problem]:  # these compiles have no trajectories for the other problems
            return 0.0
        return self._take({name: compiled.functions for name, compiled in compiles.items()})

    def lessons(self, program: Program) -> Sequence[Path]:
        return self.files.lesson_files()

    def save(self, program: Program) -> None:
        self._searches.store_best(program)
        self._searches.store.save()
