"""What the stages of a run are given to work with."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from trimtab.collect import episode
from trimtab.collect.budget import Budget
from trimtab.collect.cache import CompileCache
from trimtab.collect.collector import Collector
from trimtab.collect.compiled import Compiled
from trimtab.collect.pool import Pool, Stop
from trimtab.collect.progress import Progress
from trimtab.collect.requests import Compile
from trimtab.collect.shard import Shard, ShardRecord, run_shard
from trimtab.learning import session
from trimtab.results import best
from trimtab.workspace.monitor import Board
from trimtab.workspace.state import SavedState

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

    def train(
        self, training: session.AnyTraining, trainer: Pool, stop: Stop, detail: str = ""
    ) -> session.Trained | None:
        """None if it was stopped."""
        return trainer.call_unless_stopped(session.train, training, stop)

    def merge_best(self, sources: Sequence[Path], out: Path) -> Path:
        return best.merge_files(sources, out)

    def sink_csv(self, store: Path) -> Path:
        return best.sink_csv(store)

    def write_episodes(self, episodes: Sequence[episode.Episode], out: Path) -> Path:
        def write() -> Path:
            episode.write_episodes(out, episodes)
            return out

        return self.dataset_stage("dataset", write, detail=f"of the {out.parent.name} of {out.stem}")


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
