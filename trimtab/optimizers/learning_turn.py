"""The turn of a problem that has a policy: which round comes next, and when to train."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from trimtab.data.problem_files import ProblemFiles, keep_newest
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Batch
from trimtab.learning.session import Dataset
from trimtab.optimizers.learner import Learner
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Played, Turn
from trimtab.optimizers.sampling import EPISODES
from trimtab.optimizers.schedule import PATIENCE, Kind, PastRound, Schedule
from trimtab.optimizers.services import Services
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.choices import Agent

START = "start"
_LESSON_ROUNDS_KEPT, _EPISODE_ROUNDS_KEPT = 60, 10
_LESSON_STEPS, EPISODE_STEPS = 600, 30


@dataclasses.dataclass(frozen=True)
class LearningOptions:
    agent: Agent = Agent.PPO
    seed: int = 0
    rounds: int | None = None


class LearningTurn(Turn):
    TRAINING_SHARE: ClassVar[float]
    """Of the wall time, during which the trainer works beside the compiles."""

    def __init__(self, problem: str, services: Services, options: LearningOptions, budget: Budget) -> None:
        self.problem, self.services, self.options, self.budget = problem, services, options, budget
        self.files, self.schedule = ProblemFiles(services.folder, problem), Schedule(PATIENCE)
        self._learner: Learner | None = None
        self._started, self._last_round = budget.clock(), 0
        self._rounds_left = options.rounds or math.inf
        self.tried: set[str] = set()
        """The policies that have compiled everything."""
        self.has_moves = True
        self._episodes: Path | None = None
        """Collected, and not yet trained on."""

    @property
    @abc.abstractmethod
    def active(self) -> list[str]:
        """The units that ask this problem's questions and have not been set aside."""

    @property
    @abc.abstractmethod
    def training(self) -> list[str]:
        """Those of them that are not held out."""

    @abc.abstractmethod
    def start(self, number: int, program: Program) -> Played:
        """See that there is a policy, and take up where the last run stopped."""

    @abc.abstractmethod
    def pass_seconds(self) -> float:
        """About how long it takes to compile each active unit once."""

    @abc.abstractmethod
    def can_search(self) -> bool: ...

    @abc.abstractmethod
    def search(self, number: int, program: Program) -> Played:
        """Vary the best trajectories. Clears `has_moves` if there was nothing left to try."""

    @abc.abstractmethod
    def explore(self, number: int, program: Program) -> Played:
        """Sample the latest policy behind the gate, and hand the batch to `keep_episodes`."""

    @abc.abstractmethod
    def try_policy(self, number: int, program: Program, policy: Policy) -> Played:
        """Compile everything with a policy, which becomes the best one if it does better."""

    @abc.abstractmethod
    def lessons(self, program: Program) -> Sequence[Path]:
        """The files to clone from."""

    @abc.abstractmethod
    def save(self, program: Program) -> None: ...

    @property
    def learner(self) -> Learner:
        """There is one once `start` has left a policy in the workspace."""
        self._learner = self._learner or Learner(self.problem, self.services, self.budget, self.options.seed)
        return self._learner

    def untried_policy(self) -> Policy | None:
        """The next to compile everything with."""
        latest = self.learner.latest_policy
        return None if latest.identity in self.tried else latest

    def keep_episodes(self, number: int, batch: Batch[Any]) -> None:
        if shards := [files[EPISODES] for files in batch.files if EPISODES in files]:
            dataset = self.files.episodes / f"round-{number:06d}.parquet"
            self._episodes = self.services.runner.join_episodes(shards, dataset)
            keep_newest(self.files.episodes, "round-*.parquet", _EPISODE_ROUNDS_KEPT)

    def next_round(self, program: Program) -> str | None:
        if not self.schedule.rounds:
            return START
        if self.active and self._rounds_left:
            self._train_if_due(program)
            was_training = self.learner.is_busy
            kind = self.schedule.choose(self._possible())
            if kind is None and was_training and self.learner.wait():
                kind = self.schedule.choose(self._possible())
            if kind:
                return kind
        if self._learner:
            self._learner.wait()  # the next run tries what this training gives
            self._learner.stop()
        return None

    def play(self, kind: str, number: int, program: Program) -> Played:
        started = self.budget.clock()
        if kind == START:
            played = self.start(number, program)
        elif kind == Kind.POLICY:
            policy = self.untried_policy()
            assert policy
            self.tried.add(policy.identity)
            played = self.try_policy(number, program, policy)
        else:
            played = self.search(number, program) if kind == Kind.SEARCH else self.explore(number, program)
        self.save(played.program)
        saved = program.size - played.program.size
        earned = saved if played.gain is None else played.gain
        self.schedule.rounds.append(PastRound(kind, self.budget.clock() - started, earned))
        self.has_moves |= saved > 0
        self._last_round = number
        self._rounds_left -= kind != START
        return played

    def _possible(self) -> set[Kind]:
        one_pass, left, policy, possible = self.pass_seconds(), self.budget.left, self.learner.latest_policy, set()
        if self.has_moves and self.can_search():
            possible.add(Kind.SEARCH)
        # An agent learns from episodes of its current weights, and needs time to train and be tried.
        can_train = self.learner.is_ready and left > 3 * one_pass + 10
        if can_train and self.options.agent is not Agent.BC and self.training and not policy.is_untrained:
            possible.add(Kind.EXPLORE)
        if self.untried_policy() and left > 1.3 * one_pass:
            possible.add(Kind.POLICY)
        return possible

    def _train_if_due(self, program: Program) -> None:
        """The agent's update on new episodes, if there are any, and then cloning of all the lessons."""
        if not self.learner.is_ready:
            return
        keep_newest(self.files.lessons, "round-*.parquet", _LESSON_ROUNDS_KEPT)
        has_share = self.learner.seconds <= self.TRAINING_SHARE * (self.budget.clock() - self._started)
        # The agent's first episodes are collected before the trainer gets busy, or a short run would have none.
        agent_waits = Kind.EXPLORE in self._possible() and not self.schedule.of(Kind.EXPLORE)
        has_searched = self.schedule.rounds[-1].kind == Kind.SEARCH
        if not (self._episodes or (has_searched and has_share and not agent_waits)):
            return
        datasets = [Dataset(self.options.agent, (self._episodes,), EPISODE_STEPS)] if self._episodes else []
        if lessons := self.lessons(program):
            datasets.append(Dataset(Agent.BC, tuple(lessons), _LESSON_STEPS))
        self._episodes = None
        if datasets:
            self.learner.start(datasets, self._last_round)
