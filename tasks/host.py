"""The host that a flow gives the pipeline."""

import contextlib
import contextvars
import dataclasses
from collections.abc import Iterator

from tasks.cluster import dask_client
from tasks.progress import PrefectProgress
from tasks.runner import TaskRunner
from trimtab.pipeline.host import Host

caller: contextvars.ContextVar[Host | None] = contextvars.ContextVar("caller", default=None)
"""The command line sets it: it shows progress too, its clock began before Prefect did, and it has read the build."""


@contextlib.contextmanager
def prefect_host(scheduler: str | None = None) -> Iterator[Host]:
    outer = caller.get() or Host()
    with dask_client(scheduler) as client:
        yield dataclasses.replace(
            outer, runner=TaskRunner(), new_progress=lambda: PrefectProgress(outer.new_progress()), dask_client=client
        )
