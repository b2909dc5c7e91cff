"""Share out the difference between two versions of a program among the moves that were made together."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeVar

from trimtab.objects.cost import Image
from trimtab.runtime.code_generation import OUTLINED
from trimtab.searches.inlining.moves import Move

_HOPS = 4


class _Change(Protocol):
    @property
    def atoms(self) -> frozenset[str]:
        """Those whose change in size is its doing."""


Cause = TypeVar("Cause", bound=_Change)


def attribute(moves: Sequence[Cause], before: Image, after: Image) -> dict[Cause, float]:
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
    apart, each bears the whole loss, since a false winner costs more than a missed one. Outlined code
    is shared out evenly, as hundreds of moves may touch its callers. What goes away only because several moves each
    took some of its calls is no gain of any, since one may be made without the others.
    """
    saved, causes = _saved_by_atom(before, after), _causes(moves)
    moved = {name: before if name in before.live else after for name in before.live.keys() ^ after.live.keys()}
    for move in moves:  # inlining one call may make another the last, which the linker then inlines too
        if (callee := before.graphs[0].function(move.callee)) and callee.name in moved:
            causes[callee.name].add(move)
    for _ in range(_HOPS):
        for name, image in moved.items():
            for caller in image.referrers.get(name, ()) if causes.get(name) else ():
                causes[caller.name] |= causes[name]
    _explain_the_rest(saved, causes, before, after)
    gains = dict.fromkeys(moves, 0.0)
    for name, culprits in causes.items():
        change = saved.get(name, 0)
        if len(culprits) > 1 and name not in after.live and OUTLINED not in name:
            culprits = {move for move in culprits if name in move.atoms}
        for move in culprits:
            gains[move] += change if change < 0 and OUTLINED not in name else change / len(culprits)
    return gains


def _causes(moves: Sequence[Cause]) -> dict[str, set[Cause]]:
    causes = defaultdict(set)
    for move in moves:
        for name in move.atoms:
            causes[name].add(move)
    return causes


def _explain_the_rest(saved: Mapping[str, float], causes: dict[str, set[Cause]], before: Image, after: Image) -> None:
    unexplained = [name for name, change in saved.items() if change and name not in causes]
    for _ in range(_HOPS):
        found = {name: _suspects(name, causes, before, after) for name in unexplained}
        causes.update((name, suspects) for name, suspects in found.items() if suspects)
        unexplained = [name for name, suspects in found.items() if not suspects]
    # A function parts from its twin, or joins it, when a callee of either one changes.
    left = set(unexplained)
    for twins in (*_folded_together(before), *_folded_together(after)) if left else ():
        if not left.isdisjoint(twins):
            suspects = {move for name in twins if name not in left for move in causes.get(name, ())}
            for name in left.intersection(twins):
                causes[name] |= suspects


def _saved_by_atom(before: Image, after: Image) -> dict[str, float]:
    def is_unchanged(name: str) -> bool:
        then, now = before.live.get(name), after.live.get(name)
        return bool(then and now and (then.size, then.references) == (now.size, now.references))

    saved: dict[str, float] = defaultdict(float)
    for image, sign in ((before, 1), (after, -1)):
        # Folded functions share one body. If some have not changed, they need it anyway, and so they bear it.
        for names in _folded_together(image):
            bearers = list(filter(is_unchanged, names)) or names
            for name in bearers:
                saved[name] += sign * image.cost(image.live[name]) / len(bearers)
    return saved


def _folded_together(image: Image) -> Iterable[list[str]]:
    groups = defaultdict(list)
    for name, atom in image.live.items():
        groups[name if atom.fold is None else atom.fold].append(name)
    return groups.values()


def _suspects(name: str, causes: Mapping[str, set[Cause]], before: Image, after: Image) -> set[Cause]:
    if name in before.live and name in after.live:
        references = before.live[name].references | after.live[name].references
        neighbours = {before.table[symbol].name for symbol in references if symbol in before.table}
    else:
        image = before if name in before.live else after
        neighbours = {atom.name for atom in image.referrers.get(name, ()) if not atom.shared}
    return {move for neighbour in neighbours for move in causes.get(neighbour, ())}
