"""Read from one source, and from its plain object, all that bears on how it may be changed."""

from __future__ import annotations

import dataclasses
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from trimtab.runtime.builds.object_cache import ObjectCache
from trimtab.runtime.builds.variants import Record, Variants, digest_of_source
from trimtab.runtime.commands.command import SIZE_LEVELS, Command
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.elf import ALLOC, EXECUTABLE, FUNCTION, MAGIC, NOBITS, RETAIN, Elf, reading_elf
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import PATIENT_SECONDS, run
from trimtab.runtime.safeguards import arithmetic, placed_code, printing
from trimtab.runtime.safeguards.arithmetic import NO_FUSING
from trimtab.runtime.safeguards.kept import BEHAVIOUR, CONTRACTION, NO_ADVICE, NO_FLAGS, PLACEMENT, Kept
from trimtab.runtime.safeguards.library_functions import CALLED_BY_COMPILERS, against_folding
from trimtab.runtime.safeguards.objects import guarantees_of
from trimtab.runtime.safeguards.own_options import not_carried_by_lto, optimisation_of, target_of
from trimtab.runtime.safeguards.placement import defined_symbols, is_for_bare_metal, users_sections
from trimtab.runtime.safeguards.source_text import HAS_MARKS, SourceText, asks_for_the_level, defines_a_library_function
from trimtab.runtime.safeguards.sources import pins_of_the_level, reasons_in_text
from trimtab.runtime.sizes.measure import source_name

UNREADABLE = Kept(NO_ADVICE, PLACEMENT, "it cannot be checked against the safeguards")
_FLOATING_CONSTANT = re.compile(rb"\d\.\d+e[-+]\d+|(?<=0x[0-9A-F])[0-9A-F]{15}\b|0x[HKLMR]\w+")
_MAY_BE_FUSED = (b"fmuladd", b" contract ", b" fast ")
_NAME = re.compile(r"[A-Za-z_$][\w$.]*")
_HAS_A_PROFILE = r"--?coverage|-f(test-coverage|branch-probabilities|profile-(arcs|generate|use).*)"


def quiet_argv(command: Command, compiler: Compiler) -> list[str]:
    """Without -c and the output. It writes no side file, and warns of nothing."""
    return [compiler.path, *command.source_flags(), *compiler.toolchain.quiet_flags, "-w", *command.inputs]


