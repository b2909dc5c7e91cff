"""How many bytes of unwind data each function of a linked x86-64 program has."""

from trimtab.runtime.elf import FUNCTION, Elf

_INDEX = ".eh_frame_hdr"
_HEADER_BYTES = 12


def unwind_bytes(elf: Elf) -> dict[str, int]:
    """By symbol, without the record's own length field. Empty if the program has no index of its records."""
    if _INDEX not in elf.names:
        return {}
    index = elf.sections[elf.names.index(_INDEX)]
    records = elf.sections[elf.names.index(".eh_frame")]
    (count,) = elf.unpack("I", index.offset + _HEADER_BYTES - 4)
    by_address = {}
    for number in range(count):  # a row has the addresses of a function and of its record, less the index's own
        function, record = (index.address + one for one in elf.unpack("ii", index.offset + _HEADER_BYTES + 8 * number))
        (by_address[function],) = elf.unpack("I", records.offset + record - records.address)
    functions = (symbol for symbol in elf.symbols if symbol.type == FUNCTION and symbol.value in by_address)
    return {symbol.name: by_address[symbol.value] for symbol in functions}
