"""Store what the searches leave for each problem's policy, and have it trained while their trials go on."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from trimtab.collect.budget import Budget
from trimtab.collect.episode import Episode
from trimtab.learning.policies import untrained_for_inlining
from trimtab.learning.session import Dataset, Trained, Training
from trimtab.pipeline.background_training import BackgroundTraining
from trimtab.pipeline.services import Services
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.policies import Policies
from trimtab.settings.choices import Agent, Problem
from trimtab.workspace.policy_variants import switch_to_encoder
from trimtab.workspace.problem_files import ProblemFiles, keep_newest

_LESSON_ROUNDS_KEPT, _EPISODE_ROUNDS_KEPT = 60, 10
_CLONING_STEPS, _LESSON_STEPS, EPISODE_STEPS = 300, 600, 30
_INLINING_SHARE, _ALLOCATION_SHARE = 0.3, 0.15
"""Of the wall time, during which the trainer works beside the trials."""
_FEWEST_DECISIONS = 500
"""Fewer are not worth loading TensorFlow for when a run ends. They wait for a later one."""


@dataclasses.dataclass(frozen=True)
class LearningOptions:
    agent: Agent = Agent.BC
    seed: int = 0
    first_policy: Policy | None = None
    """Inlining's, in a new workspace."""
    encoder: Encoder | None = None
    has_model: bool = True


def _agent_for(problem: str, agent: Agent) -> Agent:
    """DQN needs a choice of actions, and ES is for inlining."""
    if problem == Problem.PRIORITY and agent is Agent.DQN:
        return Agent.PPO
    return Agent.BC if problem != Problem.INLINING and agent is Agent.ES else agent


class Learner:
    def __init__(self, problem: str, options: LearningOptions, services: Services) -> None:
        self._problem, self._services, self._seed = problem, services, options.seed
        self.files = ProblemFiles(services.folder, problem)
        self.policies = Policies(_agent_for(problem, options.agent))
        if problem == Problem.EVICTION:
            self.policies.encoder = options.encoder
            switch_to_encoder(self.files, options.encoder, services.progress.note)
        if not self.files.has_policy(services.progress.note) and problem == Problem.INLINING and options.first_policy:
            self.files.start_from(options.first_policy)
        if self.files.best_policy.exists():
            self.policies.best, self.policies.latest = map(
                Policy.load, (self.files.best_policy, self.files.latest_policy)
            )
        self.best_lessons: Callable[[], Sequence[Episode]] = list
        """Gives the decisions of the best trajectories."""
        self._stored_best, self._round = self.policies.best, 0
        self._episodes: Path | None = None
        self.training = BackgroundTraining(services)
        self._new_decisions, self._began = 0, time.monotonic()

    def clone(self, episodes: Sequence[Episode], budget: Budget) -> None:
        """See that there is a trained inlining policy. These are the compiler's own decisions."""
        policies = self.policies
        if not policies.best:
            policies.best = policies.latest = untrained_for_inlining(episodes, self._seed)
            self.store(0)
        if policies.best.is_untrained:
            default = self._services.runner.write_episodes(episodes, self._services.scratch / "default.parquet")
            self._start([Dataset(Agent.BC, (default,), _CLONING_STEPS)])
            self.training.wait(budget)
            policies.best = policies.latest

    def store(self, number: int) -> None:
        """After the round with this number."""
        policies, files, write, self._round = self.policies, self.files, self._services.runner.write_episodes, number
        if policies.best and policies.best is not self._stored_best:
            policies.best.save(files.best_policy) if self._stored_best else files.start_from(policies.best)
            self._stored_best = policies.best
        if policies.first_lessons:
            write(policies.first_lessons, files.lessons / "default.parquet")
        if policies.lessons:
            write(policies.lessons, files.lessons / f"round-{number:06d}.parquet")
            self._new_decisions += sum(map(len, policies.lessons))
        if policies.episodes:
            self._episodes = write(policies.episodes, files.episodes / f"round-{number:06d}.parquet")
        if not self.training.is_busy:  # or it may be reading them
            keep_newest(files.lessons, "round-*.parquet", _LESSON_ROUNDS_KEPT)
            keep_newest(files.episodes, "round-*.parquet", _EPISODE_ROUNDS_KEPT)
        policies.first_lessons, policies.lessons, policies.episodes = [], [], []

    def train_if_due(self, *, may_clone: bool) -> None:
        """The agent's update on new episodes, if there are any, and then cloning of all the lessons."""
        share = _INLINING_SHARE if self._problem == Problem.INLINING else _ALLOCATION_SHARE
        has_share = self.training.seconds <= share * (time.monotonic() - self._began)
        if self.training.is_ready and (self._episodes or (may_clone and has_share)):
            self._train_on_all()

    def train_on_the_rest(self) -> None:
        if self.training.is_ready and self._new_decisions >= _FEWEST_DECISIONS:
            self._train_on_all()

    def _train_on_all(self) -> None:
        datasets = [Dataset(self.policies.agent, (self._episodes,), EPISODE_STEPS)] if self._episodes else []
        if taught := self.best_lessons():
            self._services.runner.write_episodes(taught, self.files.lessons / "best.parquet")
        if lessons := self.files.lesson_files():
            datasets.append(Dataset(Agent.BC, lessons, _LESSON_STEPS))
        self._episodes, self._new_decisions = None, 0
        if datasets:
            self._start(datasets)

    def _start(self, datasets: Sequence[Dataset]) -> None:
        services, after_round = self._services, self._round

        def take(trained: Trained, seconds: float) -> None:
            self.policies.latest = Policy.load(trained.policy)
            group = "loss" if self._problem == Problem.INLINING else f"{self._problem} loss"
            services.board.write(after_round, {group: trained.losses, "training": {"seconds": seconds}})

        training = Training(services.folder, self._problem, tuple(datasets), self._seed + after_round)
        self.training.start(training, f"after round {after_round}", take)
