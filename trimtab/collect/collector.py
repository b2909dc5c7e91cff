"""Run a batch of compiles as shards, to its end or until its gate opens."""

import dataclasses
import math
import threading
import time
from collections import Counter
from collections.abc import Sequence

from trimtab.collect.gate import DEADLINE_FACTOR, Gate
from trimtab.collect.job import Job, Phase, Result
from trimtab.collect.pool import Stop, Workers
from trimtab.collect.shard import Launch, Shard, launch_in_thread
from trimtab.errors import CompileError
from trimtab.progress import Progress

_JOBS_A_SHARD = 100
_MOST_SHARDS = 8
"""Of one batch. More would only crowd the run's graph, as all shards draw on the same workers."""


@dataclasses.dataclass(frozen=True)
class Batch:
    shards: list[dict[Job, Result]]
    cut: set[str]
    """The modules that were stopped by the gate or the budget."""
    waited: float
    faults: dict[str, str] = dataclasses.field(default_factory=dict)
    """Why a compile failed, by module."""

    @property
    def results(self) -> dict[Job, Result]:
        return {job: result for shard in self.shards for job, result in shard.items()}

    def by_module(self) -> dict[str, Result]:
        return {job.module.name: result for job, result in self.results.items()}


class Collector:
    def __init__(self, workers: Workers, progress: Progress, launch: Launch = launch_in_thread) -> None:
        self.workers, self._progress, self._launch = workers, progress, launch
        self.owed: set[str] = set()
        """The modules that a gate cut and that have not had their turn since."""
        self.seconds: dict[str, float] = {}
        """How long each module's whole compile last took."""
        self.set_aside: dict[str, str] = {}
        """The modules whose compiles keep failing, and how."""
        self.failing_advice: dict[str, Sequence[float]] = {}
        self.compiles = 0

    def wall_seconds(self, modules: Sequence[str]) -> float:
        """About how long it takes to compile these modules."""
        times = [self.seconds.get(name, 0.0) for name in modules]
        return max(sum(times) / self.workers.size, max(times, default=0.0))

    def collect(
        self, name: str, jobs: Sequence[Job], *, until: float, gated: bool = False, listed: bool = True
    ) -> Batch:
        """Whatever still runs at `until`, on the monotonic clock, is killed. What has finished is kept.

        The shards of a batch that is not `listed` stay out of the run's graph.
        """
        if not jobs:
            return Batch([], set(), 0.0)
        left = Counter(job.module.name for job in jobs)
        if gated:
            deadline = DEADLINE_FACTOR * max(job.time_limit for job in jobs)
            gate = Gate(len(left), deadline, owed=self.owed & left.keys())
        else:
            gate = Gate(len(left), 0.0, thresholds=[(1.0, 0.0)])
        stop, lock = Stop(), threading.Lock()
        with self._progress.bar(name, len(jobs)) as advance:

            def on_done(job: Job) -> None:
                with lock:
                    advance()
                    left[job.module.name] -= 1
                    if not left[job.module.name]:
                        gate.finish(job.module.name)

            shards = [
                Shard(f"{name}, shard {number}", part, self.workers, stop, on_done)
                for number, part in enumerate(self._split(jobs), 1)
            ]
            try:
                waits = [self._launch(shard) if listed else launch_in_thread(shard) for shard in shards]
                waited = gate.wait(until - time.monotonic())
            finally:
                stop.set()
            for wait in waits:
                wait()
        faults = {job.module.name: str(fault) for shard in shards for job, fault in shard.set_aside.items()}
        batch = Batch([shard.results for shard in shards], set(+left), waited, faults)
        self._remember(batch, shards)
        if gated:
            self.owed = (self.owed - left.keys()) | batch.cut
        return batch

    def _split(self, jobs: Sequence[Job]) -> list[Sequence[Job]]:
        """Long compiles go first, so that no core idles at the end."""
        ordered = sorted(jobs, key=lambda job: (-self.seconds.get(job.module.name, 0), -job.bitcode.stat().st_size))
        count = min(math.ceil(len(ordered) / _JOBS_A_SHARD), _MOST_SHARDS)
        size = math.ceil(len(ordered) / count)
        return [ordered[start : start + size] for start in range(0, len(ordered), size)]

    def _remember(self, batch: Batch, shards: Sequence[Shard]) -> None:
        for job, result in batch.results.items():
            self.compiles += 1
            if job.phase is Phase.WHOLE:
                self.seconds[job.module.name] = result.seconds
        for shard in shards:
            for job, fault in shard.set_aside.items():
                if job.expendable:
                    continue
                self.set_aside[job.module.name] = f"its compile fails: {fault}"
                self.failing_advice[job.module.name] = fault.advice if isinstance(fault, CompileError) else ()
                self._progress.say(f"Set aside {job.module.name}: {fault}")
