"""Have the training process improve one problem's policy, while compiles go on."""

import concurrent.futures
from collections.abc import Sequence

from trimtab.data.problem_files import ProblemFiles
from trimtab.execution.budget import Budget
from trimtab.execution.pool import Stop
from trimtab.execution.shard import in_background
from trimtab.learning.session import Dataset, Training
from trimtab.optimizers.services import Services
from trimtab.runtime.errors import CompileError, UserError, WorkerBug
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import inlining

_LONGEST_WAIT = 14 * 86400


class Learner:
    def __init__(self, problem: str, services: Services, budget: Budget, seed: int) -> None:
        self._problem, self._services, self._budget, self._seed = problem, services, budget, seed
        self._stop = Stop()
        self._running: concurrent.futures.Future[None] | None = None
        self.latest_policy = Policy.load(ProblemFiles(services.folder, problem).latest_policy)
        self.seconds = 0.0

    @property
    def is_busy(self) -> bool:
        return bool(self._running and not self._running.done())

    @property
    def is_ready(self) -> bool:
        return not self.is_busy and not self._stop.is_set()

    def start(self, datasets: Sequence[Dataset], after_round: int) -> None:
        self._running = in_background(lambda: self._train(datasets, after_round))

    def wait(self) -> bool:
        """Until the training ends or the budget does. Says whether it was the training."""
        if self._running and concurrent.futures.wait([self._running], min(self._budget.left, _LONGEST_WAIT)).done:
            self._running.result()
        return not self.is_busy

    def stop(self) -> None:
        self._stop.set()
        if self._running:
            self._running.result()

    def _train(self, datasets: Sequence[Dataset], after_round: int) -> None:
        """A failure here costs only the new policy."""
        services, started = self._services, self._budget.clock()
        training = Training(services.folder, self._problem, tuple(datasets), self._seed + after_round)
        try:
            trained = services.runner.train(training, services.trainer, self._stop, f"after round {after_round}")
        except (CompileError, UserError, WorkerBug) as error:
            services.progress.note(f"Training failed ({error}). See {services.training_log}.")
            trained = None
        seconds = self._budget.clock() - started
        self.seconds += seconds
        if trained is None:
            self._stop.set()
            return
        for sentence in (*trained.damage, *trained.faults):
            services.progress.note(sentence)
        self.latest_policy = Policy.load(trained.policy)
        group = "loss" if self._problem == inlining.NAME else f"{self._problem} loss"
        services.board.write(after_round, {group: trained.losses, "training": {"seconds": seconds}})
