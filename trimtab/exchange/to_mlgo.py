"""Write what a workspace knows about inlining in MLGO's formats."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.corpus import Corpus, Module
from trimtab.build.mlgo import is_written_by_us, write_corpus
from trimtab.collect.cache import CompileCache
from trimtab.collect.compiled import Compiled, inlining_label
from trimtab.collect.episode import Episode, shared_features
from trimtab.errors import UserError
from trimtab.exchange.buckets import write_buckets
from trimtab.learning.quiet import logged_to
from trimtab.results.best import BestTrajectories
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import ACTION, DEFAULT, IDENTIFIER, IS_CXX
from trimtab.workspace.folder import Workspace
from trimtab.workspace.problem_files import ProblemFiles
from trimtab.workspace.results import sound_current
from trimtab.workspace.state import SavedState

_EPSILON = 0.01


class _Compiles(NamedTuple):
    module: Module
    default: Compiled
    best: Compiled
    by_policy: Compiled


def _compiles(workspace: Workspace, state: SavedState, corpus: Corpus, flags: Sequence[str]) -> Iterator[_Compiles]:
    """Of the modules that ask about inlining. The default stands in for a compile that the workspace lacks."""
    cache, store = CompileCache(workspace.compiles), BestTrajectories.load(ProblemFiles(workspace.folder).best)
    default_labels, policy_labels = (state.get(name, dict[str, str]()) for name in ("default", "policy"))
    for module in corpus.usable:
        default = cache.read(module.identity, default_labels.get(module.key))
        if default and len(default.episode):
            entry = store.get(module.key, IDENTIFIER)
            best = cache.read(module.identity, inlining_label(entry.actions, flags)) if entry else None
            by_policy = cache.read(module.identity, policy_labels.get(module.key))
            yield _Compiles(module, default, best or default, by_policy or default)


def _trace(result: Compiled, default: Compiled) -> Episode:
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
    files = ProblemFiles(workspace.folder)
    with workspace.opened() as state:
        too_early = UserError(f"{workspace.folder} knows nothing of inlining yet. Run `trimtab optimize` in it first.")
        if (result := sound_current(workspace.folder)) and result.is_of_build:
            raise UserError(f"{workspace.folder} holds a result of --build. MLGO's files come from a run on a SOURCE.")
        if not all(path.exists() for path in (files.best_policy, files.best, workspace.corpus)):
            raise too_early
        corpus, flags = Corpus.load(workspace.corpus), result.facts.get("flags", []) if result else []
        if not (compiles := list(_compiles(workspace, state, corpus, flags))):
            raise too_early
        store = BestTrajectories()
        for one in compiles:
            store.update(one.module.name, IDENTIFIER, one.best.graph.loadable, one.best.episode.actions.tolist())
        write_corpus(corpus, folder / "corpus", jobs, flags)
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
            twin, agreement = distil(Policy.load(files.best_policy), asked, workspace.scratch)
            write_policy(twin, [name for name in features if name != DEFAULT], folder / "policy")
    return agreement
