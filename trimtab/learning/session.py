"""What a run asks of its training process. Importing this file does not load TensorFlow; `train` does."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.collect.episode import Episode, read_episodes
from trimtab.errors import Damaged
from trimtab.learning import savings
from trimtab.learning.fine_tuning import fine_tuned
from trimtab.runtime.inference.policy import Policy
from trimtab.settings.choices import Agent
from trimtab.workspace.problem_files import ProblemFiles, move_aside

if TYPE_CHECKING:
    from trimtab.learning.trainer import Trainer

_FEWEST_GAINS = 200
"""Among all lessons. Fewer teach a model too little to load TensorFlow for."""


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Parquet files of episodes or lessons, and how an agent is to learn from them."""

    agent: Agent
    files: tuple[Path, ...]
    steps: int


@dataclasses.dataclass(frozen=True)
class Training:
    """Goes on from a problem's checkpoint in a workspace, and replaces its latest policy."""

    workspace: Path
    problem: str
    datasets: tuple[Dataset, ...]
    seed: int


@dataclasses.dataclass(frozen=True)
class FineTuning:
    """Writes what the lessons make of a shipped model."""

    shipped: Path
    lessons: tuple[Path, ...]
    agent: Agent
    seed: int
    out: Path


AnyTraining = Training | FineTuning


@dataclasses.dataclass(frozen=True)
class Trained:
    policy: Path
    losses: dict[str, float]
    faults: list[str]
    """A sentence for each update that diverged, and was undone."""
    damage: list[str]
    """A sentence for each file that had to be left out."""


@functools.cache
def use_one_thread() -> None:
    """The networks are too small to gain from more, and the other cores are compiling."""
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)


@functools.cache
def _trainer(workspace: Path, problem: str) -> "Trainer":
    from trimtab.learning.trainer import Trainer

    files = ProblemFiles(workspace, problem)
    return Trainer(files.checkpoints, Policy.load(files.latest_policy), problem)


def _sound_episodes(files: tuple[Path, ...], damage: list[str]) -> list[Episode]:
    episodes = []
    for path in filter(Path.exists, files):  # the oldest may have been deleted since
        try:
            episodes += read_episodes(path)
        except Damaged as error:
            damage.append(f"{error} It is now {move_aside(path).name}, and training goes on without it.")
    return episodes


def train(training: AnyTraining) -> Trained:
    return _fine_tune(training) if isinstance(training, FineTuning) else _train_policy(training)


def _fine_tune(training: FineTuning) -> Trained:
    trained, model = Trained(training.out, {}, [], []), Policy.load(training.shipped)
    lessons = _sound_episodes(training.lessons, trained.damage)
    if sum(int((savings.kept(lesson) > 0).sum()) for lesson in lessons) >= _FEWEST_GAINS:
        if training.agent is not Agent.ES:
            use_one_thread()
        try:
            model = fine_tuned(model, training.agent, lessons, training.seed)
        except ValueError as error:
            trained.faults.append(f"{error}.")
    model.save(trained.policy)
    return trained


def _train_policy(training: Training) -> Trained:
    use_one_thread()
    files = ProblemFiles(training.workspace, training.problem)
    trained = Trained(files.latest_policy, {}, [], [])
    try:
        trainer = _trainer(training.workspace, training.problem)
    except Damaged as error:
        aside = move_aside(files.checkpoints)
        trained.damage.append(f"{error} It is now in {aside.name}, and training goes on from the latest policy.")
        trainer = _trainer(training.workspace, training.problem)
    for dataset in training.datasets:
        if episodes := _sound_episodes(dataset.files, trained.damage):
            try:
                trained.losses[dataset.agent.value] = trainer.train(
                    dataset.agent, episodes, dataset.steps, training.seed
                )
            except ValueError as error:
                trained.faults.append(f"{error}.")
    trainer.body.export().save(trained.policy)
    return trained
