"""Follow each function of a linked file from its start, to find its stack frame and what it calls.

Reading the code itself also covers libraries, assembly and what LTO made, and needs no option in the build.
"""

import bisect
import dataclasses
import re
import struct
from collections import deque
from collections.abc import Iterable, Mapping

from trimtab.objects.linked_file import CODE, DATA, LinkedFile, Stretch
from trimtab.objects.machine_code import aarch64, arm, x86_64
from trimtab.objects.machine_code.instruction import Decoder, Flow, Instruction, Located
from trimtab.objects.machine_code.riscv import RiscV
from trimtab.runtime.elf import AARCH64, ARM, RISCV, X86_64

_SAVES_REGISTERS = re.compile(r"__riscv_save_(\d+)")
_MOST_VISITS = 2
"""The code after a call that never returns may first be reached with too little on the stack."""


@dataclasses.dataclass
class Routine:
    name: str
    frame: int = 0
    """The most that it has on the stack itself."""
    calls: dict[int, int] = dataclasses.field(default_factory=dict)
    """What it has on the stack as it calls each routine, by that one's address."""
    at_indirect_call: int | None = None
    """The same for calls through a pointer. None if it makes none."""
    calls_library: bool = False
    is_dynamic: bool = False
    is_handler: bool = False
    constants: set[int] = dataclasses.field(default_factory=set)


@dataclasses.dataclass(frozen=True)
class CallGraph:
    routines: Mapping[int, Routine]
    """By address."""
    pointed_to: frozenset[int]
    """The functions whose address is in the code or the data, outside the vector table. Some may be so by chance."""
    uses_floats: bool


def read_call_graph(linked: LinkedFile) -> CallGraph | None:
    """None if the file has no symbols, or we cannot read its processor's code."""
    decoders = _decoders(linked)
    if not (decoders and linked.functions) or linked.elf.order != "<":
        return None
    code, values = dict[int, Located](), set[int]()
    for stretch in linked.stretches():
        if stretch.kind == DATA:
            values.update(_words(stretch, linked))
        elif ".plt" not in stretch.section and stretch.kind in decoders:
            code |= {
                one.address: one for one in decoders[stretch.kind](stretch.content, stretch.address, linked.word_at)
            }
    walker, routines = _Walker(linked, code), dict[int, Routine]()
    waiting = [*linked.functions, linked.entry]
    while waiting:
        if (start := waiting.pop()) not in routines:
            routines[start] = walker.follow(start)
            waiting += routines[start].calls
    values.update(*(routine.constants for routine in routines.values()))
    pointers = values.intersection(symbol.value for symbols in linked.functions.values() for symbol in symbols)
    pointed_to = frozenset(pointer & ~linked.thumb_bit for pointer in pointers if pointer)
    return CallGraph(routines, pointed_to, any(one.instruction.uses_floats for one in code.values()))


def _decoders(linked: LinkedFile) -> Mapping[str, Decoder]:
    by_machine: dict[int, dict[str, Decoder]] = {
        ARM: {"$t": arm.decode_thumb, "$a": arm.decode_arm},
        AARCH64: {CODE: aarch64.decode},
        X86_64: {CODE: x86_64.decode},
    }
    if linked.elf.machine == RISCV:
        return {CODE: RiscV(linked.word_bytes, has_push=b"_zcmp" in linked.elf.data).decode}
    return by_machine.get(linked.elf.machine, {})


def _words(stretch: Stretch, linked: LinkedFile) -> Iterable[int]:
    size = linked.word_bytes
    skipped = -stretch.address % size
    count = max(len(stretch.content) - skipped, 0) // size
    words = struct.unpack_from(f"<{count}{'Q' if size == 8 else 'I'}", stretch.content, skipped) if count else ()
    first = stretch.address + skipped
    return (word for place, word in enumerate(words) if first + place * size not in linked.vector_table)


