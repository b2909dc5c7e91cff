"""The most stack that a program can use: its deepest chain of calls, with every interrupt nested on top.

A call through a pointer may reach any function whose address is taken. No function counts twice, so the figure is a
bound only if the program has no recursion, and no frame that is sized at run time.
"""

import dataclasses
import functools
import graphlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from trimtab.objects.call_graph import CallGraph, Routine
from trimtab.objects.linked_file import LinkedFile
from trimtab.runtime.sizes.measure import source_name

_EXCEPTION_FRAME, _EXCEPTION_FRAME_WITH_FLOATS = 36, 108
"""What a Cortex-M pushes before it runs a handler, with a word to align it."""
_SYSTEM_CONTROL_SPACE = range(0xE000E000, 0xE000F000)
"""Code that uses it may move the vector table to RAM, and make a handler of any function whose address it has."""


class Chain(NamedTuple):
    bytes: int = 0
    functions: tuple[str, ...] = ()

    def then(self, other: "Chain") -> "Chain":
        return Chain(self.bytes + other.bytes, self.functions + other.functions)


@dataclasses.dataclass(frozen=True)
class Stack:
    deepest: Chain
    by_one_pointer: Chain
    """The deepest with at most one call through a pointer. With many callbacks, `deepest` is too loose to compare."""
    recursion: Chain
    """The cycle of direct calls whose frames add up to most. Empty if there is none."""
    indirect_callers: Sequence[str]
    dynamic_frames: Sequence[str]
    calls_library: bool
    open_frames: Mapping[str, int]
    """Of the functions that recursion, or a call through a pointer, can lead to."""
    recursive_frames: Mapping[str, int]
    interrupt_bytes: int
    """The part of `deepest` that interrupts take."""
    pointed_to: frozenset[str]


def read_stack(linked: LinkedFile, graph: CallGraph, plain: Stack | None = None) -> Stack:
    """With the plain build's stack, numbers that only by chance equal a function's address are not taken for it."""
    routines, called = graph.routines, {callee for routine in graph.routines.values() for callee in routine.calls}
    reset, *handlers = linked.vector_table.values() or [linked.entry]
    handlers += [start for start, routine in routines.items() if routine.is_handler]
    targets = [
        start
        for start in sorted(graph.pointed_to - {reset})
        if not (plain and start in called and plain.pointed_to.isdisjoint(linked.names_at(start)))
    ]
    starts = [reset, *(start for start, routine in routines.items() if routine.name == "main")]
    reached = _reached(routines, [*starts, *handlers, *targets])
    chains = _Chains({start: routines[start] for start in reached}, targets)

    deepest = max(chains.through_pointers, *(chains.starting_at(start, chains.through_pointers) for start in starts))
    interrupts = _nested_interrupts(linked, graph, chains, handlers)
    indirect_callers = [routines[start].name for start in reached if routines[start].at_indirect_call is not None]
    on_open_paths = _reached(routines, [*chains.recursive, *(targets if indirect_callers else ())])
    return Stack(
        deepest=deepest.then(interrupts),
        by_one_pointer=max(chains.starting_at(start, chains.deepest_target) for start in starts),
        recursion=chains.recursion,
        indirect_callers=sorted(indirect_callers),
        dynamic_frames=sorted(routines[start].name for start in reached - {reset} if routines[start].is_dynamic),
        calls_library=any(routines[start].calls_library for start in reached),
        open_frames=_frames(routines[start] for start in on_open_paths),
        recursive_frames=_frames(routines[start] for start in chains.recursive),
        interrupt_bytes=interrupts.bytes,
        pointed_to=frozenset[str]().union(*map(linked.names_at, targets)),
    )


def _nested_interrupts(linked: LinkedFile, graph: CallGraph, chains: "_Chains", handlers: Iterable[int]) -> Chain:
    """Their priorities are not known, so each handler may interrupt all the others. A shared one counts once."""
    each = [chains.starting_at(start, chains.through_pointers) for start in sorted(set(handlers))]
    if not linked.vector_table:
        return functools.reduce(Chain.then, each, Chain())
    constants = (constant for routine in graph.routines.values() for constant in routine.constants)
    if chains.through_pointers.functions and any(constant in _SYSTEM_CONTROL_SPACE for constant in constants):
        each.append(chains.through_pointers)
    pushed = _EXCEPTION_FRAME_WITH_FLOATS if graph.uses_floats else _EXCEPTION_FRAME
    return functools.reduce(Chain.then, each, Chain(pushed * len(each)))


