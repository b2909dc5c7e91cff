"""Find the archives and objects that a linked file may be made from. The file itself does not name them."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import CompileError
from trimtab.runtime.builds.archives import members_by_symbol
from trimtab.runtime.elf import AARCH64, ARM, FILE, GLOBAL, RISCV, X86_64, Elf, reading_elf
from trimtab.runtime.process import PATIENT_SECONDS, run

_COMPILERS = {
    ARM: ("arm-none-eabi-gcc",),
    RISCV: ("riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc", "riscv-none-elf-gcc"),
    AARCH64: ("aarch64-linux-gnu-gcc", "aarch64-none-elf-gcc"),
    X86_64: ("gcc",),
}
_ALWAYS_STATIC, _OTHERS = ("gcc", "c_nonshared"), ("c", "m", "stdc++", "gcc_eh", "nosys")
_CORTEX_M = re.compile(rb"\x06(.)\x07M", re.DOTALL)
"""The attributes for the architecture and for its profile."""
_CORTEX_M_NAMES = {10: "armv7-m", 11: "armv6-m", 12: "armv6-m", 13: "armv7e-m", 16: "armv8-m.base"}
_MOST_FOLDERS, _MOST_OBJECT_BYTES = 300, 200 << 20


class Member(NamedTuple):
    library: str
    name: str
    is_the_toolchains: bool

    def __str__(self) -> str:
        return f"{self.library}({self.name})"


class Definition(NamedTuple):
    symbol: str
    size: int


def inputs_near(file: Path) -> list[Path]:
    """The archives and objects in its folder and below, as far as a quick look goes."""
    walked = itertools.islice(os.walk(file.parent), _MOST_FOLDERS)
    found = (Path(folder, name) for folder, _, names in walked for name in names)
    return sorted(path for path in found if path.suffix in (".a", ".o", ".obj"))


def _flags_of_its_variant(elf: Elf) -> list[str]:
    """A Cortex-M's libraries have other members than those that the compiler takes by default."""
    attributes = (elf.content(section) for name, section in zip(elf.names, elf.sections) if name == ".ARM.attributes")
    found = _CORTEX_M.search(next(attributes, b""))
    return ["-mthumb", f"-march={_CORTEX_M_NAMES.get(found[1][0], 'armv8-m.main')}"] if found else []


def _of_the_toolchain(elf: Elf) -> Iterator[Path]:
    compiler = next(filter(None, map(shutil.which, _COMPILERS.get(elf.machine, ()))), None)
    is_nano = any(symbol.name in ("_printf_common", "__malloc_free_list") for symbol in elf.symbols)
    names = [*_ALWAYS_STATIC, *(() if ".interp" in elf.names else _OTHERS)]
    for name in names if compiler else ():
        nano = "_nano" * (is_nano and name in ("c", "stdc++"))
        question = [str(compiler), *_flags_of_its_variant(elf), f"-print-file-name=lib{name}{nano}.a"]
        path = Path(run(question, PATIENT_SECONDS).output.strip())
        if path.is_absolute():  # glibc's libm.a is a script, which names one with a version
            yield from (path, *path.parent.glob(f"lib{name}-[0-9]*.a"))


def members_offering(elf: Elf, inputs: Iterable[Path]) -> dict[str, Member]:
    """By symbol. The program's own archives come before the toolchain's."""
    own = ((path, False) for path in inputs if path.suffix not in (".o", ".obj"))
    found: dict[str, Member] = {}
    for path, is_the_toolchains in (*((path, True) for path in _of_the_toolchain(elf)), *own):
        with contextlib.suppress(OSError, ValueError):  # its symbols are then left without a library
            offered = members_by_symbol(path.read_bytes()) if path.is_file() else {}
            found |= {name: Member(path.name, member, is_the_toolchains) for name, member in offered.items()}
    return found


def sources_defining(inputs: Iterable[Path]) -> dict[Definition, str]:
    """By the objects among them. What several define with the same size is left out."""
    sources, bytes_left = defaultdict[Definition, set[str]](set), _MOST_OBJECT_BYTES
    for path in (path for path in inputs if path.suffix in (".o", ".obj") and path.is_file()):
        with contextlib.suppress(OSError, CompileError), reading_elf():
            if (bytes_left := bytes_left - path.stat().st_size) < 0:
                break
            symbols = Elf(path.read_bytes()).symbols
            source = next((symbol.name for symbol in symbols if symbol.type == FILE), path.name)
            for symbol in (symbol for symbol in symbols if symbol.section and symbol.binding == GLOBAL):
                sources[Definition(symbol.name, symbol.size)].add(source)
    return {definition: min(named) for definition, named in sources.items() if len(named) == 1}
