"""The turn of any problem of the register allocator."""

import dataclasses
import random
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from trimtab.collect.advisors import Explore, Greedy
from trimtab.collect.allocation import Plan
from trimtab.collect.episode import Episode, write_episodes
from trimtab.collect.functions import Allocation, Function
from trimtab.collect.job import Result
from trimtab.corpus.corpus import held_out
from trimtab.policy.encoder import Encoder
from trimtab.policy.policy import Policy, untrained
from trimtab.policy.quantiles import fit_edges
from trimtab.problems import ALLOCATION
from trimtab.search.ledger import share_trials
from trimtab.settings import Agent, Problem
from trimtab.stages import sampling
from trimtab.stages.follow import generate_job, restore, save_ledgers
from trimtab.stages.run import Run
from trimtab.stages.schedule import Stage
from trimtab.stages.turn import Turn

_ROUNDS = 25
"""A search round goes on for about this fraction of the turn, which keeps the run's graph short."""
_CLONED_MODULES, _CLONED_STEPS = 100, 40_000
_HEAVIEST_LESSON = 20


def untrained_on(problem: str, episodes: list[Episode], seed: int, encoder: Encoder | None = None) -> Policy:
    layout, features = ALLOCATION[problem], episodes[0].features
    edges = fit_edges((layout.rows(features, e.observations) for e in episodes if e.features == features), seed=seed)
    return dataclasses.replace(untrained(features, edges, seed, layout.OUTPUTS), encoder=encoder)


