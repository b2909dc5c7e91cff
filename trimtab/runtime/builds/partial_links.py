"""A partial link, `ld -r`, joins objects into one. The final link then takes the objects themselves in its place."""

from __future__ import annotations

import os
import re
from pathlib import Path

from trimtab.runtime.builds.archives import is_archive, members
from trimtab.runtime.builds.loaded import read_native
from trimtab.runtime.builds.variants import PartialInput, Variants
from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.links import link_output, linker_words

_ONLY_JOINS = re.compile(
    r"-[ri]|--relocatable|-no(stdlib|startfiles|defaultlibs|-pie)|-pipe|-E[LB]|-[mOgWDIL].*|-std=.*|-f(?!lto).*"
    r"|-z|noexecstack|(aarch64|arm)?elf\w*|--build-id=none|--no-warn-.*|--(sysroot|target)=.*"
)
"""Any other option may rename, drop or place something."""


def note_partial_link(command: Command, variants: Variants) -> None:
    """After it has succeeded."""
    inputs = [(Path(name), Path(name).read_bytes()) for name in command.inputs if os.path.isfile(name)]  # noqa: PTH113
    objects = [(path, content) for path, content in inputs if not _is_an_empty_archive(path, content)]
    if all(map(_ONLY_JOINS.fullmatch, linker_words(command))) and all(_is_machine_code(own) for _, own in objects):
        parts = [PartialInput(variants.add(content), os.path.realpath(path)) for path, content in objects]
        variants.put_parts(Path(link_output(command)).read_bytes(), parts)


def _is_an_empty_archive(path: Path, content: bytes) -> bool:
    """Kbuild makes one for a folder that has nothing to build."""
    return is_archive(content) and not list(members(path, content))


def _is_machine_code(content: bytes) -> bool:
    elf = read_native(content)
    return elf is not None and not any(name.startswith((".gnu.lto_", ".llvm.lto")) for name in elf.names)
