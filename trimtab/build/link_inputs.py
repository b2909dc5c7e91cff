"""Read the objects of a plain link while they are in the tree: whose they are, and what they define."""

import dataclasses
import os
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from trimtab.build.recorded import Recorded, Shipped
from trimtab.runtime.builds.archives import is_archive, members
from trimtab.runtime.builds.linker_scripts import read_scripts
from trimtab.runtime.builds.regions import may_have_regions
from trimtab.runtime.commands.command import SUFFIXES
from trimtab.runtime.commands.links import input_files, is_bare_linker
from trimtab.runtime.elf import MAGIC
from trimtab.runtime.files import digest
from trimtab.runtime.process import PATIENT_SECONDS, run
from trimtab.settings.models import cores


@dataclasses.dataclass(frozen=True)
class LinkedObject:
    path: Path
    """Its own, or its archive's."""
    member: str | None
    content: bytes
    compile: Recorded | None
    """None for assembly, and for what the build did not make."""
    native: bytes | None = None
    """As machine code, even if the build compiles it for LTO."""


def linked_objects(program: Shipped) -> list[LinkedObject]:
    with ThreadPoolExecutor(cores()) as threads:
        return list(threads.map(_with_machine_code, _offered(program)))


def _offered(program: Shipped) -> Iterator[LinkedObject]:
    by_digest = {one.step.digest: one for one in program.compiles}
    by_path = {Path(one.step.output): one for one in program.compiles}
    for named in input_files(program.link.command, program.link.step.directory):
        path = Path(os.path.normpath(named))
        if is_archive(content := path.read_bytes()):
            for name, member in members(path, content):
                yield LinkedObject(path, name, member, by_digest.get(digest(member)))
        elif path.suffix not in SUFFIXES:
            yield LinkedObject(path, None, content, by_path.get(path) or by_digest.get(digest(content)))


def _with_machine_code(linked: LinkedObject) -> LinkedObject:
    one = linked.compile
    if not (one and one.command.uses_lto):
        return dataclasses.replace(linked, native=linked.content if linked.content.startswith(MAGIC) else None)
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        output = Path(scratch, "native.o")
        argv = [one.compiler.path, *one.command.source_flags(), "-fno-lto", "-w", "-c", *one.command.inputs]
        has_failed = run([*argv, "-o", str(output)], PATIENT_SECONDS, one.step.directory).status
        return dataclasses.replace(linked, native=None if has_failed else output.read_bytes())


def script_of(link: Recorded) -> str:
    """All the text of its linker scripts. The driver is asked, since a specs file may add one."""
    if not may_have_regions(link.command):
        return ""
    words: Sequence[str] = link.step.argv
    if not is_bare_linker(link.command):
        commands = run([*words, "-###"], PATIENT_SECONDS, link.step.directory).output.splitlines()
        words = shlex.split(next((line for line in reversed(commands) if line.startswith(" ")), ""))
    return "\n".join(read_scripts(words, Path(link.step.directory)).values())
