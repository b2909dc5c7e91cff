"""Turn a source, which is a database or a corpus of ours or of MLGO's, into a corpus."""

import contextlib
import dataclasses
import itertools
import math
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.build import mlgo
from trimtab.build.corpus import CORPUS_FILE, Corpus, Module, file_within
from trimtab.build.database import DATABASE, Entry, read_database
from trimtab.build.extractor import TOO_SLOW, Extractor, inputs
from trimtab.build.plan import (
    PlannedCompile,
    Planner,
    mostly_skipped,
    nothing_usable,
    of_one_kind,
    parsed,
    unfit,
    with_real_headers,
)
from trimtab.build.selection import select, stored_paths
from trimtab.build.units import LinkInput, Unit, link_input_of, unit_of
from trimtab.errors import Damaged, UserError
from trimtab.runtime.files import write_atomically
from trimtab.runtime.process import PATIENT_SECONDS
from trimtab.runtime.safeguards.placement import is_for_bare_metal
from trimtab.runtime.safeguards.reference import NO_RULES, ModuleRules


def _entries(source: Path) -> list[Entry]:
    if (source / mlgo.DESCRIPTION).exists() and not (source / DATABASE).exists():
        return mlgo.read_corpus(source)
    database = source / DATABASE if source.is_dir() else source
    if not database.exists():
        raise UserError(
            f"{database} does not exist. Give a {DATABASE}, a folder that holds one, or an extracted corpus."
        )
    return read_database(database)


class Source:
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
        self._steps: dict[str, PlannedCompile] = {}
        self.left_out: frozenset[str] = frozenset()
        """The names of the modules that `objects` does not select."""
        source = source.parent if source.name in (CORPUS_FILE, mlgo.DESCRIPTION) else source
        if (source / CORPUS_FILE).is_file() and not (source / DATABASE).exists():
            modules = Corpus.load(source).modules
            if objects:
                is_selected = select(stored_paths(modules), objects, start)
                self.left_out = frozenset(m.name for m, keep in zip(modules, is_selected, strict=True) if not keep)
                modules = tuple(itertools.compress(modules, is_selected))
            self._extracted = Corpus(source, modules)
            for module in self._extracted.usable:
                if obstacle := unfit(module.compiler, planner.compiler(module.compiler, ".")):
                    raise UserError(f"The corpus in {source} cannot be compiled here: {obstacle}")
            return
        steps = with_real_headers([parsed(entry) for entry in _entries(source)])
        if objects:
            is_selected = select([step.paths for step in steps], objects, start)
            self.left_out = frozenset(s.entry.name for s, keep in zip(steps, is_selected, strict=True) if not keep)
            steps = list(itertools.compress(steps, is_selected))
        steps = of_one_kind([planner.plan(step) for step in steps])
        self._steps = {step.entry.name: step for step in steps}
        if all(step.obstacle for step in steps):
            raise nothing_usable({step.entry.name: str(step.obstacle) for step in steps})

    @property
    def warning(self) -> str | None:
        """What the user should know before any time is spent."""
        return mostly_skipped(self._steps.values())

    @property
    def sources(self) -> list[str]:
        """Those that can be compiled as the build compiles them. A stored corpus has none."""
        return [step.entry.source for step in self._steps.values() if not step.entry.stored]

    @property
    def is_for_bare_metal(self) -> bool:
        usable = (step for step in self._steps.values() if not (step.obstacle or step.entry.stored))
        return any(is_for_bare_metal(s.command, s.compiler) for s in usable if s.command and s.compiler)

    def __len__(self) -> int:
        return len(self._extracted.modules if self._extracted else self._steps)

    def extract(
        self,
        folder: Path,
        *,
        jobs: int,
        time_limit: float,
        deadline: float = math.inf,
        essential: Collection[str] = (),
        on_module: Callable[[], None] = lambda: None,
        rules: ModuleRules = NO_RULES,
    ) -> Corpus:
        """Fill `folder`, reusing what it holds. The caller saves the result.

        The `essential` modules may take longer than `time_limit`. Raises TimeoutError at `deadline`.
        """
        if self._extracted:
            return self._copy(self._extracted, folder)
        earlier: dict[str, Module] = {}
        if (folder / CORPUS_FILE).exists():
            with contextlib.suppress(Damaged):  # it only saves time
                earlier = {module.recipe: module for module in Corpus.load(folder).modules if module.recipe}

        def extract(step: PlannedCompile) -> Module:
            limit = max(time_limit, PATIENT_SECONDS) if step.entry.name in essential else time_limit
            return Extractor(folder, earlier, limit, deadline, rules).extract(step)

        modules = []
        threads = ThreadPoolExecutor(jobs)
        try:
            for module in threads.map(extract, self._steps.values()):
                modules.append(module)
                on_module()
        finally:
            threads.shutdown(cancel_futures=True)
        corpus = Corpus(folder, tuple(modules))
        if not corpus.usable:
            raise nothing_usable({m.name: str(m.skipped) for m in modules if not self._steps[m.name].obstacle})
        slow = {m.name: m.skipped for m in modules if m.skipped and m.skipped.startswith(TOO_SLOW)}
        return self.as_built(corpus, slow, time_limit, deadline)

    def units(self, corpus: Corpus) -> dict[str, Unit]:
        """The corpus's modules that can be advised, by name."""
        return {
            module.name: unit_of(module, corpus.folder, self.compilers[module.compiler], self._steps.get(module.name))
            for module in corpus.usable
        }

    def link_inputs(self, corpus: Corpus) -> dict[str, LinkInput]:
        """All the modules that have an object, in link order."""
        linked = (module for module in corpus.modules if module.content)
        units = self.units(corpus)
        return {m.name: units.get(m.name) or link_input_of(m, self.compilers.get(m.compiler)) for m in linked}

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
        extractor = Extractor(corpus.folder, {}, max(time_limit, PATIENT_SECONDS), deadline)
        redone = {
            name: extractor.extract(dataclasses.replace(step, obstacle=reasons[name]))
            for name, step in self._steps.items()
            if name in reasons
        }
        return Corpus(corpus.folder, tuple(redone.get(module.name, module) for module in corpus.modules))

    def _copy(self, corpus: Corpus, folder: Path) -> Corpus:
        if folder.resolve() == corpus.folder.resolve() and corpus.modules != Corpus.load(folder).modules:
            raise UserError(f"--objects would delete the other modules of {folder}. Write to another folder.")
        for module in (module for module in corpus.modules if module.content and not module.is_intact(folder)):
            paths = {name: file_within(corpus.folder, name) for name in module.all_files}
            if not module.is_intact(corpus.folder):
                raise UserError(f"{corpus.folder / module.file} is damaged. Extract the corpus again.")
            for name, path in paths.items():
                write_atomically(folder / name, path.read_bytes())
        modules = (m if m.skipped else m.identified(self.compilers[m.compiler].identity) for m in corpus.modules)
        return Corpus(folder, tuple(modules))
