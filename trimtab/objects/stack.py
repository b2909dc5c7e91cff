"""The most stack that a program can use: its deepest chain of calls, with every interrupt nested on top.

A call through a pointer may reach any function whose address is taken, unless the pointer is seen to come from a
constant table. No function counts twice, so the figure is a bound only if the program has no recursion, and no
frame whose size is unknown.
"""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from trimtab.objects import cortex_m
from trimtab.objects.call_graph import CallGraph
from trimtab.objects.chains import Chain, Chains, cycles_callees_first, reached_from
from trimtab.objects.machine_code import x86_64
from trimtab.objects.machine_code.registers import Doubt
from trimtab.objects.recursion import POINTER, Calls, calls_within
from trimtab.objects.routine import Routine
from trimtab.objects.stack_room import room_for_the_stack
from trimtab.runtime.elf import X86_64
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.sizes.measure import source_name

_ANY_FUNCTION = -1


class StackEntry(NamedTuple):
    """A function that may have a stack of its own: where the program starts, a handler, or one that is pointed to."""

    by_one_pointer: Chain
    direct: Chain
    """Without any call through a pointer."""
    to_pointer: int | None
    """The most on the stack at a call through a pointer. None if it leads to none."""
    file: str
    """Its source, if it is static."""


@dataclasses.dataclass(frozen=True)
class Stack:
    deepest: Chain
    by_one_pointer: Chain
    """The deepest with at most one call through a pointer. With many callbacks, `deepest` is too loose to compare."""
    with_interrupts: Chain
    """The same, with every interrupt nested on top and counted in that way."""
    certain: Chain
    """The deepest chain of direct calls."""
    room: int | None
    """The bytes that an image has for its stack, if it shows that."""
    entries: Mapping[str, Sequence[StackEntry]]
    """By each name, which static functions may share."""
    recursion: Chain
    """The cycle of direct calls whose frames add up to most. Empty if there is none."""
    turns: Mapping[str, Sequence[Chain]]
    """Those cycles that a function of each name is on."""
    recursive_calls: Calls
    possibly_recursive_calls: Calls
    """The same with those that go through a pointer."""
    indirect_callers: Sequence[str]
    dynamic_frames: Sequence[str]
    unreadable_frames: Sequence[str]
    """The functions that move the stack pointer in a way that we cannot follow."""
    leading_to_unsized: Mapping[str, frozenset[str]]
    """For each function of those two kinds, all that lead to it by direct calls, and so could come to contain it."""
    calls_library: bool
    open_frames: Mapping[str, int]
    """Of the functions that recursion, or a call through a pointer, can lead to."""
    interrupt_bytes: int
    """The part of `deepest` that interrupts take."""
    pointed_to: frozenset[str]
    first_names: Mapping[str, str]
    """What the function of each name is called in here. Aliases come and go with LTO and with folding."""

    @property
    def bytes(self) -> int | None:
        """None if it is unknown."""
        return None if self.unreadable_frames else self.deepest.bytes

    @property
    def may_be_more(self) -> bool:
        """Than `deepest`."""
        return bool(self.possibly_recursive_calls or self.leading_to_unsized or self.calls_library)


