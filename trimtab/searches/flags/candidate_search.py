"""The search of `trimtab flags`: a given number of whole sets of flags, of which the best is cut down and built.

A walk is a function of its seed and its outcomes, so it is resumed by running it again on what was measured before.
"""

import contextlib
from collections import defaultdict
from collections.abc import Sequence

import pydantic

from trimtab.collect.flag_journal import Flags, Outcome
from trimtab.collect.trial import Detail, Proposal, Trial
from trimtab.runtime.advice import EVERY_FILE, Advice
from trimtab.runtime.commands.command import is_level
from trimtab.runtime.files import digest
from trimtab.searches.flags.by_unit import own_flags
from trimtab.searches.flags.reduce import outcome_of, reduce
from trimtab.searches.flags.searches import SearchOptions, start_search
from trimtab.searches.flags.space import FlagSpace, Point, rank
from trimtab.searches.search import Context, Play, Reserve, Search, Steps
from trimtab.settings.choices import FlagObjective, SearchName

_ROUNDS, _FEWEST_A_ROUND = 20, 20
_CLOSING_SHARE = 0.3
"""Of the trials that there is room for. It is for reducing the winner and checking it."""
_TRIALS_A_FLAG, _MOST_FLAGS = 3, 40
"""What it takes to reduce the winner, which also measures each flag's share. More flags than this go by halves."""
_TRIALS_TO_BUILD = 4


class _Memory(pydantic.BaseModel):
    recipe: str = ""
    earlier: list[Flags] = []
    target: int = 0
    count: int = 0
    best: Flags = ()
    size: float = 0


class CandidateSearch(Search):
    NAME = "flags"
    GAINS_BY_ITS_FINISH = True

    def __init__(
        self,
        context: Context,
        space: FlagSpace,
        options: SearchOptions,
        reference: Outcome,
        measured: str,
        starts: Sequence[Flags],
        parts: Sequence[str],
    ) -> None:
        """`reference` is the outcome of the space's start, and `measured` stands for all that outcomes depend on.

        `starts` are sets of flags that have won before. `parts` are in the order of an outcome's sizes.
        """
        super().__init__(context)
        self.flag_space, self._options, self.reference, self._parts = space, options, reference, parts
        self._memory = self._resume(digest(measured, repr(options)), starts)
        self._walk = start_search(space, options, self._memory.earlier)
        self._next, self._first_room, self._size_before = next(self._walk), 0.0, 0
        self.seen: dict[Point, Outcome] = {space.point(space.start): reference}
        self.top = space.point(space.start), reference
        self.winner: Flags = ()
        self.log: list[str] = []
        """A line for each candidate."""

    def _resume(self, recipe: str, starts: Sequence[Flags]) -> _Memory:
        """A search that was cut short goes on to its count. One that reached it gets as many again."""
        known, count = _Memory(), self._options.candidates
        with contextlib.suppress(pydantic.ValidationError):  # the journal still holds all that was measured
            known = _Memory.model_validate_json(self.context.memory(self.NAME))
        if known.recipe != recipe:
            return _Memory(
                recipe=recipe, earlier=list(filter(None, (*starts[:1], known.best, *starts[1:]))), target=count
            )
        return known.model_copy(update={"target": known.target + count * (known.count >= known.target)})

    def memory(self) -> bytes:
        point, outcome = self.top
        now = {"best": self.flag_space.flags(point), "size": outcome.size, "count": len(self.log)}
        return self._memory.model_copy(update=now).model_dump_json().encode() if self.log else b""

    @property
    def has_ideas(self) -> bool:
        return bool(self._next) and len(self.log) < self._memory.target

    @property
    def saved_on_top(self) -> int:
        return max(self._size_before - int(self.top[1].size), 0) if self._options.objective is FlagObjective.SIZE else 0

    def plays(self, room: float) -> list[Play]:
        return [Play(self.NAME, self.NAME, self.round, self._memory.target)] if room > 0 else []

    def reserve(self, best: Trial) -> Reserve:
        flags = min(len(self.flag_space.flags(self.top[0])), _MOST_FLAGS)
        return Reserve(max(_TRIALS_A_FLAG * flags, _CLOSING_SHARE * self._first_room) + _TRIALS_TO_BUILD)

    def round(self, best: Trial, room: float) -> Steps:
        target, self._first_room, self._size_before = self._memory.target, self._first_room or room, best.size
        detail = Detail.ESTIMATED_OUTCOME if self._options.search is SearchName.AUTO else Detail.OUTCOME
        ends = len(self.log) + min(max(target / _ROUNDS, _FEWEST_A_ROUND), room * self.width / 2)
        while self.has_ideas and len(self.log) < ends:
            points = self._next[: target - len(self.log)]
            trials = yield Proposal([Advice(self.flag_space.flags(point)) for point in points], detail)
            outcomes = [trial.outcome for trial in trials if trial.outcome]
            for point, outcome in zip(points, outcomes, strict=False):
                self._record(point, outcome)
            self._next = self._walk.send(outcomes) if len(outcomes) == len(self._next) else []
        return best

    def _record(self, point: Point, outcome: Outcome) -> None:
        self.seen[point], self.top = outcome, min(self.top, (point, outcome), key=lambda pair: rank(*pair))
        scale, left = self.reference.size / max(outcome.size, 1), self._memory.target - len(self.log) - 1
        self.log.append(",".join(map(str, (f"{scale:.4f}", outcome.size, left, *point))))

    def finishing_round(self, best: Trial) -> str:
        return "follow"

    def finish(self, best: Trial) -> Steps:
        """All parts get the winner, even those that it makes larger, unless they are to have flags of their own."""
        if (count := len(self.log)) < (target := self._memory.target):
            self.facts.notes.append(f"The budget ran out after {count} of {target} candidates. Run again to go on.")
        winner, self._size_before = (yield from reduce(self.flag_space.flags(self.top[0]))), 0
        self.winner = winner
        for _ in range(2):
            (trial,) = yield Proposal([Advice(flags_by_source=dict.fromkeys(winner, EVERY_FILE))], Detail.WHOLE)
            if trial.is_measured and not trial.missing:
                built = Trial.of(best.parts.with_compiles(trial.made))
                return (yield from self._with_own_flags(built, winner)) if self._options.by_unit else built
        self.facts.notes.append("The best flags could not be built from the sources in the time left.")
        return best

    def _with_own_flags(self, built: Trial, winner: Flags) -> Steps:
        measured = {self.flag_space.flags(point): outcome for point, outcome in self.seen.items()}
        for left_out in ("", *(flag for flag in winner if not is_level(flag))):
            flags = tuple(flag for flag in winner if flag != left_out)
            measured[flags] = yield from outcome_of(flags)
        having = defaultdict[str, tuple[str, ...]](tuple)
        for name, flags in zip(self._parts, own_flags(self.flag_space, winner, measured), strict=False):
            for flag in flags:
                having[flag] += (name,)
        (trial,) = yield Proposal([Advice(flags_by_source=having)], Detail.WHOLE, base=built)
        return trial if trial.cost < built.cost else built
