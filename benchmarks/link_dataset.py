"""Collect the datasets of decisions in links, a file for each program, so that a stopped flow goes on where it was."""

import contextvars
import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.common import WORK
from benchmarks.measured_moves import measured_moves
from benchmarks.measured_tweaks import GccProgram, measured_tweaks
from benchmarks.subjects import Subject
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.episode import Episode, read_episodes, write_episodes
from trimtab.collect.link_trials import LinkTrials
from trimtab.collect.pool import Pool
from trimtab.collect.progress import Progress
from trimtab.collect.trial import Proposal, Trial
from trimtab.pipeline.services import Runner
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Cautious
from trimtab.searches.search import drive
from trimtab.settings.models import cores

FOLDER = WORK / "pretrain-links"
_TIME_LIMIT = 900

Dataset = dict[Subject, list[Episode]]


def stored(*kinds: str, subjects: Sequence[Subject]) -> Dataset:
    """The lessons of these kinds, as far as they have been collected."""
    paths = {one: [_path(kind, one) for kind in kinds] for one in subjects}
    return {one: [e for path in own if path.exists() for e in read_episodes(path)] for one, own in paths.items()}


def _path(kind: str, subject: Subject) -> Path:
    return FOLDER / kind / f"{subject.name}.parquet"


@contextmanager
def _linked(subject: Subject) -> Iterator[tuple[Advice, Callable[[Proposal], Sequence[Trial]]]]:
    """The settings that a run would start from, and what measures its trials on one core."""
    unit = subject.build(FOLDER / "programs" / subject.name)
    with closing(Pool(1)) as pool, tempfile.TemporaryDirectory() as scratch:
        trials = LinkTrials(unit, Collector(pool, Progress(), _TIME_LIMIT), Path(scratch))
        yield subject.target.settings(unit).likely(), functools.partial(trials.measure, budget=Budget())


def collect_moves(kind: str, subject: Subject, rounds: int, policy: Path | None = None) -> list[Episode]:
    """From the decisions of a policy, or else the linker's own. The policy's lessons go into a kind of their own."""
    with _linked(subject) as (advice, measure):
        start = dataclasses.replace(advice, inlining=Cautious(policy) if policy else None)
        measured = drive(measured_moves(subject, start, rounds), measure)
    write_episodes(_path(f"{kind}-for-the-policy", subject), measured.for_the_policy)
    return measured.for_the_model


def collect_tweaks(subject: Subject) -> list[Episode]:
    with _linked(subject) as (advice, measure):
        return drive(measured_tweaks(subject, subject.target.tweaks(), advice), measure)


def collect_gcc_tweaks(subject: Subject) -> list[Episode]:
    program = GccProgram(subject, FOLDER / "programs" / f"{subject.name}-gcc")
    return drive(measured_tweaks(subject, program.tweaks, Advice()), program.measure)


def collect(
    runner: Runner, kind: str, subjects: Sequence[Subject], measure: Callable[[Subject], list[Episode]]
) -> None:
    """Those that have no file yet, as many at a time as there are cores."""

    def collect_one(subject: Subject) -> None:
        runner.write_episodes(runner.stage(kind, lambda: measure(subject), subject.name), _path(kind, subject))

    missing = [subject for subject in subjects if not _path(kind, subject).exists()]
    with ThreadPoolExecutor(cores()) as threads:
        for future in [threads.submit(contextvars.copy_context().run, collect_one, one) for one in missing]:
            future.result()