def read_stack(linked: LinkedFile, graph: CallGraph, plain: Stack | None = None) -> Stack:
    """With the plain build's stack, numbers that only by chance equal a function's address are not taken for it."""
    routines = _named_as_in(plain, graph.routines, linked) if plain else graph.routines
    called = {callee for routine in routines.values() for callee in routine.calls}
    reset, handlers = _reset_and_handlers(linked, graph)
    targets = [
        start
        for start in sorted(graph.pointed_to - {reset})
        if not (plain and start in called and plain.pointed_to.isdisjoint(linked.names_at(start)))
    ]
    starts = [reset, linked.entry, *(start for start, routine in routines.items() if routine.name == "main")]
    reached = {start: routines[start] for start in sorted(reached_from(routines, [*starts, *handlers, *targets]))}
    chains = Chains(reached, targets)

    narrowed = Chains(_with_calls_by_table(reached, graph), targets) if graph.targets_by_table else chains
    deepest, interrupts = min(
        (_worst_case(linked, graph, one, starts, handlers) for one in (chains, narrowed)),
        key=lambda parts: sum(part.bytes for part in parts),
    )
    by_one_pointer = max(chains.starting_at(start, chains.deepest_target) for start in starts)
    indirect_callers = [routine.name for routine in reached.values() if routine.at_indirect_call is not None]
    recursive = [start for _, members in chains.cycles for start in members]
    on_open_paths = reached_from(routines, [*recursive, *(targets if indirect_callers else ())])
    doubts = _doubts(reached, {reset, linked.entry})
    return Stack(
        deepest=deepest.then(interrupts),
        by_one_pointer=by_one_pointer,
        with_interrupts=by_one_pointer.then(_nested_interrupts(linked, graph, chains, handlers, chains.deepest_target)),
        certain=max(chains.direct[start] for start in starts),
        room=room_for_the_stack(linked),
        entries=_entries(linked, chains, {reset, *handlers, *targets}),
        recursion=max((turn for turn, _ in chains.cycles), default=Chain()),
        turns=_turns(chains),
        recursive_calls=calls_within([members for _, members in chains.cycles], reached),
        possibly_recursive_calls=_possibly_recursive_calls(reached, targets),
        indirect_callers=sorted(indirect_callers),
        dynamic_frames=sorted(routines[start].name for start in doubts if Doubt.DYNAMIC in doubts[start]),
        unreadable_frames=sorted(routines[start].name for start in doubts if Doubt.DYNAMIC not in doubts[start]),
        leading_to_unsized=_leading_to(doubts, reached),
        calls_library=any(routine.calls_library for routine in reached.values()),
        open_frames=_frames(routines[start] for start in on_open_paths),
        interrupt_bytes=interrupts.bytes,
        pointed_to=frozenset[str]().union(*map(linked.names_at, targets)),
        first_names={name: source_name(routines[start].name) for start in reached for name in linked.names_at(start)},
    )


def _with_calls_by_table(routines: Mapping[int, Routine], graph: CallGraph) -> dict[int, Routine]:
    """As if each were a direct call of all that it may reach. The limits leave these apart, as LTO shifts them."""
    narrowed = dict(routines)
    for start, routine in routines.items():
        if (targets := graph.targets_by_table.get(start)) and routine.at_indirect_call is not None:
            depths = {target: max(routine.at_indirect_call, routine.calls.get(target, 0)) for target in targets}
            calls = routine.calls | {target: depth for target, depth in depths.items() if target in routines}
            narrowed[start] = dataclasses.replace(routine, calls=calls, at_indirect_call=None)
    return narrowed


def _worst_case(
    linked: LinkedFile, graph: CallGraph, chains: Chains, starts: Iterable[int], handlers: Iterable[int]
) -> tuple[Chain, Chain]:
    """The program's own chain, and the interrupts on top. A function that is pointed to may be a task."""
    deepest = max(chains.through_pointers, *(chains.starting_at(start, chains.through_pointers) for start in starts))
    return deepest, _nested_interrupts(linked, graph, chains, handlers, chains.through_pointers)


def _named_as_in(plain: Stack, routines: Mapping[int, Routine], linked: LinkedFile) -> dict[int, Routine]:
    renamed = dict(routines)
    for start, routine in routines.items():
        known = {plain.first_names[name] for name in linked.names_at(start) if name in plain.first_names}
        if known and source_name(routine.name) not in known:
            renamed[start] = dataclasses.replace(routine, name=min(known))
    return renamed


def _reset_and_handlers(linked: LinkedFile, graph: CallGraph) -> tuple[int, list[int]]:
    """A handler comes once for each of its vectors, since it can interrupt itself, unless it stops the program."""
    reset, *in_table = linked.vector_table.values() or [linked.entry]
    reset_names = linked.names_at(reset)
    places = {  # the code in one vector may branch several times
        (vector.table, vector.offset) if vector.start == vector.handler else vector.start: vector.start
        for vector in graph.vectors
        if vector.offset or vector.table not in reset_names
    }
    counts = Counter([*in_table, *places.values()])
    counts |= Counter(start for start, routine in graph.routines.items() if routine.is_handler)
    del counts[reset]
    stopping = [start for start in counts if not (graph.routines[start].returns or graph.routines[start].is_handler)]
    return reset, list(Counter({**counts, **dict.fromkeys(stopping, 1)}).elements())


