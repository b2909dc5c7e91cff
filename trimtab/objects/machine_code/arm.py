"""32-bit Arm, in both of its instruction sets."""

import functools
import re
from collections.abc import Iterator

import capstone

from trimtab.objects.machine_code.instruction import ORDINARY, Flow, Instruction, Located, ReadWord
from trimtab.objects.machine_code.text import disassembled, number

_CONDITION = "eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_MNEMONIC = re.compile(
    rf"(blx|bl|bx|b|cbn?z|tb[bh]|v?push|v?pop|ldr|ad[dr]|sub|mov[wt]?|udf)[ws]?({_CONDITION})?(\.w)?"
)
_WRITES_BACK = re.compile(r"\[sp, (#\S+)\]!|\[sp\], (#\S+)")
_CORE_PERIPHERALS = 0xE0000000
_FRAME_POINTERS = ("r7", "fp")
_THUMB = capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS | capstone.CS_MODE_V8


@functools.cache
def _parts(mnemonic: str) -> tuple[str, bool]:
    """Its plain name, and whether it has a condition."""
    found = _MNEMONIC.fullmatch(mnemonic)
    return (found[1], bool(found[2])) if found else (mnemonic, False)


def decode_thumb(code: bytes, start: int, read_word: ReadWord) -> Iterator[Located]:
    return _Reader(read_word, is_thumb=True).decode(code, start)


def decode_arm(code: bytes, start: int, read_word: ReadWord) -> Iterator[Located]:
    return _Reader(read_word, is_thumb=False).decode(code, start)


class _Reader:
    def __init__(self, read_word: ReadWord, *, is_thumb: bool) -> None:
        self._read_word, self._is_thumb = read_word, is_thumb
        self._constants: dict[str, int] = {}
        """The last that each register was given."""
        self._from_frame_pointer: set[str] = set()

    def decode(self, code: bytes, start: int) -> Iterator[Located]:
        mode = _THUMB if self._is_thumb else capstone.CS_MODE_ARM
        for address, size, mnemonic, text in disassembled(capstone.CS_ARCH_ARM, mode, code, start):
            name, is_conditional = _parts(mnemonic)
            counter = (address + 4) & ~3 if self._is_thumb else address + 8
            instruction = self._read(name, text, counter)
            if is_conditional:  # what is only perhaps taken off the stack counts as still there
                instruction = instruction._replace(is_conditional=True, grows=max(instruction.grows, 0))
            yield Located(address, size, instruction._replace(uses_floats=True) if name[0] == "v" else instruction)

    def _read(self, name: str, text: str, counter: int) -> Instruction:
        operands = text.split(", ")
        if name in ("b", "bl", "blx", "bx", "cbz", "cbnz"):
            return self._branch(name, operands[-1])
        if name in ("tbb", "tbh", "udf"):
            return Instruction(Flow.RETURN if name == "udf" else Flow.TABLE_JUMP)
        if name.endswith(("push", "pop")) or operands[0] == "sp!":
            registers = text.partition("{")[2]
            size = (registers.count(",") + 1) * (8 if registers.startswith("d") else 4)
            is_push = name.endswith("push") or "stm" in name
            return Instruction(Flow.RETURN if "pc" in registers else Flow.NEXT, grows=size if is_push else -size)
        if found := _WRITES_BACK.search(text):
            grows = -(number(found[1] or found[2]) or 0)
            return Instruction(Flow.RETURN if operands[0] == "pc" else Flow.NEXT, grows=grows)
        if operands[0] == "sp" and name in ("add", "sub", "mov"):
            return self._stack_adjustment(name, operands)
        constant = self._constant(name, operands, counter)
        if operands[0] == "pc":
            is_table = constant is None and (name == "add" or "lsl" in text)
            return Instruction(Flow.TABLE_JUMP if is_table else Flow.JUMP, constant and constant & ~1)
        if name in ("sub", "mov") and operands[1] in _FRAME_POINTERS:
            self._from_frame_pointer.add(operands[0])
        elif name in ("sub", "mov") and operands[1] == "sp":
            self._from_frame_pointer.discard(operands[0])
        if constant is None:
            return ORDINARY
        self._constants[operands[0]] = constant
        return ORDINARY if name == "movw" else Instruction(constant=constant)

    def _branch(self, name: str, operand: str) -> Instruction:
        if (name, operand) == ("bx", "lr"):
            return Instruction(Flow.RETURN)
        in_veneer = self._constants.pop("ip", None) if (name, operand) == ("bx", "ip") else None
        target = number(operand) if in_veneer is None else in_veneer & ~1
        return Instruction(Flow.CALL if name in ("bl", "blx") else Flow.JUMP, target, name.startswith("cb"))

    def _stack_adjustment(self, name: str, operands: list[str]) -> Instruction:
        """A stack pointer that is restored from the frame pointer counts as unchanged."""
        last = operands[-1]
        if name == "mov" or (len(operands) == 3 and operands[1] != "sp"):
            return Instruction(is_dynamic=operands[1] not in (*_FRAME_POINTERS, *self._from_frame_pointer))
        amount = number(last) if name == "sub" or last.startswith("#") else self._constants.pop(last, None)
        if amount is None:
            return Instruction(is_dynamic=name == "sub")
        signed = amount - 2**32 if amount >= 2**31 else amount
        return Instruction(grows=signed if name == "sub" else -signed)

    def _constant(self, name: str, operands: list[str], counter: int) -> int | None:
        if name == "ldr" and operands[1].startswith("[pc") and "lsl" not in operands[-1]:
            return self._read_word(counter + (number(operands[-1]) or 0))
        if (immediate := number(operands[-1])) is None:
            return None
        if name == "adr" or (name in ("add", "sub") and operands[1] == "pc"):
            return counter + (-immediate if name == "sub" else immediate)
        if name == "movt":
            return immediate << 16 | self._constants.get(operands[0], 0) & 0xFFFF
        if name == "mov" and immediate % 2**32 >= _CORE_PERIPHERALS:  # a lower one is seldom an address
            return immediate % 2**32
        return immediate if name == "movw" else None
