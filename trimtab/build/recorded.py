"""What one run of the user's build command shows: the programs that it ships, and the compiles behind each."""

import dataclasses
import functools
import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pydantic

from trimtab.errors import UserError
from trimtab.runtime.builds.journal import Journal, Step
from trimtab.runtime.builds.regions import lack_of
from trimtab.runtime.commands.command import Command, parse
from trimtab.runtime.commands.links import is_bare_linker
from trimtab.runtime.commands.steps import sources
from trimtab.runtime.elf import MAGIC
from trimtab.runtime.files import read_json
from trimtab.runtime.probe import Compiler, probe_once

HOW_TO_LAUNCH = """\
  CMake: -DCMAKE_C_COMPILER_LAUNCHER=trimtab-cc -DCMAKE_C_LINKER_LAUNCHER=trimtab-cc, and the same with CXX
  Meson: CC="trimtab-cc clang" CXX="trimtab-cc clang++" meson setup build
  Make:  make CC="trimtab-cc clang" CXX="trimtab-cc clang++", and LD="trimtab-cc ld" if it runs the linker itself"""
_STEP = pydantic.TypeAdapter(Step)
_BUILD_TOOLS_FOLDERS = {"CMakeFiles", "meson-private"}
"""What is linked there only tests the compiler."""


@dataclasses.dataclass(frozen=True, eq=False)
class Recorded:
    """One compile or link of the plain build."""

    step: Step

    @functools.cached_property
    def command(self) -> Command:
        return parse(self.step.argv, self.step.directory)

    @functools.cached_property
    def compiler(self) -> Compiler:
        return _probed(self.step.argv[0])

    @functools.cached_property
    def uses_clang_pch(self) -> bool:
        """Clang refuses a precompiled header that was made at another level."""
        argv = self.step.argv
        included = (Path(self.step.directory, name) for flag, name in itertools.pairwise(argv) if flag == "-include")
        finds_one = any(Path(f"{path}{suffix}").exists() for path in included for suffix in (".pch", ".gch"))
        return self.compiler.toolchain.header_fixes_the_level and ("-include-pch" in argv or finds_one)

    @property
    def can_run_gccs_lto(self) -> bool:
        """Of a link. Only GNU's linkers take GCC's plugin."""
        is_gnu_linker = (
            is_bare_linker(self.command) and "GNU" in self.compiler.version and "LLD" not in self.compiler.version
        )
        return is_gnu_linker or self.compiler.toolchain.lto_is_the_drivers

    @property
    def sources(self) -> list[str]:
        names = sources(self.command) if self.step.is_link else self.command.inputs
        return [os.path.normpath(Path(self.step.directory, name)) for name in names]


@functools.cache
def _probed(path: str) -> Compiler:
    return probe_once(Path(path))


@dataclasses.dataclass(frozen=True, eq=False)
class Shipped:
    """A program or a shared library that is to get smaller."""

    name: str
    """Its path, from where the build starts if it lies below that."""
    link: Recorded
    compiles: Sequence[Recorded]
    """With the link itself, if that compiles too."""

    @property
    def path(self) -> Path:
        return Path(self.link.step.output)


@dataclasses.dataclass(frozen=True, eq=False)
class Component:
    """Programs that share objects, and must therefore share their options."""

    programs: Sequence[Shipped]

    @property
    def name(self) -> str:
        return self.programs[0].name

    @functools.cached_property
    def compiles(self) -> list[Recorded]:
        return list(dict.fromkeys(one for program in self.programs for one in program.compiles))


@dataclasses.dataclass(frozen=True)
class RecordedBuild:
    start: Path
    commands: Sequence[Recorded]
    components: Sequence[Component]

    @property
    def programs(self) -> list[Shipped]:
        return [program for component in self.components for program in component.programs]

    @property
    def moved(self) -> list[str]:
        """What was linked of the programs' objects, and then renamed or deleted."""
        objects = {one.step.digest for component in self.components for one in component.compiles}
        links = (one.step for one in self.commands if one.step.is_link and not objects.isdisjoint(one.step.objects))
        return [self.relative(link.output) for link in links if not (Path(link.output).exists() or _stays(link))]

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.start)


def read_steps(journal: Journal) -> list[Step]:
    """In the order in which they began."""
    return [_STEP.validate_python(read_json(entry)) for entry in journal.entries()]


def read_recording(steps: Iterable[Step], start: Path, wanted: Sequence[str]) -> RecordedBuild:
    """`wanted` names the programs. Without any, they are all that was linked and is still there."""
    commands = list({step.output: Recorded(step) for step in steps if step.digest}.values())
    links = {Path(one.step.output).resolve(): one for one in commands if one.step.is_link and _stays(one.step)}
    if not links:
        seen = "only compiles" if any(not one.step.is_link for one in commands) else "nothing"
        raise UserError(
            f"trimtab-cc saw no link of a program that stays, and {seen} besides. --build must rebuild everything,"
            f" with trimtab-cc in front of the compiler for compiles and for links:\n{HOW_TO_LAUNCH}"
        )
    chosen = {(start / Path(name).expanduser()).resolve(): name for name in wanted}
    if unknown := [name for path, name in chosen.items() if path not in links]:
        linked = ", ".join(sorted(os.path.relpath(path, start) for path in links)[:10])
        raise UserError(f"Bad --program: the build links no {unknown[0]} through trimtab-cc. It links {linked}.")
    by_digest = defaultdict(list)
    for one in commands:
        if not one.step.is_link:
            by_digest[one.step.digest].append(one)
    shipped = (_shipped(links[path], by_digest, start) for path in sorted(chosen or links))
    return RecordedBuild(start, commands, _components(shipped))


def _stays(link: Step) -> bool:
    """An image that overflows would, if it fitted."""
    path = Path(link.output)
    if lack_of(link.regions):
        return True
    if not (path.is_file() and _BUILD_TOOLS_FOLDERS.isdisjoint(path.parts)):
        return False
    with path.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def _shipped(link: Recorded, by_digest: Mapping[str | None, list[Recorded]], start: Path) -> Shipped:
    compiles = [one for name in dict.fromkeys(link.step.objects) for one in by_digest.get(name, ())]
    path = Path(link.step.output)
    name = str(path.relative_to(start) if path.is_relative_to(start) else path)
    return Shipped(name, link, [*compiles, *([link] if link.sources else [])])


def _components(programs: Iterable[Shipped]) -> list[Component]:
    found: list[Component] = []
    for program in programs:
        own = set(program.compiles)
        sharing = [component for component in found if not own.isdisjoint(component.compiles)]
        joined = Component([*(other for component in sharing for other in component.programs), program])
        found = [*(component for component in found if component not in sharing), joined]
    return found