@dataclasses.dataclass(frozen=True)
class SourceStudy:
    command: Command
    """It has one input."""
    compiler: Compiler
    preprocessed: bytes | None
    cache: ObjectCache

    def record(self, plain_object: bytes, variants: Variants) -> Record:
        """It has no variant yet."""
        command = self.command
        record = Record(
            source=os.path.normpath(Path(command.inputs[0]).absolute()),
            argv=[*quiet_argv(command, self.compiler), "-c"],
            directory=str(Path.cwd()),
            output=os.path.realpath(command.object_path(".")),
            source_digest=digest_of_source(command.inputs[0]),
            family=self.compiler.family,
            has_own_lto=command.uses_lto,
            optimisation=optimisation_of(command),
            target=target_of(command),
            not_carried=not_carried_by_lto(command, self.compiler.toolchain),
            has_section_flags=bool(command.last("-ffunction-sections") and command.last("-fdata-sections")),
            is_hardened=bool(command.having(Trait.HARDENS)),
        )
        native = self._machine_code() if command.uses_lto else plain_object
        if self.preprocessed is None or not (native and native.startswith(MAGIC)):
            return dataclasses.replace(record, reasons=[UNREADABLE])
        text = SourceText(self.preprocessed)
        marked = self._marked(text, native)
        in_text = [one for one in reasons_in_text(command, self.compiler, text) if one != HAS_MARKS or marked is None]
        pins = pins_of_the_level(command, text, ".")
        level_may_show = not pins and command.level not in SIZE_LEVELS
        for_placed_code = self._against_inlining_placed_code(text, native)
        return dataclasses.replace(
            record,
            reasons=[*_of_the_symbols(native), *in_text, *self._fused(text, native), *self._of_the_command()],
            pins=[*pins, *self._against_folding(native), *self._against_precompiled_headers(text), *for_placed_code],
            pins_its_placed_code=bool(for_placed_code),
            target=record.target + " a pragma's target" * text.has_target_pragma,
            library_calls=sorted(text.library_calls),
            has_settled_printing=self._has_settled_printing(text, native),
            has_marks=text.has_marks,
            marked=marked,
            enables_floating_point=text.enables_floating_point,
            uses_exceptions=command.is_cxx and text.uses_exceptions,
            uses_rtti=command.is_cxx and text.uses_rtti,
            has_unoptimised_functions=text.has_unoptimised_functions,
            has_own_allocator=text.has_own_allocator,
            reads_otherwise_for_size=level_may_show and asks_for_the_level(Path(record.source)),
            names_in_assembly=sorted(text.names_in_assembly()),
            native=variants.add(native) if command.uses_lto else None,
        )

    def files_read(self, *, with_the_toolchains: bool = False) -> list[Path]:
        """Some, such as a precompiled header, show only in the command."""
        text = SourceText(self.preprocessed or b"")
        included = text.all_files if with_the_toolchains else text.own_files
        named = (word.rpartition("=")[2] for word in self.command.source_flags())
        return [Path(name) for name in (*self.command.inputs, *included, *named) if os.path.isfile(name)]  # noqa: PTH113

    def _machine_code(self, *flags: str) -> bytes | None:
        """Unless the flags ask for something else."""
        argv = [*quiet_argv(self.command, self.compiler), "-fno-lto", "-c", *flags]
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, "native.o")
            status = self.cache.make(output, argv, lambda: run([*argv, "-o", str(output)], PATIENT_SECONDS).status)
            return None if status else output.read_bytes()

    def _listing(self, *flags: str) -> bytes:
        """Empty if the compile fails."""
        argv = [*quiet_argv(self.command, self.compiler), "-g0", "-S", *flags, *self.compiler.toolchain.listing_flags]
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, "listing")

            def list_anew() -> int:
                status, printed = run([word.replace("{scratch}", scratch) for word in argv], PATIENT_SECONDS)
                output.write_bytes(printed.encode())
                return status

            return b"" if self.cache.make(output, argv, list_anew) else output.read_bytes()

    def _has_settled_printing(self, text: SourceText, native: bytes) -> bool:
        """It costs half a compile, so it is asked only where it can matter. A hosted library's calls vary by level."""
        toolchain = self.compiler.toolchain
        if not (toolchain.function_listing_flags and is_for_bare_metal(self.command, self.compiler)):
            return False
        if printing.SETTLED.isdisjoint([*_undefined_in(native), *text.library_calls]):
            return False
        if self.command.level == "-O0":  # at which GCC lists no inline function that another level would take in
            return False
        functions, _, symbols = self._listing(*toolchain.function_listing_flags).partition(toolchain.listing_sign)
        return bool(symbols) and printing.has_only_settled_calls(functions, symbols)

    def _marked(self, text: SourceText, native: bytes) -> list[str] | None:
        """It costs a compile, and only an image gains by it."""
        command, toolchain = self.command, self.compiler.toolchain
        can_tell = toolchain.listing_flags and not (text.has_nameless_marks or command.uses_lto)
        if not (text.has_marks and can_tell and is_for_bare_metal(command, self.compiler)):
            return None
        if toolchain.listing_sign not in (listing := self._listing()):
            return None
        names = set(_NAME.findall(os.fsdecode(b" ".join(re.findall(toolchain.marked_in_listing, listing)))))
        with reading_elf():
            elf = Elf(native)
            retained = (s.name for s in defined_symbols(elf) if elf.sections[s.section].flags & RETAIN)
            return sorted(set(map(source_name, (*names, *retained))))

    def _against_inlining_placed_code(self, text: SourceText, native: bytes) -> list[str]:
        """Empty if it has none, or if that cannot be made sure of. Only an image gains by it."""
        command, toolchain = self.command, self.compiler.toolchain
        with reading_elf():
            elf = Elf(native)
            has_any = any(elf.sections[index].flags & EXECUTABLE for index, _ in users_sections(elf))
        attribute = toolchain.attribute_against_inlining
        if not (has_any and attribute) or command.uses_lto or not is_for_bare_metal(command, self.compiler):
            return []
        pins = placed_code.pins_against_inlining(attribute)
        pinned = self._machine_code("-E", *toolchain.header_as_text_flags, *pins)
        return pins if pinned and placed_code.is_pinned_throughout(text, SourceText(pinned), attribute) else []

    def _against_precompiled_headers(self, text: SourceText) -> tuple[str, ...]:
        is_announced = self.command.last("-Winvalid-pch|-fpch-preprocess")
        has_one = is_announced or any(Path(f"{header}.gch").exists() for header in text.own_files)
        return self.compiler.toolchain.header_as_text_flags if has_one else ()

    def _against_folding(self, native: bytes) -> list[str]:
        """For its own machine, clang evaluates with the very library that the program will use."""
        may_differ = self.compiler.toolchain.evaluates_with_own_library or is_for_bare_metal(
            self.command, self.compiler
        )
        if self.command.uses_lto or not may_differ:
            return []
        return against_folding(_undefined_in(native))

    def _fused(self, text: SourceText, native: bytes) -> Iterator[Kept]:
        """A file that fuses nothing gives the same results in a variant that may not. LTO fuses across files too."""
        command, compiler = self.command, self.compiler
        if command.uses_lto:
            is_fused = arithmetic.may_fuse(command, compiler, text)
        elif arithmetic.has_fused_instructions(command, compiler, text):
            is_fused = self._differs_unfused(native)
        else:
            may_fold = (
                compiler.toolchain.fuses_constants
                and text.has_floating_point
                and not arithmetic.forbids_fusing(command)
                and self._has_something_to_fuse()
            )
            is_fused = may_fold and self._differs_unfused(native) and self._constants() != self._constants(NO_FUSING)
        if is_fused:
            yield Kept(NO_ADVICE, CONTRACTION, "the compiler fuses its multiplications and additions")

    def _has_something_to_fuse(self) -> bool:
        """By clang's front end alone, which spares most files a whole compile."""
        unoptimised = self._machine_code("-g0", "-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes")
        return unoptimised is None or any(sign in unoptimised for sign in _MAY_BE_FUSED)

    def _differs_unfused(self, native: bytes) -> bool:
        unfused = self._machine_code(NO_FUSING)
        return unfused is None or _code_and_data_of(unfused) != _code_and_data_of(native)

    def _constants(self, *flags: str) -> set[bytes]:
        """Those of floating point that clang's optimised code has, without their signs."""
        return set(_FLOATING_CONSTANT.findall(self._machine_code("-g0", "-S", "-emit-llvm", *flags) or b""))

    def _of_the_command(self) -> Iterator[Kept]:
        if flag := self.command.last(_HAS_A_PROFILE):
            yield Kept(NO_ADVICE, PLACEMENT, f"{flag} ties its profile to the plain object")
        if self.command.last(r"-g(no-)?split-dwarf.*") not in (None, "-gno-split-dwarf"):
            yield Kept(NO_FLAGS, BEHAVIOUR, "its split debug information fits only the plain object")


def _undefined_in(native: bytes) -> list[str]:
    with reading_elf():
        return [symbol.name for symbol in Elf(native).symbols if not symbol.section]


def _of_the_symbols(native: bytes) -> Iterator[Kept]:
    """They also show a function that has its name from an alias or a label, which the text does not."""
    if (guarantees := guarantees_of(native)) and guarantees.bounds_checks:
        yield Kept(NO_ADVICE, PLACEMENT, "it has checks of _FORTIFY_SOURCE")
    with reading_elf():
        functions = (one.name for one in Elf(native).symbols if one.section and one.binding and one.type == FUNCTION)
        defined = sorted(CALLED_BY_COMPILERS.intersection(functions))
    yield from map(defines_a_library_function, defined[:1])


def _code_and_data_of(native: bytes) -> list[bytes]:
    with reading_elf():
        elf = Elf(native)
    return [elf.content(section) for section in elf.sections if section.flags & ALLOC and section.type != NOBITS]
