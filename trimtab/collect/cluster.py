"""Compile on the workers of a Dask cluster, which share no files with us."""

import asyncio
import contextlib
import dataclasses
import functools
import importlib.metadata
import itertools
import tempfile
import threading
import uuid
from collections.abc import Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import distributed

from trimtab.collect.pool import Pool, Stop
from trimtab.collect.requests import Answer, Request
from trimtab.errors import CompileError, UserError
from trimtab.runtime.files import write_atomically
from trimtab.runtime.plugin import why_no_plugin
from trimtab.runtime.probe import Compiler, locate, probe

_WAIT_FOR_WORKERS = 30
_IN_FLIGHT = 2
"""Jobs for each worker thread, so that its next one is there when it finishes."""


class _Missing(NamedTuple):
    """A worker's reply when it lacks the unit's files."""

    worker: str


class _Host(distributed.WorkerPlugin):
    """What one run keeps on one Dask worker: its bitcode and its compile processes."""

    def setup(self, worker: Any) -> None:
        self.folder = tempfile.TemporaryDirectory(prefix="trimtab-", dir=worker.local_directory)
        self.pool = Pool(worker.state.nthreads, scratch=Path(self.folder.name))
        self.compiler = functools.cache(_same_compiler)
        self._stops: dict[int, Stop] = {}
        self._stopped: set[int] = set()
        self._lock = threading.Lock()

    def stop_for(self, batch: int) -> Stop:
        with self._lock:
            if batch in self._stopped:
                raise CancelledError
            return self._stops.get(batch) or self._stops.setdefault(batch, Stop())

    def stop(self, batch: int) -> None:
        with self._lock:
            self._stopped.add(batch)
            if stop := self._stops.pop(batch, None):
                stop.set()

    def teardown(self, worker: Any) -> None:
        self.pool.close()
        self.folder.cleanup()


def _same_compiler(wanted: Compiler) -> Compiler:
    for name in (wanted.path, Path(wanted.path).name):
        if (path := locate(name)) and (found := probe(path)).identity == wanted.identity:
            return found
    raise CompileError(f"it does not have the very same {Path(wanted.path).name} ({wanted.version})")


def _inspect(run: str, version: str, compilers: list[Compiler], dask_worker: Any) -> None:
    if (found := importlib.metadata.version("trimtab")) != version:
        raise CompileError(f"it has trimtab {found}, not {version}")
    for compiler in compilers:
        dask_worker.plugins[run].compiler(compiler)


async def _why_no_plugin(run: str, compiler: Compiler, dask_worker: Any) -> str | None:
    # On a thread, or the worker would miss its heartbeats while the plugin builds.
    return await asyncio.to_thread(why_no_plugin, dask_worker.plugins[run].compiler(compiler))


def _stop(run: str, batch: int, dask_worker: Any) -> None:
    dask_worker.plugins[run].stop(batch)


def _compile(run: str, batch: int, parcel: "_Parcel") -> Any:
    """Runs on a worker. None means that the batch was stopped."""
    worker: Any = distributed.get_worker()
    host, unit = worker.plugins[run], parcel.request.unit
    for name, content in parcel.files:
        write_atomically(Path(host.folder.name, name), content)
    files = tuple(Path(host.folder.name, path.name) for path in unit.files)
    if not all(map(Path.exists, files)):
        return _Missing(worker.address)
    here = dataclasses.replace(parcel.request, unit=unit.moved(files, host.compiler))
    try:
        return host.pool.compile(here, parcel.time_limit, host.stop_for(batch)).result()
    except CancelledError:
        return None


class _Parcel:
    """Opaque to Dask, which would otherwise search every field of the request for tasks."""

    def __init__(self, request: Request[Any], time_limit: float, files: Iterable[Path] = ()) -> None:
        self.request, self.time_limit = request, time_limit
        self.files = [(path.name, path.read_bytes()) for path in files]


class Cluster:
    """Takes the place of the local pool. A worker is sent a unit's files when it first asks for them."""

    def __init__(self, client: Any, compilers: Iterable[Compiler], local: Pool) -> None:
        """`local` compiles the units that cannot travel."""
        self._local = local
        self._client, self._run = client, f"trimtab-{uuid.uuid4().hex}"
        try:
            client.wait_for_workers(1, _WAIT_FOR_WORKERS)
            client.register_plugin(_Host(), name=self._run)
        except (TimeoutError, ImportError) as error:
            raise UserError(f"The Dask cluster has no worker that can run trimtab: {error}.") from error
        self.size: int = sum(client.nthreads().values())
        self._threads = ThreadPoolExecutor(_IN_FLIGHT * self.size)
        self._batches: dict[Stop, int] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self.sent: list[tuple[str, str]] = []
        """The worker and the unit of each transfer."""
        version = importlib.metadata.version("trimtab")
        for address, fault in client.run(_inspect, self._run, version, list(set(compilers)), on_error="return").items():
            if fault:
                self.close()
                raise UserError(f"The Dask worker {address} cannot take part: {fault}. Install it there.")

    def compile(self, request: Request[Answer], time_limit: float, stop: Stop) -> Future[tuple[Answer, float]]:
        if request.unit.directory:
            return self._local.compile(request, time_limit, stop)
        with self._lock:
            if stop not in self._batches and not stop.is_set():
                self._batches[stop] = next(self._numbers)
                threading.Thread(target=self._relay, args=(stop,), daemon=True).start()
            batch = self._batches.get(stop, -1)
        return self._threads.submit(self._call, _Parcel(request, time_limit), stop, batch)

    def why_no_plugin(self, compiler: Compiler) -> str | None:
        causes = self._client.run(_why_no_plugin, self._run, compiler)
        return next((f"on the Dask worker {address}, {cause}" for address, cause in causes.items() if cause), None)

    def _relay(self, stop: Stop) -> None:
        stop.wait()
        with contextlib.suppress(OSError, RuntimeError, CancelledError):
            self._client.run(_stop, self._run, self._batches[stop], on_error="ignore")
        with self._lock:
            del self._batches[stop]

    def _call(self, parcel: _Parcel, stop: Stop, batch: int) -> Any:
        unit, where = parcel.request.unit, dict[str, Any]()
        while not stop.is_set():
            future = self._client.submit(_compile, self._run, batch, parcel, pure=False, **where)
            answered = threading.Event()
            future.add_done_callback(lambda _, answered=answered: answered.set())
            while not answered.wait(0.2):
                if stop.is_set():  # with no worker left, no answer would ever come
                    raise CancelledError
            reply = future.result()
            future.release()
            if isinstance(reply, _Missing):
                self.sent.append((reply.worker, unit.name))
                parcel = _Parcel(parcel.request, parcel.time_limit, unit.files)
                where = {"workers": [reply.worker], "allow_other_workers": True}
            elif reply is not None:
                return reply
        raise CancelledError

    def close(self) -> None:
        for stop in list(self._batches):
            stop.set()
        self._threads.shutdown(cancel_futures=True)
        with contextlib.suppress(OSError):
            self._client.unregister_worker_plugin(self._run)
