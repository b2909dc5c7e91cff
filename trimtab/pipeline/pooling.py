"""Train one workspace's policy on the lessons of several corpora."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from trimtab.build.database import DATABASE
from trimtab.collect.episode import Episode, read_episodes, write_episodes
from trimtab.collect.pool import Pool, Stop
from trimtab.errors import CompileError, UserError, WorkerBug
from trimtab.learning.policies import untrained_for_inlining
from trimtab.learning.session import Dataset, Training
from trimtab.pipeline.host import Host
from trimtab.pipeline.inputs import named_policy
from trimtab.runtime.files import digest
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import WORKSPACE_FILE
from trimtab.runtime.questions.inlining import DEFAULT, IS_CXX, NAME
from trimtab.settings.choices import Agent
from trimtab.settings.models import RunOptions, TrainSettings
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.folder import Workspace
from trimtab.workspace.problem_files import ProblemFiles

_POOLING_SECONDS = 45.0
"""What a budget sets aside for the training."""
_STEPS = 1500
_TYPICAL_WEIGHT = 1e5
_CAUTION_IN_C = 0.6
"""In C, most gains are luck in code generation and do not carry over to other projects. Each lesson there
gets a twin of this relative weight that teaches the default, so the policy departs from it only when 80% sure."""


def _name_corpora(sources: Sequence[Path]) -> dict[str, Path]:
    """Name each source by its folder, and by as many folders above that as it takes to tell them apart."""
    paths = list(dict.fromkeys(source.resolve() for source in sources))
    parts = [(path.parent if path.name == DATABASE else path).parts[1:] for path in paths]
    for depth in range(1, max(map(len, parts)) + 1):
        if len(set(names := ["-".join(own[-depth:]) for own in parts])) == len(paths):
            return dict(zip(names, paths, strict=True))
    raise UserError("One corpus is given twice, as a folder and as its database.")


def _balanced(workspace: Path) -> list[Episode]:
    """A workspace's lessons, scaled so that a corpus counts by the root of its bytes and cannot drown others."""
    lessons = [lesson for path in ProblemFiles(workspace).lesson_files() for lesson in read_episodes(path)]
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


def train_on_corpora(settings: TrainSettings, host: Host, search: Callable[[OptimizeSettings], object]) -> Path:
    """Search each source in turn, then train on what all the searches measured. Returns the policy's file.

    A source that is itself a workspace gives the lessons that it already holds.
    """
    options = settings.pick(RunOptions, source=settings.sources[0])
    budget, workspace = host.budget(options).less(_POOLING_SECONDS), Workspace(options.folder)
    named = _name_corpora([options.path(source) for source in settings.sources])
    searched = {name: path for name, path in named.items() if (path / WORKSPACE_FILE).exists()}
    files, note = ProblemFiles(workspace.folder), host.new_progress().note
    with workspace.opened(note):
        has_policy = files.has_policy(note)
        start = str(files.latest_policy) if has_policy else settings.start
        for name in [name for name in named if name not in searched]:
            share, own = max(budget.left / (len(named) - len(searched)), 1), workspace.folder / "corpora" / name
            changes = {"source": str(named[name]), "workspace": str(own), "budget": f"{share:.0f}s", "start": start}
            search(OptimizeSettings.of(**settings.model_dump(exclude={"sources"}) | changes, agent=Agent.BC))
            workspace.accept()
            searched[name], start = own, str(ProblemFiles(own).best_policy)
        first = Policy.load(files.first_policy) if has_policy else named_policy(settings.start, options)
        _pool_lessons(workspace, searched, first, settings.seed, host)
    return files.latest_policy


def _pool_lessons(
    workspace: Workspace, corpora: Mapping[str, Path], first: Policy | None, seed: int, host: Host
) -> None:
    """Copy in the lessons of each named workspace and train on them. Later runs go on learning from them."""
    files, lessons = ProblemFiles(workspace.folder), {name: _balanced(folder) for name, folder in corpora.items()}
    first = first or untrained_for_inlining([lesson for own in lessons.values() for lesson in own], seed)
    workspace.accept()
    seen = tuple(dict.fromkeys([*first.trained_on, *corpora]))
    dataclasses.replace(first, trained_on=seen).save(files.first_policy)
    if not files.latest_policy.exists():
        first.save(files.latest_policy)
    for name, own in lessons.items():
        write_episodes(files.lessons / f"corpus-{digest(name)}.parquet", own)
    training = Training(workspace.folder, NAME, (Dataset(Agent.BC, files.lesson_files(), _STEPS),), seed)
    with contextlib.closing(Pool(1, log=workspace.training_log)) as trainer:
        try:
            trained = host.runner.train(training, trainer, Stop(), "on all corpora")
        except (CompileError, WorkerBug) as error:
            raise UserError(f"Training failed. See {workspace.training_log}.") from error
    assert trained
    if trained.faults:
        raise UserError(f"{trained.faults[0]} Try another --seed.")
    policy = dataclasses.replace(Policy.load(trained.policy), trained_on=seen)
    policy.save(files.latest_policy)
    if not files.best_policy.exists():
        policy.save(files.best_policy)
