"""Number the rounds of a run, and record what each cost and earned."""

import copy
import dataclasses
from collections.abc import Callable, Mapping
from typing import Self, TypeVar

from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.progress import time_left
from trimtab.optimizers.services import Services
from trimtab.report.models import Round
from trimtab.runtime.questions import inlining

Value = TypeVar("Value")
LINK_OPTIONS = "link-options"


@dataclasses.dataclass(frozen=True)
class Ending:
    """Where a round leaves the run. `Round` explains the fields."""

    estimated_bytes: int
    gain: float | None = None
    rewards: Mapping[str, float] = dataclasses.field(default_factory=dict)
    gate: Mapping[str, float] = dataclasses.field(default_factory=dict)


class RoundLog:
    def __init__(self, plain_size: int, first_size: int, services: Services, budget: Budget) -> None:
        """`first_size` is where the first round starts."""
        self._plain_size, self._first_size, self._services, self._budget = plain_size, first_size, services, budget
        self._collector = services.collector
        self.rounds: list[Round] = []

    def counting(self, collector: Collector) -> Self:
        """The same log, for rounds that compile with another collector."""
        log = copy.copy(self)
        log._collector = collector
        return log

    def record(self, problem: str, kind: str, play: Callable[[int], Value], end: Callable[[Value], Ending]) -> Value:
        """Run one round as a stage of its own. `end` saves what it found."""
        services, budget = self._services, self._budget
        number, started, compiles = services.state.get("rounds", 0) + 1, budget.clock(), self._collector.compiles
        played = services.runner.stage(f"{kind} round", lambda: play(number), f"{number}: {problem}")
        ending, before = end(played), self.rounds[-1].estimated_bytes if self.rounds else self._first_size
        services.state.put(rounds=number)
        services.state.save()
        done = Round(
            number=number,
            problem=problem,
            stage=kind,
            seconds=budget.clock() - started,
            ended=budget.elapsed,
            compiles=self._collector.compiles - compiles,
            saved_bytes=before - ending.estimated_bytes,
            estimated_bytes=ending.estimated_bytes,
            gain=ending.gain,
            rewards=dict(ending.rewards),
            gate=dict(ending.gate),
        )
        self.rounds.append(done)
        self._announce(done)
        return played

    def _announce(self, done: Round) -> None:
        progress, kind = self._services.progress, done.stage
        sizes = {"program": {"estimated_bytes": done.estimated_bytes}, kind: {"saved_bytes": done.saved_bytes}}
        self._services.board.write(done.number, {**sizes, "reward": done.rewards, "gate": done.gate})
        progress.saved_so_far(self._plain_size - done.estimated_bytes)
        is_plain_name = done.problem in (inlining.NAME, kind) or kind in ("follow", "stock", "options")
        work = f" with {done.compiles} compiles" if done.problem != LINK_OPTIONS else ""
        progress.say(
            f"Round {done.number}, {kind if is_plain_name else f'{done.problem} {kind}'}:"
            f" saved {done.saved_bytes:,} bytes{work} in {done.seconds:.0f} s;"
            f" {time_left(self._budget.total - done.ended)}"
        )
