"""Source files of real projects, ready for measuring flags."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from trimtab.collect.job import Job
from trimtab.corpus.extract import Build
from trimtab.projects import Project
from trimtab.settings import DEFAULTS

_TIME_LIMIT = 3.0


def file_jobs(project: Project, sources: Sequence[str], folder: Path, compiler: Path) -> list[Job]:
    """`sources` are patterns, as a project has."""
    chosen, folder = dataclasses.replace(project, sources=tuple(sources)), folder / project.name
    build = Build(chosen.write_database(folder, compiler), with_gcc=True)
    corpus = build.extract(folder / "corpus", jobs=DEFAULTS.workers, time_limit=60)
    return [Job(m, corpus.folder / m.file, build.compilers[m.compiler], None, _TIME_LIMIT) for m in corpus.usable]
