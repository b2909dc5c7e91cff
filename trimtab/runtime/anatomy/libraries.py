"""Find the archives that a linked file may have taken members from. The file itself does not name them."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from trimtab.runtime.builds.archives import members_by_symbol
from trimtab.runtime.elf import AARCH64, ARM, RISCV, X86_64, Elf
from trimtab.runtime.process import PATIENT_SECONDS, run

_COMPILERS = {
    ARM: ("arm-none-eabi-gcc",),
    RISCV: ("riscv64-unknown-elf-gcc", "riscv32-unknown-elf-gcc", "riscv-none-elf-gcc"),
    AARCH64: ("aarch64-linux-gnu-gcc", "aarch64-none-elf-gcc"),
    X86_64: ("gcc",),
}
_ALWAYS_STATIC, _OTHERS = ("gcc", "c_nonshared"), ("c", "m", "stdc++", "gcc_eh", "nosys")
_MOST_FOLDERS = 300


class Member(NamedTuple):
    library: str
    name: str
    is_the_toolchains: bool

    def __str__(self) -> str:
        return f"{self.library}({self.name})"


def archives_near(file: Path) -> list[Path]:
    """Those in its folder and below, as far as a quick look goes."""
    walked = itertools.islice(os.walk(file.parent), _MOST_FOLDERS)
    return sorted(Path(folder, name) for folder, _, names in walked for name in names if name.endswith(".a"))


def _of_the_toolchain(elf: Elf, *, is_nano: bool) -> Iterator[Path]:
    """Those of any variant of the processor will do, since only the names count."""
    compiler = next(filter(None, map(shutil.which, _COMPILERS.get(elf.machine, ()))), None)
    names = [*_ALWAYS_STATIC, *(() if ".interp" in elf.names else _OTHERS)]
    for name in names if compiler else ():
        nano = "_nano" * (is_nano and name in ("c", "stdc++"))
        path = Path(run([str(compiler), f"-print-file-name=lib{name}{nano}.a"], PATIENT_SECONDS).output.strip())
        yield from [path] if path.is_absolute() else []


def members_offering(elf: Elf, own_archives: Iterable[Path]) -> dict[str, Member]:
    """By symbol. The program's own archives come before the toolchain's."""
    is_nano = any(symbol.name in ("_printf_common", "__malloc_free_list") for symbol in elf.symbols)
    archives = [
        *((path, True) for path in _of_the_toolchain(elf, is_nano=is_nano)),
        *((p, False) for p in own_archives),
    ]
    found: dict[str, Member] = {}
    for path, is_the_toolchains in archives:
        with contextlib.suppress(OSError, ValueError):  # its symbols are then left without a library
            offered = members_by_symbol(path.read_bytes()) if path.is_file() else {}
            found |= {name: Member(path.name, member, is_the_toolchains) for name, member in offered.items()}
    return found
