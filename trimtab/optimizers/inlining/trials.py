"""Measure many moves in one compile of the program, by keeping them in unrelated functions."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from trimtab.execution.compiled import Compiled
from trimtab.objects.cost import Image
from trimtab.optimizers.call_sites import decisions_by_site
from trimtab.optimizers.inlining.moves import Move

_POOR_RATE = 0.15
"""A module is left out of a trial if it promises less than this share of the mean bytes a second."""
_HOPS = 4


class Trial:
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


def pack(moves: Sequence[Move], count: int, seconds: Mapping[str, float]) -> list[Trial]:
    """Fill up to `count` trials, first with the moves that promise most for the room that they take."""
    trials = [Trial() for _ in range(count)]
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


def attribute(moves: Sequence[Move], before: Image, after: Image) -> dict[Move, float]:
    """The bytes that each move saved.

    An atom that changed outside any move's reach, such as a callee that is no longer needed, is put down to
    the moves behind its changed neighbours.
    """
    saved, causes = _saved_by_atom(before, after), _causes(moves)
    _explain_the_rest(saved, causes, before, after)
    gains = dict.fromkeys(moves, 0.0)
    for name, culprits in causes.items():
        for move in culprits:
            gains[move] += saved.get(name, 0) / len(culprits)
    return gains


def attribute_in_link(moves: Sequence[Move], before: Image, after: Image) -> dict[Move, float]:
    """Likewise inside an LTO link, where a function that a move has changed often vanishes into its callers.

    What those callers grow by is that move's doing, even if another changes them too. Where the two cannot be told
    apart, each bears the whole loss, since a false winner costs more than a missed one.
    """
    saved, causes = _saved_by_atom(before, after), _causes(moves)
    moved = {name: before if name in before.live else after for name in before.live.keys() ^ after.live.keys()}
    for _ in range(_HOPS):
        for name, image in moved.items():
            for caller in image.referrers.get(name, ()) if causes.get(name) else ():
                causes[caller.name] |= causes[name]
    _explain_the_rest(saved, causes, before, after)
    gains = dict.fromkeys(moves, 0.0)
    for name, culprits in causes.items():
        change = saved.get(name, 0)
        for move in culprits:
            gains[move] += min(change, change / len(culprits))
    return gains


def _causes(moves: Sequence[Move]) -> dict[str, set[Move]]:
    causes = defaultdict(set)
    for move in moves:
        for name in move.atoms:
            causes[name].add(move)
    return causes


def _explain_the_rest(saved: Mapping[str, float], causes: dict[str, set[Move]], before: Image, after: Image) -> None:
    unexplained = [name for name, change in saved.items() if change and name not in causes]
    for _ in range(_HOPS):
        found = {name: _suspects(name, causes, before, after) for name in unexplained}
        causes.update((name, suspects) for name, suspects in found.items() if suspects)
        unexplained = [name for name, suspects in found.items() if not suspects]


def _saved_by_atom(before: Image, after: Image) -> dict[str, float]:
    def is_unchanged(name: str) -> bool:
        then, now = before.live.get(name), after.live.get(name)
        return bool(then and now and (then.size, then.references) == (now.size, now.references))

    saved: dict[str, float] = defaultdict(float)
    for image, sign in ((before, 1), (after, -1)):
        copies = defaultdict(list)
        for name, atom in image.live.items():
            copies[name if atom.fold is None else atom.fold].append(name)
        # Folded functions share one body, which costs nothing while one that has not changed needs it anyway.
        for names in copies.values():
            if not any(map(is_unchanged, names)):
                for name in names:
                    saved[name] += sign * image.cost(image.live[name]) / len(names)
    return saved


def _suspects(name: str, causes: Mapping[str, set[Move]], before: Image, after: Image) -> set[Move]:
    if name in before.live and name in after.live:
        references = before.live[name].references | after.live[name].references
        neighbours = {before.table[symbol].name for symbol in references if symbol in before.table}
    else:
        image = before if name in before.live else after
        neighbours = {atom.name for atom in image.referrers.get(name, ()) if not atom.shared}
    return {move for neighbour in neighbours for move in causes.get(neighbour, ())}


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
