"""AArch64."""

import re
from collections.abc import Iterator

import capstone

from trimtab.objects.machine_code.instruction import ORDINARY, Flow, Instruction, Located, ReadWord
from trimtab.objects.machine_code.text import disassembled, number

_WRITES_BACK = re.compile(r"\[sp, (#\S+)\]!|\[sp\], (#\S+)")
_CONDITIONAL = ("b.", "cbz", "cbnz", "tbz", "tbnz")


def decode(code: bytes, start: int, read_word: ReadWord) -> Iterator[Located]:
    pages: dict[str, int] = {}
    for address, size, name, text in disassembled(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM, code, start):
        yield Located(address, size, _read(name, text, pages))


def _read(name: str, text: str, pages: dict[str, int]) -> Instruction:
    """`pages` has the last address that `adrp` gave each register."""
    operands = text.split(", ")
    last = number(operands[-1])
    if name in ("b", "br", "bl", "blr") or name.startswith(_CONDITIONAL):
        return Instruction(Flow.CALL if name.startswith("bl") else Flow.JUMP, last, name.startswith(_CONDITIONAL))
    if name.startswith(("ret", "eret", "brk", "udf")):
        return Instruction(Flow.INTERRUPT_RETURN if name == "eret" else Flow.RETURN)
    if found := _WRITES_BACK.search(text):
        return Instruction(grows=-(number(found[1] or found[2]) or 0))
    if operands[0] == "sp" and name in ("add", "sub", "mov"):
        if operands[1] != "sp" or (amount := number(operands[2])) is None:
            return Instruction(is_dynamic=operands[1] != "x29")
        amount <<= 12 * text.endswith("lsl #12")
        return Instruction(grows=amount if name == "sub" else -amount)
    if name == "adrp" and last is not None:
        pages[operands[0]] = last
    elif name == "add" and last is not None and operands[1] in pages:
        return Instruction(constant=pages[operands[1]] + last)
    return Instruction(constant=last) if name == "adr" else ORDINARY
