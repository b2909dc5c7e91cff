"""Capstone's text of each instruction."""

from collections.abc import Iterator

import capstone


def disassembled(architecture: int, mode: int, code: bytes, address: int) -> Iterator[tuple[int, int, str, str]]:
    """Address, size, mnemonic and operands. Bytes that Capstone does not know are passed over."""
    disassembler = capstone.Cs(architecture, mode)
    disassembler.skipdata = True
    yield from disassembler.disasm_lite(code, address)


def number(text: str) -> int | None:
    """None unless the operand is an immediate."""
    digits = text.strip("#[]! ")
    return int(digits, 0) if digits.lstrip("-")[:1].isdigit() else None
