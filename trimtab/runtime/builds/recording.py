"""What the launcher writes down about a command once it has ended."""

import dataclasses
import os
import re
from pathlib import Path

from trimtab.runtime.builds.archives import is_archive, members
from trimtab.runtime.builds.journal import Step
from trimtab.runtime.commands.command import SUFFIXES, Command
from trimtab.runtime.commands.links import input_files
from trimtab.runtime.elf import ALLOC, NOBITS, NOTE, Elf
from trimtab.runtime.files import digest

# Only these are kept, since others may hold secrets. A replay that needs more shows it by giving other bytes.
_READ_BY_TOOLCHAINS = """
    PATH CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH COMPILER_PATH GCC_EXEC_PREFIX LD_LIBRARY_PATH LD_RUN_PATH
    SOURCE_DATE_EPOCH CCC_OVERRIDE_OPTIONS STAGING_DIR TZ
"""
_TIME_STAMP = re.compile(rb"(?:[A-Z][a-z]{2} ){1,2}[ \d]\d (?:\d\d:\d\d:\d\d )?\d{4}|\d\d:\d\d:\d\d")
"""What __DATE__, __TIME__ and __TIMESTAMP__ give."""


def loaded_digest(elf: Elf) -> str:
    """Of its code and data, but for time stamps. Notes are left out, as a build's ID depends on its paths."""
    loaded = (section for section in elf.sections if section.flags & ALLOC and section.type not in (NOBITS, NOTE))
    return digest(*(_TIME_STAMP.sub(b"", elf.content(section)) for section in loaded))


def toolchain_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _READ_BY_TOOLCHAINS.split() if name in os.environ}


def completed(step: Step, command: Command, output: Path) -> Step:
    step = dataclasses.replace(step, digest=digest(output.read_bytes()))
    if not step.is_link:
        return step
    objects = [linked.digest for linked in step.findings.objects] if step.findings else []
    for path in (path for path in input_files(command) if path.suffix not in SUFFIXES):
        content = path.read_bytes()
        objects += (
            [digest(member) for _, member in members(path, content)] if is_archive(content) else [digest(content)]
        )
    return dataclasses.replace(step, objects=objects)
