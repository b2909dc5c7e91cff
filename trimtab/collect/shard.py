"""Shards: the batches of compiles that are scheduled and retried as one."""

import contextvars
import dataclasses
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from typing import Generic, NamedTuple, TypeVar

from trimtab.collect.pool import Stop, Workers
from trimtab.collect.requests import Answer, Request
from trimtab.errors import CompileError, WorkerDied
from trimtab.runtime.process import PATIENT_SECONDS

RETRY_DELAYS = (0.5, 2.0)
Value = TypeVar("Value")


class PassingFault(Exception):
    """Some of a shard's compiles failed in a way that another attempt may not."""


class FailedCompiles(Exception):
    """A shard has given up on some compiles that were expected to work. The others count."""


@dataclasses.dataclass(frozen=True)
class Limits:
    """How hard to try."""

    time_limit: float
    expendable: bool = False
    """Whether these are experiments, which may well fail: they are not retried, and no unit is blamed."""
    essential: Collection[str] = ()
    """Units that get every attempt, and at the last one as long as the launcher would give them."""


class ShardRecord(NamedTuple):
    compiled: int
    failed: int


class Shard(Generic[Answer]):
    """Remembers what is done, so that a new attempt repeats only the compiles that failed."""

    def __init__(
        self,
        name: str,
        requests: Sequence[Request[Answer]],
        workers: Workers,
        limits: Limits,
        stop: Stop,
        on_done: Callable[[Request[Answer]], None],
    ) -> None:
        self.name, self._requests, self._workers, self._limits = name, requests, workers, limits
        self._stop, self._on_done = stop, on_done
        self._attempts = 0
        self._last_faults: dict[Request[Answer], str] = {}
        self.answers: dict[Request[Answer], Answer] = {}
        self.seconds: dict[Request[Answer], float] = {}
        self.faults: dict[Request[Answer], Exception] = {}

    def attempt(self) -> ShardRecord:
        """Compile what is left. Raises PassingFault and FailedCompiles."""
        self._attempts += 1
        left = (request for request in self._requests if request not in self.answers and request not in self.faults)
        futures = {self._workers.compile(request, self._time_limit(request), self._stop): request for request in left}
        passing = []
        for future in as_completed(futures):
            request = futures[future]
            try:
                self.answers[request], self.seconds[request] = future.result()
            except CancelledError:
                continue
            except Exception as error:  # whatever it is, the gate must hear that this compile is over
                if self._may_pass(request, error):
                    self._last_faults[request] = str(error)
                    passing.append(f"{request.unit.name}: {error}")
                    continue
                self.faults[request] = error
            self._on_done(request)
        if passing and not self._stop.is_set():
            raise PassingFault("; ".join(passing))
        if self.faults and not self._limits.expendable:
            raise FailedCompiles("; ".join(f"{request.unit.name}: {fault}" for request, fault in self.faults.items()))
        return ShardRecord(len(self.answers), len(self.faults))

    @property
    def _is_last_attempt(self) -> bool:
        return self._attempts > len(RETRY_DELAYS)

    def _time_limit(self, request: Request[Answer]) -> float:
        is_patient = self._is_last_attempt and request.unit.name in self._limits.essential
        return max(self._limits.time_limit, PATIENT_SECONDS if is_patient else 0)

    def _may_pass(self, request: Request[Answer], error: Exception) -> bool:
        if self._is_last_attempt:
            return False
        if request.unit.name in self._limits.essential:
            return True
        if self._limits.expendable and isinstance(error, CompileError) and not isinstance(error, WorkerDied):
            return False
        return self._last_faults.get(request) != str(error)


def run_shard(shard: Shard[Answer]) -> ShardRecord:
    """Where there is no Prefect to retry it."""
    try:
        return shard.attempt()
    except PassingFault:
        return run_shard(shard)


def in_background(work: Callable[[], Value]) -> Future[Value]:
    """On a thread of its own, in the caller's context."""
    thread = ThreadPoolExecutor(1)
    future = thread.submit(contextvars.copy_context().run, work)
    thread.shutdown(wait=False)
    return future
