"""RISC-V. It is read from its bits, as Capstone knows few of the extensions that microcontrollers have."""

from collections.abc import Iterator

from trimtab.objects.machine_code.instruction import ORDINARY, Flow, Instruction, Located, ReadWord

_ZERO, _RETURN_ADDRESS, _SP, _ALTERNATE_LINK, _FRAME_POINTER = 0, 1, 2, 5, 8
_ADD_IMMEDIATE, _ADD_WORD_IMMEDIATE, _AUIPC, _LUI, _REGISTERS = 0x13, 0x1B, 0x17, 0x37, 0x33
_BRANCH, _JALR, _JAL = 0x63, 0x67, 0x6F
_STORES = (0x23, 0x27)
_INTERRUPT_RETURNS = (0x30200073, 0x10200073)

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


def _written(bits: int, size: int) -> int:
    """The register that an instruction writes, or else the zero register."""
    if size == 4:
        return _ZERO if bits & 0x7F in (_BRANCH, *_STORES) else bits >> 7 & 31
    quadrant, kind = bits & 3, bits >> 13
    if quadrant == 0:
        return 8 + (bits >> 2 & 7) if kind < 4 else _ZERO
    if (quadrant, kind) == (1, 4):
        return 8 + (bits >> 7 & 7)
    return bits >> 7 & 31 if kind <= 4 else _ZERO


class RiscV:
    def __init__(self, word_bytes: int, *, has_push: bool) -> None:
        """`has_push` is for Zcmp, which takes over the codes of other instructions."""
        self._word_bytes, self._has_push = word_bytes, has_push
        self._uppers: dict[int, int] = {}
        """The upper bits that each register was last given, of which an addition may make an address."""
        self._known: dict[int, int] = {}
        """The registers that hold a constant, and have not been written since."""
        self._formed: int | None = None
        """The constant that the present instruction gives its register."""
        self._just_set: int | None = None
        """The register whose upper bits the last instruction set."""

    def decode(self, code: bytes, start: int, read_word: ReadWord) -> Iterator[Located]:
        offset = 0
        while offset < len(code):
            size = 4 if code[offset] & 3 == 3 else 2
            bits, address = int.from_bytes(code[offset : offset + size], "little"), start + offset
            just_set, self._just_set = self._just_set, None
            read = self._long if size == 4 else self._short
            self._formed = None
            yield Located(address, size, read(bits, address, just_set))
            written = _written(bits, size)
            self._known.pop(written, None)
            self._known |= {} if self._formed is None else {written: self._formed}
            offset += size

    def _long(self, bits: int, address: int, just_set: int | None) -> Instruction:
        opcode, destination, kind, source = bits & 0x7F, bits >> 7 & 31, bits >> 12 & 7, bits >> 15 & 31
        signed = bits - (bits >> 31 << 32)
        if opcode in (_LUI, _AUIPC):
            return self._set_upper(destination, (signed & ~0xFFF) + (address if opcode == _AUIPC else 0))
        if opcode in (_ADD_IMMEDIATE, _ADD_WORD_IMMEDIATE) and kind == 0:
            return self._add(destination, source, signed >> 20, just_set)
        if opcode == _REGISTERS and destination == _SP and kind == 0:
            return self._add_register(bits >> 20 & 31, subtracts=bool(bits >> 30))
        if opcode == _JAL:
            return Instruction(Flow.CALL if destination else Flow.JUMP, address + _immediate(bits, _JUMP_BITS))
        if opcode == _JALR:
            target = self._address(self._uppers[source] + (signed >> 20)) if source == just_set else None
            return _jump_by_register(destination, source, target)
        if opcode == _BRANCH:
            return Instruction(Flow.JUMP, address + _immediate(bits, _BRANCH_BITS), is_conditional=True)
        return Instruction(Flow.INTERRUPT_RETURN) if bits in _INTERRUPT_RETURNS else ORDINARY

    def _short(self, bits: int, address: int, just_set: int | None) -> Instruction:
        first, second, is_high = bits >> 7 & 31, bits >> 2 & 31, bits >> 12 & 1
        match bits & 3, bits >> 13:
            case 1, 1 if self._word_bytes == 4:
                return Instruction(Flow.CALL, address + _immediate(bits, _SHORT_JUMP_BITS))
            case 1, 0 | 1:
                return self._add(first, first, _immediate(bits, _SHORT_BITS), just_set)
            case 1, 3 if first == _SP:
                return self._add(_SP, _SP, _immediate(bits, _SHORT_FRAME_BITS), just_set)
            case 1, 3:
                return self._set_upper(first, _immediate(bits, _SHORT_BITS) << 12)
            case 1, 5:
                return Instruction(Flow.JUMP, address + _immediate(bits, _SHORT_JUMP_BITS))
            case 1, 6 | 7:
                return Instruction(Flow.JUMP, address + _immediate(bits, _SHORT_BRANCH_BITS), is_conditional=True)
            case 2, 4 if first and not second:
                return _jump_by_register(is_high, first, None)
            case 2, 4 if first == _SP:
                return self._add_register(second) if is_high else self._add(_SP, second, 0, just_set)
            case 2, 5 if self._has_push and bits >> 11 & 3 == 3:
                return self._push_or_pop(bits)
        return ORDINARY if bits else Instruction(Flow.RETURN)

    def _address(self, value: int) -> int:
        return value % (1 << 8 * self._word_bytes)

    def _set_upper(self, register: int, value: int) -> Instruction:
        self._uppers[register], self._formed, self._just_set = value, value, register
        return Instruction(constant=self._address(value))

    def _add(self, destination: int, source: int, amount: int, just_set: int | None) -> Instruction:
        """Setting the stack pointer, or restoring it from the frame pointer, counts as no change."""
        if destination == _SP:
            if source == _SP and just_set != _SP:
                return Instruction(grows=-amount)
            return Instruction(is_dynamic=source not in (_FRAME_POINTER, just_set))
        if source == _ZERO or source in self._known:
            self._formed = (source and self._known[source]) + amount
        if source != _ZERO and source not in self._uppers:
            return ORDINARY
        return Instruction(constant=self._address(self._uppers.get(source, 0) + amount))

    def _add_register(self, register: int, *, subtracts: bool = False) -> Instruction:
        amount = self._known.get(register)
        if amount is None:
            return Instruction(is_dynamic=True)
        return Instruction(grows=amount if subtracts else -amount)

    def _push_or_pop(self, bits: int) -> Instruction:
        kind, listed = bits >> 9 & 3, bits >> 4 & 15
        registers = listed - 3 + (listed == 15)
        size = -(-registers * self._word_bytes // 16) * 16 + (bits >> 2 & 3) * 16
        return Instruction(Flow.RETURN if kind >= 2 else Flow.NEXT, grows=-size if kind else size)


def _jump_by_register(link: int, register: int, target: int | None) -> Instruction:
    if not link and target is None and register in (_RETURN_ADDRESS, _ALTERNATE_LINK):
        return Instruction(Flow.RETURN)
    return Instruction(Flow.CALL if link else Flow.JUMP, target)
