"""x86-64."""

import re
from collections.abc import Iterator

import capstone

from trimtab.objects.machine_code.instruction import ORDINARY, Flow, Instruction, Located, ReadWord
from trimtab.objects.machine_code.text import disassembled, number

_RELATIVE = re.compile(r"\[rip ([+-]) (\w+)\]")
_WORD = 8


def decode(code: bytes, start: int, read_word: ReadWord) -> Iterator[Located]:
    for address, size, mnemonic, text in disassembled(capstone.CS_ARCH_X86, capstone.CS_MODE_64, code, start):
        yield Located(address, size, _read(mnemonic.rpartition(" ")[2], text, address + size))


def _read(name: str, text: str, following: int) -> Instruction:
    if name == "call":
        return Instruction(Flow.CALL, number(text), grows=_WORD)
    if name.startswith("j"):
        return Instruction(Flow.JUMP, number(text), is_conditional=name != "jmp")
    if name in ("ret", "ud2", "hlt", "int3"):
        return Instruction(Flow.RETURN)
    if name in ("push", "pop"):
        return Instruction(grows=_WORD if name == "push" else -_WORD)
    first, _, second = text.partition(", ")
    if first == "rsp" and name in ("sub", "add", "and", "mov"):
        if (amount := number(second)) is None:
            return Instruction(is_dynamic=second != "rbp")
        signed = amount - 2**64 if amount >= 2**63 else amount
        return Instruction(grows=signed if name == "sub" else -signed)
    if name == "lea" and (found := _RELATIVE.fullmatch(second)):
        return Instruction(constant=following + int(found[1] + found[2], 0))
    return Instruction(constant=number(second)) if name.startswith("mov") and second.startswith("0x") else ORDINARY
