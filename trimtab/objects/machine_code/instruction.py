"""All that we need to know of an instruction."""

import enum
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Flow(enum.Enum):
    NEXT = enum.auto()
    CALL = enum.auto()
    JUMP = enum.auto()
    TABLE_JUMP = enum.auto()
    """To one of several places in the same function."""
    RETURN = enum.auto()
    """Or a trap."""
    INTERRUPT_RETURN = enum.auto()


class Instruction(NamedTuple):
    flow: Flow = Flow.NEXT
    target: int | None = None
    """None for a call or a jump through a pointer."""
    is_conditional: bool = False
    grows: int = 0
    """The bytes that it adds to the stack, or takes off it if negative. A call's are there only while it lasts."""
    is_dynamic: bool = False
    """It moves the stack pointer by an amount that is known only at run time."""
    constant: int | None = None
    """A value that it forms, which may be an address."""
    uses_floats: bool = False


class Located(NamedTuple):
    address: int
    size: int
    instruction: Instruction


ORDINARY = Instruction()
ReadWord = Callable[[int], int | None]
Decoder = Callable[[bytes, int, ReadWord], Iterator[Located]]
"""Takes a stretch of code, its address, and a way to read the constants that the code loads."""
