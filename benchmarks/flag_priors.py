"""Measure what each flag does alone, on projects that the flag benchmark does not use, and ship that as priors."""

import dataclasses
import json
import random
import shutil
import statistics
from collections.abc import Mapping
from pathlib import Path

from benchmarks.common import WORK, local_collector
from benchmarks.flag_files import MOST_VALUES, TIME_LIMIT, file_units
from benchmarks.training_projects import PROJECTS
from trimtab.build.survey import usable_clang
from trimtab.build.units import Unit
from trimtab.collect.budget import Budget
from trimtab.collect.flag_journal import FlagJournal
from trimtab.collect.flag_trials import FlagTrials
from trimtab.searches.flags import clang, gcc
from trimtab.searches.flags.auto import PRIORS, in_groups
from trimtab.searches.flags.space import ABSENT, changed
from trimtab.settings.choices import FlagObjective

_FILES = {
    "cmark-gfm": ("buffer", "iterator", "references", "render", "houdini_href_e", "tasklist"),
    "CRFsuite": ("rumavl", "cqdb", "dataset", "params", "crf1d_context"),
    "Brotli": ("huffman", "literal_cost"),
}


def _units(folder: Path, compiler: Path, level: str) -> list[Unit]:
    units = []
    for project in (project for project in PROJECTS if project.name in _FILES):
        names = [name for name in project.files() if Path(name).stem in _FILES[project.name]]
        units += file_units(dataclasses.replace(project, level=level), names, folder, compiler)
    return units


def measure(family: str, folder: Path) -> dict[str, list[float]]:
    """The mean gain and the upside of each flag that changes any code."""
    if family == "gcc":
        units = _units(folder, Path(family), "-Os")
        space = gcc.read_space(units[0].compiler.path, (), (), MOST_VALUES)
    else:
        units = _units(folder, usable_clang(), "-Oz")
        space = clang.read_space(units[0].compiler, (), "EM_X86_64")
    start, priors = space.point(["-Os", "-Oz"]), {}
    probes = [(i, choice) for i, option in enumerate(space.options) if start[i] == ABSENT for choice in option.probes]
    random.Random(0).shuffle(probes)
    with local_collector(TIME_LIMIT) as collector:
        trials = FlagTrials(collector, units, FlagObjective.SIZE, FlagJournal(folder / "journal.jsonl"))
        (base,) = trials.measure([space.flags(start)], Budget())
        groups, trials.keeps_base = in_groups(probes) if family == "gcc" else in_groups(probes, 1), True
        while groups:
            changes = list(groups.pop().items())
            (outcome,) = trials.measure([space.flags(changed(start, dict(changes)))], Budget(), skipping=True)
            if outcome.objects == base.objects:
                continue
            if len(changes) > 1:
                groups += [dict(changes[::2]), dict(changes[1::2])]
                continue
            gains = [1 - new / old for new, old in zip(outcome.sizes, base.sizes, strict=False)] or [-1.0]
            means = statistics.fmean(gains), statistics.fmean(max(gain, 0) for gain in gains)
            priors[space.options[changes[0][0]].flags[changes[0][1]]] = [round(mean, 6) for mean in means]
    print(f"{len(priors)} of {family}'s {len(probes)} flags change the code of {len(units)} files.")
    return priors


def save(priors: Mapping[str, list[float]]) -> None:
    lines = ",\n".join(f"{json.dumps(flag)}: {numbers}" for flag, numbers in sorted(priors.items()))
    PRIORS.write_text(f'{{"trained_on": {json.dumps(list(_FILES))}, "flags": {{\n{lines}\n}}}}\n')


def main() -> None:
    folder = WORK / "flag-priors"
    shutil.rmtree(folder, ignore_errors=True)
    save(measure("gcc", folder / "gcc") | measure("clang", folder / "clang"))


if __name__ == "__main__":
    main()
