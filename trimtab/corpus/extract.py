"""Turn a build's commands into a corpus, writing nothing into the build's own tree."""

import dataclasses
import functools
import os
import shlex
import tempfile
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.corpus.corpus import CORPUS_FILE, Corpus, Module
from trimtab.corpus.database import DATABASE, Entry, read_database
from trimtab.errors import CompileError, UserError, first_error
from trimtab.files import digest, write_atomically
from trimtab.flags.names import named_by
from trimtab.toolchain.command import Command, parse
from trimtab.toolchain.probe import INSTALL_HINT, Compiler, locate, probe
from trimtab.toolchain.process import run

# The order of use lists steers some passes. Keeping it makes the bitcode compile to the source's very bytes.
_TO_BITCODE = ("-c", "-emit-llvm", "-Xclang", "-disable-llvm-passes", "-Xclang", "-emit-llvm-uselists")
_UNOPTIMISED = ("-O0", "-Og")


@dataclasses.dataclass(frozen=True)
class _Step:
    entry: Entry
    command: Command | None
    compiler: Compiler | None
    obstacle: str | None


class Build:
    """A source that has been read and found worth extracting. Nothing has been compiled or written yet."""

    def __init__(self, source: Path, *, with_gcc: bool = False) -> None:
        """`with_gcc` also takes what GCC compiles, at any level. Of GCC and clang, the one with more modules counts."""
        self._with_gcc = with_gcc
        self.compilers: dict[str, Compiler] = {}
        self._extracted: Corpus | None = None
        self._steps: list[_Step] = []
        if (source / CORPUS_FILE).is_file() and not (source / DATABASE).exists():
            self._extracted = Corpus.load(source)
            for module in self._extracted.usable:
                if obstacle := _unfit(module.compiler, self._compiler(module.compiler, ".")):
                    raise UserError(f"The corpus in {source} cannot be compiled here: {obstacle}")
            return
        database = source / DATABASE if source.is_dir() else source
        if not database.exists():
            raise UserError(
                f"{database} does not exist. Give a {DATABASE}, a folder that holds one, or an extracted corpus."
            )
        self._steps = [self._plan(entry) for entry in read_database(database)]
        self._steps = _of_one_kind(self._steps)
        if all(step.obstacle for step in self._steps):
            raise _nothing_usable(self._steps[0].entry.name, self._steps[0].obstacle)

    def __len__(self) -> int:
        return len(self._extracted.modules if self._extracted else self._steps)

    def _compiler(self, name: str, directory: str) -> Compiler | None:
        key = str(Path(directory, name)) if "/" in name else name
        if key not in self.compilers and (path := locate(name, directory)):
            self.compilers[key] = self.compilers[str(path)] = self.compilers.get(str(path)) or probe(path)
        return self.compilers.get(key)

    def _plan(self, entry: Entry) -> _Step:
        try:
            command = parse(entry.argv, entry.directory)
        except UserError as error:
            return _Step(entry, None, None, str(error))
        compiler = self._compiler(command.compiler, entry.directory)
        if self._with_gcc and compiler and compiler.is_gcc:
            return _Step(entry, command, compiler, command.obstacle(any_level=True))
        return _Step(entry, command, compiler, _unfit(command.compiler, compiler) or command.obstacle())

    def extract(
        self,
        folder: Path,
        *,
        jobs: int,
        time_limit: float,
        deadline: float = float("inf"),
        on_module: Callable[[], None] = lambda: None,
    ) -> Corpus:
        """Fill `folder`, reusing what it holds. Raises TimeoutError at `deadline`. The caller saves the result."""
        if self._extracted:
            return self._copy(self._extracted, folder)
        earlier = Corpus.load(folder).modules if (folder / CORPUS_FILE).exists() else ()
        extractor = _Extractor(folder, {module.recipe: module for module in earlier}, time_limit, deadline)
        modules = []
        threads = ThreadPoolExecutor(jobs)
        try:
            for module in threads.map(extractor.extract, self._steps):
                modules.append(module)
                on_module()
        finally:
            threads.shutdown(cancel_futures=True)
        corpus = Corpus(folder, tuple(modules))
        if not corpus.usable:
            tried = next(module for module, step in zip(modules, self._steps, strict=True) if not step.obstacle)
            raise _nothing_usable(tried.name, tried.skipped)
        return corpus

    def named_options(self, corpus: Corpus) -> set[str]:
        """The options that any module's command sets itself."""
        commands = (parse([module.compiler, *module.flags]) for module in corpus.usable)
        return {name for command in commands for name in named_by(command.options)}

    def objects(
        self, names: Collection[str], flags: Sequence[str], jobs: int, time_limit: float, deadline: float
    ) -> dict[str, bytes]:
        """Compile these modules from their sources, with more flags. Raises CompileError and TimeoutError."""
        extractor, wanted = _Extractor(Path(), {}, time_limit, deadline), set(names)
        steps = {step.entry.name: step for step in self._steps if step.entry.name in wanted}

        def build(step: _Step) -> bytes:
            assert step.command and step.compiler
            argv = [step.compiler.path, *step.command.source_flags(), *flags, "-c", *step.command.inputs]
            return extractor.compile(argv, step.entry)

        with ThreadPoolExecutor(jobs) as threads:
            return dict(zip(steps, threads.map(build, steps.values()), strict=True))

    def shell_command(self, name: str) -> str | None:
        """The build's own command for a module, if the source is a database."""
        entry = self._entries.get(name)
        return f"cd {shlex.quote(entry.directory)} && {shlex.join(entry.argv)}" if entry else None

    @functools.cached_property
    def _entries(self) -> dict[str, Entry]:
        return {step.entry.name: step.entry for step in self._steps}

    def as_built(self, corpus: Corpus, reasons: Mapping[str, str], time_limit: float, deadline: float) -> Corpus:
        """The corpus with these modules skipped, and compiled from source where there is one."""
        extractor = _Extractor(corpus.folder, {}, time_limit, deadline)
        steps = (dataclasses.replace(step, obstacle=reasons.get(step.entry.name)) for step in self._steps)
        redone = {step.entry.name: extractor.extract(step) for step in steps if step.obstacle}
        return Corpus(corpus.folder, tuple(redone.get(module.name, module) for module in corpus.modules))

    def _copy(self, corpus: Corpus, folder: Path) -> Corpus:
        for module in corpus.modules:
            if module.content and not (folder / module.file).exists():
                if not (corpus.folder / module.file).is_file():
                    raise UserError(f"{corpus.folder} has lost the file of {module.name}. Extract it again.")
                write_atomically(folder / module.file, (corpus.folder / module.file).read_bytes())
        modules = (m if m.skipped else m.identified(self.compilers[m.compiler].identity) for m in corpus.modules)
        return Corpus(folder, tuple(modules))


