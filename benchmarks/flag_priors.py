"""Measure what each flag does alone, on projects that the flag benchmark does not use, and ship that as priors."""

import contextlib
import dataclasses
import json
import math
import random
import shutil
import statistics
from collections.abc import Mapping
from pathlib import Path

from benchmarks.common import WORK
from benchmarks.flag_files import file_jobs
from benchmarks.pretrain import PROJECTS
from trimtab.collect.collector import Collector
from trimtab.collect.job import Job
from trimtab.collect.pool import Pool
from trimtab.flags import clang, gcc
from trimtab.flags.auto import PRIORS, in_groups
from trimtab.flags.journal import Journal
from trimtab.flags.space import ABSENT, changed
from trimtab.flags.trials import Trials
from trimtab.progress import Progress
from trimtab.settings import DEFAULTS, FLAG_DEFAULTS
from trimtab.toolchain.survey import usable_clang

_FILES = {
    "cmark-gfm": ("buffer", "iterator", "references", "render", "houdini_href_e", "tasklist"),
    "CRFsuite": ("rumavl", "cqdb", "dataset", "params", "crf1d_context"),
    "Brotli": ("huffman", "literal_cost"),
}


def _jobs(folder: Path, compiler: Path, level: str) -> list[Job]:
    jobs = []
    for project in (project for project in PROJECTS if project.name in _FILES):
        names = [name for name in project.files() if Path(name).stem in _FILES[project.name]]
        jobs += file_jobs(dataclasses.replace(project, level=level), names, folder, compiler)
    return jobs


def measure(family: str, folder: Path) -> dict[str, list[float]]:
    """The mean gain and the upside of each flag that changes any code."""
    if family == "gcc":
        jobs = _jobs(folder, Path(family), "-Os")
        space = gcc.read_space(jobs[0].compiler.path, (), (), FLAG_DEFAULTS.max_values)
    else:
        jobs = _jobs(folder, usable_clang(), "-Oz")
        space = clang.read_space(jobs[0].compiler.path, ())
    start, priors = space.point(["-Os", "-Oz"]), {}
    probes = [(i, choice) for i, option in enumerate(space.options) if start[i] == ABSENT for choice in option.probes]
    random.Random(0).shuffle(probes)
    with contextlib.closing(Pool(DEFAULTS.workers)) as pool:
        trials = Trials(Collector(pool, Progress()), jobs, FLAG_DEFAULTS.measure, Journal(folder / "journal.jsonl"))
        (base,) = trials.measure([space.flags(start)], math.inf)
        groups, trials.keeps_base = in_groups(probes) if family == "gcc" else in_groups(probes, 1), True
        while groups:
            changes = list(groups.pop().items())
            (outcome,) = trials.measure([space.flags(changed(start, dict(changes)))], math.inf, skipping=True)
            if outcome.objects == base.objects:
                continue
            if len(changes) > 1:
                groups += [dict(changes[::2]), dict(changes[1::2])]
                continue
            gains = [1 - new / old for new, old in zip(outcome.sizes, base.sizes, strict=False)] or [-1.0]
            means = statistics.fmean(gains), statistics.fmean(max(gain, 0) for gain in gains)
            priors[space.options[changes[0][0]].flags[changes[0][1]]] = [round(mean, 6) for mean in means]
    print(f"{len(priors)} of {family}'s {len(probes)} flags change the code of {len(jobs)} files.")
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
