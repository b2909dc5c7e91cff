"""Turn one of a build's commands into a module, writing nothing into the build's own tree."""

import dataclasses
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from trimtab.build.corpus import ATTACHMENT, Module
from trimtab.build.database import Entry
from trimtab.build.plan import PlannedCompile
from trimtab.build.units import bitcode_input, coverage_flags
from trimtab.errors import CompileError, TimedOut, first_error
from trimtab.runtime import elf
from trimtab.runtime.commands.command import NO_OBJECT, Command
from trimtab.runtime.commands.options import Trait, traits_of
from trimtab.runtime.files import digest, write_atomically
from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run
from trimtab.runtime.safeguards.reference import NO_RULES, ModuleRules
from trimtab.runtime.safeguards.source_text import SourceText
from trimtab.runtime.safeguards.sources import why_module_is_kept

BITCODE = b"BC\xc0\xde"
TOO_SLOW = "it takes longer than --compile-time-limit"
# The order of use lists steers some passes. Keeping it makes the bitcode compile to the source's very bytes.
_TO_BITCODE = ("-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Xclang", "-emit-llvm-uselists")


def inputs(entry: Entry, command: Command) -> Sequence[str]:
    return bitcode_input(*entry.stored) if entry.stored else command.inputs


def _named_file(flag: str, directory: str) -> Path | None:
    """The file that a flag has the compiler read, unless the compiler finds it among its own."""
    if Trait.READS_FILE not in traits_of(flag) or "=" not in flag:
        return None
    path = Path(directory, flag.rpartition("=")[2])
    path = path / "default.profdata" if path.is_dir() else path
    return path if path.is_file() else None


@dataclasses.dataclass(frozen=True)
class Extractor:
    folder: Path
    earlier: Mapping[str, Module]
    """By recipe."""
    time_limit: float
    deadline: float
    rules: ModuleRules = NO_RULES

    def extract(self, step: PlannedCompile) -> Module:
        entry, command, compiler = step.entry, step.command, step.compiler
        module = Module(entry.name, entry.source, skipped=step.obstacle)
        if step.obstacle == NO_OBJECT:
            return module
        if command is None:
            return dataclasses.replace(module, output=f"{entry.source}.o")
        module = dataclasses.replace(module, output=command.object_path(entry.directory))
        if compiler is None:  # such as nasm, whose object is taken from the build
            built = Path(module.output)
            return self._store(module, "", built.read_bytes()) if built.is_file() else module
        is_text = compiler.toolchain.is_tuned_by_flags
        module = dataclasses.replace(
            module,
            compiler=compiler.path,
            flags=tuple(command.preprocessed_flags() if is_text else command.codegen_flags()),
            preprocessed=is_text,
            is_cxx=command.is_cxx,
            thinlto=len(entry.stored) > 1 and not step.obstacle,
        )
        try:
            return self._compiled(module, entry, command, compiler)
        except TimedOut as error:
            return dataclasses.replace(module, skipped=f"{TOO_SLOW} ({error})")
        except CompileError as error:
            return dataclasses.replace(module, skipped=f"it does not compile: {error}")

    def _compiled(self, module: Module, entry: Entry, command: Command, compiler: Compiler) -> Module:
        coverage = coverage_flags(command, module.output, compiler)
        argv = [compiler.path, *command.source_flags(), *coverage, "-w", *inputs(entry, command)]
        if module.skipped:
            return self._store(module, compiler.identity, self._compile([*argv, "-c"], entry))
        if entry.stored:
            module = self._with_attachments(module, entry.directory)
            return self._store(module, compiler.identity, *map(Path.read_bytes, entry.stored))
        text = self._compile([*argv, "-E"], entry)
        if reason := self._why_kept(argv, text, entry, command, compiler):
            return self._compiled(dataclasses.replace(module, skipped=reason), entry, command, compiler)
        module = self._with_attachments(module, entry.directory)
        if module.preprocessed:
            return self._store(dataclasses.replace(module, flags=(*module.flags, *coverage)), compiler.identity, text)
        # The preprocessed text vouches for the bitcode, unless the compile also reads C++ modules or the like.
        if all(flag == "-include-pch" for flag in command.having(Trait.READS_FILE)):
            headers = (Path(entry.directory, word) for word in argv if word.endswith((".pch", ".gch")))
            precompiled = (path.read_bytes() for path in headers if path.is_file())
            recipe = digest(text, compiler.identity, entry.directory, *argv, *precompiled)
            module = dataclasses.replace(module, recipe=recipe)
            if (known := self.earlier.get(recipe)) and known.is_intact(self.folder):
                return dataclasses.replace(module, content=known.content).identified(compiler.identity)
        return self._store(module, compiler.identity, self._compile([*argv, *_TO_BITCODE], entry))

    def _why_kept(
        self, argv: Sequence[str], text: bytes, entry: Entry, command: Command, compiler: Compiler
    ) -> str | None:
        """As the launcher will find."""
        keep, lifted, script = self.rules
        source = SourceText(text or Path(entry.source).read_bytes())  # GCC writes nothing for what is preprocessed
        if (reason := why_module_is_kept(command, compiler, source, entry.directory, keep, lifted)) or not script:
            return reason
        plain_object = self._compile([*argv, "-c"], entry) if script.names_sections else None
        return script.why_it_places(Path(command.object_path(entry.directory)), plain_object)

    def _with_attachments(self, module: Module, directory: str) -> Module:
        """Copy in the files that the module's flags name, so that they are part of what it is."""
        flags, attachments = [], []
        for flag in module.flags:
            if path := _named_file(flag, directory):
                content = path.read_bytes()
                attachments.append(digest(content) + ATTACHMENT)
                write_atomically(self.folder / "modules" / attachments[-1], content)
            flags.append(f"{flag.rpartition('=')[0]}=./{attachments[-1]}" if path else flag)
        return dataclasses.replace(module, flags=tuple(flags), attachments=tuple(attachments))

    def _store(self, module: Module, compiler: str, *contents: bytes) -> Module:
        if module.skipped and not contents[0].startswith((elf.MAGIC, BITCODE)):
            return module
        module = dataclasses.replace(module, content=digest(*contents)).identified(compiler)
        for name, content in zip(module.files, contents, strict=True):
            write_atomically(self.folder / name, content)
        return module

    def _compile(self, argv: Sequence[str], entry: Entry) -> bytes:
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, "output")
            left = self.deadline - time.monotonic()
            try:
                status, printed = run([*argv, "-o", str(output)], min(self.time_limit, left), entry.directory)
                if status != 0:
                    raise CompileError(first_error(printed))
                return output.read_bytes()
            except TimedOut as error:
                if left < self.time_limit:
                    raise TimeoutError from error
                raise
            except OSError as error:
                raise CompileError(str(error).replace(scratch + os.sep, "")) from error
