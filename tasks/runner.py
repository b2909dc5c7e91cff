"""The runner that makes each step of the pipeline a Prefect task."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from prefect import task

from tasks import work
from trimtab.collect.pool import Pool, Stop
from trimtab.collect.shard import Shard, ShardRecord
from trimtab.learning.session import AnyTraining, Trained
from trimtab.pipeline.services import Runner

Value = TypeVar("Value")


@task(**work.UNCACHED)
def _stage(do: Callable[[], object]) -> object:
    return do()


def _named(general: Any, name: str, detail: str) -> Any:
    run_name = f"{name} {detail}".strip()
    return general.with_options(name=name, task_run_name=lambda: run_name)


class TaskRunner(Runner):
    def stage(self, name: str, do: Callable[[], Value], detail: str = "") -> Value:
        return cast(Value, _named(_stage, name, detail)(do))

    def compile_shard(self, shard: Shard[Any]) -> ShardRecord:
        return work.compile_and_collect(shard)

    def dataset_stage(self, name: str, write: Callable[..., Path], *sources: Any, detail: str = "") -> Path:
        return cast(Path, _named(work.write_dataset, name, detail)(write, *sources))

    def train(self, training: AnyTraining, trainer: Pool, stop: Stop, detail: str = "") -> Trained | None:
        return cast(Trained | None, _named(work.train, "train", detail)(training, trainer, stop))

    def merge_best(self, sources: Sequence[Path], out: Path) -> Path:
        return work.merge_best(sources, out)

    def sink_csv(self, store: Path) -> Path:
        return work.sink_csv(store)
