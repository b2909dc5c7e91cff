"""The plain compile that the launcher holds an advised one against, for the few sources that need it."""

from __future__ import annotations

import dataclasses
import re
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run
from trimtab.runtime.safeguards.objects import Guarantees, guarantees_of, may_have_guarantees
from trimtab.runtime.safeguards.placement import Script
from trimtab.runtime.safeguards.source_text import SourceText
from trimtab.runtime.safeguards.sources import why_module_is_kept

_WARNING = re.compile(rb"^.*: warning: .*$", re.MULTILINE)
_COLOUR = re.compile(rb"\x1b\[[\d;]*[mK]")


class IsKept(Exception):
    """The command goes to the compiler unchanged. The message says why."""


_IN_DOUBT = "it cannot be checked against the safeguards"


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


class ModuleRules(NamedTuple):
    """What bears on a source besides its command."""

    keep: Sequence[str] = ()
    lifted: Collection[str] = ()
    script: Script | None = None


NO_RULES = ModuleRules()


def plain_reference(command: Command, compiler: Compiler, rules: ModuleRules, time_limit: float) -> Reference | None:
    """None if the source has nothing that advice could break. Raises IsKept, also if the source is at fault."""
    argv = [compiler.path, *command.source_flags(), *command.inputs]
    argv += compiler.toolchain.quiet_flags
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        output = Path(scratch, "plain")
        if command.last(r"-x.*cpp-output") or Path(command.inputs[0]).suffix in (".i", ".ii"):
            preprocessed = Path(command.inputs[0])
        elif run([*argv, "-w", "-E", "-o", str(preprocessed := output)], time_limit).status:
            raise IsKept(_IN_DOUBT)
        text = SourceText(preprocessed.read_bytes())
        if reason := why_module_is_kept(command, compiler, text, ".", rules.keep, rules.lifted):
            raise IsKept(reason)
        warns_of_frames = command.last(r"-W(error=)?(frame-larger-than|stack-usage).*")
        hides_source = any(flag.startswith(("-fmodule", "-fpch")) for flag in command.having(Trait.READS_FILE))
        may_be_placed = rules.script and rules.script.names_sections
        if not (warns_of_frames or hides_source or may_be_placed or may_have_guarantees(text.without_markers)):
            return None
        status, printed = run([*argv, *(["-fno-lto"] if command.uses_lto else []), "-c", "-o", str(output)], time_limit)
        guarantees = None if status else guarantees_of(output.read_bytes())
        if status or (guarantees and command.links):
            raise IsKept(_IN_DOUBT)
        if rules.script and (reason := rules.script.why_it_places(Path(command.object_path(".")), output.read_bytes())):
            raise IsKept(reason)
        return Reference(guarantees, printed.encode())
