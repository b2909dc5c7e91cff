"""Decide what a run does next: which round, and when to train."""

import contextlib
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from trimtab.learning.session import Course
from trimtab.results.workspace import keep_newest
from trimtab.settings import Agent
from trimtab.stages.run import Run
from trimtab.stages.schedule import Stage
from trimtab.stages.search import affordable_trials
from trimtab.stages.training import plan_courses, study

_TRAINING_SHARE = 0.3
"""Of the wall time, during which the trainer works beside the compiles."""
_LESSON_ROUNDS_KEPT = 60


class Loop:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._idle = threading.Event()
        self._idle.set()
        self._training_seconds = 0.0
        self._tried = {run.policy.identity}
        self.has_moves = True
        self.episodes: Path | None = None
        """Collected, and not yet trained on."""

    def stages(self) -> Iterator[Stage]:
        """The rounds to run, until the budget is spent or nothing earns any more."""
        run = self._run
        with contextlib.ExitStack() as stack:
            stack.callback(run.stop_training.set)
            while run.active:
                was_training = not self._idle.is_set()
                stage = run.schedule.choose(self._possible())
                if stage is None and was_training and self._idle.wait(max(run.left, 0)):
                    continue
                if stage is None:
                    return
                if stage is Stage.POLICY:
                    self._tried.add(run.latest_policy.identity)
                size = run.program.image.size
                yield stage
                self.has_moves |= run.program.image.size < size

    def _possible(self) -> set[Stage]:
        run, possible = self._run, set()
        one_pass = run.collector.wall_seconds(run.active)
        if self.has_moves and affordable_trials(run) >= 1:
            possible.add(Stage.SEARCH)
        # An agent learns from episodes of its current weights, and needs time to train and be tried.
        trainable = self._idle.is_set() and not run.stop_training.is_set() and run.left > 3 * one_pass + 10
        if trainable and run.settings.agent is not Agent.BC and run.training:
            possible.add(Stage.EXPLORE)
        if run.latest_policy.identity not in self._tried and run.left > 1.3 * one_pass:
            possible.add(Stage.POLICY)
        return possible

    def courses(self, after: Stage) -> list[Course]:
        """What to train on now, if anything. Pass a list that is not empty to `train`."""
        run = self._run
        if not self._idle.is_set() or run.stop_training.is_set():
            return []
        has_share = self._training_seconds < _TRAINING_SHARE * (time.monotonic() - run.started)
        # The agent's first episodes are collected before the trainer gets busy, or a short run would have none.
        agent_waits = Stage.EXPLORE in self._possible() and not run.schedule.of(Stage.EXPLORE)
        if not (self.episodes or (after is Stage.SEARCH and has_share and not agent_waits)):
            return []
        keep_newest(run.workspace.lessons, "round-*.parquet", _LESSON_ROUNDS_KEPT)
        courses, self.episodes = plan_courses(run, self.episodes), None
        if courses:
            self._idle.clear()
        return courses

    def train(self, courses: list[Course]) -> None:
        """Call this on another thread."""
        started = time.monotonic()
        try:
            study(self._run, courses)
        finally:
            self._training_seconds += time.monotonic() - started
            self._idle.set()
