"""Write what a workspace knows about inlining in MLGO's formats."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.collect.episode import Episode, shared_features
from trimtab.collect.job import Result, inlining_label
from trimtab.corpus.corpus import Corpus, Module
from trimtab.corpus.mlgo import is_written_by_us, write_corpus
from trimtab.errors import UserError
from trimtab.exchange.buckets import write_buckets
from trimtab.learning.quiet import logged_to
from trimtab.policy.policy import Policy
from trimtab.problems.inlining import ACTION, DEFAULT, IDENTIFIER, IS_CXX
from trimtab.results.best import BestTrajectories
from trimtab.results.published import Published
from trimtab.results.workspace import Workspace

_EPSILON = 0.01


class _Compiles(NamedTuple):
    module: Module
    default: Result
    best: Result
    by_policy: Result


def _compiles(workspace: Workspace, corpus: Corpus, tuning: Sequence[str]) -> Iterator[_Compiles]:
    """Of the modules that ask about inlining. The default stands in for a compile that the workspace lacks."""
    state, store = workspace.state, workspace.best_trajectories()
    for module in corpus.usable:
        default, entry = workspace.recall(module, state.default.get(module.key)), store.get(module.key, IDENTIFIER)
        if default and len(default.episode):
            best = workspace.recall(module, inlining_label(entry.actions, tuning)) if entry else None
            yield _Compiles(
                module, default, best or default, workspace.recall(module, state.policy.get(module.key)) or default
            )


def _trace(result: Result, default: Result) -> Episode:
    """With clang's features alone, and MLGO's reward."""
    episode = result.episode
    columns = [index for index, name in enumerate(episode.features) if name != IS_CXX]
    return dataclasses.replace(
        episode,
        features=tuple(episode.features[index] for index in columns),
        observations=episode.observations[:, columns],
        reward=1 - (result.graph.loadable + _EPSILON) / (default.graph.loadable + _EPSILON),
        extras={},
    )


def export_for_mlgo(workspace: Workspace, folder: Path, jobs: int) -> float:
    """Returns the share of the corpus's questions on which the exported policy agrees with the workspace's."""
    workspace.require_existing()
    if any(folder.glob("*")) and not is_written_by_us(folder / "corpus"):
        raise UserError(f"{folder} is not empty and is not an earlier export. Name a new folder.")
    with workspace.opened():
        too_early = UserError(f"{workspace.folder} knows nothing of inlining yet. Run `trimtab optimize` in it first.")
        if not all(path.exists() for path in (workspace.best_policy, workspace.best, workspace.corpus)):
            raise too_early
        corpus, published = Corpus.load(workspace.corpus), Published.current(workspace.folder)
        tuning = published.facts.get("flags", []) if published else []
        if not (compiles := list(_compiles(workspace, corpus, tuning))):
            raise too_early
        store = BestTrajectories()
        for one in compiles:
            store.update(one.module.name, IDENTIFIER, one.best.graph.loadable, one.best.episode.actions.tolist())
        write_corpus(corpus, folder / "corpus", jobs, tuning)
        store.save(folder / "best_trajectories.json")
        default = [_trace(one.default, one.default) for one in compiles]
        features = shared_features(default)
        write_buckets(folder / "vocab", default, features)
        with logged_to(workspace.training_log):
            from trimtab.learning.embedding import distil, write_policy
            from trimtab.learning.records import write_tfrecords

            write_tfrecords(folder / "default_trace.tfrecord", default, ACTION)
            write_tfrecords(folder / "best_trace.tfrecord", (_trace(c.best, c.default) for c in compiles), ACTION)
            asked = [result.episode for one in compiles for result in dict.fromkeys(one[1:])]
            twin, agreement = distil(Policy.load(workspace.best_policy), asked, workspace.scratch)
            write_policy(twin, [name for name in features if name != DEFAULT], folder / "policy")
    return agreement