def _of_one_kind(steps: Sequence[_Step]) -> list[_Step]:
    """Set aside the modules that one set of flags must not reach."""
    usable = [
        (step.compiler.is_gcc, step.command.level)
        for step in steps
        if step.compiler and step.command and not step.obstacle
    ]
    is_gcc = 2 * sum(gcc for gcc, _ in usable) > len(usable)
    has_optimised = any(level not in _UNOPTIMISED for _, level in usable)

    def obstacle(step: _Step) -> str | None:
        if step.obstacle or not (step.compiler and step.command):
            return step.obstacle
        if step.compiler.is_gcc != is_gcc:
            return "most of the build uses another compiler"
        if step.command.level == "-Ofast":
            return "another level would take away -Ofast's arithmetic"
        if has_optimised and step.command.level in _UNOPTIMISED:
            return f"the build singles it out for {step.command.level}"
        return None

    return [dataclasses.replace(step, obstacle=obstacle(step)) for step in steps]


def _unfit(name: str, compiler: Compiler | None) -> str | None:
    if compiler is None:
        return f"its compiler, {name}, is not installed"
    if compiler.is_gcc:
        return f"its compiler, {compiler.version}, has no inlining advisor channel. For GCC, use `trimtab flags`"
    if compiler.default_slot is None:
        return f"its compiler, {compiler.version}, has no inlining advisor channel. {INSTALL_HINT}"
    return None


def _nothing_usable(name: str, reason: str | None) -> UserError:
    return UserError(f"No module of this build can be optimised. {name}, for one: {str(reason).rstrip('.')}.")


@dataclasses.dataclass(frozen=True)
class _Extractor:
    folder: Path
    earlier: dict[str, Module]
    time_limit: float
    deadline: float

    def extract(self, step: _Step) -> Module:
        entry, command, compiler = step.entry, step.command, step.compiler
        module = Module(entry.name, entry.source, skipped=step.obstacle)
        if command is None or compiler is None:
            return module
        module = dataclasses.replace(
            module,
            output=command.object_path(entry.directory),
            compiler=compiler.path,
            flags=tuple(command.preprocessed_flags() if compiler.is_gcc else command.codegen_flags()),
            preprocessed=compiler.is_gcc,
            is_cxx=command.is_cxx,
        )
        argv = [compiler.path, *command.source_flags(), "-w", *command.inputs]
        try:
            if step.obstacle:
                return self._store(module, self.compile([*argv, "-c"], entry), compiler)
            # A precompiled header does not show in the preprocessed text.
            headers = [Path(entry.directory, word) for word in argv if word.endswith((".pch", ".gch"))]
            text = self.compile([*argv, "-E"], entry)
            if compiler.is_gcc:
                return self._store(module, text, compiler)
            recipe = digest(text, compiler.identity, entry.directory, *argv, *map(Path.read_bytes, headers))
            module = dataclasses.replace(module, recipe=recipe)
            known = self.earlier.get(recipe)
            if known and (self.folder / known.file).is_file():
                return dataclasses.replace(module, content=known.content).identified(compiler.identity)
            return self._store(module, self.compile([*argv, *_TO_BITCODE], entry), compiler)
        except CompileError as error:
            return dataclasses.replace(module, recipe="", skipped=f"it does not compile: {error}")

    def _store(self, module: Module, content: bytes, compiler: Compiler) -> Module:
        if module.skipped and not content.startswith(b"\x7fELF"):
            return module  # such as a precompiled header, which is not linked
        module = dataclasses.replace(module, content=digest(content)).identified(compiler.identity)
        write_atomically(self.folder / module.file, content)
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
