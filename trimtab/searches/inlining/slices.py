"""Measure moves on slices of a link, which hold only the functions that they change.

A whole link measures one move in each function, however little it promises there. Slices spend the same time on the
moves that promise most for the code that they take, with any number of them in one function. They can only inline.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from trimtab.collect.trial import Trial
from trimtab.objects.ir import Call, FunctionIr
from trimtab.searches.inlining.moves import Move

_A_FUNCTION = 15
"""What any function costs the code generator, in instructions."""


class Slicer:
    """For the moves that lead away from one link."""

    def __init__(self, linked: Trial) -> None:
        self._ir, self._atom = linked.ir, linked.parts.image.graphs[0].function
        self._folded = linked.parts.image.folded
        self.calls_of = functools.cache(self._find_calls)
        self._callers = Counter(callee for function in self._ir.values() for callee in function.calls)

    def _find_calls(self, move: Move) -> list[Call]:
        """Empty if no slice can measure it."""
        if not move.action or move.kind not in ("callee", "caller") or not self._can_be_copied(move.callee):
            return []
        if not any(decision.reach.kept for decision in move.decisions):
            return []
        callers = sorted(name for name in move.functions if move.callee in self._ir.get(name, FunctionIr()).calls)
        is_possible = move.callee not in callers and all(map(self._can_be_copied, callers))
        return [Call(caller, move.callee) for caller in callers if self._atom(caller)] if is_possible else []

    def _can_be_copied(self, function: str) -> bool:
        return function in self._ir and self._ir[function].can_be_copied

    def _effort(self, call: Call) -> int:
        caller, callee = self._ir[call.caller], self._ir[call.callee]
        return _A_FUNCTION + len(caller.opcodes) + len(caller.calls[call.callee]) * len(callee.opcodes)

    def slices(self, moves: Iterable[Move], count: int) -> list[list[Call]]:
        """Up to `count`, none of which takes longer than about a whole link."""
        room = count * sum(_A_FUNCTION + len(function.opcodes) for function in self._ir.values())
        wanted = {move: calls for move in moves if (calls := self.calls_of(move))}
        efforts = {call: self._effort(call) for calls in wanted.values() for call in calls}
        by_caller: dict[str, dict[Call, int]] = defaultdict(dict)
        for move in sorted(wanted, key=lambda move: -move.expected / sum(efforts[call] for call in wanted[move])):
            new = {call: efforts[call] for call in wanted[move] if call not in by_caller.get(call.caller, ())}
            # A caller is also compiled as it is, once.
            effort = sum(own * (1 if call.caller in by_caller else 2) for call, own in new.items())
            if effort <= room:
                room -= effort
                for call, own in new.items():
                    by_caller[call.caller][call] = own
        return _evenly(by_caller.values(), count)

    def gains(self, moves: Iterable[Move], saved: Mapping[Call, int]) -> dict[Move, float]:
        """Of each move whose calls have all been measured."""
        measured = ((move, self.calls_of(move)) for move in moves)
        return {
            move: self._gain(move, calls, saved) for move, calls in measured if calls and all(c in saved for c in calls)
        }

    def _gain(self, move: Move, calls: Sequence[Call], saved: Mapping[Call, int]) -> int:
        """Functions that are folded count once. If some of them stay as they are, the others need a new body."""
        twins = defaultdict(list)
        for call in calls:
            if atom := self._atom(call.caller):
                twins[atom.fold].append((atom.size, saved[call]))
        gain = 0
        for address, ((size, own_gain), *others) in twins.items():
            gain += own_gain - (size if 1 + len(others) < self._folded[address] else 0)
        callee = self._atom(move.callee)
        goes_away = self._ir[move.callee].is_only_called and len(calls) == self._callers[move.callee]
        return gain + (callee.size if callee and goes_away and self._folded[callee.fold] == 1 else 0)


def _evenly(groups: Iterable[Mapping[Call, int]], count: int) -> list[list[Call]]:
    """Each group stays in one slice."""
    slices, efforts = [list[Call]() for _ in range(count)], [0] * count
    for group in sorted(groups, key=lambda group: -sum(group.values())):
        lightest = efforts.index(min(efforts))
        slices[lightest] += group
        efforts[lightest] += sum(group.values())
    return [calls for calls in slices if calls]
