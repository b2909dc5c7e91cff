"""Turn one of a build's commands into a module, writing nothing into the build's own tree."""

import dataclasses
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from trimtab.corpus.corpus import Module
from trimtab.corpus.database import Entry
from trimtab.corpus.plan import Step
from trimtab.errors import CompileError, first_error
from trimtab.files import digest, write_atomically
from trimtab.toolchain.command import NO_OBJECT, Command, bitcode_input
from trimtab.toolchain.process import run

ELF, BITCODE = b"\x7fELF", b"BC\xc0\xde"
# The order of use lists steers some passes. Keeping it makes the bitcode compile to the source's very bytes.
_TO_BITCODE = ("-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Xclang", "-emit-llvm-uselists")


def inputs(entry: Entry, command: Command) -> Sequence[str]:
    return bitcode_input(*entry.stored) if entry.stored else command.inputs


@dataclasses.dataclass(frozen=True)
class Extractor:
    folder: Path
    earlier: dict[str, Module]
    """By recipe."""
    time_limit: float
    deadline: float

    def extract(self, step: Step) -> Module:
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
        module = dataclasses.replace(
            module,
            compiler=compiler.path,
            flags=tuple(command.preprocessed_flags() if compiler.is_gcc else command.codegen_flags()),
            preprocessed=compiler.is_gcc,
            is_cxx=command.is_cxx,
            thinlto=len(entry.stored) > 1 and not step.obstacle,
        )
        argv = [compiler.path, *command.source_flags(), "-w", *inputs(entry, command)]
        try:
            if step.obstacle:
                return self._store(module, compiler.identity, self.compile([*argv, "-c"], entry))
            if entry.stored:
                return self._store(module, compiler.identity, *map(Path.read_bytes, entry.stored))
            # A precompiled header does not show in the preprocessed text.
            headers = [Path(entry.directory, word) for word in argv if word.endswith((".pch", ".gch"))]
            text = self.compile([*argv, "-E"], entry)
            if compiler.is_gcc:
                return self._store(module, compiler.identity, text)
            precompiled = (path.read_bytes() for path in headers if path.is_file())
            recipe = digest(text, compiler.identity, entry.directory, *argv, *precompiled)
            module = dataclasses.replace(module, recipe=recipe)
            known = self.earlier.get(recipe)
            if known and (self.folder / known.file).is_file():
                return dataclasses.replace(module, content=known.content).identified(compiler.identity)
            return self._store(module, compiler.identity, self.compile([*argv, *_TO_BITCODE], entry))
        except CompileError as error:
            return dataclasses.replace(module, recipe="", skipped=f"it does not compile: {error}")

    def _store(self, module: Module, compiler: str, *contents: bytes) -> Module:
        if module.skipped and not contents[0].startswith((ELF, BITCODE)):
            return module
        module = dataclasses.replace(module, content=digest(*contents)).identified(compiler)
        for name, content in zip(module.files, contents, strict=True):
            write_atomically(self.folder / name, content)
        return module

    def compile(self, argv: Sequence[str], entry: Entry) -> bytes:
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, "output")
            left = self.deadline - time.monotonic()
            try:
                status, printed = run([*argv, "-o", str(output)], min(self.time_limit, left), entry.directory)
                if status != 0:
                    raise CompileError(first_error(printed))
                return output.read_bytes()
            except OSError as error:
                if time.monotonic() >= self.deadline:
                    raise TimeoutError from error
                raise CompileError(str(error).replace(scratch + os.sep, "")) from error
