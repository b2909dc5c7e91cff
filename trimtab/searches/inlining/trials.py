"""Measure many moves in one compile of the program, by keeping them in unrelated functions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from trimtab.collect.call_sites import decisions_by_site
from trimtab.collect.compiled import Compiled
from trimtab.searches.inlining.moves import Move

_POOR_RATE = 0.15
"""A module is left out of a trial if it promises less than this share of the mean bytes a second."""


class MoveSet:
    """Moves that neither change the same function nor inline one that another changes."""

    def __init__(self) -> None:
        self.moves: list[Move] = []
        self._changed: set[str] = set()
        self._inlined: set[str] = set()

    def admit(self, move: Move) -> bool:
        changes = move.functions | {move.callee} if move.decisive else move.functions
        if move.callee in self._changed or not (
            changes.isdisjoint(self._changed) and changes.isdisjoint(self._inlined)
        ):
            return False
        self.moves.append(move)
        self._changed |= changes
        self._inlined.add(move.callee)
        return True

    @property
    def modules(self) -> set[str]:
        return {name for move in self.moves for name in move.modules}

    def drop_poor_modules(self, seconds: Mapping[str, float]) -> None:
        promise: dict[str, float] = defaultdict(float)
        for move in self.moves:
            for name in (modules := move.modules):
                promise[name] += move.expected / len(modules)
        mean = sum(promise.values()) / sum(seconds[name] for name in promise)
        poor = {name for name, gain in promise.items() if gain < _POOR_RATE * mean * seconds[name]}
        self.moves = [move for move in self.moves if poor.isdisjoint(move.modules)]


def pack(moves: Sequence[Move], count: int, seconds: Mapping[str, float]) -> list[MoveSet]:
    """Fill up to `count` trials, first with the moves that promise most for the room that they take."""
    trials = [MoveSet() for _ in range(count)]
    for move in sorted(moves, key=lambda move: -move.expected / (2 + len(move.atoms))):
        for trial in trials:
            if trial.admit(move):
                break
    for trial in trials:
        if trial.moves:
            trial.drop_poor_modules(seconds)
    return [trial for trial in trials if trial.moves]


def settle(moves: Iterable[Move], chosen: Mapping[str, Compiled]) -> dict[str, dict[int, int]]:
    """For each module that the moves touch, the actions of its best trajectory with the moves made."""
    everywhere: dict[int, int] = {}
    own: dict[str, dict[int, int]] = defaultdict(dict)
    for move in (part for whole in moves for part in whole.parts or (whole,)):
        for decision in move.decisions:
            own[decision.module][decision.site] = move.action
            if not decision.default:
                # Copies of the caller that the link drops today follow suit, as one may be kept tomorrow.
                everywhere[decision.site] = move.action
            if decision.target is not None and (not move.action or move.kind == "callee"):
                # The call can come up anew, wherever a function that makes it is inlined.
                own[decision.module][decision.target] = move.action
    return {name: decisions_by_site(chosen[name], everywhere) | flips for name, flips in own.items()}


def winners(gains: Mapping[Move, float]) -> list[Move]:
    """The moves that gained, best first, less those that a better one would undo or repeat."""
    taken: list[Move] = []
    sites: set[int] = set()
    directions: dict[str, int] = {}
    removed: set[str] = set()
    changed: set[str] = set()
    for move in sorted((move for move, gain in gains.items() if gain > 0), key=lambda move: -gains[move]):
        own = {decision.site for decision in move.decisions}
        clashes = move.callee in removed or directions.get(move.callee, move.action) != move.action
        stale = not move.decisive and move.callee in changed
        if clashes or stale or not own.isdisjoint(sites):
            continue
        taken.append(move)
        sites |= own
        changed |= move.functions
        directions[move.callee] = move.action
        if move.decisive:
            removed.add(move.callee)
    return taken
