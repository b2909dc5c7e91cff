"""Turn a source, which is a database or a corpus of ours or of MLGO's, into a corpus."""

import dataclasses
import itertools
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.corpus import mlgo
from trimtab.corpus.corpus import CORPUS_FILE, Corpus, file_within
from trimtab.corpus.database import DATABASE, Entry, read_database
from trimtab.corpus.extractor import Extractor, inputs
from trimtab.corpus.plan import (
    Planner,
    Step,
    mostly_skipped,
    nothing_usable,
    of_one_kind,
    parsed,
    unfit,
    with_real_headers,
)
from trimtab.corpus.selection import select, stored_paths
from trimtab.errors import UserError
from trimtab.files import write_atomically
from trimtab.flags.names import named_by
from trimtab.settings import FlagSettings, Settings
from trimtab.toolchain.command import parse


def _entries(source: Path) -> list[Entry]:
    if (source / mlgo.DESCRIPTION).exists() and not (source / DATABASE).exists():
        return mlgo.read_corpus(source)
    database = source / DATABASE if source.is_dir() else source
    if not database.exists():
        raise UserError(
            f"{database} does not exist. Give a {DATABASE}, a folder that holds one, or an extracted corpus."
        )
    return read_database(database)


class Build:
    """A source that has been read and found worth extracting. Nothing has been compiled or written yet."""

    def __init__(
        self, source: Path, *, with_gcc: bool = False, objects: Sequence[str] = (), start: Path | None = None
    ) -> None:
        """`with_gcc` also takes what GCC compiles, at any level. Of GCC and clang, the one with more modules counts.

        `objects` are patterns for what is linked, and `start` is where those that are paths begin.
        """
        planner, start = Planner(with_gcc=with_gcc), start or Path.cwd()
        self.compilers = planner.compilers
        self._extracted: Corpus | None = None
        self._steps: dict[str, Step] = {}
        source = source.parent if source.name in (CORPUS_FILE, mlgo.DESCRIPTION) else source
        if (source / CORPUS_FILE).is_file() and not (source / DATABASE).exists():
            modules = Corpus.load(source).modules
            if objects:
                modules = tuple(itertools.compress(modules, select(stored_paths(modules), objects, start)))
            self._extracted = Corpus(source, modules)
            for module in self._extracted.usable:
                if obstacle := unfit(module.compiler, planner.compiler(module.compiler, ".")):
                    raise UserError(f"The corpus in {source} cannot be compiled here: {obstacle}")
            return
        steps = with_real_headers([parsed(entry) for entry in _entries(source)])
        if objects:
            steps = list(itertools.compress(steps, select([step.paths for step in steps], objects, start)))
        steps = of_one_kind([planner.plan(step) for step in steps])
        self._steps = {step.entry.name: step for step in steps}
        if all(step.obstacle for step in steps):
            raise nothing_usable({step.entry.name: str(step.obstacle) for step in steps})

    @classmethod
    def of(cls, settings: Settings) -> "Build":
        source, with_gcc = settings.path(settings.source), isinstance(settings, FlagSettings)
        return cls(source, with_gcc=with_gcc, objects=settings.objects, start=settings.path())

    @property
    def warning(self) -> str | None:
        """What the user should know before any time is spent."""
        return mostly_skipped(self._steps.values())

    def __len__(self) -> int:
        return len(self._extracted.modules if self._extracted else self._steps)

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
        extractor = Extractor(folder, {module.recipe: module for module in earlier}, time_limit, deadline)
        modules = []
        threads = ThreadPoolExecutor(jobs)
        try:
            for module in threads.map(extractor.extract, self._steps.values()):
                modules.append(module)
                on_module()
        finally:
            threads.shutdown(cancel_futures=True)
        corpus = Corpus(folder, tuple(modules))
        if not corpus.usable:
            raise nothing_usable({m.name: str(m.skipped) for m in modules if not self._steps[m.name].obstacle})
        return corpus

    def named_options(self, corpus: Corpus) -> set[str]:
        """The options that any module's command sets itself."""
        commands = (parse([module.compiler, *module.flags]) for module in corpus.usable)
        return {name for command in commands for name in named_by(command.options)}

    def objects(
        self, names: Collection[str], flags: Sequence[str], jobs: int, time_limit: float, deadline: float
    ) -> dict[str, bytes]:
        """Compile these modules from their sources, with more flags. Raises CompileError and TimeoutError."""
        extractor = Extractor(Path(), {}, time_limit, deadline)

        def build(name: str) -> bytes:
            step = self._steps[name]
            assert step.command and step.compiler
            argv = [step.compiler.path, *step.command.source_flags(), *flags, "-c", *step.command.inputs]
            return extractor.compile(argv, step.entry)

        with ThreadPoolExecutor(jobs) as threads:
            return dict(zip(names, threads.map(build, names), strict=True))

    def shell_command(self, name: str) -> str | None:
        """The build's own command for a module, unless the source is a corpus of ours."""
        if not (step := self._steps.get(name)):
            return None
        entry, command, argv = step.entry, step.command, step.entry.argv
        if entry.stored and command:
            argv = (command.compiler, *command.codegen_flags(), "-c", *inputs(entry, command), "-o", "/dev/null")
        return f"cd {shlex.quote(entry.directory)} && {shlex.join(argv)}"

    def as_built(self, corpus: Corpus, reasons: Mapping[str, str], time_limit: float, deadline: float) -> Corpus:
        """The corpus with these modules skipped, and compiled from source where there is one."""
        extractor = Extractor(corpus.folder, {}, time_limit, deadline)
        redone = {
            name: extractor.extract(dataclasses.replace(step, obstacle=reasons[name]))
            for name, step in self._steps.items()
            if name in reasons
        }
        return Corpus(corpus.folder, tuple(redone.get(module.name, module) for module in corpus.modules))

    def _copy(self, corpus: Corpus, folder: Path) -> Corpus:
        if folder.resolve() == corpus.folder.resolve() and corpus.modules != Corpus.load(folder).modules:
            raise UserError(f"--objects would delete the other modules of {folder}. Write to another folder.")
        for name in (name for module in corpus.modules if module.content for name in module.files):
            if not (folder / name).exists():
                write_atomically(folder / name, file_within(corpus.folder, name).read_bytes())
        modules = (m if m.skipped else m.identified(self.compilers[m.compiler].identity) for m in corpus.modules)
        return Corpus(folder, tuple(modules))
