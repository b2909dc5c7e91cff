"""RISC-V. It is read from its bits, as Capstone knows few of the extensions that microcontrollers have."""

from collections.abc import Iterator

from trimtab.objects.machine_code.instruction import (
    ORDINARY,
    PADDING,
    SP,
    UNREADABLE,
    Flow,
    Instruction,
    Located,
    Operation,
    ReadWord,
    assigning,
    signed,
)

_NAMES = tuple(SP if register == 2 else f"x{register}" for register in range(32))
PRESERVED = frozenset(_NAMES[register] for register in (3, 8, 9, *range(18, 28)))
"""By a call."""
_ZERO, _RETURN_ADDRESS, _SP, _ALTERNATE_LINK = 0, 1, 2, 5
_LOAD, _IMMEDIATE, _WORD_IMMEDIATE, _AUIPC, _LUI, _REGISTERS = 0x03, 0x13, 0x1B, 0x17, 0x37, 0x33
_BRANCH, _JALR, _JAL = 0x63, 0x67, 0x6F
_STORES = (0x23, 0x27)
_FLOATS_AND_VECTORS = (0x07, 0x43, 0x47, 0x4B, 0x4F, 0x53, 0x57)
_CUSTOM = (0x0B, 0x2B, 0x5B, 0x7B)
_WHOLE_INSTRUCTIONS = {
    **dict.fromkeys((0x30200073, 0x10200073, 0x00200073, 0x70200073), Instruction(Flow.INTERRUPT_RETURN)),
    0xC0001073: Instruction(Flow.TRAP),
    0x0000: Instruction(Flow.TRAP, is_padding=True),
    0x0001: PADDING,
    0x0013: PADDING,
}

# Where an immediate's bits lie: from the instruction's highest bit down, the place that each has in the number.
_JUMP_BITS = 31, (20, *range(10, 0, -1), 11, *range(19, 11, -1))
_BRANCH_BITS = 31, (12, *range(10, 4, -1), *[None] * 13, 4, 3, 2, 1, 11)
_SHORT_JUMP_BITS = 12, (11, 4, 9, 8, 10, 6, 7, 3, 2, 1, 5)
_SHORT_BRANCH_BITS = 12, (8, 4, 3, None, None, None, 7, 6, 2, 1, 5)
_SHORT_BITS = 12, (5, *[None] * 5, 4, 3, 2, 1, 0)
_SHORT_FRAME_BITS = 12, (9, *[None] * 5, 4, 6, 8, 7, 5)


def _immediate(bits: int, layout: tuple[int, tuple[int | None, ...]]) -> int:
    """The first bit is the sign."""
    highest, places = layout
    ones = (1 << place for step, place in enumerate(places) if place is not None and bits >> (highest - step) & 1)
    return sum(ones) - (bits >> highest & 1) * (2 << (places[0] or 0))


