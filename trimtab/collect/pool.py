"""A pool of worker processes whose calls can be stopped while they run."""

import contextlib
import os
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, Protocol, TypeVar

from trimtab.collect.requests import Answer, Request
from trimtab.errors import WorkerDied
from trimtab.runtime.plugin import why_no_plugin
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import tethered

Argument = TypeVar("Argument")
Value = TypeVar("Value")


class Stop:
    """Once set, the calls made with it are killed, and those not yet begun never start."""

    def __init__(self) -> None:
        self._watched, self._signal = Pipe(duplex=False)
        self._lock = threading.Lock()

    def set(self) -> None:
        with self._lock:
            self._signal.close()

    def is_set(self) -> bool:
        return self._signal.closed

    def wait(self) -> None:
        wait([self._watched])

    def interrupts(self, connection: Connection) -> bool:
        """Wait for a message or for this to be set, and say whether it was the latter."""
        return connection not in wait([connection, self._watched])


class Workers(Protocol):
    """Where compiles run: on this machine, or on a cluster."""

    size: int

    def compile(self, request: Request[Answer], time_limit: float, stop: Stop) -> Future[tuple[Answer, float]]:
        """The answer, and the seconds that it took."""

    def why_no_plugin(self, compiler: Compiler) -> str | None:
        """Get the plugin ready wherever compiles run, or say why that cannot be done."""

    def close(self) -> None: ...


def _timed(order: tuple[Request[Answer], float]) -> tuple[Answer, float]:
    request, time_limit = order
    started = time.monotonic()
    return request.run(time_limit), time.monotonic() - started


class _Worker:
    """One process, started when first needed and again after it has been killed."""

    def __init__(self, cores: list[int], niceness: int, log: Path | None, scratch: Path | None) -> None:
        self._arguments = [str(number) for number in (niceness, *cores)]
        self._log, self._scratch = log, scratch
        self._running = contextlib.ExitStack()
        self._connection: Connection | None = None

    def _start(self) -> Connection:
        ours, theirs = Pipe()
        self._running.callback(ours.close)
        # A killed worker cannot tidy up, so its temporary files go where we can.
        scratch = tempfile.TemporaryDirectory(prefix="trimtab-", dir=self._scratch, ignore_cleanup_errors=True)
        environment = {**os.environ, "TMPDIR": self._running.enter_context(scratch), "OPENBLAS_NUM_THREADS": "1"}
        environment["MALLOC_ARENA_MAX"] = "1"  # each of TensorFlow's threads would keep its own freed memory
        argv = [sys.executable, "-P", "-m", "trimtab.collect.worker", str(theirs.fileno()), *self._arguments]
        with theirs, (self._log or Path(os.devnull)).open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._running.enter_context(tethered(argv, [theirs.fileno()], env=environment, **streams))
        return ours

    def call(self, function: Callable[[Any], Any], argument: object, stop: Stop) -> Any:
        connection = self._connection = self._connection or self._start()
        try:
            connection.send((function, argument))
            if stop.interrupts(connection):
                self.kill()
                raise CancelledError
            reply = connection.recv()
        except (EOFError, ConnectionError) as error:
            self.kill()
            raise WorkerDied("its worker process died") from error
        if isinstance(reply, Exception):
            raise reply
        return reply

    def kill(self) -> None:
        self._connection = None
        self._running.close()


class Pool:
    """Runs calls in the order given, `size` at a time."""

    def __init__(self, size: int, *, niceness: int = 0, log: Path | None = None, scratch: Path | None = None) -> None:
        cores = sorted(os.sched_getaffinity(0))
        # A compiler and its worker take turns thousands of times a second. On one core a turn is a cheap
        # switch; across two it wakes a sleeping core. Pinning is only safe when every core gets its share.
        pinned = size % len(cores) == 0
        self.size = size
        self._workers = [
            _Worker([cores[i % len(cores)]] if pinned else cores, niceness, log, scratch) for i in range(size)
        ]
        self._idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(size)
        self._active: list[Stop] = []

    def submit(self, function: Callable[[Argument], Value], argument: Argument, stop: Stop) -> Future[Value]:
        """The future raises CancelledError if `stop` came first."""
        return self._threads.submit(self._call, function, argument, stop)

    def call_unless_stopped(
        self, function: Callable[[Argument], Value], argument: Argument, stop: Stop
    ) -> Value | None:
        with contextlib.suppress(CancelledError):
            return self.submit(function, argument, stop).result()
        return None

    def compile(self, request: Request[Answer], time_limit: float, stop: Stop) -> Future[tuple[Answer, float]]:
        return self.submit(_timed, (request, time_limit), stop)

    def why_no_plugin(self, compiler: Compiler) -> str | None:
        return why_no_plugin(compiler)

    def _call(self, function: Callable[[Any], Any], argument: object, stop: Stop) -> Any:
        if stop.is_set():
            raise CancelledError
        worker = self._idle.get()
        self._active.append(stop)
        try:
            return worker.call(function, argument, stop)
        finally:
            self._active.remove(stop)
            self._idle.put(worker)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for stop in list(self._active):
            stop.set()
        self._threads.shutdown()
        for worker in self._workers:
            worker.kill()
