"""What the measured moves of each callee have saved. Its other calls are likely to do much the same."""

import zlib
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from trimtab.searches.inlining.moves import Move

_LARGEST_LOSS = 200


class CalleeRecord(NamedTuple):
    """Of the moves that gave one callee one answer."""

    moves_measured: int = 0
    saved_a_copy: float = 0.0
    """On average."""
    most_saved: float = 0.0


def _key(callee: str, action: int) -> int:
    return 2 * zlib.crc32(callee.encode(errors="replace")) + action


class History:
    def __init__(self, rows: Iterable[Iterable[float]] = ()) -> None:
        self._records = {int(key): CalleeRecord(int(count), mean, most) for key, count, mean, most in rows}

    def of(self, move: Move) -> CalleeRecord:
        return self._records.get(_key(move.callee, move.action), CalleeRecord())

    def against(self, move: Move) -> CalleeRecord:
        """Of the other answer. If that has gained, the move may only undo it."""
        return self._records.get(_key(move.callee, 1 - move.action), CalleeRecord())

    def add(self, gains: Mapping[Move, float]) -> None:
        for move, gain in gains.items():
            if not move.parts:
                count, mean, most = self.of(move)
                mean += (max(gain / move.copies, -_LARGEST_LOSS) - mean) / (count + 1)
                self._records[_key(move.callee, move.action)] = CalleeRecord(
                    count + 1, mean, max(most, gain) if count else gain
                )

    def rows(self) -> list[tuple[float, ...]]:
        return [(key, *record) for key, record in self._records.items()]
