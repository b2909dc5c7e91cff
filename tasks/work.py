"""The tasks that compile, make datasets, train and store. Each does its own work, and gives a path or a small record.

All that must last is in the workspace, so Prefect neither caches nor stores their results.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from trimtab.collect.pool import Pool, Stop
from trimtab.collect.shard import RETRY_DELAYS, PassingFault, Shard, ShardRecord
from trimtab.errors import WorkerDied
from trimtab.learning import session
from trimtab.results import best

UNCACHED: dict[str, Any] = {"cache_policy": NO_CACHE, "persist_result": False}


def _retried_on(*errors: type[Exception]) -> dict[str, Any]:
    def may_pass(_task: Any, _run: Any, state: Any) -> bool:
        return isinstance(state.data, errors)

    return UNCACHED | {
        "retries": len(RETRY_DELAYS),
        "retry_delay_seconds": list(RETRY_DELAYS),
        "retry_condition_fn": may_pass,
    }


@task(name="compile and collect", task_run_name="{shard.name}", **_retried_on(PassingFault))
def compile_and_collect(shard: Shard[Any]) -> ShardRecord:
    """A retry repeats only the compiles that failed. The task fails if a unit has to be set aside."""
    return shard.attempt()


@task(name="dataset stage", **_retried_on(OSError))
def write_dataset(write: Callable[..., Path], *sources: Any) -> Path:
    return write(*sources)


@task(name="train", **_retried_on(WorkerDied))
def train(training: session.AnyTraining, trainer: Pool, stop: Stop) -> session.Trained | None:
    """A retry goes on from the last checkpoint, in a new process."""
    return trainer.call_unless_stopped(session.train, training, stop)


@task(name="merge best trajectories", task_run_name="merge best trajectories", **_retried_on(OSError))
def merge_best(sources: Sequence[Path], out: Path) -> Path:
    return best.merge_files(sources, out)


@task(name="sink CSV", task_run_name="sink CSV", **_retried_on(OSError))
def sink_csv(store: Path) -> Path:
    return best.sink_csv(store)
