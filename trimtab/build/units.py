"""Units: the runs of a compiler that can be advised, each with all that a worker needs to repeat it."""

import abc
import dataclasses
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from trimtab import toolchains
from trimtab.build.corpus import Module
from trimtab.build.plan import PlannedCompile
from trimtab.runtime.commands.command import Command, parse
from trimtab.runtime.probe import Compiler
from trimtab.runtime.published import Query
from trimtab.runtime.safeguards.objects import Guarantees
from trimtab.runtime.safeguards.protections import protections_of


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class LinkInput:
    """What gives the program one object, whether or not it can be advised."""

    name: str
    identity: str
    """Changes when its code, its flags or its compiler do."""
    query: Query
    """What the launcher will know it by."""

    @property
    def key(self) -> str:
        """Its name in stored data, where an entry for other code or another compiler never fits."""
        return f"{self.name}@{self.identity}"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Unit(LinkInput, abc.ABC):
    compiler: Compiler
    is_cxx: bool
    files: tuple[Path, ...]
    """All that its compile reads. They travel with it, and are also found by name in the compile's folder."""
    directory: Path | None = None
    """Where it must be compiled, if not anywhere. Such a unit stays on this machine."""
    guarantees: Guarantees | None = None
    """What its plain object does that advice must not change."""

    @abc.abstractmethod
    def arguments(self) -> list[str]:
        """The compiler's, without -c and the output."""

    @property
    def is_whole(self) -> bool:
        """Whether the time of its compile is that of the build's."""
        return True

    def as_launched(self) -> "Unit":
        """The form whose compile gives the launcher's very bytes."""
        return self

    def common_fields(self) -> dict[str, Any]:
        """Those that every kind of unit has, from which to make another kind."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Unit)}

    def changed(self, **fields: Any) -> Self:
        return dataclasses.replace(self, **fields)

    def moved(self, files: tuple[Path, ...], same_compiler: Callable[[Compiler], Compiler]) -> Self:
        """To another machine, which has its files and its compilers in other places."""
        compilers = {name: same_compiler(value) for name, value in vars(self).items() if isinstance(value, Compiler)}
        return self.changed(files=files, **compilers)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BitcodeUnit(Unit):
    """One of clang's modules, as its front end left it."""

    has_thinlto_index: bool = False

    def arguments(self) -> list[str]:
        return [*self.query.flags, *bitcode_input(*self.files[: 1 + self.has_thinlto_index])]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class OptimisedUnit(Unit):
    """A module that has been inlined and optimised, so that only code generation is left."""

    @classmethod
    def of(cls, unit: Unit, bitcode: Path) -> Self:
        return cls(**unit.common_fields()).changed(files=(bitcode, *unit.files[1:]))

    @property
    def is_whole(self) -> bool:
        return False

    def arguments(self) -> list[str]:
        return [*self.query.flags, "-Xclang", "-disable-llvm-passes", *bitcode_input(self.files[0])]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class SourceUnit(Unit):
    """A source file, compiled in the build tree."""

    source_arguments: tuple[str, ...]

    def arguments(self) -> list[str]:
        return list(self.source_arguments)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PreprocessedUnit(Unit):
    """One of GCC's modules. A flag can change what the preprocessor makes of a source, so it only stands in."""

    source: SourceUnit

    def arguments(self) -> list[str]:
        return [*self.query.flags, "-pipe", "-x", "c++-cpp-output" if self.is_cxx else "cpp-output", str(self.files[0])]

    def as_launched(self) -> Unit:
        return self.source.changed(guarantees=self.guarantees)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class PackedUnit(Unit):
    """Its one file is a tar file with all that it reads."""

    def unpacked(self) -> Path:
        """The first trial on each machine unpacks it."""
        folder = self.files[0].resolve().with_suffix("")
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch, tarfile.open(self.files[0]) as packed:
                packed.extractall(Path(scratch, "all"), filter="data")
                try:
                    self._prepare(Path(scratch, "all")).rename(folder)
                except OSError:
                    if not folder.exists():  # or another worker was first
                        raise
        return folder

    @abc.abstractmethod
    def _prepare(self, extracted: Path) -> Path:
        """Make it ready for use, and give the folder that is to stay."""


def bitcode_input(bitcode: Path, thinlto_index: Path | None = None) -> list[str]:
    """The arguments that name a module. ThinLTO's already holds what it imports."""
    backend = [f"-fthinlto-index={thinlto_index}", "-mllvm", "-thinlto-assume-merged"] if thinlto_index else []
    return [*backend, "-Qunused-arguments", "-x", "ir", str(bitcode)]


def coverage_flags(command: Command, output: str, compiler: Compiler) -> list[str]:
    """With these, an object for coverage names its counters' file as the build's does, and no notes are written."""
    if not command.last(r"--?coverage|-f(test-coverage|profile-arcs)"):
        return []
    toolchain, has_counters = compiler.toolchain, command.last(r"--?coverage|-fprofile-arcs")
    flags = (*toolchain.coverage_flags, *(toolchain.counter_flags if has_counters else ()))
    return [flag.format(stem=Path(output).with_suffix("")) for flag in flags]


def _query(module: Module, compiler: Compiler | None, command: Command | None = None) -> Query:
    command = command or parse([module.compiler, *module.flags])
    protections = protections_of(command, compiler.toolchain if compiler and module.preprocessed else toolchains.OTHER)
    return Query(module.source, module.output, module.flags, compiler.identity if compiler else "", protections)


def link_input_of(module: Module, compiler: Compiler | None) -> LinkInput:
    return LinkInput(name=module.name, identity=module.identity, query=_query(module, compiler))


def unit_of(module: Module, corpus: Path, compiler: Compiler, step: PlannedCompile | None = None) -> Unit:
    """`step` is the build's own command, which a stored corpus lacks."""
    command = step.command if step else None
    shared: dict[str, Any] = {
        "name": module.name,
        "identity": module.identity,
        "query": _query(module, compiler, command),
        "compiler": compiler,
        "is_cxx": module.is_cxx,
    }
    files = tuple((corpus / name).absolute() for name in module.all_files)
    if not module.preprocessed:
        return BitcodeUnit(**shared, files=files, has_thinlto_index=module.thinlto)
    assert step and command
    arguments = (*command.source_flags(), *coverage_flags(command, module.output, compiler), *command.inputs)
    source = SourceUnit(**shared, files=(), directory=Path(step.entry.directory), source_arguments=arguments)
    return PreprocessedUnit(**shared, files=files, source=source)
