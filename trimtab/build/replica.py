"""A replica holds all that one component's compiles and links read, so that they can be repeated anywhere.

It is unpacked as a mirror of the file system. What was captured lies at its own path below the mirror's root. Beside
it are symbolic links to all else, for the few files that a command reads without showing it, such as with `.incbin`.
"""

import contextlib
import dataclasses
import importlib.metadata
import os
import re
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.plain_programs import PlainProgram, compiled_objects
from trimtab.build.recorded import Component, Shipped
from trimtab.build.units import PackedUnit
from trimtab.objects.demands import Demands
from trimtab.runtime.builds.findings import LinkedObject
from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.builds.recording import loaded_digest
from trimtab.runtime.builds.variants import PartialInput
from trimtab.runtime.commands.links import FOR_THE_LINKER
from trimtab.runtime.elf import Elf
from trimtab.runtime.files import digest
from trimtab.runtime.fingerprints import parts_fingerprint
from trimtab.runtime.published import Query

_ROOT, _OBJECTS = "root", "captured"
_OF_THE_SYSTEM = re.compile(r"/usr(/local)?/(include|lib(32|64|exec)?)/|/lib(32|64)?/")
_WITH_A_PATH = re.compile(
    r"(|-[ILT]|-i(?:system|quote|dirafter|nclude|macros)|--?(?:specs|(?:version-)?script|dynamic-list|library-path)=)"
    r"(/.*?)()|(-f\w+-prefix-map=)(/[^=]*)(=.*)"
)
_KEEPS_ITS_VALUE = re.compile(r"-[BDR]|--?(rpath|dynamic-linker|soname|i?sysroot|resource-dir)")
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
"""The program may be given its path as it is spelt."""


class ReplicaCompile(NamedTuple):
    linked: LinkedObject
    made_by: str
    """The output of the build's command whose flags it gets."""
    environment: Mapping[str, str]


class ReplicaLink(NamedTuple):
    argv: Sequence[str]
    """With objects in the place of any sources, and without its outputs."""
    output: str
    directory: str
    environment: Mapping[str, str]
    compiles: Sequence[ReplicaCompile]
    demands: Demands
    loaded: str
    """A digest of the plain program's code and data."""
    partial_links: Mapping[str, Sequence[PartialInput]]


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Replica(PackedUnit):
    object_count: int

    def arguments(self) -> list[str]:
        return []

    @property
    def root(self) -> str:
        return str(self.unpacked() / _ROOT)

    def captured(self, name: str) -> bytes:
        """An object for the build's own LTO as machine code, or one that went into a partial link."""
        return (self.unpacked() / _OBJECTS / name).read_bytes()

    def _prepare(self, extracted: Path) -> Path:
        root = extracted / _ROOT
        for folder in [Path(folder) for folder, _, _ in os.walk(root)]:
            with contextlib.suppress(OSError):
                for real in Path("/", folder.relative_to(root)).iterdir():
                    with contextlib.suppress(FileExistsError):
                        (folder / real.name).symlink_to(real)
        return extracted

    def in_the_mirror(self, argv: Sequence[str]) -> list[str]:
        """The command with the mirror's files in the place of those that it names by absolute paths."""
        root, words, previous = self.root, [argv[0]], ""
        for word in argv[1:]:
            found = None if _KEEPS_ITS_VALUE.fullmatch(previous) else _WITH_A_PATH.fullmatch(word)
            option, path, rest = (part for part in found.groups() if part is not None) if found else ("", "", "")
            mirrored = root + os.path.normpath(path)
            is_captured = found and os.path.realpath(mirrored) == mirrored and Path(mirrored).exists()
            words.append(f"{option}{root}{path}{rest}" if is_captured and not _SHARED_LIBRARY.search(path) else word)
            previous = previous if word == FOR_THE_LINKER else word
        return words


def replica_link(program: Shipped, plain: PlainProgram) -> ReplicaLink:
    step, findings = program.link.step, plain.findings
    makers = {id(linked): one for one, linked in compiled_objects(program, findings)}
    makers |= {
        id(linked): one for one, linked in compiled_objects(program, findings) if linked.record.source in one.sources
    }
    compiles = [
        ReplicaCompile(linked, one.step.output, one.step.environment)
        for linked in findings.objects
        if (one := makers.get(id(linked)))
    ]
    assert step.with_symbols
    loaded = loaded_digest(Elf(Path(step.with_symbols).read_bytes()))
    argv = [program.link.compiler.path, *findings.words]
    return ReplicaLink(
        argv, step.output, step.directory, step.environment, compiles, plain.demands, loaded, findings.partial_links
    )


def files_read(programs: Sequence[Shipped]) -> dict[str, str]:
    """By absolute path, the digests under which the recording captured them."""
    found: dict[str, str] = {}
    for step in (program.link.step for program in programs):
        assert step.findings
        for reads in (step.reads, *(linked.record.reads for linked in step.findings.objects)):
            found |= {path: name for path, name in reads.items() if not _OF_THE_SYSTEM.match(path)}
    return found


def pack_replica(component: Component, links: Sequence[ReplicaLink], recording: Journal, limits: str) -> Replica:
    """Its identity changes with all that a trial's outcome depends on, besides its rules. `limits` is part of that."""
    files, first = files_read(component.programs), component.programs[0]
    records = [one.linked.record for link in links for one in link.compiles]
    identity = digest(limits, *sorted(files.values()), *_how_it_is_built(component))
    path = recording.folder.with_name(f"{digest(identity, component.name, str(recording.folder))}.tar")
    with tarfile.open(path, "w") as packed:
        for folder in {*(link.directory for link in links), *(record.directory for record in records)}:
            packed.add(recording.variants, _ROOT + folder, recursive=False)
        for file, name in files.items():
            packed.add(recording.captured(name), _ROOT + file)
        parts = (part.name for link in links for own in link.partial_links.values() for part in own)
        for name in {*(record.native for record in records if record.native), *parts}:
            packed.add(recording.captured(name), f"{_OBJECTS}/{name}")
    return Replica(
        name=component.name,
        identity=identity,
        query=Query("", component.name, (), first.link.compiler.identity, ()),
        compiler=first.link.compiler,
        is_cxx=False,
        files=(path,),
        object_count=len(records),
    )


def _how_it_is_built(component: Component) -> Iterator[str]:
    commands = [*component.compiles, *(program.link for program in component.programs)]
    yield importlib.metadata.version("trimtab")
    yield from sorted(f"{one.step.argv} {one.step.digest}" for one in commands)
    yield from sorted(one.identity + parts_fingerprint(one) for one in {one.compiler for one in commands})
