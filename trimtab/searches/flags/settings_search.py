"""Search a unit's settings, each judged by the whole unit: for all its files, and then for those that each suits."""

import contextlib
import json
import math
from collections import Counter
from collections.abc import Sequence

import pydantic

from trimtab.collect.trial import Detail, Proposal, Trial, cheapest
from trimtab.runtime.advice import EVERY_FILE
from trimtab.runtime.sizes.measure import source_name
from trimtab.searches.flags.groups import GroupQueue
from trimtab.searches.search import TRIALS_A_ROUND, Context, Reserve, Search, Steps
from trimtab.searches.space import Setting

_LEAST_PROMISE = 8
"""In bytes, of a flag for some of the files."""
_TRIALS_BY_FILE = 20
_AUDIT_PASSES = 1.5
_MEMORY = pydantic.TypeAdapter(list[tuple[Setting, int]])
_BATCHES_WITHOUT_FILES = 2
"""In a round. Few of a link's settings change anything, so it should not take long to find that out."""


class SettingsSearch(Search):
    NAME = "flags"
    PATIENCE = 1000  # it ends when all have been tried

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._untried = GroupQueue(self.space.known, self.space.listed, context.seed)
        self._by_file: dict[Setting, int] = {}
        """What each promises."""
        self._tried_by_file: dict[Setting, int] = {}
        with contextlib.suppress(pydantic.ValidationError):
            flags = {setting.text for setting in (*self.space.known, *self.space.listed)}
            self._by_file = {
                one: promise for one, promise in _MEMORY.validate_json(context.memory(self.NAME)) if one.text in flags
            }

    def memory(self) -> bytes:
        """A trial that the next run knows already does not show it the files again."""
        promises = Counter(self._tried_by_file | self._by_file).most_common(_TRIALS_BY_FILE)
        return json.dumps(promises).encode() if promises else b""

    @property
    def has_ideas(self) -> bool:
        return bool(self._untried or self._by_file)

    def round(self, best: Trial, room: float) -> Steps:
        width = self.width
        if self.space.sources and not best.functions:
            best = cheapest(*(yield Proposal([best.advice], Detail.WHOLE)), best)
        for _ in range(math.ceil(TRIALS_A_ROUND / width) if self.space.sources else _BATCHES_WITHOUT_FILES):
            if not self._untried.has_promising:
                self._untried.add([one for one, _ in Counter(self._by_file).most_common(_TRIALS_BY_FILE)])
                self._tried_by_file, self._by_file = self._tried_by_file | self._by_file, {}
            if not (groups := self._untried.take(width)):
                break
            trials = yield Proposal([self.space.flipped(best.advice, *group) for group in groups])
            for (setting, *others), trial in zip(groups, trials, strict=True):
                if setting.is_flag and setting.sources == EVERY_FILE and not others:
                    self._note_files_that_gain(setting, best, trial)
            costs = [math.inf if t.cost < best.cost and not self.space.admits(t.advice) else t.cost for t in trials]
            if (place := self._untried.winner(groups, costs, best.cost)) is not None:
                best = trials[place]
        return best

    def _note_files_that_gain(self, flag: Setting, best: Trial, trial: Trial) -> None:
        gains = Counter[str]()
        for own, sign in ((best, 1), (trial, -1)) if best.functions and trial.functions else ():
            for name, cost in own.functions.items():
                if source := self.space.sources.get(source_name(name)):
                    gains[source] += sign * cost.size
        promise = (+gains).total() - max(best.size - trial.size, 0)
        if promise >= _LEAST_PROMISE and -gains and flag.text not in best.advice.flags_by_source:
            self._by_file[flag._replace(sources=tuple(sorted(+gains)))] = promise

    def reserve(self, best: Trial) -> Reserve:
        trials = _AUDIT_PASSES * (len(self.space.settings_in(best.advice)) + 1)
        return Reserve(trials / self.width if self.space.is_audited else 0)

    def finishing_round(self, best: Trial) -> str | None:
        return "audit" if self.space.is_audited and self.space.settings_in(best.advice) else None

    def finish(self, best: Trial) -> Steps:
        """Leave out each setting in turn. One that earns nothing goes, unless the unit is over a limit without it."""
        while True:
            kept = self.space.settings_in(best.advice)
            trials = yield self._without(best, [[setting] for setting in kept])
            idle = {one: trial for one, trial in zip(kept, trials, strict=True) if trial.cost <= best.cost}
            if not idle:
                shares = (trial.size - best.size if trial.is_measured else None for trial in trials)
                self.shares = {setting.text: share for setting, share in zip(kept, shares, strict=True)}
                return best
            # Two settings that do the same are both idle, but one of them must stay.
            (together,) = (yield self._without(best, [list(idle)])) if len(idle) > 1 else idle.values()
            best = together if together.cost <= best.cost else min(idle.values(), key=lambda trial: trial.cost)

    def _without(self, best: Trial, groups: Sequence[Sequence[Setting]]) -> Proposal:
        kept = set(self.space.settings_in(best.advice))
        return Proposal([self.space.with_settings(best.advice, kept.difference(group)) for group in groups])