def _frames(routines: Iterable[Routine]) -> dict[str, int]:
    """By name. Of a function's clones, the largest counts."""
    return {source_name(one.name): one.frame for one in sorted(routines, key=lambda one: one.frame)}


def most_grown(before: Mapping[str, int], after: Mapping[str, int]) -> str | None:
    """The function whose frame grew most, if any did."""
    grown = [name for name in after if after[name] > before.get(name, after[name])]
    return max(sorted(grown), key=lambda name: after[name] - before[name], default=None)


def _reached(routines: Mapping[int, Routine], starts: Iterable[int]) -> set[int]:
    found, waiting = set[int](), list(starts)
    while waiting:
        if (start := waiting.pop()) not in found:
            found.add(start)
            waiting += routines[start].calls
    return found


def _cycles_callees_first(routines: Mapping[int, Routine]) -> list[list[int]]:
    """The strongly connected components. A routine that is on no cycle is one by itself."""
    from scipy.sparse import csgraph, csr_array  # most commands are spared its time

    places = {start: place for place, start in enumerate(routines)}
    edges = [(places[start], places[callee]) for start in routines for callee in (start, *routines[start].calls)]
    matrix = csr_array(([True] * len(edges), tuple(zip(*edges, strict=True))), shape=(len(places), len(places)))
    labels = csgraph.connected_components(matrix, connection="strong")[1].tolist()
    members, callees = defaultdict(list), defaultdict[int, set[int]](set)
    for start, place in places.items():
        members[labels[place]].append(start)
    for caller, callee in edges:
        callees[labels[caller]] |= {labels[callee]} - {labels[caller]}
    return [members[label] for label in graphlib.TopologicalSorter(callees).static_order()]


class _Chains:
    def __init__(self, routines: Mapping[int, Routine], targets: Collection[int]) -> None:
        self._routines = routines
        self._direct: dict[int, Chain] = {}
        """From each routine, the deepest chain of direct calls."""
        self._to_pointer: dict[int, Chain] = {}
        """The same for those that end in a call through a pointer, where there are any."""
        self.recursion, self.recursive = Chain(), list[int]()
        for members in _cycles_callees_first(routines):
            self._add(members)
        self.deepest_target = max((self._direct[start] for start in targets), default=Chain())
        self.through_pointers = self._through_pointers(targets)

    def _through_pointers(self, targets: Collection[int]) -> Chain:
        """At worst, each target that calls through a pointer reaches the next, and one of them goes on alone."""
        passing_on = [self._to_pointer[start] for start in targets if start in self._to_pointer]
        last_part = max(map(self._beyond_its_pointer_call, targets), default=Chain())
        names = tuple(dict.fromkeys(name for chain in (*passing_on, last_part) for name in chain.functions))
        all_frames = sum(self._routines[start].frame for start in _reached(self._routines, targets))
        return Chain(min(sum(chain.bytes for chain in (*passing_on, last_part)), all_frames), names)

    def _beyond_its_pointer_call(self, start: int) -> Chain:
        direct = self._direct[start]
        return direct._replace(bytes=direct.bytes - self._to_pointer.get(start, Chain()).bytes)

    def starting_at(self, start: int, behind_pointer: Chain) -> Chain:
        if start not in self._to_pointer:
            return self._direct[start]
        return max(self._direct[start], self._to_pointer[start].then(behind_pointer))

    def _add(self, members: Sequence[int]) -> None:
        """A chain may pass through all of a cycle before it leaves."""
        routines, inside = [self._routines[start] for start in members], set(members)
        inner_calls = [[depth for callee, depth in one.calls.items() if callee in inside] for one in routines]
        whole = Chain(
            sum(max(depths, default=0) for depths in inner_calls), tuple(sorted(one.name for one in routines))
        )
        if any(inner_calls):
            self.recursion, self.recursive = max(self.recursion, whole), [*self.recursive, *members]
        direct, to_pointer = [], []
        for routine, depths in zip(routines, inner_calls, strict=True):
            counted = max(depths, default=0)
            direct.append(Chain(routine.frame - counted))
            to_pointer += [] if routine.at_indirect_call is None else [Chain(routine.at_indirect_call - counted)]
            for callee, depth in routine.calls.items():
                if callee not in inside:
                    direct.append(Chain(depth - counted).then(self._direct[callee]))
                    if callee in self._to_pointer:
                        to_pointer.append(Chain(depth - counted).then(self._to_pointer[callee]))
        self._direct |= dict.fromkeys(members, whole.then(max(direct)))
        self._to_pointer |= dict.fromkeys(members, whole.then(max(to_pointer))) if to_pointer else {}
