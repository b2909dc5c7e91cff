"""What the search has tried and learned, kept from one night to the next."""

import contextlib
import io
import zipfile
from collections.abc import Mapping, Sequence

import numpy as np

from trimtab.searches.inlining.compounds import compound_moves
from trimtab.searches.inlining.history import History
from trimtab.searches.inlining.moves import Move
from trimtab.searches.inlining.odds import RETRY_SHARE, Odds

_MOST_REMEMBERED = 500_000
_THIN = 0.6


class Memory:
    def __init__(self, stored_bytes: bytes = b"") -> None:
        self.odds, self.history = Odds(), History()
        self._tried: dict[int, tuple[int, int]] = {}
        """The context and the gain, by a move's identity."""
        # A file that is missing or damaged costs only the time to try its moves again.
        with (
            contextlib.suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile),
            np.load(io.BytesIO(stored_bytes), allow_pickle=False) as stored,
        ):
            self.odds.gram, self.odds.moments = stored["gram"], stored["moments"]
            self._tried = {identity: (context, gain) for identity, context, gain in stored["tried"].tolist()}
            self.history = History(stored["history"].tolist())

    def measured(self, move: Move) -> int | None:
        """What the move gained, if it has been tried on the code as it now stands."""
        context, gain = self._tried.get(move.identity, (None, None))
        return gain if context == move.context else None

    def worth_trying(self, moves: Sequence[Move]) -> list[Move]:
        """The moves that have not been measured, each with its expected gain filled in."""
        fresh = [move for move in moves if self.measured(move) is None]
        for move in fresh:
            move.retry = move.identity in self._tried
            if move.promise is not None:
                move.expected = move.promise * (RETRY_SHARE if move.retry else 1)
        others = [move for move in fresh if move.promise is None]
        for move, gain in zip(others, self.odds.expect(others).tolist() if others else (), strict=True):
            move.expected = gain
        return fresh

    def open_moves(self, simple: Sequence[Move], seed: int) -> list[Move]:
        """Compound moves join in once the simple ones thin out."""
        moves = self.worth_trying(simple)
        is_thin = len(moves) < _THIN * len(simple)
        return moves + (self.worth_trying(compound_moves(simple, self.measured, seed)) if is_thin else [])

    def learn(self, gains: Mapping[Move, float]) -> None:
        """A winner stays open until it has been made."""
        self.odds.learn({move: gain for move, gain in gains.items() if move.promise is None})
        self.history.add(gains)
        self.mark({move: gain for move, gain in gains.items() if gain <= 0})

    def mark(self, gains: Mapping[Move, float]) -> None:
        self._tried.update((move.identity, (move.context, round(gain))) for move, gain in gains.items())

    def to_bytes(self) -> bytes:
        rows = [(identity, *outcome) for identity, outcome in self._tried.items()][-_MOST_REMEMBERED:]
        buffer = io.BytesIO()
        tried, history = np.array(rows, np.int64).reshape(-1, 3), np.array(self.history.rows()[-_MOST_REMEMBERED:])
        np.savez(buffer, gram=self.odds.gram, moments=self.odds.moments, tried=tried, history=history)
        return buffer.getvalue()
