"""Measure a linked program."""

from pathlib import Path
from typing import NamedTuple

from trimtab.runtime.elf import AARCH64, ARM, DYNSYM, RISCV, X86, X86_64, Elf, reading_elf
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.sizes.measure import loadable_of, ram_of

_MACHINES = {X86: "EM_386", X86_64: "EM_X86_64", ARM: "EM_ARM", AARCH64: "EM_AARCH64", RISCV: "EM_RISCV"}


class Footprint(NamedTuple):
    loadable: int
    """The bytes of the allocated sections that occupy file space."""
    file: int
    ram: int
    """Data, bss, and the code and constants that lie in RAM."""
    machine: str


def footprint_of(content: bytes) -> Footprint:
    """Raises CompileError unless it is an ELF file."""
    elf = LinkedFile(content).elf
    return Footprint(loadable_of(elf), len(content), ram_of(elf), machine_of(content))


def machine_of(content: bytes) -> str:
    with reading_elf():
        number = Elf(content).machine
    return _MACHINES.get(number, f"machine {number}")


def loadable_size(path: Path) -> int:
    return footprint_of(path.read_bytes()).loadable


def defined_symbols(path: Path) -> tuple[set[str], set[str]]:
    """The names that its symbol table defines, which is none if it is stripped, and those that it exports."""
    with reading_elf():
        elf = Elf(path.read_bytes())
        dynamic = [symbol for table in elf.sections if table.type == DYNSYM for symbol in elf.symbols_in(table)]
        return {one.name for one in elf.symbols if one.section}, {one.name for one in dynamic if one.section}
