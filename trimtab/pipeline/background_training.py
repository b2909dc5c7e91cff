"""Train one network beside the trials, in the trainer's process."""

import concurrent.futures
import time
from collections.abc import Callable

from trimtab.collect.budget import Budget
from trimtab.collect.pool import Stop
from trimtab.collect.shard import in_background
from trimtab.errors import CompileError, UserError, WorkerBug
from trimtab.learning.session import AnyTraining, Trained
from trimtab.pipeline.services import Services

_LONGEST_WAIT = 14 * 86400


class BackgroundTraining:
    def __init__(self, services: Services) -> None:
        self._services, self._stop = services, Stop()
        self._running: concurrent.futures.Future[None] | None = None
        self.seconds = 0.0
        """Of all its trainings."""

    @property
    def is_busy(self) -> bool:
        return bool(self._running and not self._running.done())

    @property
    def is_ready(self) -> bool:
        return not self.is_busy and not self._stop.is_set()

    def start(self, training: AnyTraining, detail: str, then: Callable[[Trained, float], None]) -> None:
        """`then` is also given the seconds that it took."""
        self._running = in_background(lambda: self._train(training, detail, then))

    def wait(self, budget: Budget) -> bool:
        """Until a training ends or the budget does. Says whether it was a training that has not been waited for."""
        running = self._running
        if not (running and concurrent.futures.wait([running], min(budget.left, _LONGEST_WAIT)).done):
            return False
        self._running = None
        running.result()
        return True

    def finish(self, budget: Budget) -> None:
        """As far as the budget allows. The next run tries what it gives."""
        self.wait(budget)
        self.stop()
        if self._running:
            self._running.result()

    def stop(self) -> None:
        """It does not wait, as its training may be queued behind another."""
        self._stop.set()

    def _train(self, training: AnyTraining, detail: str, then: Callable[[Trained, float], None]) -> None:
        """A failure here costs only the new weights."""
        services, started = self._services, time.monotonic()
        try:
            trained = services.runner.train(training, services.trainer, self._stop, detail)
        except (CompileError, UserError, WorkerBug) as error:
            services.progress.note(f"Training failed ({error}). See {services.training_log}.")
            trained = None
        seconds = time.monotonic() - started
        self.seconds += seconds
        if trained is None:
            self._stop.set()
            return
        for sentence in (*trained.damage, *trained.faults):
            services.progress.note(sentence)
        then(trained, seconds)
