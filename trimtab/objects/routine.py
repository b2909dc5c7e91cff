"""Follow one function from its start, to find its stack frame and what it calls."""

import dataclasses
import heapq
import re
from collections import Counter
from collections.abc import Mapping

from trimtab.objects.code import Code
from trimtab.objects.machine_code.instruction import SP, Flow, Instruction, Located, Operation
from trimtab.objects.machine_code.registers import Doubt, OnStack, RegisterState
from trimtab.runtime.elf import X86_64
from trimtab.runtime.linked_file import LinkedFile

_VENEER = re.compile(r"__\w+_(veneer|from_(arm|thumb))|__\w+Thunk_.*")
_MOST_DEEPER_TURNS = 3
"""A loop that still adds to the stack after so many turns is taken to have no bound."""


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
    """Or any other code that is not in the file."""
    doubts: set[Doubt] = dataclasses.field(default_factory=set)
    """With any, `frame` is only what could be read."""
    is_handler: bool = False
    returns: bool = False
    leaves: int = 0
    """What it adds to its caller's stack, as a prologue does that several functions share."""
    constants: set[int] = dataclasses.field(default_factory=set)
    offsets: set[int] = dataclasses.field(default_factory=set)
    """The numbers that it adds to registers, to load, to store or to keep the sum."""

    @property
    def is_veneer(self) -> bool:
        """Whether the linker made it, to reach a function that is too far away."""
        return bool(_VENEER.fullmatch(self.name))


def follow(start: int, linked: LinkedFile, code: Code, callees: Mapping[int, Routine]) -> Routine:
    """`callees` are the routines that are known so far."""
    walk = _Walk(start, linked, code, callees, follows_all=False)
    routine = walk.routine()
    return _Walk(start, linked, code, callees, follows_all=True).routine() if walk.needs_registers else routine


