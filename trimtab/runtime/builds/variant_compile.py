"""Compile a source once more, with its advice. The launcher and a run's replays both do it here."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from trimtab.errors import first_error
from trimtab.runtime import inherited
from trimtab.runtime.account import PLAIN, REPLAYED, Account
from trimtab.runtime.builds.levels_by_function import FORCES_AN_ATTRIBUTE, SMALL_FUNCTIONS, with_cold_functions
from trimtab.runtime.builds.object_cache import ObjectCache
from trimtab.runtime.builds.variants import Record, Variants
from trimtab.runtime.commands.command import is_level, parse
from trimtab.runtime.commands.names import without_taken
from trimtab.runtime.module_launcher import NOTHING_FOR_IT, ModuleLauncher, run_plainly
from trimtab.runtime.published import Published
from trimtab.runtime.safeguards.changes import Permit
from trimtab.runtime.safeguards.kept import NO_FLAGS, in_force
from trimtab.runtime.safeguards.permitted import Sieve
from trimtab.runtime.safeguards.sources import reasons_in_path

_IN_THE_SETTING = ("-flto", "-fno-lto", "-fno-pie", "-fno-omit-frame-pointer")
"""A rule holds only for a command that chooses of these what it chose in the run."""


@dataclasses.dataclass
class VariantCompile:
    result: Published
    account: Account
    cache: ObjectCache
    output: Path
    """Its path must end as the plain object's does, and then in VARIANT_SUFFIX: a module's advice is found by that."""
    wrappers: Sequence[str] = ()
    """What runs the compiler, such as ccache."""
    failure: str | None = None
    """Why there is no variant, though there should be."""

    def run(self, record: Record, flags: Sequence[str], variants: Variants) -> Record:
        """Gives the record with its variant, if it is to have one. `flags` are those of its rule."""
        result, advice = self.result, self.result.own_files(record.source)
        kept = in_force([*record.reasons, *reasons_in_path(record.source, result.keep)], result.lifted)
        if (kept and kept.extent >= NO_FLAGS) or not (flags or advice):
            self.account.tell(PLAIN, kept.reason if kept and kept.extent >= NO_FLAGS else NOTHING_FOR_IT)
            return record
        sieve, command = Sieve(Permit(result.allowed)), parse(record.argv)
        admitted = sieve.flags(flags, command.level)
        open_to_us = without_taken(admitted, command.source_flags())
        flags = [flag for flag in admitted if flag in open_to_us or is_level(flag) or flag.startswith(_IN_THE_SETTING)]
        if kept and not record.has_own_lto:
            flags = [flag for flag in flags if "lto" not in flag]
        if record.has_unoptimised_functions:  # LLVM would force attributes on these too (issue 185277)
            flags = [flag for flag in flags if not flag.startswith(FORCES_AN_ATTRIBUTE)]
        record = dataclasses.replace(record, flags=flags, left_out=sieve.left_out)
        if (variant := self._compile(record, advice)) is None:
            return record
        self.account.tell(REPLAYED, "it follows the published result")
        return dataclasses.replace(record, variant=variants.add(variant))

    def _compile(self, record: Record, advice: Sequence[Path]) -> bytes | None:
        argv = [*record.argv, *record.pins, *record.flags]
        modules, printed = ModuleLauncher(self.result, self.account), list[bytes]()

        def compile_anew() -> int:
            with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch, inherited.held_back() as held:
                with_cold = with_cold_functions(argv, parse(record.argv).inputs[0], Path(scratch))
                if with_cold and run_plainly([*with_cold, "-o", str(self.output)]) == 0:
                    return 0
                for_the_compiler = (flag for flag in argv if not flag.startswith(SMALL_FUNCTIONS))
                status = modules.run_to_the_end([*self.wrappers, *for_the_compiler, "-o", str(self.output)])
            printed.append(held.getvalue())
            return status

        try:
            status = self.cache.make(self.output, [*argv, *(path.read_bytes() for path in advice)], compile_anew)
            variant = None if status else self.output.read_bytes()
        finally:
            self.output.unlink(missing_ok=True)
        text = b"".join(printed)
        inherited.print_error(b"".join(line for line in text.splitlines(True) if line.startswith(b"trimtab-cc: ")))
        if variant is None:
            self.failure = f"it fails with its advice: {first_error(text.decode(errors='replace'))}"
            self.account.fail(self.failure, f"{record.output} is linked as it is, as {self.failure}")
        return variant
