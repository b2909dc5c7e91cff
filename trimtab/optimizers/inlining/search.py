"""One round of decision search: measure many moves against the best trajectories, then make the winners."""

import bisect
import math
import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trimtab.build.units import Unit
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.requests import Compile, Measure
from trimtab.optimizers.inlining.attribution import attribute
from trimtab.optimizers.inlining.compounds import compound_moves
from trimtab.optimizers.inlining.memory import Memory
from trimtab.optimizers.inlining.moves import Move, list_moves
from trimtab.optimizers.inlining.trials import Trial, pack, settle, winners
from trimtab.optimizers.program import Program
from trimtab.optimizers.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Greedy
from trimtab.runtime.inference.policy import Policy

_CLOSING_PASSES = 1.4
"""What making the winners costs, in trials: that compile is traced."""
_SLACK = 1.1
_THIN = 0.6
"""Compound moves join in once less than this share of the simple ones is left to try."""
_FEWEST_TRIALS, _MOST_TRIALS = 3, 12
_FEWEST_UNITS = 50
_MOST_COMPILES = 10_000
"""In one round, since its results are in memory together."""


def _affordable_trials(names: Sequence[str], collector: Collector, seconds: float) -> int:
    one_pass = collector.wall_seconds(names) * _SLACK
    return math.floor(min((seconds - 1) / one_pass - _CLOSING_PASSES, _MOST_TRIALS))


def affordable_units(
    names: list[str], collector: Collector, seconds: float, chance: random.Random, *, is_first: bool
) -> list[str]:
    """All of them if there is time for a trial. Otherwise a random part: a large one, or any for a first round."""
    if _affordable_trials(names, collector, seconds) >= 1:
        return names
    one_pass = (seconds - 1) / (_SLACK * (_CLOSING_PASSES + _FEWEST_TRIALS))
    quick = [name for name in names if collector.wall_seconds([name]) <= one_pass]
    chance.shuffle(quick)
    count = bisect.bisect(range(len(quick)), one_pass, key=lambda last: collector.wall_seconds(quick[: last + 1]))
    drawn = set(quick[:count]) if count >= _FEWEST_UNITS or is_first else set()
    return [name for name in names if name in drawn]


class Found(NamedTuple):
    program: Program
    gains: Mapping[Move, float]
    had_moves: bool


class DecisionSearch:
    def __init__(self, units: Mapping[str, Unit], services: Services, seed: int, budget: Budget) -> None:
        self._units, self._collector, self._board = units, services.collector, services.board
        self._seed, self._budget, self._rounds = seed, budget, 0
        self._memory = Memory(services.folder / "search.npz")
        self._guarded = {name for unit in units.values() if unit.guarantees for name in unit.guarantees.functions}

    def round(self, number: int, program: Program, names: Sequence[str], *, ranking: Policy, fallback: Policy) -> Found:
        """`ranking` helps to choose the moves, and `fallback` answers the questions that they bring up."""
        memory, collector = self._memory, self._collector
        simple = [move for move in list_moves(program, names, ranking) if self._is_safe(move)]
        moves = memory.worth_trying(simple)
        if len(moves) < _THIN * len(simple):
            moves += memory.worth_trying(compound_moves(simple, memory, self._seed + number))
        # Winners thin out, so later rounds measure more moves for each compile that makes them.
        wanted = min(_FEWEST_TRIALS + self._rounds // 2, _MOST_COMPILES // len(names))
        count = min(wanted, _affordable_trials(names, collector, self._budget.left))
        trials = pack(moves, max(count, 1), collector.seconds)
        gains = self._measure(
            number, program, trials, fallback, reserve=_CLOSING_PASSES * collector.wall_seconds(names)
        )
        memory.odds.learn(gains)

        made = winners(gains)
        requests = [Compile(unit, advice) for unit, advice in self._advice(program, made, fallback)]
        batch = collector.collect(f"keep round {number}", requests, self._budget)
        # A winner that gave way to another, or that the budget cut, stays untried and comes up again.
        memory.mark({move: gain for move, gain in gains.items() if gain <= 0})
        memory.mark({move: 0 for move in made if move.modules.isdisjoint(batch.cut)})
        memory.save()
        self._rounds += 1
        self._board.write(number, {"search": {"open": len(moves), "measured": len(gains), "made": len(made)}})
        return Found(program.improved_by(batch.by_unit()), gains, bool(trials))

    def _is_safe(self, move: Move) -> bool:
        """One move that breaks a safeguard would spoil its unit's whole trial."""
        return move.callee not in self._guarded and self._guarded.isdisjoint(move.functions)

    def _advice(self, program: Program, moves: Sequence[Move], fallback: Policy) -> list[tuple[Unit, Advice]]:
        advisor = Greedy(fallback)
        return [
            (self._units[name], Advice(program[name].flags, advisor, sites))
            for name, sites in settle(moves, program.compiles).items()
            if name not in self._collector.set_aside
        ]

    def _measure(
        self, number: int, program: Program, trials: Sequence[Trial], fallback: Policy, reserve: float
    ) -> dict[Move, float]:
        requests = [[Measure(*pair) for pair in self._advice(program, trial.moves, fallback)] for trial in trials]
        everything = [request for own in requests for request in own]
        sizes = self._collector.collect(f"search round {number}", everything, self._budget.less(reserve)).answers
        gains: dict[Move, float] = {}
        for trial, own in zip(trials, requests, strict=True):
            done = {request.unit.name: sizes[request] for request in own if request in sizes}
            graphs = {name: size.graph for name, size in done.items() if not size.breach}
            for move, gain in attribute(trial.moves, program.image, program.image_with(graphs)).items():
                if move.modules <= done.keys():
                    gains[move] = gain if move.modules <= graphs.keys() else 0
        return gains
