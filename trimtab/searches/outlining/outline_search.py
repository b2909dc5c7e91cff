"""Outline what the other searches have left. They go without it, since it mixes the bytes of functions."""

import dataclasses

from trimtab.collect.trial import Proposal, Trial, cheapest
from trimtab.runtime.advice import Advice
from trimtab.runtime.safeguards.changes import OUTLINING
from trimtab.searches.search import Reserve, Search, Steps
from trimtab.searches.space import Setting

_MORE_REPEATS = ("-flto-partition=one", "-fno-schedule-insns2", "-fno-schedule-insns")
"""With these, GCC writes more code that repeats in one file."""
_TRIALS_TO_FINISH = 2.0
"""One with the outliner takes longer than the others."""


class OutlineSearch(Search):
    NAME = OUTLINING
    GAINS_BY_ITS_FINISH = True

    @property
    def has_ideas(self) -> bool:
        return False

    def round(self, best: Trial, room: float) -> Steps:
        return self.finish(best)

    def reserve(self, best: Trial) -> Reserve:
        return Reserve(_TRIALS_TO_FINISH if self.space.can_be_outlined else 0)

    def finishing_round(self, best: Trial) -> str | None:
        return "link" if self.space.can_be_outlined else None

    def finish(self, best: Trial) -> Steps:
        outlined = dataclasses.replace(best.advice, outlines=True)
        offered = (one for one in (*self.space.known, *self.space.listed) if one.text in _MORE_REPEATS)
        lacking = [setting for setting in offered if setting not in self.space.settings_in(outlined)]
        choices = [outlined, *([self._with(outlined, lacking)] if lacking else [])]
        return cheapest(best, *(yield Proposal(list(filter(self.space.admits, choices)))))

    def _with(self, advice: Advice, settings: list[Setting]) -> Advice:
        """Its tweaks stay."""
        return dataclasses.replace(advice, flags_by_source=self.space.flipped(advice, *settings).flags_by_source)
