"""What the search has tried and learned, kept from one night to the next."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from trimtab.files import write_atomically
from trimtab.search.moves import Move
from trimtab.search.odds import Odds

_MOST_REMEMBERED = 2_000_000


class Memory:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.odds = Odds()
        self._tried: dict[int, int] = {}
        if path.exists():
            with np.load(path, allow_pickle=False) as stored:
                self.odds.gram, self.odds.moments = stored["gram"], stored["moments"]
                self._tried = dict(stored["tried"].tolist())

    def worth_trying(self, moves: Sequence[Move]) -> list[Move]:
        """The moves not yet tried on the code as it now stands, each with its expected gain filled in."""
        fresh = [move for move in moves if self._tried.get(move.identity) != move.context]
        for move in fresh:
            move.retry = move.identity in self._tried
        for move, gain in zip(fresh, self.odds.expect(fresh).tolist() if fresh else (), strict=True):
            move.expected = gain
        return fresh

    def mark(self, moves: Iterable[Move]) -> None:
        self._tried.update((move.identity, move.context) for move in moves)

    def save(self) -> None:
        tried = np.array(list(self._tried.items())[-_MOST_REMEMBERED:], np.int64).reshape(-1, 2)
        buffer = io.BytesIO()
        np.savez(buffer, gram=self.odds.gram, moments=self.odds.moments, tried=tried)
        write_atomically(self._path, buffer.getvalue())