def _doubts(routines: Mapping[int, Routine], entry_points: Collection[int]) -> dict[int, set[Doubt]]:
    """Start-up code says where the stack is, which is no growth, as long as nothing on the old one is needed."""
    starting_up, waiting = set[int](), list(entry_points)
    while waiting:
        if (start := waiting.pop()) not in starting_up:
            starting_up.add(start)
            calls = routines[start].calls
            waiting += (callee for callee, depth in calls.items() if not depth or not routines[callee].returns)
    found = {}
    for start, routine in routines.items():
        harmless = {Doubt.SET_TO_CONSTANT} if start in starting_up else set()
        harmless |= {Doubt.SET_TO_UNKNOWN} if start in entry_points else set()
        if doubts := routine.doubts - harmless:
            found[start] = doubts
    return found


def _leading_to(ends: Iterable[int], routines: Mapping[int, Routine]) -> dict[str, frozenset[str]]:
    callers = defaultdict(list)
    for start, routine in routines.items():
        for callee in routine.calls:
            callers[callee].append(start)
    found = defaultdict[str, frozenset[str]](frozenset)
    for end in ends:
        leading, waiting = set[int](), [end]
        while waiting:
            if (start := waiting.pop()) not in leading:
                leading.add(start)
                waiting += callers[start]
        found[source_name(routines[end].name)] |= {source_name(routines[start].name) for start in leading}
    return dict(found)


def _entries(linked: LinkedFile, chains: Chains, starts: Iterable[int]) -> dict[str, list[StackEntry]]:
    entries = defaultdict(list)
    for start in sorted(starts):
        to_pointer = chains.to_pointer[start].bytes if start in chains.to_pointer else None
        by_one_pointer = chains.starting_at(start, chains.deepest_target)
        for name in linked.names_at(start):
            entries[name].append(
                StackEntry(by_one_pointer, chains.direct[start], to_pointer, linked.files.get(start, ""))
            )
    return dict(entries)


def _turns(chains: Chains) -> dict[str, list[Chain]]:
    turns = defaultdict(list)
    for turn, _ in chains.cycles:
        for name in set(map(source_name, turn.functions)):
            turns[name].append(turn)
    return dict(turns)


def _possibly_recursive_calls(routines: Mapping[int, Routine], targets: Collection[int]) -> Calls:
    with_pointers = {_ANY_FUNCTION: Routine(POINTER, calls=dict.fromkeys(targets, 0))}
    for start, routine in routines.items():
        by_pointer = {} if routine.at_indirect_call is None else {_ANY_FUNCTION: routine.at_indirect_call}
        with_pointers[start] = Routine(routine.name, calls=routine.calls | by_pointer)
    components = cycles_callees_first({start: routine.calls for start, routine in with_pointers.items()})
    cycles = [members for members in components if len(members) > 1 or members[0] in with_pointers[members[0]].calls]
    return calls_within(cycles, with_pointers)


def _nested_interrupts(
    linked: LinkedFile, graph: CallGraph, chains: Chains, handlers: Iterable[int], behind_pointer: Chain
) -> Chain:
    """Their priorities are not known, so each handler may interrupt all the others."""
    each = [chains.starting_at(start, behind_pointer) for start in sorted(handlers)]
    pushed = x86_64.INTERRUPT_FRAME if linked.elf.machine == X86_64 else 0
    if linked.vector_table:
        pushed = cortex_m.exception_frame(linked.elf, uses_floats=graph.uses_floats)
        if behind_pointer.functions and cortex_m.may_install_handlers(graph.routines):
            each.append(behind_pointer)
        if graph.leaves_secure_state:  # the other state has handlers of its own
            each.append(Chain())
    return functools.reduce(Chain.then, each, Chain(pushed * len(each)))


def _frames(routines: Iterable[Routine]) -> dict[str, int]:
    """By name. Of a function's clones, the largest counts."""
    return {source_name(one.name): one.frame for one in sorted(routines, key=lambda one: one.frame)}


def most_grown(before: Mapping[str, int], after: Mapping[str, int]) -> str | None:
    """The function whose frame grew most, if any did."""
    grown = [name for name in after if after[name] > before.get(name, after[name])]
    return max(sorted(grown), key=lambda name: after[name] - before[name], default=None)
