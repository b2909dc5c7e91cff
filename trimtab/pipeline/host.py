"""What a run is given by whoever starts it, and the services that it makes of that."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from trimtab.build.source import Build
from trimtab.data.monitor import Board
from trimtab.execution.budget import Budget, Clock
from trimtab.execution.cache import CompileCache
from trimtab.execution.collector import Collector
from trimtab.execution.pool import Pool, Workers
from trimtab.execution.progress import Progress
from trimtab.optimizers.services import Runner, Services
from trimtab.settings import RunOptions
from trimtab.workspace.folder import Workspace

_TRAINER_NICENESS = 3  # it runs beside the compiles, and mostly in the gaps between their batches


def read_build(options: RunOptions) -> Build:
    return Build(options.path(options.source), with_gcc=options.with_gcc, objects=options.objects, start=options.path())


@dataclasses.dataclass(frozen=True)
class Host:
    """With no fields given, a run is silent, uses this machine and needs no Prefect."""

    runner: Runner = dataclasses.field(default_factory=Runner)
    new_progress: Callable[[], Progress] = Progress
    clock: Clock = time.monotonic
    started: float | None = None
    """When the budget began, if that was before the run."""
    dask_client: Any = None
    read_build: Callable[[RunOptions], Build] = read_build

    def budget(self, options: RunOptions) -> Budget:
        started = self.clock() if self.started is None else self.started
        return Budget(started + options.seconds, started, options.budget, self.clock)


class Opened(NamedTuple):
    build: Build
    workspace: Workspace
    services: Services


@contextlib.contextmanager
def opened(options: RunOptions, host: Host) -> Iterator[Opened]:
    """Read the build, lock the workspace and start the workers."""
    build, workspace, progress = host.read_build(options), Workspace(options.folder), host.new_progress()
    with workspace.opened(progress.note) as state, contextlib.ExitStack() as stack:
        progress.holding(workspace.folder)
        workers: Workers
        workers = local = stack.enter_context(contextlib.closing(Pool(options.workers, scratch=workspace.scratch)))
        if host.dask_client:
            from trimtab.execution.cluster import Cluster

            used = (c for c in build.compilers.values() if c.default_slot or (c.is_gcc and options.with_gcc))
            workers = stack.enter_context(contextlib.closing(Cluster(host.dask_client, used, local)))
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
        yield Opened(build, workspace, services)
