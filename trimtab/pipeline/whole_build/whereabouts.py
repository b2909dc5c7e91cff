"""Where the bytes of a run's largest programs are, for its report."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trimtab.build.plain_programs import with_symbols
from trimtab.build.recorded import Shipped
from trimtab.errors import CompileError
from trimtab.pipeline.whole_build.start import Start
from trimtab.report.program_models import Hanging
from trimtab.runtime.anatomy.anatomy import Anatomy

_PROGRAMS, _HANGING = 3, 8


def whereabouts(start: Start) -> Iterator[tuple[Shipped, dict[str, Any]]]:
    """Fields of `ProgramSizes`. They are of the plain build, in which LTO has not mixed the files."""
    plain = start.builder.plain
    for program in sorted(plain.programs, key=lambda one: -plain.programs[one].size)[:_PROGRAMS]:
        read = start.builder.programs[program].findings.reads
        inputs = [Path(program.link.step.directory, name) for name in read if name.endswith((".a", ".o", ".obj"))]
        with contextlib.suppress(CompileError):  # odd debug information must not cost the report
            anatomy = Anatomy(with_symbols(plain.links[program]), inputs)
            hanging = [
                Hanging(name=one.name, file=one.file, bytes=one.bytes_with, only_for=user.name)
                for one, user in anatomy.hanging_on_one_reference(_HANGING)
            ]
            yield program, {"bytes_by_library": anatomy.by_library_and_file(), "hanging": hanging}
