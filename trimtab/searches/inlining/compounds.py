"""Compound moves: neighbouring moves that each lose alone and may win together.

In a chain, one move changes a function and the other changes whether that function is inlined. Siblings
are in the same caller, which may need no stack frame once its last call is gone.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from trimtab.searches.inlining.moves import Kind, Move

_NEIGHBOURS = 4
"""Drawn for each move in a round, so that the work grows with the moves and not with their square."""
_MOST_SIBLINGS = 5
_MOST_MOVES = 5000


def compound_moves(moves: Sequence[Move], measured: Callable[[Move], int | None], seed: int) -> list[Move]:
    """`measured` gives what a move has gained alone, if it has been tried."""
    gains = {move: gain for move in moves if (gain := measured(move)) is not None}
    found: dict[int, Move] = {}
    for kind, parts in _groups(list(gains), random.Random(seed)):
        sites = [{decision.site for decision in part.decisions} for part in parts]
        if sum(map(len, sites)) == len(set().union(*sites)):
            move = _join(kind, parts, sum(gains[part] for part in parts))
            found[move.identity] = move
    return list(found.values())


def _groups(moves: list[Move], chance: random.Random) -> Iterator[tuple[Kind, Sequence[Move]]]:
    within = defaultdict(list)
    for move in moves:
        for caller in {decision.caller for decision in move.decisions}:
            within[caller].append(move)
    for move in chance.sample(moves, min(len(moves), _MOST_MOVES)):
        inner, beside = within.get(move.callee, []), within[move.decisions[0].caller]
        for other in chance.sample(inner, min(len(inner), _NEIGHBOURS)):
            yield "chain", (move, other)
        for other in chance.sample(beside, min(len(beside), _NEIGHBOURS // 2)):
            yield "siblings", (move, other)
    for own in within.values():
        for action in (0, 1):
            alike = [move for move in own if move.kind == "caller" and move.action == action]
            if 2 < len(alike) <= _MOST_SIBLINGS:
                yield "siblings", alike


def _join(kind: Kind, parts: Sequence[Move], gain: float) -> Move:
    return Move(
        kind,
        parts[0].action,
        parts[0].callee,
        decisions=[decision for part in parts for decision in part.decisions],
        functions=frozenset(part.callee for part in parts[1:]).union(*(part.functions for part in parts)),
        atoms=frozenset[str]().union(*(part.atoms for part in parts)),
        decisive=any(part.decisive for part in parts),
        estimate=gain,
        identity=hash(frozenset(part.identity for part in parts)),
        context=hash(frozenset(part.context for part in parts)),
        parts=tuple(parts),
    )
