"""The training programs on each target, as LTO links."""

import dataclasses
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import STOCK_LINK
from benchmarks.targets import CORTEX_M, RISC_V, X86_64, Target
from benchmarks.training_projects import MORE_PROGRAMS, PROGRAMS
from trimtab.build.link_units import LinkUnit
from trimtab.build.projects import Project
from trimtab.build.survey import usable_clang
from trimtab.runtime.files import write_atomically

_IN_C = ("CRFsuite", "Zopfli", "stb_vorbis", "PPMd", "libsodium", "cmark-gfm")
_FOR_BARE_METAL = (*_IN_C, "Kiwi", "Clipper", "tinyobjloader", "LodePNG", "RapidFuzz")
"""Those that need no more than newlib's headers."""
_FOLDS = 3


class Subject(NamedTuple):
    project: Project
    target: Target

    @property
    def name(self) -> str:
        return f"{self.project.name}-{self.target.name}"

    def build(self, folder: Path, *more_sources: Path) -> LinkUnit:
        """With the link options that a run would choose, unless the folder already has it. It may lack symbols."""
        project, target, replica = self.project, self.target, folder / f"{self.name}.tar"
        if not (folder / project.name).exists():
            write_atomically(folder / "version.h", b"")  # which libsodium's configure would write
            if not target.is_hosted:
                kept = project.libraries.replace("--export-dynamic-symbol", "--undefined-glob")
                project = dataclasses.replace(project, libraries=f"{kept} -nostdlib -Wl,--no-gc-sections,-e,main")
            link = f"{STOCK_LINK} {' '.join(target.flags)} -Wl,--unresolved-symbols=ignore-all,--reproduce={replica}"
            flags = *target.flags, *target.cxx_headers(), f"-I{folder}", "-flto", "-fno-sized-deallocation"
            command = project.with_flags(*flags, link=f"{link} -w -Wl,--no-warnings").write_makefile(
                folder, usable_clang(), *more_sources, launcher=""
            )
            subprocess.run(command, shell=True, check=True)
        return target.unit_of(replica, is_cxx=not all(name.endswith(".c") for name in project.files()))


SUBJECTS = [
    Subject(project, target)
    for target in (X86_64, CORTEX_M, RISC_V)
    for project in (*PROGRAMS, *MORE_PROGRAMS)
    if target.is_hosted or project.name in _FOR_BARE_METAL
]


GCC_SUBJECTS = [
    subject
    for subject in SUBJECTS
    if subject.project.name in (_FOR_BARE_METAL if subject.target is CORTEX_M else _IN_C)
    if subject.target.is_hosted or subject.project.name != "cmark-gfm"  # which takes int32_t to be int
]


def folds_of(subjects: Sequence[Subject]) -> list[list[Subject]]:
    """Projects that come in one archive share code, so they stay together, on all their targets."""
    archives = sorted({subject.project.distribution for subject in subjects})
    return [[one for one in subjects if one.project.distribution in archives[fold::_FOLDS]] for fold in range(_FOLDS)]
