"""Read a function for the stretches of code that may be moved. One that is not fully understood has none."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trimtab.runtime.outlining.dialect import BY_TABLE, WORD_BYTES, Dialect, InstructionFacts
from trimtab.runtime.outlining.listing import Kind, Line
from trimtab.runtime.outlining.pools import Pools

_DATA = re.compile(r"\.(word|[24]?byte|short|[us]leb128|inst)")
_WITHOUT_BYTES = re.compile(
    r"\.((p2)?align|section|text|globa?l|hidden|fn(start|end)|v?save|pad|cantunwind|personality|handlerdata)"
)
_SYSTEM_REGISTERS = range(0xE0000000, 0xE0100000)
_LARGE_NUMBER = re.compile(r"-?\d{9,}")


class Moved(NamedTuple):
    """An instruction as a stub has it."""

    text: str
    size: int
    literal: str
    """The value of the word that it loads."""


StepCode = tuple[Moved, ...]


class MovableStep(NamedTuple):
    """An instruction, with any that it makes conditional."""

    code: StepCode
    lines: tuple[int, ...]
    is_call: bool
    is_link_free: bool
    """Whether nothing after it needs what the link register holds."""
    pool_bytes: float
    """Its share of the words that it loads."""


class OutlinableFunction(NamedTuple):
    stretches: Sequence[Sequence[MovableStep]]
    """No jump leads into one, and only its last step may be a call."""
    pools: Pools
    makes_direct_calls: bool


def read_function(lines: Sequence[Line], extent: range, dialect: Dialect) -> OutlinableFunction | None:
    own = lines[extent.start : extent.stop]
    if not dialect.is_by_the_compiler(own) or any(map(_names_a_system_register, own)):
        return None
    if (code := _instructions(lines, extent, dialect)) is None:
        return None
    pools = Pools(lines, extent, {place: one.pool_word for place, one in code.items() if one.pool_word})
    needing_link = _needing_the_link(lines, extent, code) | _before_the_link_is_saved(lines, extent, code)
    stretches: list[list[MovableStep]] = [[]]
    for places in _groups(lines, extent, code):
        step = _step(places, code, pools, needing_link)
        stretches[-1] += [step] if step else []
        if stretches[-1] and (step is None or step.is_call):
            stretches.append([])
    return OutlinableFunction(stretches, pools, any(one.is_call and one.size for one in code.values()))


def _names_a_system_register(line: Line) -> bool:
    """Such code may move the vector table, or switch off the memory that a stub lies in."""
    return any(int(number) % 2**32 in _SYSTEM_REGISTERS for number in _LARGE_NUMBER.findall(line.operands))


def _instructions(lines: Sequence[Line], extent: range, dialect: Dialect) -> dict[int, InstructionFacts] | None:
    """By line."""
    code, conditional = {}, 0
    for place in extent:
        line = lines[place]
        if line.kind is Kind.INSTRUCTION:
            found = dialect.describe(line, is_conditional=conditional > 0)
            if found is None or line.section != lines[extent.start].section or (conditional and found.governs):
                return None
            code[place], conditional = found, found.governs or max(conditional - 1, 0)
        elif line.kind is not Kind.NOTE:
            is_known = line.kind is Kind.LABEL or _DATA.fullmatch(line.word) or _WITHOUT_BYTES.fullmatch(line.word)
            if conditional or not is_known:
                return None
    return code


def _needing_the_link(lines: Sequence[Line], extent: range, code: Mapping[int, InstructionFacts]) -> set[int]:
    """The lines before which the link register is live. It is so wherever the way on cannot be seen."""
    labels = {lines[place].word: place for place in extent if lines[place].kind is Kind.LABEL}
    data = {place for place in extent if _DATA.fullmatch(lines[place].word)}
    named = {labels[name] for place in data for name in lines[place].names if name in labels}
    in_tables = [place for place in named if place + 1 not in data]  # a table also names its own start
    leading_to, waiting = defaultdict(list), [extent.stop, *data]
    for place in extent:
        one = code.get(place, InstructionFacts())
        successors = [place + 1] if one.goes_on else []
        if one.target == BY_TABLE:
            successors += in_tables
        elif one.target:
            successors.append(labels.get(one.target, extent.stop))
        for successor in () if one.sets_link else successors:
            leading_to[successor].append(place)
        waiting += [place] if one.reads_link else []
    live = set[int]()
    while waiting:
        if (place := waiting.pop()) not in live:
            live.add(place)
            waiting += leading_to[place]
    return live


def _before_the_link_is_saved(lines: Sequence[Line], extent: range, code: Mapping[int, InstructionFacts]) -> set[int]:
    """There it is all that tells a debugger of the caller, even in a function that never returns."""
    labels = {lines[place].word: place for place in extent if lines[place].kind is Kind.LABEL}
    reached, waiting = set[int](), [extent.start]
    while waiting:
        one = code.get(place := waiting.pop(), InstructionFacts())
        if place in extent and place not in reached:
            reached.add(place)
            targets = labels.values() if one.target == BY_TABLE else [labels.get(one.target, extent.stop)]
            is_data = _DATA.fullmatch(lines[place].word)
            successors = [*targets, *([place + 1] if one.goes_on and not is_data else [])]
            waiting += [] if one.saves_link or one.sets_link else successors
    return reached


def _groups(lines: Sequence[Line], extent: range, code: Mapping[int, InstructionFacts]) -> Iterator[list[int]]:
    """The lines of each step, and of each label or directive."""
    places = (place for place in extent if lines[place].kind is not Kind.NOTE)
    for place in places:
        governed = code[place].governs if place in code else 0
        yield [place, *(following for _, following in zip(range(governed), places))]


def _step(
    places: Sequence[int], code: Mapping[int, InstructionFacts], pools: Pools, needing_link: set[int]
) -> MovableStep | None:
    """None if it must stay."""
    moved, pool_bytes = [], 0.0
    for place in places:
        one, word = code.get(place, InstructionFacts()), pools.loaded.get(place)
        if not one.in_a_stub or (one.pool_word and not word):
            return None
        moved.append(Moved(one.in_a_stub, one.size, word.value if word else ""))
        pool_bytes += WORD_BYTES / pools.uses[word] if word else 0
    return MovableStep(
        tuple(moved), tuple(places), code[places[0]].is_call, places[-1] + 1 not in needing_link, pool_bytes
    )
