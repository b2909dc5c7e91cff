"""What is known of the stack pointer, and of the registers that it may be set from, at one place in a function."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.objects.machine_code.instruction import SP, Assignment, Instruction, Operand, Operation, signed


class Doubt(enum.Enum):
    """Why the stack pointer cannot be followed through an instruction."""

    DYNAMIC = enum.auto()
    """It moves by an amount that is known only at run time."""
    SET_TO_CONSTANT = enum.auto()
    SET_TO_UNKNOWN = enum.auto()
    UNREADABLE = enum.auto()


class Number(NamedTuple):
    value: int | None
    """None if it is one of several."""


class OnStack(NamedTuple):
    depth: int | None
    """At most so far below where the stack pointer was as the function began. None if there is no bound."""
    dropped_bits: int = 0
    """It is shifted to the right, which is the first half of aligning it."""


Value = Number | OnStack


class RegisterState(NamedTuple):
    depth: int
    values: Mapping[str | int, Value]
    """By register, and for those that were pushed by their depth."""

    def of(self, operand: Operand) -> Value | None:
        if isinstance(operand, int):
            return Number(operand)
        return OnStack(self.depth) if operand == SP else self.values.get(operand)

    def depth_of(self, register: str) -> int | None:
        value = self.of(register)
        return value.depth if isinstance(value, OnStack) and not value.dropped_bits else None

    def joined(self, other: "RegisterState") -> "RegisterState":
        """What holds whichever of the two ways the code came."""
        values = {
            place: value if value == other.values[place] else type(value)(None)
            for place, value in self.values.items()
            if type(value) is type(other.values.get(place))
        }
        return RegisterState(max(self.depth, other.depth), values)

    def after_call(self, preserved: frozenset[str], left_on_stack: int) -> "RegisterState":
        values = {place: value for place, value in self.values.items() if place in preserved or isinstance(place, int)}
        return RegisterState(self.depth + left_on_stack, values)

    def after(
        self, instruction: Instruction, word_bytes: int, *, follows_all: bool
    ) -> tuple["RegisterState", Doubt | None]:
        """Unless it `follows_all` registers, which takes time, only the stack pointer is followed."""
        depth, assigns = self.depth, instruction.assigns
        doubt = Doubt.UNREADABLE if SP in instruction.clobbers else None
        if assigns and assigns.destination == SP:
            match self._result(assigns, word_bytes):
                case OnStack(int(new_depth), 0):
                    depth = new_depth
                case OnStack():
                    doubt = Doubt.DYNAMIC
                case result:
                    doubt = Doubt.SET_TO_CONSTANT if result else Doubt.SET_TO_UNKNOWN
        values = self._values_after(instruction, depth, word_bytes) if follows_all else self.values
        return RegisterState(depth + instruction.grows, values), doubt

    def _values_after(self, instruction: Instruction, depth: int, word_bytes: int) -> dict[str | int, Value]:
        written: dict[str | int, Value | None] = dict.fromkeys(instruction.clobbers)
        if instruction.assigns:
            written[instruction.assigns.destination] = self._result(instruction.assigns, word_bytes)
        for place, register in enumerate(instruction.stacked):
            if instruction.grows > 0:
                written[depth + instruction.grows - place * word_bytes] = self._if_on_stack(register)
            else:
                written[register] = self.values.get(depth - place * word_bytes)
        merged = {**self.values, **written}
        return {place: value for place, value in merged.items() if value is not None and place != SP}

    def _if_on_stack(self, register: str) -> Value | None:
        """Code that aligns the stack keeps the old pointer on it. A number there may be a variable."""
        value = self.of(register)
        return value if isinstance(value, OnStack) else None

    def _result(self, assigns: Assignment, word_bytes: int) -> Value | None:
        operation, left, right = assigns.operation, self.of(assigns.left), self.of(assigns.right)
        if operation is Operation.ADD and isinstance(right, OnStack) and not assigns.shift:
            left, right = right, left
        amount = right.value << assigns.shift if isinstance(right, Number) and right.value is not None else None
        if operation is Operation.LOAD:
            base = self.depth_of(assigns.left) if isinstance(assigns.left, str) else None
            return None if base is None or amount is None else self.values.get(base - amount)
        if isinstance(left, OnStack):
            return None if isinstance(right, OnStack) else _moved(left, operation, amount)
        if not (isinstance(left, Number) and isinstance(right, Number)):
            return None
        if left.value is None or amount is None:
            return Number(None)
        return Number(_computed(left.value, operation, amount, assigns.shift, 8 * word_bytes))


def _moved(pointer: OnStack, operation: Operation, amount: int | None) -> OnStack | None:
    """Aligning a pointer lowers it by less than the alignment."""
    depth, dropped_bits = pointer
    if depth is None or amount is None:
        return OnStack(None)
    if dropped_bits:
        return OnStack(depth + (1 << amount)) if (operation, amount) == (Operation.SHIFT_LEFT, dropped_bits) else None
    match operation:
        case Operation.ADD:
            return OnStack(depth - amount)
        case Operation.SUBTRACT:
            return OnStack(depth + amount)
        case Operation.AND if amount < 0:
            return OnStack(depth - amount)
        case Operation.SHIFT_RIGHT if 0 < amount < 32:
            return OnStack(depth, amount)
    return None


def _computed(left: int, operation: Operation, right: int, shift: int, bits: int) -> int | None:
    match operation:
        case Operation.ADD:
            return signed(left + right, bits)
        case Operation.SUBTRACT:
            return signed(left - right, bits)
        case Operation.AND:
            return left & right
        case Operation.INSERT:
            return signed(left & ~(0xFFFF << shift) | right, bits)
        case Operation.SHIFT_LEFT if 0 <= right < bits:
            return signed(left << right, bits)
        case Operation.SHIFT_RIGHT if 0 <= right < bits:
            return signed(left % (1 << bits) >> right, bits)
    return None
