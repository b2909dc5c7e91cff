"""The flow that chooses the settings for LTO links with no workspace. If stopped, it goes on where it was."""

import dataclasses
import functools
import itertools
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import STOCK_LINK, WORK, compile_all, local_collector, print_table
from benchmarks.targets import X86_64
from benchmarks.training_projects import PROGRAMS
from trimtab.build.link_units import LinkUnit
from trimtab.build.projects import Project
from trimtab.build.survey import usable_clang
from trimtab.cli.session import prefect_session
from trimtab.collect.collector import Collector
from trimtab.collect.link_requests import MeasureLink
from trimtab.objects.linked import loadable_size
from trimtab.pipeline.host import Host
from trimtab.pipeline.services import Runner
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.lto_inputs import LtoProgram, lto_program
from trimtab.runtime.builds.shipped import Profile, write_profiles
from trimtab.runtime.files import digest, read_json, write_json
from trimtab.runtime.inference import LINK_POLICY
from trimtab.searches.flags.llvm_settings import OUTLINING, SETTINGS
from trimtab.searches.space import Setting, Space

FOLDER = WORK / "link-profiles"
_CANDIDATES = Space(tuple(setting for setting in SETTINGS if setting.is_likely and setting not in OUTLINING))
"""With no run, nothing tests the outliner's condition."""
_LEVELS = {"-Oz": "", "-Os": "-Os"}
"""With the ending of a link's name."""
_LEAST_GAIN, _MOST_LOSS = 0.001, 0.002
"""The mean gain that a setting must give, and the most that a profile may cost any one program."""


@dataclasses.dataclass(frozen=True, eq=False)
class TrainingLink:
    unit: LinkUnit
    program: LtoProgram
    stock_bytes: int

    @classmethod
    def build(cls, project: Project, folder: Path, level: str = "-Oz", *more_sources: Path) -> "TrainingLink":
        """Unless the folder already has it."""
        clang, linked, replica = usable_clang(), folder / project.name, folder / "replica.tar"
        if not linked.exists():
            link = f"{STOCK_LINK} {level} -pthread -lm -Wl,--unresolved-symbols=ignore-all,--reproduce={replica}"
            with_lto = project.with_flags("-flto", level, link=link)
            command = with_lto.write_makefile(folder, clang, *more_sources, launcher="")
            subprocess.run(command, shell=True, check=True)
        if not (program := lto_program(sorted(folder.glob("*.o")))):
            raise SystemExit(f"The launcher would not advise the link of {project.name}.")
        unit = X86_64.unit_of(replica, is_cxx=program.is_cxx).changed(name=folder.name, identity=folder.name)
        return cls(unit, program, loadable_size(linked))


def sizes(links: Sequence[TrainingLink], profile: Profile, collector: Collector) -> list[int]:
    policy = LINK_POLICY.read_bytes() if profile.has_policy else b""
    name = digest(repr(profile), policy, *(link.unit.name for link in links))
    path = FOLDER / "sizes" / f"{name}.json"
    if not path.exists():
        requests = [MeasureLink(link.unit, profile.advice(link.program)) for link in links]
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


def safest_best(links: Sequence[TrainingLink], profile: Profile, collector: Collector) -> Profile | None:
    """With the policy or without, whichever gains more. None if each makes some program larger."""
    choices = profile, dataclasses.replace(profile, has_policy=True)
    stock = [link.stock_bytes for link in links]
    ratios = {choice: _ratios(sizes(links, choice, collector), stock) for choice in choices}
    rows = zip(links, *ratios.values(), strict=True)
    print_table(
        [links[0].program.kind, "stock", "settings", "and policy"],
        ([link.unit.name, f"{link.stock_bytes:,}", *(f"{ratio - 1:+.1%}" for ratio in own)] for link, *own in rows),
    )
    safe = (choice for choice in choices if max(ratios[choice]) <= 1 + _MOST_LOSS)
    return min(safe, key=lambda choice: statistics.geometric_mean(ratios[choice]), default=None)


def _build_all(level: str) -> list[TrainingLink]:
    return [TrainingLink.build(one, FOLDER / "programs" / f"{one.name}{_LEVELS[level]}", level) for one in PROGRAMS]


def choose_profiles(runner: Runner) -> None:
    at_level = [runner.stage("build", functools.partial(_build_all, level), level) for level in _LEVELS]
    kinds = defaultdict(list)
    for link in itertools.chain(*at_level):
        kinds[link.program.kind].append(link)
    with local_collector() as collector:
        settings = {
            kind: runner.stage("choose settings", functools.partial(choose_settings, alike, collector), kind)
            for kind, alike in kinds.items()
        }
        profiles = {
            kind: runner.stage("judge", functools.partial(safest_best, alike, settings[kind], collector), kind)
            for kind, alike in kinds.items()
        }
    write_profiles({kind: profile for kind, profile in profiles.items() if profile})


def main() -> None:
    with prefect_session(Host()):
        from prefect import flow

        from tasks.runner import TaskRunner

        flow(name="link-profiles")(lambda: choose_profiles(TaskRunner()))()


if __name__ == "__main__":
    main()
