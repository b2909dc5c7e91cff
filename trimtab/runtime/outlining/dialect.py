"""What the outliner must know of one processor's assembly, and of each instruction."""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from trimtab.runtime.outlining.listing import Declarations, Line

CALL_BYTES, RETURN_BYTES, NEAR_JUMP_BYTES, WORD_BYTES = 4, 2, 2, 4
LITERAL = "{literal}"
BY_TABLE = "*"
"""The target of a jump that goes by a register or a table."""


class InstructionFacts(NamedTuple):
    """With no fields given, it goes on to the next, leaves the link register alone, and must stay where it is."""

    in_a_stub: str = ""
    """Its text there, if it may be moved. That of a call is a jump, so that the callee returns for the stub."""
    is_call: bool = False
    size: int = 0
    """Of a direct call, once it is linked. The assembler is asked about all others."""
    pool_word: str = ""
    """The label and offset of the word that it loads. Its text has LITERAL in their place."""
    reads_link: bool = False
    sets_link: bool = False
    saves_link: bool = False
    goes_on: bool = True
    target: str = ""
    """The label that it may jump to."""
    governs: int = 0
    """How many of the next ones it makes conditional."""


class Dialect(abc.ABC):
    COMMENT_SIGN: ClassVar[str]
    CALL: ClassVar[str]
    JUMP: ClassVar[str]
    RETURN: ClassVar[str]
    MODE: ClassVar[Sequence[str]]
    """The directives after which it takes the instructions as GCC meant them."""
    FUNCTION_HEADER: ClassVar[Sequence[str]]
    """Those that go before the label of a function with the name `{name}`."""

    def __init__(self, declarations: Declarations) -> None:
        self._declarations = declarations

    @staticmethod
    @abc.abstractmethod
    def is_target_of(assembly: str) -> bool: ...

    def is_by_the_compiler(self, function: Sequence[Line]) -> bool:
        return True

    @abc.abstractmethod
    def describe(self, line: Line, *, is_conditional: bool) -> InstructionFacts | None:
        """None if it is not fully understood."""
