"""The flow that trains all the shipped weights for links, and GCC's. If stopped, it goes on where it was."""

import functools

from benchmarks.link_dataset import FOLDER, collect, collect_gcc_tweaks, collect_moves, collect_tweaks, stored
from benchmarks.link_training import train_model, train_policy
from benchmarks.subjects import GCC_SUBJECTS, SUBJECTS
from trimtab.cli.session import prefect_session
from trimtab.pipeline.host import Host
from trimtab.pipeline.services import Runner
from trimtab.runtime.inference import LINK_POLICY
from trimtab.searches.models import SHIPPED_MODELS
from trimtab.settings.choices import Problem

MOVES, TWEAKS = ("first-moves", "later-moves"), ("tweaks", "gcc-tweaks")
"""The kinds of lesson that each model learns from."""
_HOSTED = [subject for subject in SUBJECTS if subject.target.is_hosted]
_BARE_METAL = [subject for subject in SUBJECTS if not subject.target.is_hosted]


def pretrain_links(runner: Runner) -> None:
    """The policy is for x86-64 alone. It also learns from the moves that lead away from its own first version."""
    first, later = MOVES
    for_the_policy, first_policy = [f"{kind}-for-the-policy" for kind in MOVES], FOLDER / "first-policy.npz"
    collect(runner, first, _HOSTED, functools.partial(collect_moves, first, rounds=1))
    collect(runner, first, _BARE_METAL, functools.partial(collect_moves, first, rounds=2))
    if not first_policy.exists():
        runner.stage("train", lambda: train_policy(stored(for_the_policy[0], subjects=_HOSTED))).save(first_policy)
    collect(runner, later, _HOSTED, functools.partial(collect_moves, later, rounds=2, policy=first_policy))
    collect(runner, TWEAKS[0], SUBJECTS, collect_tweaks)
    collect(runner, TWEAKS[1], GCC_SUBJECTS, collect_gcc_tweaks)

    runner.stage("train", lambda: train_policy(stored(*for_the_policy, subjects=_HOSTED))).save(LINK_POLICY)
    for search, kinds in ((Problem.INLINING, MOVES), (Problem.PASSES, TWEAKS)):
        dataset = stored(*kinds, subjects=SUBJECTS)
        runner.stage("train", functools.partial(train_model, dataset), search).save(SHIPPED_MODELS[search])


def main() -> None:
    with prefect_session(Host()):
        from prefect import flow

        from tasks.runner import TaskRunner

        flow(name="pretrain-links")(lambda: pretrain_links(TaskRunner()))()


if __name__ == "__main__":
    main()
