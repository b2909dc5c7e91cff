"""Which source each address is from, by a unit's line table. It alone sees through LTO's inlining."""

from __future__ import annotations

from collections.abc import Iterator

from trimtab.runtime.debug_info.reader import Reader
from trimtab.runtime.debug_info.units import CompileUnit

_PATH, _FOLDER = 1, 2
_EXTENDED, _COPY, _ADVANCE, _SET_FILE, _ADVANCE_MOST, _ADVANCE_FIXED = 0, 1, 2, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2


def sequences(unit: CompileUnit) -> Iterator[list[tuple[int, str]]]:
    """Each is code in one piece: the addresses at which the file changes, and last its end with no file."""
    if (reader := unit.line_table) is None:
        return
    end, version = reader.end_of_unit(), reader.number(2)
    reader.place += 2 if version >= 5 else 0
    program = reader.offset() + reader.place
    step = reader.number(1)
    reader.place += 3 if version >= 4 else 2
    line_range, first_special = reader.number(1) or 1, reader.number(1)
    operands = [0, *(reader.number(1) for _ in range(first_special - 1))]
    files = _described_files(reader, unit) if version >= 5 else _listed_files(reader, unit)
    reader.place, address, file, changes = program, 0, 1, list[tuple[int, str]]()
    while reader.place < end:
        opcode, reader.place = reader.data[reader.place], reader.place + 1
        if opcode >= first_special or opcode == _COPY:
            address += 0 if opcode == _COPY else (opcode - first_special) // line_range * step
            if not changes or changes[-1][1] != files[file]:
                changes.append((address, files[file]))
        elif opcode == _EXTENDED:
            following, kind = reader.leb() + reader.place, reader.number(1)
            if kind == _END_SEQUENCE:
                yield [*changes, (address, "")]
                address, file, changes = 0, 1, []
            address, reader.place = reader.address() if kind == _SET_ADDRESS else address, following
        elif opcode == _ADVANCE_MOST:
            address += (255 - first_special) // line_range * step
        elif opcode == _ADVANCE_FIXED:
            address += reader.number(2)
        else:
            values = [reader.leb() for _ in range(operands[opcode])]
            address += values[0] * step if opcode == _ADVANCE else 0
            file = values[0] if opcode == _SET_FILE else file


def _listed_files(reader: Reader, unit: CompileUnit) -> list[str]:
    """Before DWARF 5, where they count from 1."""
    folders, files = ["", *iter(reader.string, "")], [""]
    for name in iter(reader.string, ""):
        folder, _time, _size = reader.leb(), reader.leb(), reader.leb()
        files.append(unit.path_of(folders[folder], name))
    return files


def _described_files(reader: Reader, unit: CompileUnit) -> list[str]:
    def entries() -> list[dict[int, int | str]]:
        layout = [(reader.leb(), reader.leb()) for _ in range(reader.number(1))]
        count = min(reader.leb(), len(reader.data))
        return [{content: reader.value(form) for content, form in layout} for _ in range(count)]

    folders = [str(entry.get(_PATH)) for entry in entries()]
    return [unit.path_of(folders[int(entry.get(_FOLDER, 0))], str(entry.get(_PATH))) for entry in entries()]
