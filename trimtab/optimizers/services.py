"""What an optimizer is given to work with."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from trimtab.data import best, episode
from trimtab.data.monitor import Board
from trimtab.data.state import SavedState
from trimtab.execution.budget import Budget
from trimtab.execution.cache import CompileCache
from trimtab.execution.collector import Collector
from trimtab.execution.compiled import Compiled
from trimtab.execution.pool import Pool, Stop
from trimtab.execution.progress import Progress
from trimtab.execution.requests import Compile
from trimtab.execution.shard import Shard, ShardRecord, run_shard
from trimtab.learning import session

Value = TypeVar("Value")


class Runner:
    """Carries out a run's tasks as plain calls. The flows put one in its place that makes each a Prefect task."""

    def stage(self, name: str, do: Callable[[], Value], detail: str = "") -> Value:
        return do()

    def compile_shard(self, shard: Shard[Any]) -> ShardRecord:
        return run_shard(shard)

    def dataset_stage(self, name: str, write: Callable[..., Path], *sources: Any, detail: str = "") -> Path:
        """`write` reads files and writes one, or a folder, which it returns."""
        return write(*sources)

    def train(self, training: session.Training, trainer: Pool, stop: Stop, detail: str = "") -> session.Trained | None:
        """None if it was stopped."""
        return trainer.call_unless_stopped(session.train, training, stop)

    def merge_best(self, sources: Sequence[Path], out: Path) -> Path:
        return best.merge_files(sources, out)

    def sink_csv(self, store: Path) -> Path:
        return best.sink_csv(store)

    def join_episodes(self, shards: Sequence[Path], out: Path) -> Path:
        return self.dataset_stage("dataset", episode.join_files, shards, out, detail=f"of {out.stem}")


@dataclasses.dataclass(frozen=True)
class Services:
    folder: Path
    """The workspace."""
    scratch: Path
    state: SavedState
    cache: CompileCache
    collector: Collector
    trainer: Pool
    """One process, and the only one that loads TensorFlow."""
    training_log: Path
    runner: Runner
    progress: Progress
    board: Board

    def obtain(
        self, name: str, wanted: Sequence[tuple[str | None, Compile]], budget: Budget, *, expendable: bool = False
    ) -> Mapping[str, Compiled]:
        """For each unit, the cached compile with that label, or else that request's, if there is time."""
        cached = {request.unit.name: self.cache.recall(request.unit, label) for label, request in wanted}
        missing = [request for _, request in wanted if not cached[request.unit.name]]
        made = self.collector.collect(name, missing, budget, expendable=expendable).by_unit()
        return {unit: compiled for unit, compiled in cached.items() if compiled} | made
