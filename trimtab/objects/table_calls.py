"""Find the routines whose calls through pointers all go to the functions of some constant tables.

Such a pointer is loaded from a table whose address the routine itself has formed. Any other may lead anywhere.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from trimtab.objects.code import Code
from trimtab.objects.machine_code.instruction import Flow, Instruction, Operation
from trimtab.objects.routine import Routine
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.elf import OBJECT, WRITE
from trimtab.runtime.linked_file import LinkedFile

_PARTS_OF_THE_CALLER = ("__gnu_thumb1_case", OUTLINED)
"""These return to other places than the call, or change registers that a function would preserve."""


class _Table(NamedTuple):
    size: int
    functions: frozenset[int]


class _Known(NamedTuple):
    """What a register holds: an address within a table, or else a word that was loaded from it."""

    table: _Table
    is_loaded: bool


_Registers = Mapping[str, _Known]


def targets_by_table(
    linked: LinkedFile, code: Code, routines: Mapping[int, Routine], constants: Collection[int]
) -> dict[int, frozenset[int]]:
    """By such a routine's address. `constants` are all the numbers in the file that may be addresses."""
    tables = _tables_in(linked)
    # A compiler may reach a table from a neighbour's address, or fold the start of an index into its own.
    unnamed = frozenset[int]().union(*(table.functions for start, table in tables.items() if start not in constants))
    found = {}
    for start, routine in routines.items():
        if routine.at_indirect_call is not None and not routine.constants.isdisjoint(tables):
            extent = range(start, linked.end_of(start))
            is_followed = not any(routines[callee].name.startswith(_PARTS_OF_THE_CALLER) for callee in routine.calls)
            if is_followed and not linked.cold_parts(start) and (used := _tables_called(extent, linked, code, tables)):
                found[start] = unnamed.union(*(table.functions for table in used))
    return found


def _tables_in(linked: LinkedFile) -> dict[int, _Table]:
    """Another name at a table's address may stand for several that the linker has gathered."""
    tables, names_at = {}, Counter(symbol.value for symbol in linked.symbols)
    for symbol in linked.symbols:
        section = linked.elf.sections[symbol.section]
        is_alone = names_at[symbol.value] == 1 or symbol.size == section.size
        if symbol.type == OBJECT and is_alone and not section.flags & WRITE:
            places = range(symbol.value, symbol.value + symbol.size, linked.word_bytes)
            pointers = (linked.pointer_at(place) for place in places if place not in linked.vector_table)
            if functions := frozenset(filter(None, map(linked.function_behind, pointers))):
                tables[symbol.value] = _Table(symbol.size, functions)
    return tables


def _tables_called(extent: range, linked: LinkedFile, code: Code, tables: Mapping[int, _Table]) -> set[_Table]:
    """Empty unless each pointer that the code calls is from one, and all the ways through it can be followed."""
    before: dict[int, _Registers] = {}
    for first in code.addresses_in(extent):  # no way that we can see leads to where an exception lands
        if first in before or code.instructions[first].instruction.is_padding:
            continue
        waiting: list[tuple[int, _Registers]] = [(first, {})]
        while waiting:
            address, arriving = waiting.pop()
            known = dict(arriving.items() & before.get(address, arriving).items())
            if address not in code.instructions or before.get(address) == known:
                continue
            before[address], (_, size, instruction) = known, code.instructions[address]
            after = _after(instruction, known, tables, code.processor.preserved)
            if instruction.target is not None and instruction.target in extent[instruction.flow is Flow.CALL :]:
                waiting.append((instruction.target, after))
            elif instruction.flow is Flow.JUMP and instruction.target and instruction.target not in linked.functions:
                return set()
            if (instruction.flow in (Flow.NEXT, Flow.CALL) or instruction.is_conditional) and address + size in extent:
                waiting.append((address + size, after))

    called = set[_Table]()
    for address, registers in before.items():
        instruction = code.instructions[address].instruction
        if instruction.flow in (Flow.CALL, Flow.JUMP, Flow.TABLE_JUMP) and instruction.target is None:
            pointer = registers.get(instruction.through or "")
            if not (pointer and pointer.is_loaded):
                return set()
            called.add(pointer.table)
    return called


def _after(
    instruction: Instruction, before: _Registers, tables: Mapping[int, _Table], preserved: Collection[str]
) -> _Registers:
    written = {*instruction.clobbers, *(instruction.stacked if instruction.grows < 0 else ())}
    written |= before.keys() - preserved if instruction.flow is Flow.CALL else set()
    after = {register: known for register, known in before.items() if register not in written}
    if instruction.assigns:
        destination, result = instruction.assigns.destination, _result(instruction, before, tables)
        earlier = after.pop(destination, None)
        if result and (result == earlier or not instruction.is_conditional):
            after[destination] = result
    return after


def _result(instruction: Instruction, before: _Registers, tables: Mapping[int, _Table]) -> _Known | None:
    assert instruction.assigns
    if instruction.constant is not None and instruction.constant in tables:
        return _Known(tables[instruction.constant], is_loaded=False)
    _, operation, left, right, shift = instruction.assigns
    if operation is Operation.ADD and right == 0:
        return before.get(str(left))
    if str(right) in before and not shift and str(left) not in before:
        left, right = right, left
    base = before.get(str(left))
    if base is None or base.is_loaded or str(right) in before or operation not in (Operation.ADD, Operation.LOAD):
        return None
    is_within = isinstance(right, str) or 0 <= right < base.table.size
    return _Known(base.table, is_loaded=operation is Operation.LOAD) if is_within else None
