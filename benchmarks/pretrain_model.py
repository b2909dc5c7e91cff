"""The flow that learns what a move saves in an LTO link, for the search. If stopped, it goes on where it was."""

import dataclasses
import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.common import WORK, local_collector, print_table
from benchmarks.measured_moves import SUBJECTS, Subject, measured_moves
from trimtab.cli.session import prefect_session
from trimtab.collect.collector import Collector
from trimtab.collect.episode import Episode, read_episodes, write_episodes
from trimtab.learning import savings
from trimtab.learning.policies import untrained_for_inlining
from trimtab.pipeline.host import Host
from trimtab.pipeline.services import Runner
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining import MODEL
from trimtab.searches.inlining.lessons import SAVED
from trimtab.settings.choices import Agent

FOLDER = WORK / "pretrain-model"
_FOLDS, _STEPS = 3, 2000
_FIRST_SHARE = 0.2
_LARGEST_GAIN = 400
"""In bytes, so that a score does not rest on a few moves."""

Dataset = dict[Subject, list[Episode]]


def measure(subject: Subject, collector: Collector) -> list[Episode]:
    if not (path := FOLDER / "moves" / f"{subject.name}.parquet").exists():
        unit = subject.build(FOLDER / "programs" / subject.name)
        write_episodes(path, list(measured_moves(subject, unit, collector)))
    return read_episodes(path)


def train(dataset: Dataset) -> Policy:
    from trimtab.learning.trainer import Trainer

    episodes = [episode for own in dataset.values() for episode in own]
    with tempfile.TemporaryDirectory() as checkpoints:
        start = untrained_for_inlining(episodes, seed=0, outputs=len(savings.KEPT_BYTES))
        trainer = Trainer(Path(checkpoints), start, savings.NAME)
        trainer.train(Agent.BC, episodes, _STEPS)
    projects = tuple(dict.fromkeys(subject.project.name for subject in dataset))
    return dataclasses.replace(trainer.body.export(), trained_on=projects)


def folds_of(subjects: Sequence[Subject]) -> list[list[Subject]]:
    """Projects that come in one archive share code, so they stay together, on all their targets."""
    archives = sorted({subject.project.distribution for subject in subjects})
    return [[one for one in subjects if one.project.distribution in archives[fold::_FOLDS]] for fold in range(_FOLDS)]


def _gain_of_the_first(episode: Episode, scores: Sequence[float] | NDArray[Any], share: float) -> float:
    first = np.argsort(np.negative(scores), kind="stable")[: round(share * len(episode))]
    return float(episode.extras[SAVED][first].clip(0, _LARGEST_GAIN).sum())


def _judged(episode: Episode, model: Policy) -> list[float]:
    """Its moves, all that they gain, and the gain of those that the rule of thumb and the model put first."""
    by_rule = episode.column("estimate_a_copy") * episode.column("copies")
    by_model = savings.worth(model, episode.features, episode.observations)
    firsts = (_gain_of_the_first(episode, scores, _FIRST_SHARE) for scores in (by_rule, by_model))
    return [len(episode), _gain_of_the_first(episode, by_rule, 1), *firsts]


def judge(dataset: Dataset) -> None:
    """Each project is judged by a model that has not seen it."""
    judged: dict[Subject, NDArray[Any]] = {}
    for held_out in folds_of(list(dataset)):
        model = train({subject: own for subject, own in dataset.items() if subject not in held_out})
        judged |= {one: np.sum([_judged(episode, model) for episode in dataset[one]], axis=0) for one in held_out}
    rows = []
    for target in dict.fromkeys(subject.target for subject in dataset):
        own = [sums for subject, sums in judged.items() if subject.target == target]
        moves, gain, *firsts = np.sum(own, axis=0)
        rows.append([target.name, str(len(own)), f"{moves:,.0f}", *(f"{first / gain:.0%}" for first in firsts)])
    print_table(["target", "projects", "moves", "by rule of thumb", "by the model"], rows)


def pretrain_model(runner: Runner) -> None:
    with local_collector() as collector:
        dataset = {
            one: runner.stage("measure", functools.partial(measure, one, collector), one.name) for one in SUBJECTS
        }
    runner.stage("judge", lambda: judge(dataset))
    runner.stage("train", lambda: train(dataset).save(MODEL))


def main() -> None:
    with prefect_session(Host()):
        from prefect import flow

        from tasks.runner import TaskRunner

        flow(name="pretrain-model")(lambda: pretrain_model(TaskRunner()))()


if __name__ == "__main__":
    main()
