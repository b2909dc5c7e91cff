"""Every function of a linked file, with its stack frame and what it calls.

Reading the code itself also covers libraries, assembly and what LTO made, and needs no option in the build.
"""

import dataclasses
import itertools
import struct
from collections.abc import Iterable, Iterator, Mapping

from trimtab.objects.code import Code, processor_of
from trimtab.objects.machine_code.instruction import Flow
from trimtab.objects.routine import Routine, follow
from trimtab.objects.table_calls import targets_by_table
from trimtab.objects.vectors import jump_tables
from trimtab.runtime.linked_file import DATA, LinkedFile, Stretch
from trimtab.runtime.safeguards.vector_tables import Vector

_SECURE_ENTRY = "__acle_se_"


@dataclasses.dataclass(frozen=True)
class CallGraph:
    routines: Mapping[int, Routine]
    """By address."""
    pointed_to: frozenset[int]
    """The functions whose address is in the code or the data, outside the vector table. Some may be so by chance."""
    targets_by_table: Mapping[int, frozenset[int]]
    """For each routine that calls through no other pointers than those in constant tables, what it may reach so."""
    vectors: list[Vector]
    """Those in tables of instructions."""
    uses_floats: bool
    leaves_secure_state: bool


def read_call_graph(linked: LinkedFile) -> CallGraph | None:
    """None if the file has no symbols, or we cannot read its processor's code."""
    if not (linked.functions and (processor := processor_of(linked))):
        return None
    code, routines = Code(linked, processor), dict[int, Routine]()
    vectors = list(jump_tables(linked, code))
    starts = [*linked.functions, linked.entry, *linked.vector_table.values(), *(vector.start for vector in vectors)]
    _follow_all(starts, linked, code, routines)

    # A veneer holds its function's address only to jump there.
    veneers = [range(start, linked.end_of(start)) for start, one in routines.items() if one.is_veneer and one.calls]
    values = set[int]().union(*(one.constants for one in routines.values() if not (one.is_veneer and one.calls)))
    data = (stretch for stretch in linked.stretches() if stretch.kind == DATA)
    values.update(*(_words(stretch, linked, veneers) for stretch in data))
    labels = [label for label in linked.labels if label | linked.thumb_bit in values or label in values]
    untyped = [
        label for label in labels if label not in linked.functions and _starts_code(label, linked, code, routines)
    ]
    _follow_all(untyped, linked, code, routines)

    symbols = [symbol for symbols in linked.functions.values() for symbol in symbols]
    pointers = {s.value for s in symbols if s.value and (s.value in values or s.name.startswith(_SECURE_ENTRY))}
    instructions = [located.instruction for located in code.instructions.values()]
    return CallGraph(
        routines,
        pointed_to=frozenset(pointer & ~linked.thumb_bit for pointer in pointers).union(untyped),
        targets_by_table=targets_by_table(linked, code, routines, values),
        vectors=vectors,
        uses_floats=any(instruction.uses_floats for instruction in instructions),
        leaves_secure_state=any(instruction.leaves_secure_state for instruction in instructions),
    )


def _starts_code(label: int, linked: LinkedFile, code: Code, routines: Mapping[int, Routine]) -> bool:
    """A label may also be a script's mark for the end of the code, and constants seldom read as a whole frame."""
    if not code.at(label):
        return False
    routine = follow(label, linked, code, routines)
    has_frame = routine.frame > 0 and not routine.leaves and (linked.marks_its_code or not routine.doubts)
    return routine.is_handler or has_frame


def _follow_all(starts: Iterable[int], linked: LinkedFile, code: Code, routines: dict[int, Routine]) -> None:
    """Callees come first, since a caller's stack depends on whether they return and on what they leave."""
    waiting, begun = list(starts), set[int]()
    while waiting:
        start = waiting.pop()
        if start in routines:
            continue
        if start not in begun:
            begun.add(start)
            waiting += [start, *(callee for callee in _likely_callees(start, linked, code) if callee not in begun)]
        else:
            routines[start] = follow(start, linked, code, routines)
            waiting += (callee for callee in routines[start].calls if callee not in begun)


def _likely_callees(start: int, linked: LinkedFile, code: Code) -> Iterator[int]:
    extent = range(start, linked.end_of(start))
    for address in code.addresses_in(extent) if code.at(start) else ():
        instruction = code.instructions[address].instruction
        target = instruction.target
        if target is None:
            continue
        if target in linked.functions or (instruction.flow is Flow.CALL and target not in extent and code.at(target)):
            yield target


def _words(stretch: Stretch, linked: LinkedFile, veneers: Iterable[range]) -> Iterable[int]:
    size = linked.word_bytes
    skipped = -stretch.address % size
    count = max(len(stretch.content) - skipped, 0) // size
    words = struct.unpack_from(f"<{count}{'Q' if size == 8 else 'I'}", stretch.content, skipped) if count else ()
    first = stretch.address + skipped
    own_word = next((range(first, veneer.stop) for veneer in veneers if first in veneer), range(0))
    by_address = zip(itertools.count(first, size), words, strict=False)
    return (word for address, word in by_address if address not in linked.vector_table and address not in own_word)
