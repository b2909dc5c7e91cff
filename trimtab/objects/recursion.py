"""Whether a turn of some recursion takes more stack in one build than in another.

No depth of recursion is known, so any growth has no bound. Inlining moves bytes between the frames of a cycle, and
takes functions out of it, so each cycle is compared as a whole, with the calls that led the same way before.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from trimtab.objects.routine import Routine
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.sizes.measure import source_name

Calls = Mapping[str, Mapping[str, int]]
"""What each function has on the stack as it calls each other one."""
POINTER = "*"
"""Stands between a call through a pointer and each function that it may reach."""
_RUNS_ONCE = frozenset(["__sinit", "__sinit.part", "__sfp"])
"""newlib sets up its streams in these. They call each other, but only until that has begun."""


class GrownCycle(NamedTuple):
    bytes: int
    functions: tuple[str, ...]


def _part_name(symbol: str) -> str:
    """A clone is the same function, but what GCC splits off is called by it."""
    return source_name(symbol) + ".part" * (".part." in symbol)


def calls_within(cycles: Collection[Collection[int]], routines: Mapping[int, Routine]) -> dict[str, dict[str, int]]:
    """Of a function's clones, the largest counts. Outlined code has no lasting name, and counts in its callers."""
    calls = defaultdict[str, dict[str, int]](dict)
    for members in map(set, cycles):
        outlined = {start for start in members if routines[start].name.startswith(OUTLINED)}
        for start in members - outlined:
            known = calls[_part_name(routines[start].name)]
            for callee, depth in _calls_through(start, outlined, routines):
                if callee in members:
                    name = _part_name(routines[callee].name)
                    known[name] = max(depth, known.get(name, 0))
    return dict(calls)


def _calls_through(start: int, passed: set[int], routines: Mapping[int, Routine]) -> Iterator[tuple[int, int]]:
    for callee, depth in routines[start].calls.items():
        if callee in passed:
            beyond = _calls_through(callee, passed - {callee}, routines)
            yield from ((end, depth + rest) for end, rest in beyond if end != callee)
        else:
            yield callee, depth


def grown_cycles(plain: Calls, now: Calls) -> Iterator[GrownCycle]:
    """No two share a function. `plain` also has the cycles through a pointer, which LTO may make direct."""
    added: dict[tuple[str, str], int] = {}
    for caller in now:
        for callee, depth in _through_new_functions(caller, plain, now):
            if caller in plain or callee == caller:
                growth = depth - _between(caller, callee, plain)
                added[caller, callee] = max(growth, added.get((caller, callee), growth))
    while cycle := _positive_cycle(added):
        yield from [] if _RUNS_ONCE.issuperset(cycle.functions) else [cycle]
        added = {call: growth for call, growth in added.items() if set(call).isdisjoint(cycle.functions)}


def _between(caller: str, callee: str, plain: Calls) -> int:
    """By its own call, or else through functions that may have been inlined, or else through a pointer."""
    if callee in plain.get(caller, {}):
        return plain[caller][callee]
    ways = (_least(caller, callee, plain, avoided) for avoided in ((POINTER,), ()))
    return next((depth for depth in ways if depth is not None), 0)


def _through_new_functions(start: str, plain: Calls, now: Calls) -> Iterator[tuple[str, int]]:
    """Each function of the plain build that it leads to next, or itself, with the stack up to there."""
    deepest, waiting = dict[str, int](), [(start, 0, frozenset[str]())]
    while waiting:
        caller, depth, passed = waiting.pop()
        for callee, own in now[caller].items():
            if callee in plain or callee == start:
                yield callee, depth + own
            elif callee not in passed and depth + own > deepest.get(callee, -1):
                deepest[callee] = depth + own
                waiting.append((callee, depth + own, passed | {callee}))


def _least(start: str, end: str, calls: Calls, avoided: Collection[str]) -> int | None:
    """The least stack with which one function leads to another."""
    waiting = sorted((depth, callee) for callee, depth in calls.get(start, {}).items())
    done = set(avoided)
    while waiting:
        depth, name = heapq.heappop(waiting)
        if name == end:
            return depth
        if name not in done:
            done.add(name)
            for callee, own in calls[name].items():
                heapq.heappush(waiting, (depth + own, callee))
    return None


def _positive_cycle(added: Mapping[tuple[str, str], int]) -> GrownCycle | None:
    """By Bellman and Ford: without such a cycle, the heaviest paths stop growing within a round for each function."""
    heaviest = dict.fromkeys((name for call in added for name in call), 0)
    callers: dict[str, str] = {}
    last = None
    for _ in heaviest:
        last = None
        for (caller, callee), growth in sorted(added.items()):
            if heaviest[caller] + growth > heaviest[callee]:
                heaviest[callee], callers[callee], last = heaviest[caller] + growth, caller, callee
        if last is None:
            break
    if last is None:
        return None
    path = [last]
    while callers[path[-1]] not in path:
        path.append(callers[path[-1]])
    cycle = path[path.index(callers[path[-1]]) :]
    return GrownCycle(sum(added[callers[name], name] for name in cycle), tuple(sorted(cycle)))