class AllocationTurn(Turn):
    TRAINING_SHARE = 0.15

    def __init__(self, run: Run, problem: str) -> None:
        super().__init__(run, problem)
        self._problems = [name for name in ALLOCATION if name == problem or name in run.allocations.problems]
        self._chance = random.Random(f"{run.settings.seed} {run.next_round}")
        self._round_seconds = run.left / _ROUNDS
        self._encoder = (
            Encoder.load(run.workspace.encoder) if run.settings.encoder and problem == Problem.EVICTION else None
        )
        self._policy_gain: float | None = None
        self._held = held_out([run.modules[name] for name in run.default])
        self._active: list[str] = []

    @property
    def agent(self) -> Agent:
        is_continuous = self.problem == Problem.PRIORITY
        return Agent.PPO if is_continuous and super().agent is Agent.DQN else super().agent

    @property
    def active(self) -> list[str]:
        return self._active

    @property
    def training(self) -> list[str]:
        return [name for name in self.active if name not in self._held]

    def _recording(self, plans: Mapping[str, Plan], to_beat: Mapping[str, float] | None = None) -> Allocation:
        return Allocation(plans, recorded=self.problem, encoder=self._encoder, to_beat=to_beat)

    def start(self) -> None:
        run, shelf = self.run, self.shelf
        if shelf.best_policy.exists():
            read = Policy.load(shelf.best_policy).encoder
            if (read and read.identity) != (self._encoder and self._encoder.identity):
                for folder in (shelf.lessons, shelf.episodes, shelf.best_policy.parent):
                    shutil.rmtree(folder, ignore_errors=True)  # all of it is about other features
        trained = [name for name in run.default if name not in self._held]
        cloned = [] if shelf.best_policy.exists() else self._chance.sample(trained, len(trained))[:_CLONED_MODULES]
        with run.round("start"):
            default = restore(run, list(run.default), self._problems, dict.fromkeys(cloned, self._recording({})))
        self._active = [name for name, ledger in run.ledgers.items() if ledger.steps(self.problem)]
        if self._active and not shelf.best_policy.exists():
            self._first_policy([default[name] for name in cloned if name in default])
        if not (self._active and shelf.best_policy.exists()):
            cause = "the budget ran out first" if run.left <= 0 else "the compiler asks no such question of this build"
            run.note(f"There was no turn for {self.problem}: {cause}.")
            self._active = []
            return
        self.policy, self.latest_policy = map(Policy.load, (shelf.best_policy, shelf.latest_policy))

    def _first_policy(self, defaults: list[Result]) -> None:
        """An untrained policy, and the default's episodes as its first lessons."""
        episodes = [f.episode for result in defaults for f in result.functions.values() if f.episode]
        episodes = episodes[: 1 + np.searchsorted(np.cumsum([len(e) for e in episodes]), _CLONED_STEPS)]
        if not episodes:  # only held-out modules ask
            self._held.clear()
            jobs = [generate_job(self.run, name, self._recording({self.problem: Plan()})) for name in self.active]
            results = self.run.collector.collect(
                "default episodes", jobs[:_CLONED_MODULES], until=self.run.until
            ).results
            episodes = [f.episode for result in results.values() for f in result.functions.values() if f.episode]
        if not episodes:
            return
        write_episodes(self.shelf.lessons / "default.parquet", [self._lesson(episode, 0) for episode in episodes])
        first = untrained_on(self.problem, episodes, self.run.settings.seed, self._encoder)
        for path in (self.shelf.first_policy, self.shelf.latest_policy, self.shelf.best_policy):
            first.save(path)

    def _lesson(self, episode: Episode, gain: float) -> Episode:
        """The steps that depart from the default share the gain between them."""
        departs = episode.extras["departs"]
        weight = 1 + departs * np.float32(min(gain / max(departs.sum(), 1), _HEAVIEST_LESSON))
        actions = ALLOCATION[self.problem].teach(episode.actions)
        return dataclasses.replace(episode, actions=actions, extras={"weight": weight})

    def pass_seconds(self) -> float:
        times = [self.run.ledgers[name].seconds for name in self.active]
        return max(sum(times) / self.run.collector.workers.size, *times)

    def can_search(self) -> bool:
        return self.run.left > min(self.run.ledgers[name].seconds for name in self.active) + 0.5

    def _take(self, name: str, functions: Mapping[str, Function], lessons: dict[tuple[str, str], Episode]) -> float:
        gains = self.run.ledgers[name].take(functions)
        for function, gain in gains.items():
            if name not in self._held and (episode := functions[function].episode):
                lessons[name, function] = self._lesson(episode, gain)
        return sum(gains.values())

    def search(self) -> bool:
        run, lessons = self.run, dict[tuple[str, str], Episode]()
        ledgers, ends = {name: run.ledgers[name] for name in self.active}, time.monotonic() + self._round_seconds
        with run.round(Stage.SEARCH) as this:
            this.gain, passes = 0.0, 0
            while not passes or (time.monotonic() < ends and self.can_search()):
                jobs = []
                for name in share_trials(ledgers, self.problem, self._chance):
                    plans = ledgers[name].trial(self._problems, self.problem, self._chance)
                    jobs.append(generate_job(run, name, self._recording(plans, ledgers[name].to_beat())))
                batch = run.collector.collect(f"search round {this.number}", jobs, until=run.until, listed=not passes)
                for job, result in batch.results.items():
                    gain = self._take(job.module.name, result.functions, lessons)
                    ledgers[job.module.name].tried(gain)
                    this.gain += gain
                passes += 1
            if lessons:
                write_episodes(self.shelf.lessons / f"round-{this.number:06d}.parquet", list(lessons.values()))
        return True

    def explore(self) -> list[Episode]:
        run, chance, policy, episodes = self.run, self._chance, self.latest_policy, []
        epsilon, jobs = sampling.epsilon(self.agent), []
        for name in sampling.draw_modules(self, chance):
            ledger = run.ledgers[name]
            advisors = {function: Explore(policy, chance.getrandbits(32), epsilon) for function in ledger.own}
            plans = ledger.plans(self._problems) | {self.problem: Plan(advisors)}
            asked = self._recording(plans, dict.fromkeys(ledger.own, float("inf")))
            jobs.append(generate_job(run, name, asked))
        with run.round(Stage.EXPLORE) as this:
            batch = run.collector.collect(f"collect round {this.number}", jobs, until=run.until, gated=True)
            this.gain = 0.0
            for name, result in batch.by_module().items():
                this.gain += sum(run.ledgers[name].take(result.functions).values())
                for function, made in result.functions.items():
                    if made.episode:
                        reward = sampling.reward(made.cost, run.ledgers[name].own[function].cost)
                        episodes.append(dataclasses.replace(made.episode, reward=reward))
            sampling.record(this, batch, episodes)
        return episodes

    def try_policy(self) -> None:
        with self.run.round(Stage.POLICY) as this:
            this.gain = 0.0
            if self._policy_gain is None and not self.policy.is_untrained:
                this.gain += self._try(self.policy, this.number)  # an earlier run's, on today's code
            this.gain += self._try(self.latest_policy, this.number)

    def _try(self, policy: Policy, number: int) -> float:
        """Returns what its episodes add to the best trajectories."""
        run, asked = self.run, Allocation({self.problem: Plan({}, Greedy(policy))})
        jobs = [generate_job(run, name, asked, whole_result=True) for name in self.active]
        results = run.collector.collect(f"policy round {number}", jobs, until=run.until).by_module()
        gain = sum(run.ledgers[name].gain(result.functions) for name, result in results.items())
        run.board.write(number, {f"{self.problem} policy": {"gain": gain}})
        if len(results) == len(jobs) and (self._policy_gain is None or gain > self._policy_gain):
            self.policy, self._policy_gain = policy, gain
            policy.save(self.shelf.best_policy)
            alone = {n: dataclasses.replace(r, episode=run.program.chosen[n].episode) for n, r in results.items()}
            run.allocation_policies[self.problem] = (policy, alone) if gain > 0 else None
        if self._problems != [self.problem]:  # these compiles have no trajectories for the other problems
            return 0.0
        return sum(sum(run.ledgers[name].take(result.functions).values()) for name, result in results.items())

    def lessons(self) -> tuple[Path, ...]:
        return tuple(sorted(self.shelf.lessons.glob("*.parquet")))

    def save(self) -> None:
        save_ledgers(self.run)
        self.run.workspace.save_state()
