"""Run a batch of compiles as shards, to its end or until its gate opens."""

import contextlib
import dataclasses
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, Generic

from trimtab.collect.budget import Budget
from trimtab.collect.gate import DEADLINE_FACTOR, Gate, gate_for_trials
from trimtab.collect.pool import Stop, Workers
from trimtab.collect.progress import Progress
from trimtab.collect.requests import Answer, Request
from trimtab.collect.shard import FailedCompiles, Limits, Shard, ShardRecord, in_background, run_shard
from trimtab.errors import CompileError, TimedOut, UserError, WorkerBug, WorkerDied
from trimtab.runtime.files import write_log
from trimtab.runtime.probe import Compiler

_COMPILES_A_SHARD = 100
_MOST_SHARDS = 8
"""Of one batch. More would only crowd the run's graph, as all shards draw on the same workers."""

ShardRunner = Callable[[Shard[Any]], ShardRecord]


@dataclasses.dataclass(frozen=True)
class Batch(Generic[Answer]):
    answers: Mapping[Request[Answer], Answer] = dataclasses.field(default_factory=dict)
    seconds: Mapping[Request[Answer], float] = dataclasses.field(default_factory=dict)
    faults: Mapping[Request[Answer], Exception] = dataclasses.field(default_factory=dict)
    cut: frozenset[str] = frozenset()
    """The units that were stopped by the gate or the budget."""
    waited: float = 0.0

    def by_unit(self) -> dict[str, Answer]:
        return {request.unit.name: answer for request, answer in self.answers.items()}


def is_outage(fault: Exception) -> bool:
    """Whether a failure may say more of the machine than of the advice."""
    return isinstance(fault, TimedOut | WorkerDied)


