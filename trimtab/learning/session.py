"""What a run asks of its training process. Importing this file does not load TensorFlow; `train` does."""

import dataclasses
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from trimtab.collect.episode import read_episodes
from trimtab.policy.policy import Policy
from trimtab.settings import Agent, Problem

if TYPE_CHECKING:
    from trimtab.learning.trainer import Trainer


@dataclasses.dataclass(frozen=True)
class Course:
    agent: Agent
    files: tuple[Path, ...]
    """Parquet files of episodes or lessons."""
    steps: int


@dataclasses.dataclass(frozen=True)
class Request:
    checkpoints: Path
    start: Path
    """The policy that the first checkpoint is made from."""
    courses: tuple[Course, ...]
    seed: int
    problem: str = Problem.INLINING


@dataclasses.dataclass(frozen=True)
class Trained:
    policy: Policy
    losses: dict[str, float]
    faults: list[str]


@functools.cache
def _trainer(checkpoints: Path, start: Path, problem: str) -> "Trainer":
    import tensorflow as tf

    from trimtab.learning.trainer import Trainer

    # The network is too small to gain from threads, and the other cores are compiling.
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    return Trainer(checkpoints, Policy.load(start), problem)


def train(request: Request) -> Trained:
    trainer = _trainer(request.checkpoints, request.start, request.problem)
    losses, faults = {}, []
    for course in request.courses:
        episodes = [episode for path in course.files for episode in read_episodes(path)]
        try:
            losses[course.agent.value] = trainer.train(course.agent, episodes, course.steps, request.seed)
        except ValueError as error:
            faults.append(str(error))
    return Trained(trainer.body.export(), losses, faults)
