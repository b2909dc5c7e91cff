"""Decide what a turn does next: which round, and when to train."""

import contextlib
import math
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from trimtab.collect.episode import write_episodes
from trimtab.learning.session import Course
from trimtab.results.workspace import keep_newest
from trimtab.settings import Agent
from trimtab.stages.schedule import Stage
from trimtab.stages.training import plan_courses, study
from trimtab.stages.turn import Turn

_LESSON_ROUNDS_KEPT = 60
_EPISODE_ROUNDS_KEPT = 10


class Loop:
    def __init__(self, turn: Turn) -> None:
        self.turn, self.run = turn, turn.run
        self._idle = threading.Event()
        self._idle.set()
        self._started, self._training_seconds = time.monotonic(), 0.0
        self._tried = {turn.policy.identity} if turn.active else set()
        self._has_moves = True
        self._rounds_left = self.run.settings.rounds or math.inf
        self._episodes: Path | None = None
        """Collected, and not yet trained on."""

    def stages(self) -> Iterator[Stage]:
        """The rounds to run, until the turn's time or rounds are spent or nothing earns any more."""
        run = self.run
        with contextlib.ExitStack() as stack:
            stack.callback(run.stop_training.set)
            while self.turn.active and self._rounds_left > 0:
                was_training = not self._idle.is_set()
                stage = run.schedule.choose(self._possible())
                if stage is None and was_training and self._idle.wait(max(run.left, 0)):
                    continue
                if stage is None:
                    return
                size = run.size
                self._rounds_left -= 1
                yield stage
                self._has_moves |= run.size < size
            self._idle.wait(max(run.left, 0))  # the next run tries what this training gives

    def play(self, stage: Stage) -> None:
        """Run one round, and save what it found."""
        turn = self.turn
        if stage is Stage.SEARCH:
            self._has_moves = turn.search()
        elif stage is Stage.POLICY:
            self._tried.add(turn.latest_policy.identity)
            turn.try_policy()
        elif episodes := turn.explore():
            self._episodes = turn.shelf.episodes / f"round-{self.run.next_round - 1:06d}.parquet"
            write_episodes(self._episodes, episodes)
            keep_newest(turn.shelf.episodes, "round-*.parquet", _EPISODE_ROUNDS_KEPT)
        turn.save()

    def _possible(self) -> set[Stage]:
        run, turn, possible = self.run, self.turn, set()
        one_pass = turn.pass_seconds()
        if self._has_moves and turn.can_search():
            possible.add(Stage.SEARCH)
        # An agent learns from episodes of its current weights, and needs time to train and be tried.
        trainable = self._idle.is_set() and not run.stop_training.is_set() and run.left > 3 * one_pass + 10
        if trainable and turn.agent is not Agent.BC and turn.training and not turn.latest_policy.is_untrained:
            possible.add(Stage.EXPLORE)
        if turn.latest_policy.identity not in self._tried and run.left > 1.3 * one_pass:
            possible.add(Stage.POLICY)
        return possible

    def courses(self, after: Stage) -> list[Course]:
        """What to train on now, if anything. Pass a list that is not empty to `train`."""
        run, turn = self.run, self.turn
        if not self._idle.is_set() or run.stop_training.is_set() or not self._rounds_left:
            return []
        keep_newest(turn.shelf.lessons, "round-*.parquet", _LESSON_ROUNDS_KEPT)
        has_share = self._training_seconds < turn.TRAINING_SHARE * (time.monotonic() - self._started)
        # The agent's first episodes are collected before the trainer gets busy, or a short run would have none.
        agent_waits = Stage.EXPLORE in self._possible() and not run.schedule.of(Stage.EXPLORE)
        if not (self._episodes or (after is Stage.SEARCH and has_share and not agent_waits)):
            return []
        courses, self._episodes = plan_courses(turn, self._episodes), None
        if courses:
            self._idle.clear()
        return courses

    def train(self, courses: list[Course]) -> None:
        """Call this on another thread."""
        started = time.monotonic()
        try:
            study(self.turn, courses)
        finally:
            self._training_seconds += time.monotonic() - started
            self._idle.set()
