"""GCC's assembly as lines, and the functions among them."""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_DEBUG_LABEL = re.compile(r"\.L(VL|B[BEI]|F[BE]|M|DL|CFI)\d+")
_SWITCHES = (".section", ".text", ".data", ".bss")
_NAME = re.compile(r"[A-Za-z_.$][\w.$]*")


class Kind(enum.Enum):
    NOTE = "a comment, or something for a debugger. It changes no code"
    LABEL = "a label, whose name is the word"
    DIRECTIVE = "a directive"
    INSTRUCTION = "anything else"


class Line(NamedTuple):
    kind: Kind
    word: str
    operands: str
    section: str
    """With its flags, as the directive gives them."""
    text: str

    @property
    def names(self) -> list[str]:
        """The symbols and the registers among its operands."""
        return [] if self.operands.startswith('"') else _NAME.findall(self.operands)


def read_lines(assembly: str, comment_sign: str) -> list[Line]:
    lines, section, flags = [], ".text", dict[str, str]()
    for text in assembly.split("\n"):
        word, operands, *_ = (*text.partition(comment_sign)[0].strip().split(None, 1), "", "")
        if word in _SWITCHES:  # only the first of a name need give its flags
            name, own_flags, *_ = (*(operands or word).split(","), "")
            section = name + flags.setdefault(name, own_flags)
        if word.endswith(":") and not operands:
            word = word[:-1]
            kind = Kind.NOTE if _DEBUG_LABEL.fullmatch(word) else Kind.LABEL
        elif not word or word in (".loc", ".file") or word.startswith(".cfi_"):
            kind = Kind.NOTE
        else:
            kind = Kind.DIRECTIVE if word.startswith(".") else Kind.INSTRUCTION
        lines.append(Line(kind, word, operands, section, text))
    return lines


def function_extents(lines: Sequence[Line]) -> Iterator[tuple[str, range]]:
    """Each one's name, with the lines from its label up to its size. What assembly defines by hand is left out."""
    declared, start, is_by_hand = "", None, False
    for place, line in enumerate(lines):
        if line.text.strip() in ("#APP", "#NO_APP"):
            declared, start, is_by_hand = "", None, line.text.strip() == "#APP"
        elif line.word == ".type" and line.operands.endswith("function") and not is_by_hand:
            declared, start = line.names[0], None
        elif line.kind is Kind.LABEL and line.word == declared:
            start = place
        elif line.word == ".size" and start is not None and line.names[0] == declared:
            yield declared, range(start, place)
            start = None


def is_ordinary_code(section: str, function: str) -> bool:
    """Whether GCC chose this section by itself, and it has no special flags."""
    named = re.fullmatch(r'\.text(?:\.(?:startup|exit|unlikely))?(?:\.([^"]+))?(?:"ax")?', section)
    return named is not None and named[1] in (None, function)


class Declarations(NamedTuple):
    """What a file says of its symbols."""

    weak: frozenset[str]
    variables: frozenset[str]
    ordinary_functions: frozenset[str]
    """Those that it defines in such sections."""
    defined: frozenset[str]

    @classmethod
    def of(cls, lines: Sequence[Line]) -> Declarations:
        labels = [line for line in lines if line.kind is Kind.LABEL]
        weak = (line.names[0] for line in lines if line.word in (".weak", ".weakref"))
        objects = (line.names[0] for line in lines if line.word == ".type" and line.operands.endswith("object"))
        common = (line.names[0] for line in lines if line.word == ".comm")
        aliases = (line.names[0] for line in lines if line.word in (".set", ".thumb_set"))
        return cls(
            frozenset(weak),
            frozenset((*objects, *common)),
            frozenset(line.word for line in labels if is_ordinary_code(line.section, line.word)),
            frozenset((*(line.word for line in labels), *aliases)),
        )
