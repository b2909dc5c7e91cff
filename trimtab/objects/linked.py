"""Measure a linked program."""

from pathlib import Path

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile


def loadable_size(path: Path) -> int:
    """The bytes of an ELF file's allocated sections that occupy file space."""
    with path.open("rb") as stream:
        return sum(
            section["sh_size"]
            for section in ELFFile(stream).iter_sections()
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_type"] != "SHT_NOBITS"
        )


def defined_symbols(path: Path, table: str) -> set[str]:
    """The names that `.symtab` or `.dynsym` defines. Empty if the file has no such table."""
    with path.open("rb") as stream:
        section = ELFFile(stream).get_section_by_name(table)
        symbols = section.iter_symbols() if section else ()
        return {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
