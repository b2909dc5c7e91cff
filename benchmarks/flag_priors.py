"""Measure what each flag does alone, on projects that the flag benchmark does not use, and ship that as priors."""

import contextlib
import json
import math
import random
import shutil
import statistics

from benchmarks.common import WORK
from benchmarks.flag_files import file_jobs
from benchmarks.pretrain import PROJECTS
from trimtab.collect.collector import Collector
from trimtab.collect.pool import Pool
from trimtab.flags import gcc
from trimtab.flags.auto import PRIORS, in_groups
from trimtab.flags.journal import Journal
from trimtab.flags.space import changed
from trimtab.flags.trials import Trials
from trimtab.progress import Progress
from trimtab.settings import DEFAULTS, FLAG_DEFAULTS

_FILES = {
    "cmark-gfm": ("buffer", "iterator", "references", "render", "houdini_href_e", "tasklist"),
    "CRFsuite": ("rumavl", "cqdb", "dataset", "params", "crf1d_context"),
    "Brotli": ("huffman", "literal_cost"),
}


def main() -> None:
    folder = WORK / "flag-priors"
    shutil.rmtree(folder, ignore_errors=True)
    projects = [project for project in PROJECTS if project.name in _FILES]
    jobs = []
    for project in projects:
        names = [name for name in project.files() if name.rpartition("/")[2].removesuffix(".c") in _FILES[project.name]]
        jobs += file_jobs(project, names, folder)
    space = gcc.read_space(jobs[0].compiler.path, (), (), FLAG_DEFAULTS.max_values)
    start, priors = space.point(["-Os", "-Oz"]), {}
    probes = [(index, choice) for index, option in enumerate(space.options) if index for choice in option.probes]
    random.Random(0).shuffle(probes)
    with contextlib.closing(Pool(DEFAULTS.workers)) as pool:
        trials = Trials(Collector(pool, Progress()), jobs, FLAG_DEFAULTS.measure, Journal(folder / "journal.jsonl"))
        (base,), groups = trials.measure([space.flags(start)], math.inf), in_groups(probes)
        trials.keeps_base = True
        while groups:
            changes = list(groups.pop().items())
            (outcome,) = trials.measure([space.flags(changed(start, dict(changes)))], math.inf, skipping=True)
            if outcome.objects == base.objects:
                continue
            if len(changes) > 1:
                groups += [dict(changes[::2]), dict(changes[1::2])]
                continue
            gains = [1 - new / old for new, old in zip(outcome.sizes, base.sizes, strict=False)] or [-1.0]
            upside = statistics.fmean(max(gain, 0) for gain in gains)
            priors[space.options[changes[0][0]].flags[changes[0][1]]] = [
                round(statistics.fmean(gains), 6),
                round(upside, 6),
            ]
    lines = ",\n".join(f"{json.dumps(flag)}: {numbers}" for flag, numbers in sorted(priors.items()))
    PRIORS.write_text(f'{{"trained_on": {json.dumps(list(_FILES))}, "flags": {{\n{lines}\n}}}}\n')
    print(f"{len(priors)} of {len(probes)} flags change the code of {len(jobs)} files.")


if __name__ == "__main__":
    main()
