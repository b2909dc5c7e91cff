"""What a run is given by whoever starts it, and the services that it makes of that."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from trimtab.build.source import Source
from trimtab.collect.budget import Budget, Clock
from trimtab.collect.cache import CompileCache
from trimtab.collect.collector import Collector
from trimtab.collect.pool import Pool, Workers
from trimtab.collect.progress import Progress
from trimtab.pipeline.services import Runner, Services
from trimtab.runtime.probe import Compiler
from trimtab.settings.models import RunOptions
from trimtab.workspace.folder import Workspace
from trimtab.workspace.monitor import Board

_TRAINER_NICENESS = 3  # it runs beside the compiles, and mostly in the gaps between their batches


def read_source(options: RunOptions) -> Source:
    assert options.source
    return Source(
        options.path(options.source), with_gcc=options.with_gcc, objects=options.objects, start=options.path()
    )


@dataclasses.dataclass(frozen=True)
class Host:
    """With no fields given, a run is silent, uses this machine and needs no Prefect."""

    runner: Runner = dataclasses.field(default_factory=Runner)
    new_progress: Callable[[], Progress] = Progress
    clock: Clock = time.monotonic
    started: float | None = None
    """When the budget began, if that was before the run."""
    dask_client: Any = None
    read_source: Callable[[RunOptions], Source] = read_source

    def budget(self, options: RunOptions) -> Budget:
        started = self.clock() if self.started is None else self.started
        return Budget(started + options.seconds, started, options.budget, self.clock)


@dataclasses.dataclass(frozen=True)
class Held:
    """A locked workspace, and the services of the run that holds it."""

    workspace: Workspace
    services: Services


@dataclasses.dataclass(frozen=True)
class Opened(Held):
    build: Source


@contextlib.contextmanager
def opened(options: RunOptions, host: Host) -> Iterator[Opened]:
    """Read the build, lock the workspace and start the workers."""
    build = host.read_source(options)
    used = [
        c for c in build.compilers.values() if c.default_slot or (c.toolchain.is_tuned_by_flags and options.with_gcc)
    ]
    with held(options, host, used) as run:
        yield Opened(run.workspace, run.services, build)


@contextlib.contextmanager
def held(options: RunOptions, host: Host, compilers: Sequence[Compiler] = ()) -> Iterator[Held]:
    """A cluster's workers must have the `compilers` from the start."""
    workspace, progress = Workspace(options.folder), host.new_progress()
    with workspace.opened(progress.note) as state, contextlib.ExitStack() as stack:
        progress.holding(workspace.folder)
        stack.enter_context(progress.counting_down(options.seconds, host.started))
        workers: Workers
        workers = local = stack.enter_context(contextlib.closing(Pool(options.workers, scratch=workspace.scratch)))
        if host.dask_client:
            from trimtab.collect.cluster import Cluster

            workers = stack.enter_context(contextlib.closing(Cluster(host.dask_client, compilers, local)))
        trainer = Pool(1, niceness=_TRAINER_NICENESS, log=workspace.training_log, scratch=workspace.scratch)
        services = Services(
            folder=workspace.folder,
            scratch=workspace.scratch,
            state=state,
            cache=CompileCache(workspace.compiles),
            collector=Collector(workers, progress, options.compile_time_limit, host.runner.compile_shard),
            trainer=stack.enter_context(contextlib.closing(trainer)),
            training_log=workspace.training_log,
            runner=host.runner,
            progress=progress,
            board=Board(workspace.folder / "tensorboard"),
        )
        yield Held(workspace, services)
