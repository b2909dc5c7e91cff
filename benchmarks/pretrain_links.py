"""The flow that learns the launcher's advice for LTO links with no workspace. If stopped, it goes on where it was."""

import dataclasses
import functools
import itertools
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.common import WORK, compile_all, local_collector, print_table
from benchmarks.training_links import TrainingLink
from benchmarks.training_projects import PROGRAMS
from trimtab.cli.session import prefect_session
from trimtab.collect.collector import Collector
from trimtab.collect.episode import read_episodes, write_episodes
from trimtab.collect.link_requests import MeasureLink
from trimtab.collect.trial import LINK, Detail
from trimtab.learning.policies import untrained_for_inlining
from trimtab.pipeline.host import Host
from trimtab.pipeline.services import Runner
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.shipped import Profile, write_profiles
from trimtab.runtime.files import digest, read_json, write_json
from trimtab.runtime.inference import LINK_POLICY
from trimtab.searches.flags.llvm_settings import OUTLINING, SETTINGS
from trimtab.searches.space import Setting, Space
from trimtab.settings.choices import Agent

FOLDER = WORK / "pretrain-links"
_CANDIDATES = Space(tuple(setting for setting in SETTINGS if setting.is_likely and setting not in OUTLINING))
"""With no run, nothing tests the outliner's condition."""
_LEVELS = {"-Oz": "", "-Os": "-Os"}
"""With the ending of a link's name. The policy learns from the first, and is tried on both."""
_ROUNDS, _STEPS = 3, 2000
_LEAST_GAIN, _MOST_LOSS = 0.001, 0.002
"""The mean gain that a setting must give, and the most that a profile may cost any one program."""


def sizes(
    links: Sequence[TrainingLink], profile: Profile, collector: Collector, policy: Path = LINK_POLICY
) -> list[int]:
    name = digest(
        repr(profile), policy.read_bytes() if profile.has_policy else b"", *(link.unit.name for link in links)
    )
    path = FOLDER / "sizes" / f"{name}.json"
    if not path.exists():
        requests = [MeasureLink(link.unit, profile.advice(link.program, policy)) for link in links]
        write_json(path, [measured.size for measured in compile_all(collector, requests)])
    return list(read_json(path))


def _ratios(after: Sequence[int], before: Sequence[int]) -> list[float]:
    return [new / old for new, old in zip(after, before, strict=True)]


def choose_settings(links: Sequence[TrainingLink], collector: Collector) -> Profile:
    """The frame pointer and then each setting is tried alone, and taken if it gains on the mean and in the median."""

    def gains(changed: Profile, base: Profile) -> bool:
        ratios = _ratios(sizes(links, changed, collector), sizes(links, base, collector))
        return statistics.geometric_mean(ratios) < 1 - _LEAST_GAIN and statistics.median(ratios) < 1

    base = Profile(has_frame_pointer=gains(Profile(has_frame_pointer=True), Profile()))

    def with_settings(*settings: Setting) -> Profile:
        generation = _CANDIDATES.with_settings(Advice(), settings).generation
        return dataclasses.replace(base, options=generation.options, passes=generation.passes)

    return with_settings(*(setting for setting in _CANDIDATES.known if gains(with_settings(setting), base)))


def learn_policy(links: Sequence[TrainingLink], profiles: Mapping[str, Profile], collector: Collector) -> Path:
    """Policy iteration: each round flips the decisions of the last round's policy, and trains anew on all lessons."""
    policy = LINK_POLICY
    for number in range(_ROUNDS):
        files = {link: FOLDER / "lessons" / f"{number}-{link.unit.name}.parquet" for link in links}
        advice = {
            link: dataclasses.replace(profiles[link.program.kind], has_policy=number > 0).advice(link.program, policy)
            for link in links
            if not files[link].exists()
        }
        traces = compile_all(collector, [MeasureLink(link.unit, own, Detail.WHOLE) for link, own in advice.items()])
        for (link, own), traced in zip(advice.items(), traces, strict=True):
            print(f"Round {number + 1}, {link.unit.name}: {traced.size / link.stock_bytes - 1:+.1%}", flush=True)
            write_episodes(files[link], link.lessons(own, traced.parts[LINK], collector, number))
        if not (policy := FOLDER / f"policy-{number}.npz").exists():
            _train(sorted(FOLDER.glob(f"lessons/[0-{number}]-*.parquet")), policy)
    return policy


def _train(files: Sequence[Path], out: Path) -> None:
    from trimtab.learning.trainer import Trainer

    lessons = [lesson for path in files for lesson in read_episodes(path)]
    with tempfile.TemporaryDirectory() as checkpoints:
        trainer = Trainer(Path(checkpoints), untrained_for_inlining(lessons, seed=0))
        trainer.train(Agent.BC, lessons, _STEPS)
    dataclasses.replace(trainer.body.export(), trained_on=tuple(project.name for project in PROGRAMS)).save(out)


def safest_best(links: Sequence[TrainingLink], profile: Profile, policy: Path, collector: Collector) -> Profile | None:
    """With the policy or without, whichever gains more. None if each makes some program larger."""
    choices = profile, dataclasses.replace(profile, has_policy=True)
    stock = [link.stock_bytes for link in links]
    ratios = {choice: _ratios(sizes(links, choice, collector, policy), stock) for choice in choices}
    rows = zip(links, *ratios.values(), strict=True)
    print_table(
        [links[0].program.kind, "stock", "settings", "and policy"],
        ([link.unit.name, f"{link.stock_bytes:,}", *(f"{ratio - 1:+.1%}" for ratio in own)] for link, *own in rows),
    )
    safe = (choice for choice in choices if max(ratios[choice]) <= 1 + _MOST_LOSS)
    return min(safe, key=lambda choice: statistics.geometric_mean(ratios[choice]), default=None)


def _build_all(level: str) -> list[TrainingLink]:
    return [TrainingLink.build(one, FOLDER / "programs" / f"{one.name}{_LEVELS[level]}", level) for one in PROGRAMS]


def pretrain_links(runner: Runner) -> None:
    at_level = [runner.stage("build", functools.partial(_build_all, level), level) for level in _LEVELS]
    kinds = defaultdict(list)
    for link in itertools.chain(*at_level):
        kinds[link.program.kind].append(link)
    with local_collector() as collector:
        settings = {
            kind: runner.stage("choose settings", functools.partial(choose_settings, alike, collector), kind)
            for kind, alike in kinds.items()
        }
        policy = runner.stage("learn the policy", lambda: learn_policy(at_level[0], settings, collector))
        profiles = {
            kind: runner.stage("judge", functools.partial(safest_best, alike, settings[kind], policy, collector), kind)
            for kind, alike in kinds.items()
        }
    shutil.copy(policy, LINK_POLICY)
    write_profiles({kind: profile for kind, profile in profiles.items() if profile})


def main() -> None:
    with prefect_session(Host()):
        from prefect import flow

        from tasks.runner import TaskRunner

        flow(name="pretrain-links")(lambda: pretrain_links(TaskRunner()))()


if __name__ == "__main__":
    main()