class _Walker:
    def __init__(self, linked: LinkedFile, code: Mapping[int, Located]) -> None:
        self._linked, self._code, self._addresses = linked, code, sorted(code)
        self._starts = sorted(linked.functions)
        self._boundaries = {*self._starts, *map(self._end_of, self._starts)}

    def _end_of(self, start: int) -> int:
        if size := max((symbol.size for symbol in self._linked.functions.get(start, ())), default=0):
            return start + size
        place = bisect.bisect_right(self._starts, start)
        return self._starts[place] if place < len(self._starts) else max(self._addresses[-1:], default=start) + 1

    def follow(self, start: int) -> Routine:
        names = [symbol.name for symbol in self._linked.functions.get(start, ())]
        routine, extent = Routine(min(names, default=f"{start:#x}")), range(start, self._end_of(start))
        depths: dict[int, list[int]] = {}
        jump_depths = self._walk(routine, extent, (start, 0), depths, _MOST_VISITS)
        # The cases of a switch, and the code that an exception lands in, are reached in no way that we can follow.
        depth, has_cases = max(jump_depths, default=routine.frame), False
        first, last = (bisect.bisect_left(self._addresses, end) for end in (extent.start, extent.stop))
        for address in self._addresses[first:last]:
            if address not in depths:
                jump_depths += self._walk(routine, extent, (address, depth), depths, 1)
                has_cases = True
        through_pointer = [depth for depth in jump_depths if depth <= 0 or not has_cases]
        if through_pointer and not self._has_only_table_jumps(depths):
            routine.at_indirect_call = max(*through_pointer, routine.at_indirect_call or 0)
        return routine

    def _has_only_table_jumps(self, addresses: Iterable[int]) -> bool:
        instructions = (self._code[address].instruction for address in addresses)
        return not any(one.flow is Flow.JUMP and one.target is None for one in instructions)

    def _walk(
        self, routine: Routine, extent: range, start: tuple[int, int], depths: dict[int, list[int]], visits: int
    ) -> list[int]:
        """From an address and a depth. Gives the depth at each jump whose target is unknown."""
        waiting, jump_depths = deque([start]), []
        while waiting:
            address, depth = waiting.popleft()
            earlier = depths.get(address, [])
            if address not in self._code or len(earlier) >= visits or (earlier and depth <= earlier[-1]):
                continue
            depths[address] = [*earlier, depth]
            _, size, instruction = self._code[address]
            flow, target = instruction.flow, instruction.target
            if flow is Flow.CALL and target is not None and target in extent[1:] and not self._linked.names_at(target):
                flow = Flow.JUMP  # Thumb-1 has no other long branch
            depth = self._note(routine, instruction, flow, depth)
            if flow in (Flow.JUMP, Flow.TABLE_JUMP):
                if target is None:
                    jump_depths.append(depth)
                elif target in self._code and (target in extent or target not in self._linked.functions):
                    waiting.appendleft((target, 0 if target == extent.start else depth))
                else:
                    self._note_call(routine, target, depth)
            following = address + size
            goes_on = flow in (Flow.NEXT, Flow.CALL) or instruction.is_conditional
            if goes_on and (following in extent or following not in self._boundaries):
                (waiting.append if flow is Flow.CALL else waiting.appendleft)((following, depth))
        return jump_depths

    def _note(self, routine: Routine, instruction: Instruction, flow: Flow, depth: int) -> int:
        """Gives the depth after the instruction."""
        routine.frame = max(routine.frame, depth + instruction.grows)
        routine.is_dynamic |= instruction.is_dynamic
        routine.is_handler |= flow is Flow.INTERRUPT_RETURN
        if instruction.constant is not None:
            routine.constants.add(instruction.constant)
        if flow is not Flow.CALL:
            return depth + instruction.grows
        if instruction.target is None:
            routine.at_indirect_call = max(depth + instruction.grows, routine.at_indirect_call or 0)
            return depth
        self._note_call(routine, instruction.target, depth + instruction.grows)
        return depth + self._left_on_the_stack(instruction.target)

    def _note_call(self, routine: Routine, target: int, depth: int) -> None:
        if target in self._code:
            routine.calls[target] = max(depth, routine.calls.get(target, 0))
        else:  # or it is a weak symbol that nothing defines
            routine.calls_library |= ".plt" in self._linked.elf.names[self._linked.section_at(target) or 0]

    def _left_on_the_stack(self, callee: int) -> int:
        """Only a prologue that several functions share leaves anything."""
        names = [symbol.name for symbol in self._linked.functions.get(callee, ())]
        if saved := [int(found[1]) + 1 for found in map(_SAVES_REGISTERS.fullmatch, names) if found]:
            return -(-max(saved) * self._linked.word_bytes // 16) * 16
        left = 0
        while any(name.startswith("OUTLINED") for name in names) and callee in self._code:
            _, size, instruction = self._code[callee]
            left, callee = left + instruction.grows * (instruction.flow is not Flow.CALL), callee + size
            if instruction.flow not in (Flow.NEXT, Flow.CALL):
                break
        return left
