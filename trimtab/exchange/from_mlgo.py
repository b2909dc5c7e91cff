"""Start a workspace from what MLGO has learnt about inlining."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.episode import Episode
from trimtab.errors import UserError
from trimtab.exchange.buckets import read_buckets
from trimtab.learning.policies import untrained_for_inlining
from trimtab.learning.quiet import logged_to
from trimtab.results.best import BestTrajectories
from trimtab.runtime.inference.policy import Policy, untrained
from trimtab.runtime.questions.inlining import ACTION, DEFAULT, IDENTIFIER, MODULE_WIDE
from trimtab.settings.choices import Agent
from trimtab.workspace.folder import Workspace
from trimtab.workspace.problem_files import ProblemFiles

MOST_DECISIONS = 200_000
_CLONING_STEPS = 1000
_NOT_FEATURES = (ACTION, "reward", "discount", "step_type")

Edges = Mapping[str, NDArray[np.float32]]


def _episodes(paths: Sequence[Path]) -> Iterator[Episode]:
    """Each file gives its share of the decisions."""
    from trimtab.learning.records import read_steps, read_tfrecords

    for path in paths:
        room = MOST_DECISIONS // len(paths)
        for example in read_tfrecords([path]):
            try:
                steps = read_steps(example)
            except ValueError as error:
                raise UserError(f"{path} holds a record that is not a SequenceExample of whole steps.") from error
            if not any(map(len, steps.values())):
                continue
            shape = len(steps.get(ACTION, ())), 1
            if ACTION not in steps or steps[ACTION].shape != shape or not np.isin(steps[ACTION], (0, 1)).all():
                raise UserError(f"{path} is not a trace of inlining: each step needs an {ACTION} of 0 or 1.")
            features = tuple(name for name in sorted(steps) if name not in _NOT_FEATURES and steps[name].shape == shape)
            if not features:
                raise UserError(f"{path} holds decisions, but no features.")
            yield Episode(str(path), features, np.hstack([steps[name] for name in features]), steps[ACTION].ravel())
            if (room := room - shape[0]) <= 0:
                break


def _cloned(traces: Sequence[Path], edges: Edges, scratch: Path) -> tuple[Policy, int]:
    from trimtab.learning.trainer import Trainer

    if not (episodes := list(_episodes(traces))):
        raise UserError(f"{traces[0]} holds no decisions.")
    fitted = untrained_for_inlining(episodes, 0)
    merged = np.stack([edges.get(name, own) for name, own in zip(fitted.features, fitted.edges, strict=True)])
    trainer = Trainer(scratch, untrained(fitted.features, merged, 0))
    trainer.train(Agent.BC, episodes, _CLONING_STEPS)
    return trainer.body.export(), sum(map(len, episodes))


def _untrained(edges: Edges) -> Policy:
    """The first run teaches it the compiler's default."""
    own = {DEFAULT: np.ones_like(next(iter(edges.values())))} | dict(edges)
    features = [name for name in own if name not in (*MODULE_WIDE, *_NOT_FEATURES)]
    return untrained(features, np.stack([own[name] for name in features]), 0)


def _trajectories(paths: Sequence[Path]) -> BestTrajectories:
    store = BestTrajectories()
    for path in paths:
        inlining = [(module, best) for module, name, best in BestTrajectories.load(path) if name == IDENTIFIER]
        if not inlining:
            raise UserError(f'{path} holds no trajectory of inlining, whose identifier is "{IDENTIFIER}".')
        for module, best in inlining:
            store.update(module, IDENTIFIER, best.reward, best.actions)
    return store


def import_from_mlgo(
    workspace: Workspace, traces: Sequence[Path], buckets: Path | None, best: Sequence[Path]
) -> list[str]:
    """Returns a sentence for each thing that was taken in."""
    edges, trajectories, done = read_buckets(buckets) if buckets else {}, _trajectories(best), list[str]()
    for path in traces:
        if not path.is_file():
            raise UserError(f"{path} is not a file.")
    files = ProblemFiles(workspace.folder)
    with workspace.opened(done.append):
        if (traces or edges) and files.first_policy.exists():
            raise UserError(f"{workspace.folder} already has a policy. Import traces and buckets into a new workspace.")
        store = files.best_trajectories(done.append)
        policy = _untrained(edges) if edges else None
        if edges:
            done.append(f"The first policy has the quantiles of {len(edges)} features.")
        if traces:
            with logged_to(workspace.training_log):
                policy, decisions = _cloned(traces, edges, workspace.scratch)
            done.append(f"The first policy is a clone of {decisions:,} decisions.")
        workspace.accept()
        if policy:
            files.start_from(policy)
        if best:
            store.merge(trajectories)
            store.save(files.best)
            done.append(f"The next run will measure {len(trajectories):,} trajectories, and keep those that gain.")
    return done
