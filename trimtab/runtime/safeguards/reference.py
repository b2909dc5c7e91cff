"""The plain compile that the launcher holds an advised one against, for the few sources that need it."""

from __future__ import annotations

import dataclasses
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import PATIENT_SECONDS, run
from trimtab.runtime.safeguards.objects import Guarantees, guarantees_of, may_have_guarantees

_WARNING = re.compile(rb"^.*: warning: .*$", re.MULTILINE)
PLACES_OR_IS_FORTIFIED = "places code or data in a section of its own naming, or has checks of _FORTIFY_SOURCE"
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")


class InDoubt(Exception):
    """The rules cannot be checked on this command, so it goes to the compiler unchanged."""


@dataclasses.dataclass(frozen=True)
class Reference:
    guarantees: Guarantees | None
    printed: bytes

    def is_breached_by(self, advised_object: Path) -> bool:
        return bool(self.guarantees and self.guarantees.breach_by(advised_object.read_bytes()))

    def diagnostics(self, advised: bytes) -> bytes:
        """The advised compile's, unless they lack one of the plain compile's warnings."""
        warnings = (set(_WARNING.findall(_COLOUR.sub(b"", printed))) for printed in (self.printed, advised))
        return self.printed if set.difference(*warnings) else advised


def plain_reference(command: Command, compiler: Compiler, time_limit: float) -> Reference | None:
    """None if the source has nothing that advice could break. Raises InDoubt, also if the source is at fault."""
    argv = [compiler.path, *command.source_flags(), *command.inputs]
    argv += ["-Qunused-arguments"] if compiler.is_clang else []
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        output = Path(scratch, "plain")
        if command.last(r"-x.*cpp-output") or Path(command.inputs[0]).suffix in (".i", ".ii"):
            preprocessed = Path(command.inputs[0])
        elif run([*argv, "-w", "-E", "-P", "-o", str(preprocessed := output)], time_limit).status:
            raise InDoubt
        warns_of_frames = command.last(r"-W(error=)?(frame-larger-than|stack-usage).*")
        hides_source = any(flag.startswith(("-fmodule", "-fpch")) for flag in command.having(Trait.READS_FILE))
        if not (warns_of_frames or hides_source or may_have_guarantees(preprocessed.read_bytes())):
            return None
        status, printed = run([*argv, *(["-fno-lto"] if command.uses_lto else []), "-c", "-o", str(output)], time_limit)
        guarantees = None if status else guarantees_of(output.read_bytes())
        if status or (guarantees and command.links):
            raise InDoubt
        return Reference(guarantees, printed.encode())


def why_no_build_options(command: Command, sources: Sequence[str], compiler: Compiler) -> str | None:
    """What LTO does to an object cannot be checked, so a source with something to keep is compiled as it is."""
    for source in sources:
        try:
            alone = dataclasses.replace(command, inputs=(source,), links=False)
            reference = plain_reference(alone, compiler, PATIENT_SECONDS)
        except InDoubt:
            return f"{source} cannot be checked against the safeguards"
        if reference and reference.guarantees:
            return f"{source} {PLACES_OR_IS_FORTIFIED}"
    return None
