"""Source files of real projects, ready for measuring flags."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from trimtab.build.projects import Project
from trimtab.build.source import Source
from trimtab.build.units import Unit
from trimtab.settings.models import FlagSettings, cores

TIME_LIMIT = 3.0
MOST_VALUES = FlagSettings.model_fields["max_values"].default


def file_units(project: Project, sources: Sequence[str], folder: Path, compiler: Path) -> list[Unit]:
    """`sources` are patterns, as a project has."""
    chosen, folder = dataclasses.replace(project, sources=tuple(sources)), folder / project.name
    build = Source(chosen.write_database(folder, compiler), with_gcc=True)
    corpus = build.extract(folder / "corpus", jobs=cores(), time_limit=60)
    return list(build.units(corpus).values())
