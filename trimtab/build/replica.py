"""Repeat the compiles and links of GCC's programs in a folder of our own, so that trials can run side by side."""

import dataclasses
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.plain_programs import PlainProgram
from trimtab.build.recorded import Component, Recorded, Shipped
from trimtab.build.units import Unit
from trimtab.objects.demands import Demands
from trimtab.runtime.builds.regions import DESPITE_ERRORS, PRINT_USAGE, may_have_regions
from trimtab.runtime.commands.command import grouped, has_trait, words_of
from trimtab.runtime.commands.options import Trait
from trimtab.runtime.files import digest, write_atomically
from trimtab.runtime.published import Query

_WRITES_A_FILE = re.compile(r"--?(Map|out-implib|dependency-file)(=.*)?")


class CompileStep(NamedTuple):
    argv: tuple[str, ...]
    """Without its output."""
    directory: str


class LinkStep(NamedTuple):
    argv: tuple[str, ...]
    directory: str
    files: Mapping[Path, str]
    """The objects that it names, each as the output of a compile or as the path of a copy."""
    archives: Mapping[Path, Sequence[tuple[str, str]]]
    """The same for the members of its archives, with their names."""
    demands: Demands


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Replica(Unit):
    """Its steps are by their outputs in the user's tree. It reads the sources there, so it stays on this machine."""

    compiles: Mapping[str, CompileStep]
    links: Mapping[str, LinkStep]

    def arguments(self) -> list[str]:
        return list(next(iter(self.links.values())).argv[1:])


def replica_of(component: Component, plain: Mapping[Shipped, PlainProgram], folder: Path) -> Replica:
    """`folder` gets the objects that no trial changes."""
    compiles, links = dict[str, CompileStep](), dict[str, LinkStep]()
    for program in component.programs:
        own, link = plain[program], program.link
        changing = {one.path for one in own.objects if one.compile and one.compile not in own.placement.left_alone}
        files, archives = dict[Path, str](), defaultdict[Path, list[tuple[str, str]]](list)
        for linked in (one for one in own.objects if one.path in changing or not one.path.exists()):
            if (one := linked.compile) and one not in own.placement.left_alone:
                argv = one.compiler.path, *one.command.source_flags(), "-g0", "-w", "-c", *one.command.inputs
                compiles[name := one.step.output] = CompileStep(argv, one.step.directory)
            else:
                write_atomically(Path(name := str(folder / digest(linked.content))), linked.content)
            if linked.member:
                archives[linked.path].append((Path(linked.member).name, name))
            else:
                files[linked.path] = name
        links[link.step.output] = LinkStep(_link_words(link), link.step.directory, files, dict(archives), own.demands)
    first = component.programs[0]
    return Replica(
        name=first.name,
        identity=digest(first.name),
        query=Query("", first.name, (), first.link.compiler.identity, ()),
        compiler=first.link.compiler,
        is_cxx=False,
        files=(),
        directory=folder,
        compiles=compiles,
        links=links,
    )


def _link_words(link: Recorded) -> tuple[str, ...]:
    """It keeps its symbols, writes nothing but a program, and does that in spite of an overflow."""
    compiler, *arguments = link.step.argv
    options = (
        one
        for one in grouped(_unwrapped(arguments))
        if not (one[0].startswith("-o") or has_trait(one, Trait.SIDE_FILE))
    )
    kept, is_a_value = [], False
    for option in options:
        writes = _WRITES_A_FILE.fullmatch(option[-1])
        if not (writes or is_a_value or option[-1] in ("-s", "--strip-all")):
            kept.append(option)
        is_a_value = bool(writes and not writes[2])
    measuring = [f"-Wl,{PRINT_USAGE},{DESPITE_ERRORS}"] if link.step.regions and may_have_regions(link.command) else []
    return compiler, *words_of(kept), "-w", *measuring


def _unwrapped(arguments: Sequence[str]) -> Iterator[str]:
    """With each of the linker's words in an option of its own."""
    for word in arguments:
        yield from (
            (part for own in word.split(",")[1:] for part in ("-Xlinker", own)) if word.startswith("-Wl,") else [word]
        )


def with_replaced(step: LinkStep, replaced: Mapping[Path, Path]) -> list[str]:
    """The link's words, for other objects and archives. Those that -l finds are looked for first."""
    compiler, *words = step.argv
    paths = (Path(os.path.normpath(Path(step.directory, word))) for word in words)
    folders = [f"-L{replaced[archive].parent}" for archive in step.archives]
    return [compiler, *folders, *(str(replaced.get(path, word)) for word, path in zip(words, paths, strict=True))]
