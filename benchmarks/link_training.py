"""Train the networks for links on the datasets: the policy, the model, and the encoder of IR."""

import dataclasses
import tempfile
import time
from collections.abc import Collection, Iterable
from pathlib import Path

import numpy as np

from benchmarks.link_dataset import Dataset
from trimtab.collect.budget import Budget
from trimtab.collect.episode import OPCODES, Episode, write_episodes
from trimtab.learning import savings
from trimtab.learning.policies import untrained_for_inlining, untrained_model
from trimtab.learning.traces import TraceSurvey
from trimtab.pipeline.encoder import make_dataset
from trimtab.pipeline.services import Runner
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.eviction import MASK
from trimtab.searches.inlining.inputs import ENCODED_FEATURES, IR_FEATURES, encoded
from trimtab.settings.choices import Agent, Problem

_STEPS = 2000
_CAUTION = 0.3
"""What the linker's own decision is taken to be worth, in bytes, so that it stands where nothing was measured."""
_WITHOUT_IR = 0.25
"""How often a move is also shown with no IR, which ThinLTO does not give."""
_ENCODER_SECONDS, _MOVES_TO_ENCODE = 60, 100
"""The latter of each lesson."""
_FOR_THE_ENCODER = ("callee_code", "callee_tables", "hosts_code", "cost_estimate", "constant_args")
"""What it learns to tell from the opcodes, besides the hidden ones and the better answer."""


def lessons_of(dataset: Dataset) -> list[Episode]:
    return [lesson for own in dataset.values() for lesson in own]


def _cloned(start: Policy, dataset: Dataset, problem: str, seed: int) -> Policy:
    from trimtab.learning.trainer import Trainer

    with tempfile.TemporaryDirectory() as checkpoints:
        trainer = Trainer(Path(checkpoints), start, problem, savings.RATE_SHARE)
        trainer.train(Agent.BC, lessons_of(dataset), _STEPS, seed)
    projects = tuple(dict.fromkeys(subject.project.name for subject in dataset))
    return dataclasses.replace(trainer.body.export(), trained_on=projects)


def _weighted(weight: float, lesson: Episode) -> Episode:
    """Unless it has weights."""
    return dataclasses.replace(lesson, extras={"weight": np.full(len(lesson), weight), **lesson.extras})


def train_policy(dataset: Dataset) -> Policy:
    dataset = {subject: [_weighted(_CAUTION, lesson) for lesson in own] for subject, own in dataset.items()}
    return _cloned(untrained_for_inlining(lessons_of(dataset), seed=0), dataset, Problem.INLINING, seed=0)


def train_model(dataset: Dataset, seed: int = 0, encoder: Encoder | None = None) -> Policy:
    """With an encoder, the dataset must have its features."""
    start = untrained_model(lessons_of(dataset), seed, encoder)
    if IR_FEATURES[0] in start.features:
        blind = without({*IR_FEATURES, *ENCODED_FEATURES}, dataset)
        dataset = {one: [*dataset[one], *(_weighted(_WITHOUT_IR, lesson) for lesson in blind[one])] for one in dataset}
    return _cloned(start, dataset, savings.NAME, seed)


def without(features: Collection[str], dataset: Dataset) -> Dataset:
    def narrowed(lesson: Episode) -> Episode:
        kept = [place for place, name in enumerate(lesson.features) if name not in features]
        names = tuple(lesson.features[place] for place in kept)
        return dataclasses.replace(lesson, features=names, observations=lesson.observations[:, kept])

    return {subject: list(map(narrowed, own)) for subject, own in dataset.items()}


def with_encodings(encoder: Encoder, dataset: Dataset) -> Dataset:
    def widened(lesson: Episode) -> Episode:
        rows = np.column_stack([lesson.observations, encoded(encoder, lesson.extras[OPCODES])])
        return dataclasses.replace(lesson, features=(*lesson.features, *ENCODED_FEATURES), observations=rows)

    return {subject: list(map(widened, own)) for subject, own in dataset.items()}


def _as_a_trace(lesson: Episode) -> Episode:
    """A move is a choice between two candidates: the caller as it is, and the callee in the call's place."""
    with_both = np.flatnonzero([all(both.split(";")) for both in lesson.extras[OPCODES]])
    moves = lesson.only(np.random.default_rng(0).permutation(with_both)[:_MOVES_TO_ENCODE])
    rows = np.column_stack([np.ones(len(moves)), *map(moves.column, _FOR_THE_ENCODER)]).astype(np.float32)
    is_inlining_better = (moves.extras[savings.SAVED] > 0) == (moves.column("inlines") > 0)
    table, actions = np.stack([rows, rows], axis=2), is_inlining_better.astype(np.int64)
    return Episode(lesson.module, (MASK, *_FOR_THE_ENCODER), table, actions, extras={OPCODES: moves.extras[OPCODES]})


def train_encoder(lessons: Iterable[Episode], runner: Runner, seed: int = 0) -> Encoder:
    """By MLM, through the stages of `trimtab encoder`."""
    from trimtab.learning.dataset_files import endless_examples
    from trimtab.learning.pretraining import Pretraining

    with tempfile.TemporaryDirectory() as scratch:
        traces = [trace for trace in map(_as_a_trace, lessons) if len(trace) > 1]
        write_episodes(path := Path(scratch, "traces.parquet"), traces)
        survey = TraceSurvey.of([path])
        dataset = make_dataset([path], survey, seed, Path(scratch), runner, for_training=True)
        pretraining, budget = Pretraining(survey, seed), Budget(time.monotonic() + _ENCODER_SECONDS)
        for metrics in pretraining.train(endless_examples(dataset.shuffled, dataset.masks, seed), lambda: budget.left):
            accuracy, by_guessing = metrics["mlm_accuracy"], metrics["mlm_majority_accuracy"]
    print(f"The encoder gets {accuracy:.0%} of hidden opcodes right, and the commonest opcode {by_guessing:.0%}.\n")
    return pretraining.model.export()
