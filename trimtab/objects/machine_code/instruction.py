"""All that we need to know of an instruction."""

import enum
from collections.abc import Callable, Iterator
from typing import NamedTuple

SP = "sp"
Operand = str | int
"""A register or a number."""


class Flow(enum.Enum):
    NEXT = enum.auto()
    CALL = enum.auto()
    JUMP = enum.auto()
    TABLE_JUMP = enum.auto()
    """To one of several places in the same function."""
    RETURN = enum.auto()
    INTERRUPT_RETURN = enum.auto()
    TRAP = enum.auto()


class Operation(enum.Enum):
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    AND = enum.auto()
    SHIFT_LEFT = enum.auto()
    SHIFT_RIGHT = enum.auto()
    INSERT = enum.auto()
    """The right operand replaces 16 bits of the left."""
    LOAD = enum.auto()
    """The word at the sum of the two."""


class Assignment(NamedTuple):
    destination: str
    operation: Operation
    left: Operand
    right: Operand = 0
    shift: int = 0
    """Of the right operand, to the left."""


class Access(NamedTuple):
    """Of memory below the address in a register."""

    register: str
    below: int
    spread: int = 0
    """If the place is not exact, how far below the stack pointer it may be."""


class Instruction(NamedTuple):
    """Each register that it writes must be in `assigns` or `clobbers`, unless `grows` accounts for it."""

    flow: Flow = Flow.NEXT
    target: int | None = None
    """None for a call or a jump through a pointer."""
    is_conditional: bool = False
    through: str | None = None
    """The register that holds that pointer. Only 32-bit Arm's and RISC-V's are read."""
    grows: int = 0
    """The bytes that it adds to the stack, or takes off it if negative. A call's are there only while it lasts."""
    assigns: Assignment | None = None
    clobbers: tuple[str, ...] = ()
    """The registers that it writes in a way that we do not follow."""
    stacked: tuple[str, ...] = ()
    """The registers that it pushes or pops, from the lowest address up."""
    accesses: Access | None = None
    until_sp_is: str | None = None
    """It jumps as long as the stack pointer differs from this register."""
    constant: int | None = None
    """A value that it forms, which may be an address."""
    store_offsets: tuple[int, ...] = ()
    """Of the words that it stores, from a register other than the stack pointer. Only 32-bit Arm's are read."""
    uses_floats: bool = False
    leaves_secure_state: bool = False
    is_padding: bool = False


class Located(NamedTuple):
    address: int
    size: int
    instruction: Instruction


ORDINARY, PADDING, UNREADABLE = Instruction(), Instruction(is_padding=True), Instruction(clobbers=(SP,))
ReadWord = Callable[[int], int | None]
Decoder = Callable[[bytes, int, ReadWord], Iterator[Located]]
"""Takes a stretch of code, its address, and a way to read the constants that the code loads."""


def assigning(destination: str, operation: Operation, left: Operand, right: Operand = 0, shift: int = 0) -> Instruction:
    if destination == left == SP and isinstance(right, int) and operation in (Operation.ADD, Operation.SUBTRACT):
        return Instruction(grows=(right if operation is Operation.SUBTRACT else -right) << shift)
    return Instruction(assigns=Assignment(destination, operation, left, right, shift))


def signed(value: int, bits: int) -> int:
    half = 1 << bits - 1
    return (value + half) % (2 * half) - half
