"""Shards: the batches of compiles that are scheduled and retried as one."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed

from trimtab.collect.job import Job, Result
from trimtab.collect.pool import Stop, Workers
from trimtab.errors import CompileError

RETRY_DELAYS = (0.5, 2.0)


class PassingFault(Exception):
    """Some of a shard's compiles failed in a way that another attempt may not."""


class Shard:
    """Remembers what is done, so that a new attempt repeats only the compiles that failed."""

    def __init__(self, name: str, jobs: Sequence[Job], workers: Workers, stop: Stop, on_done: Callable[[Job], None]):
        self.name, self.jobs = name, jobs
        self._workers, self._stop, self._on_done = workers, stop, on_done
        self._attempts = 0
        self._faults: dict[Job, str] = {}
        self.results: dict[Job, Result] = {}
        self.set_aside: dict[Job, Exception] = {}

    def attempt(self) -> None:
        """Compile what is left. A job is set aside if it fails the same way twice, or on the last attempt."""
        self._attempts += 1
        left = [job for job in self.jobs if job not in self.results and job not in self.set_aside]
        futures = {self._workers.compile(job, self._stop): job for job in left}
        passing = []
        for future in as_completed(futures):
            job = futures[future]
            try:
                self.results[job] = future.result()
            except CancelledError:
                continue
            except Exception as error:  # whatever it is, the gate must hear that this job is over
                is_final = job.expendable and type(error) is CompileError  # an experiment may well fail
                if not is_final and self._faults.get(job) != str(error) and self._attempts <= len(RETRY_DELAYS):
                    self._faults[job] = str(error)
                    passing.append(f"{job.module.name}: {error}")
                    continue
                self.set_aside[job] = error
            self._on_done(job)
        if passing and not self._stop.is_set():
            raise PassingFault("; ".join(passing))


Launch = Callable[[Shard], Callable[[], object]]
"""Starts a shard, with retries, and returns a function that waits for it."""


def launch_in_thread(shard: Shard) -> Callable[[], object]:
    """Run a shard without Prefect."""

    def attempts() -> None:
        for delay in RETRY_DELAYS:
            try:
                return shard.attempt()
            except PassingFault:
                time.sleep(delay)
        return shard.attempt()

    thread = ThreadPoolExecutor(1)
    future = thread.submit(attempts)
    thread.shutdown(wait=False)
    return future.result