class Collector:
    def __init__(self, workers: Workers, progress: Progress, time_limit: float, run: ShardRunner = run_shard) -> None:
        self.workers, self._progress, self.time_limit, self._run = workers, progress, time_limit, run
        self.owed: set[str] = set()
        """The units that a gate cut and that have not had their turn since."""
        self.seconds: dict[str, float] = {}
        """How long each unit's whole compile last took."""
        self.set_aside: dict[str, str] = {}
        """The units whose compiles keep failing, and how."""
        self.failing_advice: dict[str, Sequence[float]] = {}
        self.tally = Counter[str]()
        """The requests that have `finished` and that were `cut`, and how long the gates have `waited_ms`."""
        self.unexpected_faults: list[str] = []
        """Of all compiles but the experiments that the compiler refused."""
        self._has_plugin: dict[Compiler, bool] = {}

    @property
    def compiles(self) -> int:
        return self.tally["finished"]

    def wall_seconds(self, names: Iterable[str]) -> float:
        """About how long it takes to compile these units."""
        times = [self.seconds.get(name, 0.0) for name in names]
        return max(sum(times) / self.workers.size, max(times, default=0.0))

    def has_plugin(self, compiler: Compiler) -> bool:
        if compiler not in self._has_plugin:
            if cause := self.workers.why_no_plugin(compiler):
                self._progress.say(f"Going on without the plugin, and gaining less: {cause}.")
            self._has_plugin[compiler] = not cause
        return self._has_plugin[compiler]

    def with_time_limit(self, time_limit: float) -> "Collector":
        """For another kind of unit. It has the same workers, and adds to the same tally."""
        collector = Collector(self.workers, self._progress, time_limit, self._run)
        collector.tally = self.tally
        return collector

    def collect(
        self,
        name: str,
        requests: Sequence[Request[Answer]],
        budget: Budget,
        *,
        gated: bool = False,
        expendable: bool = False,
        essential: Collection[str] = (),
    ) -> Batch[Answer]:
        """Whatever still runs at the budget's end is killed. What has finished is kept. The gate counts units.

        `Limits` explains `expendable` and `essential`. Experiments come in many short batches, and so get no bar.
        """
        if not requests:
            return Batch()
        left = Counter(request.unit.name for request in requests)
        if gated:
            gate = Gate(len(left), DEADLINE_FACTOR * self.time_limit, owed=self.owed & left.keys())
        else:
            gate = Gate(len(left), 0.0, thresholds=[(1.0, 0.0)])
        with (Progress() if expendable else self._progress).bar(name, len(requests)) as advance:

            def on_done(request: Request[Answer]) -> None:
                advance()
                left[request.unit.name] -= 1
                if not left[request.unit.name]:
                    gate.finish(request.unit.name)

            batch = self._behind(gate, on_done, name, requests, Limits(self.time_limit, expendable, essential), budget)
        if gated:
            self.owed = (self.owed - left.keys()) | batch.cut
        return batch

    def collect_trials(
        self, name: str, requests: Sequence[Request[Answer]], budget: Budget, expected_seconds: float = 0.0
    ) -> Batch[Answer]:
        """Experiments on one unit, so the gate counts trials. `expected_seconds` is one trial's, if that is known."""
        if not requests:
            return Batch()
        in_a_row = math.ceil(len(requests) / self.workers.size)
        gate = gate_for_trials(len(requests), in_a_row * self.time_limit, in_a_row * expected_seconds)
        limits = Limits(self.time_limit, expendable=True)
        return self._behind(gate, lambda request: gate.finish(str(id(request))), name, requests, limits, budget)

    def _behind(
        self,
        gate: Gate,
        on_done: Callable[[Request[Answer]], None],
        name: str,
        requests: Sequence[Request[Answer]],
        limits: Limits,
        budget: Budget,
    ) -> Batch[Answer]:
        stop, lock, unfinished = Stop(), threading.Lock(), set(requests)

        def finish(request: Request[Answer]) -> None:
            with lock:
                unfinished.discard(request)
                on_done(request)

        shards = [
            Shard(f"{name}, shard {number}", part, self.workers, limits, stop, finish)
            for number, part in enumerate(self._split(requests), 1)
        ]
        try:
            running = [in_background(functools.partial(self._run, shard)) for shard in shards]
            waited = gate.wait(budget.left)
        finally:
            stop.set()
        for future in running:
            with contextlib.suppress(FailedCompiles):  # the batch tells of them
                future.result()
        batch = Batch(
            answers={request: answer for shard in shards for request, answer in shard.answers.items()},
            seconds={request: seconds for shard in shards for request, seconds in shard.seconds.items()},
            faults={request: fault for shard in shards for request, fault in shard.faults.items()},
            cut=frozenset(request.unit.name for request in unfinished),
            waited=waited,
        )
        self._remember(batch, limits.expendable)
        self.tally.update(finished=len(batch.answers), cut=len(unfinished), waited_ms=round(1000 * waited))
        return batch

    def _split(self, requests: Sequence[Request[Answer]]) -> list[Sequence[Request[Answer]]]:
        """Long compiles go first, so that no core idles at the end."""

        def length(request: Request[Answer]) -> tuple[float, int]:
            return self.seconds.get(request.unit.name, 0), sum(path.stat().st_size for path in request.unit.files)

        ordered = sorted(requests, key=length, reverse=True)
        count = min(math.ceil(len(ordered) / _COMPILES_A_SHARD), _MOST_SHARDS)
        size = math.ceil(len(ordered) / count)
        return [ordered[start : start + size] for start in range(0, len(ordered), size)]

    def _remember(self, batch: Batch[Answer], expendable: bool) -> None:
        self.seconds |= {request.unit.name: seconds for request, seconds in batch.seconds.items() if request.is_whole}
        for request, fault in batch.faults.items():
            name = request.unit.name
            if isinstance(fault, WorkerBug):
                log = write_log("worker", fault.traceback)
                raise UserError(f"trimtab itself failed on {name} ({fault}). The traceback is in {log}.") from fault
            if is_outage(fault) or not expendable:
                self.unexpected_faults.append(f"{name}: {fault}")
            if not expendable:
                self.set_aside[name] = f"its compile fails: {fault}"
                self.failing_advice[name] = fault.advice if isinstance(fault, CompileError) else ()
                self._progress.say(f"Set aside {name}: {fault}")
