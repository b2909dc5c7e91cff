"""The trials of an LTO link. Those of functions and of slices start from the bitcode after inlining."""

import dataclasses
from pathlib import Path

from trimtab.build.link_units import InlinedLink, LinkUnit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.link_requests import MeasureLink, MeasureLinkFunctions, MeasureSlice
from trimtab.collect.trial import LINK, Detail, Proposal, State, Trial
from trimtab.collect.unit_trials import UnitTrials, label_of
from trimtab.runtime.advice import Advice
from trimtab.runtime.files import digest, write_atomically


def _as_a_whole(advice: Advice) -> Advice:
    """No policy travels with a link's advice, so the linker's own default answers about all other calls."""
    return dataclasses.replace(advice, sites=advice.by_part[LINK].sites, by_part={}) if advice.by_part else advice


class LinkTrials(UnitTrials):
    def __init__(self, link: LinkUnit, collector: Collector, scratch: Path) -> None:
        super().__init__(link.name, link.identity, collector)
        self._link, self._scratch = link, scratch
        self._inlined: dict[str, InlinedLink] = {}
        """The latest, by the label of the advice that it was inlined with."""

    def _measure(self, proposal: Proposal, budget: Budget) -> list[Trial]:
        advice, detail = list(map(_as_a_whole, proposal.advice)), proposal.detail
        if detail not in (Detail.SLICE, Detail.FUNCTIONS, Detail.OUTLINED_FUNCTIONS):
            return self._collect([MeasureLink(self._link, one, detail) for one in advice], detail, budget)
        shared = Advice(sites=advice[0].sites, generation=advice[0].generation.for_all_functions())
        inlined = self._inline(shared, proposal.base, budget)
        if isinstance(inlined, Trial):
            return [dataclasses.replace(inlined, advice=one) for one in advice]
        if detail is Detail.SLICE:
            slices = zip(advice, proposal.slices, strict=True)
            return self._collect([MeasureSlice(inlined, one, calls) for one, calls in slices], detail, budget)
        outlines = detail is Detail.OUTLINED_FUNCTIONS
        return self._collect([MeasureLinkFunctions(inlined, one, outlines) for one in advice], detail, budget)

    def _inline(self, advice: Advice, base: Trial | None, budget: Budget) -> InlinedLink | Trial:
        """A trial says why that could not be done."""
        if (label := label_of(advice)) not in self._inlined:
            linked = base
            if not (linked and linked.bitcode and label_of(linked.advice) == label):
                (linked,) = self._collect([MeasureLink(self._link, advice)], None, budget)
            if not (bitcode := linked.bitcode):
                return Trial(advice, State.FAILED) if linked.is_measured else linked
            for outdated in self._inlined.values():
                outdated.files[0].unlink()
            write_atomically(path := self._scratch / "inlined" / f"{digest(self.name, bitcode)}.bc", bitcode)
            self._inlined = {label: InlinedLink.of(self._link, path)}
        return self._inlined[label]
