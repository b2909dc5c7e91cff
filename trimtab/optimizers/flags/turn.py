"""Search for flags, going on from where the last search of the same kind stopped."""

import contextlib
from collections.abc import Sequence
from typing import Any

from trimtab.execution.budget import Budget
from trimtab.optimizers.flags.candidates import Candidates
from trimtab.optimizers.flags.searches import SearchOptions, drive, start_search
from trimtab.optimizers.flags.space import Flags, Outcome, Point, Space, rank
from trimtab.optimizers.flags.trials import OutOfTime
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Played, Turn
from trimtab.optimizers.services import Services
from trimtab.runtime.errors import Damaged, UserError
from trimtab.runtime.files import digest, read_json, write_json
from trimtab.settings.choices import FlagObjective, SearchName

NAME = "flags"
_ROUNDS = 20
_SEARCH_SHARE = 0.7
"""Of the budget. The rest is for reducing the winner and checking it."""
_TRIALS_A_FLAG, _MOST_FLAGS = 3, 40
"""What it takes to reduce the winner, which also measures each flag's share. More flags than this go by halves."""


class FlagsTurn(Turn):
    def __init__(
        self,
        space: Space,
        candidates: Candidates,
        services: Services,
        options: SearchOptions,
        starts: Sequence[Flags],
        budget: Budget,
    ) -> None:
        """`starts` are sets of flags that have won before."""
        self.space, self.candidates, self._options, self._progress = space, candidates, options, services.progress
        self._state_file, self._log = (services.folder / NAME / name for name in ("search.json", "log.csv"))
        self.reference = self._measure_start(budget)
        # A search is a function of its seed and its outcomes, so it is resumed by running it again on the journal.
        self._state = self._resume(digest(candidates.measured, repr(options)), starts)
        search = start_search(space, options, [tuple(flags) for flags in self._state["earlier"]])
        self._batches = drive(search, self._measure_points, self._state["target"])
        self._budget, self._search_budget, self._collector = budget, budget.share(_SEARCH_SHARE), services.collector
        self._batch_name: str | None = None
        self.seen: dict[Point, Outcome] = {space.point(space.start): self.reference}
        self._best = space.point(space.start), self.reference
        self.count, self._is_over = 0, False
        self._log.write_text("")

    def _measure_start(self, budget: Budget) -> Outcome:
        trials, start = self.candidates.trials, self.space.start
        for _ in range(2):
            trials.journal.forget_failure(start)
            if not (outcome := self.candidates.measure(start, budget)).failed and budget.left > 0:
                return outcome
        if budget.left <= 0 or not trials.fault:
            raise budget.too_short("compiling the starting point")
        raise UserError(f"The build does not compile with {' '.join(start) or 'no more flags'}. {trials.fault}.")

    def _resume(self, recipe: str, starts: Sequence[Flags]) -> dict[str, Any]:
        """A search that was cut short goes on to its count. One that reached it gets as many again."""
        known, count = dict[str, Any](), self._options.candidates
        with contextlib.suppress(Damaged):  # the journal still holds all that was measured
            known = read_json(self._state_file) if self._state_file.exists() else {}
        if known.get("recipe") != recipe:
            earlier = [flags for flags in (*starts[:1], known.get("best"), *starts[1:]) if flags]
            return {"recipe": recipe, "earlier": earlier, "target": count}
        return {**known, "target": known["target"] + count * (known["count"] >= known["target"])}

    def _measure_points(self, points: list[Point]) -> list[Outcome]:
        name, self._batch_name = self._batch_name, None
        skipping, flags = self._options.search is SearchName.AUTO, list(map(self.space.flags, points))
        return self.candidates.trials.measure(flags, self._budget_for_the_search(), skipping=skipping, name=name)

    def _budget_for_the_search(self) -> Budget:
        """The time that is kept back grows with the winner's flags."""
        flags = min(len(self.space.flags(self._best[0])), _MOST_FLAGS)
        one_trial = self._collector.wall_seconds([unit.name for unit in self.candidates.units])
        return min(self._search_budget, self._budget.less(_TRIALS_A_FLAG * flags * one_trial), key=lambda one: one.ends)

    def ranking(self) -> list[tuple[Flags, Outcome]]:
        """What compiled, best first."""
        working = sorted((pair for pair in self.seen.items() if not pair[1].failed), key=lambda pair: rank(*pair))
        return [(self.space.flags(point), outcome) for point, outcome in working]

    def next_round(self, program: Program) -> str | None:
        return None if self._is_over else NAME

    def play(self, kind: str, number: int, program: Program) -> Played:
        target = self._state["target"]
        self._batch_name, ends = f"flag round {number}", min(self.count + max(target / _ROUNDS, 20), target)
        try:
            while self.count < ends:
                self._record(next(self._batches))
        except OutOfTime:
            self._progress.note(f"The budget ran out after {self.count} of {target} candidates. Run again to go on.")
        self._is_over = self.count < ends or self.count == target
        if self._options.objective is not FlagObjective.SIZE:
            return Played(program)
        return Played(program, max(self.candidates.size_as_it_is - int(self._best[1].size), 0))

    def _record(self, batch: Sequence[tuple[Point, Outcome]]) -> None:
        with self._log.open("a") as log:
            for point, outcome in batch:
                self.seen[point], self.count = outcome, self.count + 1
                self._best = min(self._best, (point, outcome), key=lambda pair: rank(*pair))
                scale = self.reference.size / max(outcome.size, 1)
                print(f"{scale:.4f}", outcome.size, self._state["target"] - self.count, *point, sep=",", file=log)
        point, outcome = self._best
        best = {"best": self.space.flags(point), "size": outcome.size, "count": self.count}
        write_json(self._state_file, self._state | best)
