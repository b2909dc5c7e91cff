"""The flow that collects the datasets of decisions, and trains the weights for links.

If stopped, it goes on where it was.
"""

import functools
import shutil
from collections.abc import Sequence
from pathlib import Path

from benchmarks.link_dataset import FOLDER, collect, collect_gcc_tweaks, collect_moves, collect_tweaks, stored
from benchmarks.link_training import train_model, train_policy
from benchmarks.subjects import GCC_SUBJECTS, SUBJECTS
from trimtab.cli.session import prefect_session
from trimtab.pipeline.host import Host
from trimtab.pipeline.services import Runner
from trimtab.runtime.inference import LINK_POLICY
from trimtab.searches.inlining import MODEL

MOVES, TWEAKS = ("first-moves", "second-moves", "third-moves"), ("tweaks", "gcc-tweaks")
"""The kinds of lesson for moves and for tweaks."""
_HOSTED = [subject for subject in SUBJECTS if subject.target.is_hosted]
_BARE_METAL = [subject for subject in SUBJECTS if not subject.target.is_hosted]


def _policy_from(kinds: Sequence[str], runner: Runner) -> Path:
    if not (path := FOLDER / f"policy-from-{kinds[-1]}.npz").exists():
        lessons = stored(*(f"{kind}-for-the-policy" for kind in kinds), subjects=_HOSTED)
        runner.stage("train", lambda: train_policy(lessons), "the policy").save(path)
    return path


def pretrain_links(runner: Runner) -> None:
    """The policy is for x86-64 alone. Each version also learns from the moves that lead away from the one before."""
    collect(runner, MOVES[0], _BARE_METAL, functools.partial(collect_moves, MOVES[0], rounds=2))
    policy: Path | None = None
    for count, kind in enumerate(MOVES, 1):
        rounds = 2 if kind == MOVES[-1] else 1
        collect(runner, kind, _HOSTED, functools.partial(collect_moves, kind, rounds=rounds, policy=policy))
        policy = _policy_from(MOVES[:count], runner)
    collect(runner, TWEAKS[0], SUBJECTS, collect_tweaks)
    collect(runner, TWEAKS[1], GCC_SUBJECTS, collect_gcc_tweaks)

    shutil.copyfile(_policy_from(MOVES, runner), LINK_POLICY)
    runner.stage("train", lambda: train_model(stored(*MOVES, subjects=SUBJECTS)), "the model").save(MODEL)


def main() -> None:
    with prefect_session(Host()):
        from prefect import flow

        from tasks.runner import TaskRunner

        flow(name="pretrain-links")(lambda: pretrain_links(TaskRunner()))()


if __name__ == "__main__":
    main()
