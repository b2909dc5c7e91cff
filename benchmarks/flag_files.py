"""Source files of real projects, ready for measuring GCC's flags."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from trimtab.collect.job import Job
from trimtab.corpus.extract import Build
from trimtab.projects import Project
from trimtab.settings import DEFAULTS, FLAG_DEFAULTS
from trimtab.toolchain.probe import locate


def file_jobs(project: Project, sources: Sequence[str], folder: Path) -> list[Job]:
    """`sources` are patterns, as a project has."""
    compiler, folder = locate(FLAG_DEFAULTS.compiler), folder / project.name
    assert compiler is not None
    chosen = dataclasses.replace(project, sources=tuple(sources), level="-Os")
    build = Build(chosen.write_database(folder, compiler), with_gcc=True)
    corpus = build.extract(folder / "corpus", jobs=DEFAULTS.workers, time_limit=60)
    limit = FLAG_DEFAULTS.compile_time_limit
    return [Job(m, corpus.folder / m.file, build.compilers[m.compiler], None, limit) for m in corpus.usable]
