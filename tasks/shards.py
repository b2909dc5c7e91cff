"""Shards of compiles as Prefect tasks."""

from collections.abc import Callable
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE

from trimtab.collect.shard import RETRY_DELAYS, PassingFault, Shard


def _is_passing(_task: Any, _run: Any, state: Any) -> bool:
    return isinstance(state.data, PassingFault)


@task(
    name="compile shard",
    task_run_name="{shard.name}",
    retries=len(RETRY_DELAYS),
    retry_delay_seconds=list(RETRY_DELAYS),
    retry_condition_fn=_is_passing,
    cache_policy=NO_CACHE,
    persist_result=False,
)
def compile_shard(shard: Shard) -> None:
    shard.attempt()


def launch_as_task(shard: Shard) -> Callable[[], object]:
    return compile_shard.submit(shard).result
