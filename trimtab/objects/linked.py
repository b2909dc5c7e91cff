"""Measure a linked program."""

import io
from pathlib import Path
from typing import NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile


class Footprint(NamedTuple):
    loadable: int
    """The bytes of the allocated sections that occupy file space."""
    file: int
    ram: int
    """Data and bss: the sections that can be written."""
    machine: str


def footprint(path: Path) -> Footprint:
    with path.open("rb") as stream:
        elf = ELFFile(stream)
        allocated = [section for section in elf.iter_sections() if section["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    # lld ends the data that becomes read-only with padding up to a page, which holds nothing.
    written = (s for s in allocated if s["sh_flags"] & SH_FLAGS.SHF_WRITE and s.name != ".relro_padding")
    return Footprint(
        loadable=sum(section["sh_size"] for section in allocated if section["sh_type"] != "SHT_NOBITS"),
        file=path.stat().st_size,
        ram=sum(section["sh_size"] for section in written),
        machine=elf["e_machine"],
    )


def machine_of(elf: bytes) -> str:
    return str(ELFFile(io.BytesIO(elf))["e_machine"])


def loadable_size(path: Path) -> int:
    return footprint(path).loadable


def defined_symbols(path: Path, table: str) -> set[str]:
    """The names that `.symtab` or `.dynsym` defines. Empty if the file has no such table."""
    with path.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(table)
        symbols = section.iter_symbols() if section else ()
        return {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