class RiscV:
    def __init__(self, word_bytes: int, *, has_push: bool) -> None:
        """`has_push` is for Zcmp and Zcmt, which take over the codes of other instructions."""
        self._word_bytes, self._has_push = word_bytes, has_push
        self._uppers: dict[int, int] = {}
        """The upper bits that each register was last given, of which an addition may make an address."""
        self._just_set: int | None = None
        """The register whose upper bits the last instruction set."""
        self._has_set_link = False
        """Whether the alternate link register was written since the last jump, so that it is no return address."""

    def decode(self, code: bytes, start: int, read_word: ReadWord) -> Iterator[Located]:
        offset = 0
        while offset < len(code):
            size = 4 if code[offset] & 3 == 3 else 2
            bits, address = int.from_bytes(code[offset : offset + size], "little"), start + offset
            just_set, self._just_set = self._just_set, None
            read = self._long if size == 4 else self._short
            instruction = _WHOLE_INSTRUCTIONS.get(bits) or read(bits, address, just_set)
            written = instruction.assigns[:1] if instruction.assigns else instruction.clobbers
            goes_on = instruction.flow is Flow.NEXT or instruction.is_conditional
            self._has_set_link = goes_on and (self._has_set_link or _NAMES[_ALTERNATE_LINK] in written)
            yield Located(address, size, instruction)
            offset += size

    def _long(self, bits: int, address: int, just_set: int | None) -> Instruction:
        opcode, destination, kind = bits & 0x7F, bits >> 7 & 31, bits >> 12 & 7
        source, second, immediate = bits >> 15 & 31, bits >> 20 & 31, signed(bits, 32) >> 20
        if opcode == _BRANCH:
            is_probing = kind == 1 and _SP in (source, second)
            other = _NAMES[source + second - _SP] if is_probing else None
            return Instruction(Flow.JUMP, address + _immediate(bits, _BRANCH_BITS), True, until_sp_is=other)
        if opcode == _JAL:
            return _linking(destination, address + _immediate(bits, _JUMP_BITS))
        if opcode == _JALR:
            if source == _ZERO:  # a weak function that nothing defines is at 0
                return _linking(destination, self._address(immediate)) if immediate or not destination else ORDINARY
            target = self._address(self._uppers[source] + immediate) if source == just_set else None
            return self._jump_by_register(destination, source, target)
        if bits & 31 == 31 or (opcode in _CUSTOM and source == _SP):  # it is longer, or may write its base back
            return UNREADABLE
        if opcode in _STORES or destination == _ZERO or (opcode in _FLOATS_AND_VECTORS and destination == _SP):
            return _clobbering(destination) if _gives_integer(bits) else ORDINARY
        if opcode in (_LUI, _AUIPC):
            return self._set_upper(destination, (signed(bits, 32) & ~0xFFF) + (address if opcode == _AUIPC else 0))
        if opcode in (_IMMEDIATE, _WORD_IMMEDIATE) and kind == 0:
            return self._add(destination, source, immediate, just_set)
        return _arithmetic(bits) or _clobbering(destination)

    def _short(self, bits: int, address: int, just_set: int | None) -> Instruction:
        first, second, is_high = bits >> 7 & 31, bits >> 2 & 31, bits >> 12 & 1
        immediate = _immediate(bits, _SHORT_BITS)
        match bits & 3, bits >> 13:
            case 0, 0:
                offset = (bits >> 7 & 0x30) | (bits >> 1 & 0x3C0) | (bits >> 4 & 4) | (bits >> 2 & 8)
                return assigning(_NAMES[8 + second % 8], Operation.ADD, SP, offset)
            case 0, 2:
                offset = (bits >> 7 & 0x38) | (bits >> 4 & 4) | (bits << 1 & 0x40)
                return assigning(_NAMES[8 + second % 8], Operation.LOAD, _NAMES[8 + first % 8], offset)
            case 0, kind if kind <= 4:
                is_float = kind == 1 or (kind == 3 and self._word_bytes == 4)
                return ORDINARY if is_float else _clobbering(8 + second % 8)
            case 1, 1 if self._word_bytes == 4:
                return Instruction(Flow.CALL, address + _immediate(bits, _SHORT_JUMP_BITS))
            case 1, 0 | 1:
                return self._add(first, first, immediate, just_set)
            case 1, 2:
                return self._add(first, _ZERO, immediate, just_set)
            case 1, 3 if first == _SP:
                return self._add(_SP, _SP, _immediate(bits, _SHORT_FRAME_BITS), just_set)
            case 1, 3:
                return self._set_upper(first, immediate << 12)
            case 1, 4:
                return _short_arithmetic(bits, immediate)
            case 1, 5:
                return Instruction(Flow.JUMP, address + _immediate(bits, _SHORT_JUMP_BITS))
            case 1, 6 | 7:
                return Instruction(Flow.JUMP, address + _immediate(bits, _SHORT_BRANCH_BITS), is_conditional=True)
            case 2, 0:
                return assigning(_NAMES[first], Operation.SHIFT_LEFT, _NAMES[first], immediate % 64)
            case 2, kind if kind == 2 or (kind == 3 and self._word_bytes == 8):
                return _clobbering(first)
            case 2, 4 if first and not second:
                return self._jump_by_register(is_high, first, None)
            case 2, 4 if first:
                return assigning(_NAMES[first], Operation.ADD, _NAMES[second], _NAMES[first] if is_high else 0)
            case 2, 5 if self._has_push:
                return self._of_small_cores(bits)
        return ORDINARY

    def _address(self, value: int) -> int:
        return value % (1 << 8 * self._word_bytes)

    def _set_upper(self, register: int, value: int) -> Instruction:
        self._uppers[register], self._just_set = value, register
        return assigning(_NAMES[register], Operation.ADD, value)._replace(constant=self._address(value))

    def _add(self, destination: int, source: int, amount: int, just_set: int | None) -> Instruction:
        if destination == _ZERO or destination == source == just_set == _SP:  # the rest of a new stack's address
            return ORDINARY
        instruction = assigning(_NAMES[destination], Operation.ADD, _operand(source), amount)
        if source == _SP or (source != _ZERO and source not in self._uppers):
            return instruction
        return instruction._replace(constant=self._address(self._uppers.get(source, 0) + amount))

    def _jump_by_register(self, link: int, register: int, target: int | None) -> Instruction:
        holds_return_address = register == _RETURN_ADDRESS or (register == _ALTERNATE_LINK and not self._has_set_link)
        if not link and target is None and holds_return_address:
            return Instruction(Flow.RETURN)
        return _linking(link, target)._replace(through=_NAMES[register] if target is None else None)

    def _of_small_cores(self, bits: int) -> Instruction:
        if bits >> 10 & 7 == 0:  # through the table of Zcmt, whose first 32 entries are for jumps
            return Instruction(Flow.CALL if bits >> 7 & 7 else Flow.JUMP)
        if bits >> 11 & 3 != 3:  # a move of two arguments, to saved registers or from them
            saved = (8 + field if field < 2 else 16 + field for field in (bits >> 7 & 7, bits >> 2 & 7))
            return Instruction(clobbers=tuple(_NAMES[register] for register in ((10, 11) if bits & 0x40 else saved)))
        kind, listed = bits >> 9 & 3, bits >> 4 & 15
        registers = listed - 3 + (listed == 15)
        size = -(-registers * self._word_bytes // 16) * 16 + (bits >> 2 & 3) * 16
        if not kind:
            return Instruction(grows=size)
        return Instruction(Flow.RETURN if kind >= 2 else Flow.NEXT, grows=-size, clobbers=tuple(sorted(PRESERVED)))


def _operand(register: int) -> str | int:
    return _NAMES[register] if register else 0


def _clobbering(register: int) -> Instruction:
    return Instruction(clobbers=(_NAMES[register],))


def _linking(link: int, target: int | None) -> Instruction:
    return Instruction(Flow.CALL if link else Flow.JUMP, target, clobbers=(SP,) if link == _SP else ())


def _gives_integer(bits: int) -> bool:
    """Whether it is one of the few instructions for floats and vectors that write an ordinary register."""
    opcode, kind = bits & 0x7F, bits >> 12 & 7
    if opcode == 0x57:
        return kind == 7 or (kind == 2 and bits >> 26 == 0x10)
    return opcode == 0x53 and bits >> 27 in (0x14, 0x18, 0x1C)


def _arithmetic(bits: int) -> Instruction | None:
    opcode, kind, variant, immediate = bits & 0x7F, bits >> 12 & 7, bits >> 25, signed(bits, 32) >> 20
    destination, source, second = _NAMES[bits >> 7 & 31], _operand(bits >> 15 & 31), _operand(bits >> 20 & 31)
    if opcode == _LOAD:
        return assigning(destination, Operation.LOAD, source, immediate)
    if opcode == _IMMEDIATE and kind == 7:
        return assigning(destination, Operation.AND, source, immediate)
    if opcode == _IMMEDIATE and kind in (1, 5) and variant <= 1:
        return assigning(destination, Operation.SHIFT_LEFT if kind == 1 else Operation.SHIFT_RIGHT, source, immediate)
    if opcode != _REGISTERS:
        return None
    if variant == 0x10 and kind in (2, 4, 6):  # Zba shifts the first, and adds
        return assigning(destination, Operation.ADD, second, source, kind // 2)
    operation = {(0, 0): Operation.ADD, (0x20, 0): Operation.SUBTRACT, (0, 7): Operation.AND}.get((variant, kind))
    return assigning(destination, operation, source, second) if operation else None


def _short_arithmetic(bits: int, immediate: int) -> Instruction:
    register, second = _NAMES[8 + (bits >> 7 & 7)], _NAMES[8 + (bits >> 2 & 7)]
    match bits >> 10 & 3, bits >> 12 & 1, bits >> 5 & 3:
        case 0, _, _:
            return assigning(register, Operation.SHIFT_RIGHT, register, immediate % 64)
        case 2, _, _:
            return assigning(register, Operation.AND, register, immediate)
        case 3, 0, 0:
            return assigning(register, Operation.SUBTRACT, register, second)
    return Instruction(clobbers=(register,))