class _Walk:
    def __init__(
        self, start: int, linked: LinkedFile, code: Code, callees: Mapping[int, Routine], *, follows_all: bool
    ) -> None:
        self._linked, self._code, self._callees, self._follows_all = linked, code, callees, follows_all
        self._extent = range(start, linked.end_of(start))
        self._routine = Routine(linked.symbol_at(start))
        self.needs_registers = False
        self._states: dict[int, RegisterState] = {}
        self._waiting: list[int] = []
        self._after_library_calls: list[tuple[int, RegisterState]] = []
        self._deeper_turns = Counter[int]()
        self._jumps: dict[int, RegisterState] = {}
        """Those whose target is unknown, by address."""
        self._pauses: list[RegisterState] = []
        """At each call and trap, after which it may go on anywhere."""
        self._exits: list[int] = []
        """The depth at each way back to the caller."""
        self._guess: RegisterState | None = None
        """What the present walk began with, unless it began at the start."""
        self._walked: set[int] = set()
        self._has_local_calls = self._has_copied_sp = self._saves_link = False

    def routine(self) -> Routine:
        routine = self._routine
        self._walk(self._extent.start, RegisterState(0, {}))
        leaves = max(self._exits, default=0)
        routine.leaves = 0 if routine.doubts or self._has_local_calls else leaves
        has_cases = self._walk_the_rest()
        for address, state in self._jumps.items():
            is_in_table = self._code.instructions[address].instruction.flow is Flow.TABLE_JUMP
            if routine.is_veneer and (targets := self._functions_among_constants()):
                routine.calls |= dict.fromkeys(targets, state.depth)
                routine.returns = True
            elif not is_in_table and (state.depth <= 0 or not has_cases):
                self._note_indirect_call(state.depth)
                routine.returns = True
        routine.returns |= bool(self._exits or routine.doubts - {Doubt.SET_TO_CONSTANT})
        self.needs_registers |= bool(routine.doubts)
        return routine

    def _walk_the_rest(self) -> bool:
        """The cases of a switch, and the code that an exception lands in, are reached in no way that we can follow."""
        has_any, later = False, self._code.addresses_in(self._extent[1:])
        if not (self._jumps or self._pauses or self._linked.functions.keys().isdisjoint(later)):
            return False  # the rest belongs to other functions, with which it shares its end
        for extent in (self._extent, *self._linked.cold_parts(self._extent.start)):
            for address in self._code.addresses_in(extent):
                if address not in self._states and not self._code.instructions[address].instruction.is_padding:
                    possible = self._jumps.values() or self._pauses or [RegisterState(self._routine.frame, {})]
                    self._guess, has_any = max(possible, key=lambda state: state.depth), True
                    self._walk(address, self._guess)
        return has_any

    def _walk(self, start: int, state: RegisterState) -> None:
        self._walked = set()
        self._arrive(start, state)
        while self._waiting:
            address = heapq.heappop(self._waiting)
            if located := self._code.at(address):
                self._step(located, self._states[address])
            else:
                self._routine.returns = True
            while self._after_library_calls and not self._waiting:
                following, after = self._after_library_calls.pop(0)
                # If the two disagree, the call is to a function such as abort, and other code follows it.
                if self._states.get(following, after).depth == after.depth:
                    self._arrive(following, after)

    def _arrive(self, address: int, state: RegisterState) -> None:
        if (earlier := self._states.get(address)) is not None:
            is_only_guessed = self._guess and address not in self._walked and state.depth <= self._guess.depth
            if is_only_guessed or (state := earlier.joined(state)) == earlier:
                return
        self._states[address] = state
        self._walked.add(address)
        if address not in self._waiting:
            heapq.heappush(self._waiting, address)

    def _step(self, located: Located, before: RegisterState) -> None:
        instruction = located.instruction
        after, doubt = before.after(instruction, self._linked.word_bytes, follows_all=self._follows_all)
        self._note(instruction, before, after, doubt)
        match instruction.flow:
            case Flow.NEXT:
                self._go_on(located, before.joined(after) if instruction.is_conditional else after)
                return
            case Flow.CALL:
                self._call(located, before, after)
            case Flow.JUMP if (probed := self._end_of_probing(located, before)) is not None:
                self._routine.frame = max(self._routine.frame, probed)
                self._go_on(located, before._replace(depth=probed))
                return
            case Flow.JUMP | Flow.TABLE_JUMP:
                self._jump(located, after)
            case Flow.RETURN:
                self._return(instruction, before, after)
            case Flow.INTERRUPT_RETURN:
                self._routine.is_handler = True
            case Flow.TRAP:
                self._pauses.append(after)
        if instruction.is_conditional:
            self._go_on(located, after if instruction.clobbers and not instruction.grows else before)

    def _note(self, instruction: Instruction, before: RegisterState, after: RegisterState, doubt: Doubt | None) -> None:
        routine = self._routine
        if doubt is Doubt.SET_TO_UNKNOWN and (self._has_copied_sp or routine.frame):
            doubt = Doubt.UNREADABLE  # it may be a place on this stack, and not a new one
        if doubt:
            routine.doubts.add(doubt)
        routine.frame = max(routine.frame, after.depth)
        if instruction.constant is not None:
            routine.constants.add(instruction.constant)
        routine.offsets.update(instruction.store_offsets)
        match instruction.assigns:
            case _, Operation.ADD | Operation.LOAD | Operation.SUBTRACT as operation, str(left), int(offset), _ if (
                left != SP
            ):
                routine.offsets.add(-offset if operation is Operation.SUBTRACT else offset)
        if instruction.stacked and instruction.grows > 0:
            self._saves_link |= "lr" in instruction.stacked
        if self._follows_all and not self._has_copied_sp:
            self._has_copied_sp = any(isinstance(value, OnStack) for value in after.values.values())
        if access := instruction.accesses:
            self.needs_registers |= access.register != SP
            base = before.depth_of(access.register)
            beyond = 0 if base is None else base + access.below - before.depth
            if beyond > 0 and not (access.spread and beyond > access.spread):  # or else it is only the end of a loop
                routine.frame = max(routine.frame, before.depth + (access.spread or beyond))

    def _go_on(self, located: Located, state: RegisterState) -> None:
        following = located.address + located.size
        if following in self._extent or following not in self._linked.boundaries:
            self._arrive(following, state)
        elif located.instruction.flow is not Flow.CALL and not (self._guess or located.instruction.is_padding):
            self._jump_to(located.address, following, state, is_written=False)

    def _call(self, located: Located, before: RegisterState, during: RegisterState) -> None:
        target = located.instruction.target
        self._pauses.append(before)
        if target is not None and target in self._extent[1:] and target not in self._linked.functions:
            self._has_local_calls = True  # or long jumps, for which Thumb-1 has nothing else
            self._jump_to(located.address, target, during)
            return
        is_unframed = self._guess is not None and before.depth <= 0  # a landing pad, in spite of the guess
        depth = during.depth + (max(pause.depth for pause in self._pauses) if is_unframed else 0)
        callee = None if target is None else self._callees.get(target)
        after = before.after_call(self._code.processor.preserved, callee.leaves if callee else 0)
        if target is None:
            self._note_indirect_call(depth)
        elif not self._note_call(target, depth):
            following = located.address + located.size
            if following in self._extent or following not in self._linked.boundaries:
                self._after_library_calls.append((following, after))
            return
        if callee is None or callee.returns:
            self._go_on(located, after)

    def _jump(self, located: Located, state: RegisterState) -> None:
        if located.instruction.target is not None:
            self._jump_to(located.address, located.instruction.target, state)
            return
        earlier = self._jumps.get(located.address, state)
        if self._guess and state.depth > earlier.depth:  # a case adds to the stack, and goes round again
            self._routine.doubts.add(Doubt.DYNAMIC)
        self._jumps[located.address] = state

    def _jump_to(self, source: int, target: int, state: RegisterState, *, is_written: bool = True) -> None:
        is_own = target in self._extent or (is_written and target not in self._linked.functions)
        if not (is_own and self._code.at(target)):
            callee = self._callees.get(target)
            if is_written or target in self._linked.functions:
                self._note_call(target, state.depth)
            if callee is None or callee.returns:
                self._exits.append(state.depth + callee.leaves if callee else min(state.depth, 0))
            return
        if target <= source and state.depth > self._states.get(target, state).depth:
            self._deeper_turns[source] += 1
            if self._deeper_turns[source] > _MOST_DEEPER_TURNS:
                self._routine.doubts.add(Doubt.DYNAMIC)
                return
        self._arrive(target, state)

    def _end_of_probing(self, located: Located, state: RegisterState) -> int | None:
        """The depth after a loop that lowers the stack pointer to a limit, and touches each page on the way."""
        limit, start = located.instruction.until_sp_is, located.instruction.target
        if limit is None or start is None or start not in self._states or start > located.address:
            return None
        for address in self._code.addresses_in(range(start, located.address)):
            body = self._code.instructions[address].instruction
            if body.flow is not Flow.NEXT or limit in body.clobbers or (body.assigns and body.assigns[0] == limit):
                return None
        end = state.depth_of(limit)
        return end if end is not None and self._states[start].depth < state.depth <= end else None

    def _return(self, instruction: Instruction, before: RegisterState, after: RegisterState) -> None:
        """One to an address that the routine has put on the stack itself is a jump through a pointer."""
        pops_its_own = "pc" in instruction.stacked and after.depth >= 0 and not self._saves_link
        if pops_its_own or (self._linked.elf.machine == X86_64 and before.depth > 0 and self._has_local_calls):
            if pops_its_own and (targets := self._functions_among_constants()):
                self._routine.calls |= dict.fromkeys(targets, after.depth)
            else:
                self._note_indirect_call(after.depth)
        self._exits.append(after.depth)

    def _functions_among_constants(self) -> list[int]:
        pointers = map(self._linked.function_behind, self._routine.constants)
        return [target for target in pointers if target is not None]

    def _note_call(self, target: int, depth: int) -> bool:
        """Whether the target's code is in the file."""
        if self._code.at(target):
            self._routine.calls[target] = max(depth, self._routine.calls.get(target, 0))
            return True
        self._routine.calls_library |= target != 0  # which is a weak symbol that nothing defines
        return False

    def _note_indirect_call(self, depth: int) -> None:
        self._routine.at_indirect_call = max(depth, self._routine.at_indirect_call or 0)
