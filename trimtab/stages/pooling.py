"""Train one workspace's policy on the lessons of several corpora."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from trimtab.collect.episode import Episode, read_episodes, write_episodes
from trimtab.collect.pool import Pool, Stop
from trimtab.corpus.database import DATABASE
from trimtab.errors import CompileError, UserError
from trimtab.files import digest
from trimtab.learning.session import Course, Request, train
from trimtab.policy.policy import Policy
from trimtab.problems.inlining import DEFAULT, IS_CXX
from trimtab.results.workspace import Workspace
from trimtab.settings import Agent, Settings
from trimtab.stages.start import named_policy, untrained_for

POOLING_SECONDS = 45.0
"""What a budget sets aside for the training."""
_STEPS = 1500
_TYPICAL_WEIGHT = 1e5
_CAUTION_IN_C = 0.6
"""In C, most gains are luck in code generation and do not carry over to other projects. Each lesson there
gets a twin of this relative weight that teaches the default, so the policy departs from it only when 80% sure."""


def name_corpora(sources: Sequence[Path]) -> dict[str, Path]:
    """Name each source by its folder, and by as many folders above that as it takes to tell them apart."""
    paths = list(dict.fromkeys(source.resolve() for source in sources))
    parts = [(path.parent if path.name == DATABASE else path).parts[1:] for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        if len(set(names := ["-".join(own[-depth:]) for own in parts])) == len(paths):
            return dict(zip(names, paths, strict=True))
    raise UserError("One corpus is given twice, as a folder and as its database.")


def _balanced(workspace: Path) -> list[Episode]:
    """A workspace's lessons, scaled so that a corpus counts by the root of its bytes and cannot drown others."""
    lessons = [
        lesson for path in sorted(Workspace(workspace).lessons.glob("*.parquet")) for lesson in read_episodes(path)
    ]
    if not lessons:
        raise UserError(f"{workspace} holds no lessons. Give its corpus a longer budget.")
    scale = np.float32((_TYPICAL_WEIGHT / sum(lesson.extras["weight"].sum() for lesson in lessons)) ** 0.5)
    scaled = []
    for lesson in lessons:
        weight = lesson.extras["weight"] * scale
        scaled.append(dataclasses.replace(lesson, extras={"weight": weight}))
        if not lesson.column(IS_CXX).any():
            default = lesson.column(DEFAULT).astype(lesson.actions.dtype)
            scaled.append(dataclasses.replace(lesson, actions=default, extras={"weight": weight * _CAUTION_IN_C}))
    return scaled


def pool_lessons(workspace: Workspace, corpora: Mapping[str, Path], settings: Settings) -> Policy:
    """Copy in the lessons of each named workspace and train on them. Later runs go on learning from them."""
    lessons = {name: _balanced(folder) for name, folder in corpora.items()}
    if workspace.first_policy.exists():
        first = Policy.load(workspace.first_policy)
    else:
        first = named_policy(settings) or untrained_for(
            [lesson for own in lessons.values() for lesson in own], settings.seed
        )
    workspace.accept()
    seen = tuple(dict.fromkeys([*first.trained_on, *corpora]))
    dataclasses.replace(first, trained_on=seen).save(workspace.first_policy)
    for name, own in lessons.items():
        write_episodes(workspace.lessons / f"corpus-{digest(name)}.parquet", own)
    course = Course(Agent.BC, tuple(sorted(workspace.lessons.glob("*.parquet"))), _STEPS)
    request = Request(workspace.checkpoints, workspace.first_policy, (course,), settings.seed)
    with contextlib.closing(Pool(1, log=workspace.training_log)) as trainer:
        try:
            trained = trainer.submit(train, request, Stop()).result()
        except (CompileError, RuntimeError) as error:
            raise UserError(f"Training failed. See {workspace.training_log}.") from error
    if trained.faults:
        raise UserError(f"{trained.faults[0]}. Try another --seed.")
    policy = dataclasses.replace(trained.policy, trained_on=seen)
    policy.save(workspace.latest_policy)
    if not workspace.best_policy.exists():
        policy.save(workspace.best_policy)
    return policy
