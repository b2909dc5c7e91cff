"""Measure sets of flags on the workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from trimtab.build.units import Unit
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.collector import Collector, is_outage
from trimtab.collect.compiled import Size
from trimtab.collect.flag_journal import FlagJournal, Flags, Outcome
from trimtab.collect.requests import Measure, MeasureAssembly
from trimtab.objects.atoms import ObjectGraph
from trimtab.runtime.advice import Advice
from trimtab.settings.choices import FlagObjective


class FlagTrials:
    def __init__(
        self,
        collector: Collector,
        units: Sequence[Unit],
        objective: FlagObjective,
        journal: FlagJournal,
        advice: Callable[[Unit, Flags], Advice] = lambda _, flags: Advice(flags),
        linked: Callable[[Mapping[str, ObjectGraph]], int] | None = None,
    ) -> None:
        """`linked` gives the size of a program. Without it, the size is the sum over the units."""
        self._collector, self._units, self._objective, self.journal = collector, units, objective, journal
        self._advice, self._linked = advice, linked
        self._request = MeasureAssembly if objective is FlagObjective.ASM_SIZE else Measure
        self._base: tuple[Flags, Outcome, list[Size]] | None = None
        """The best so far, whose compiles stand in for those that a change cannot affect."""
        self.keeps_base = False
        """Set it to go on comparing with the present best."""
        self._inert: dict[str, set[int]] = defaultdict(set)
        """For each flag, the units that came out the same when it was put in or taken out."""
        self.fault = ""
        """Why the last compile that failed did."""

    def _unaffected(self, flags: Flags) -> dict[int, Size]:
        if not self._base or len(self._units) == 1 or not (changes := set(flags) ^ set(self._base[0])):
            return {}
        return {place: self._base[2][place] for place in set.intersection(*(self._inert[flag] for flag in changes))}

    def measure(self, candidates: Sequence[Flags], budget: Budget, *, skipping: bool = False) -> list[Outcome]:
        """With `skipping`, an outcome may be an estimate. Raises OutOfTime."""
        journal = self.journal
        fresh = [
            f for f in dict.fromkeys(candidates) if f not in journal.exact and not (skipping and f in journal.estimated)
        ]
        reused = {flags: self._unaffected(flags) if skipping else {} for flags in fresh}
        requests = {
            (flags, place): self._request(unit, self._advice(unit, flags))
            for flags in fresh
            for place, unit in enumerate(self._units)
            if place not in reused[flags]
        }
        batch = self._collector.collect("flag round", list(requests.values()), budget, expendable=True)
        if batch.cut:
            raise OutOfTime
        self.fault = next((f"{request.unit.name}: {fault}" for request, fault in batch.faults.items()), self.fault)
        unlucky = {
            flags for (flags, _), one in requests.items() if one in batch.faults and is_outage(batch.faults[one])
        }
        base = self._base
        for flags in fresh:
            places = range(len(self._units))
            sizes = list(filter(None, (reused[flags].get(p) or batch.answers.get(requests[flags, p]) for p in places)))
            outcome = self._outcome(sizes) if len(sizes) == len(places) else Outcome(math.inf)
            journal.add(flags, outcome, is_exact=not reused[flags], lasts=flags not in unlucky)
            if base and not outcome.failed:
                same = {place for place, old in enumerate(base[1].objects) if outcome.objects[place] == old}
                for flag in set(flags) ^ set(base[0]):
                    self._inert[flag] |= same
            if outcome.size < (self._base[1].size if self._base else math.inf) and not self.keeps_base:
                self._base = flags, outcome, sizes
        return [(skipping and journal.estimated.get(flags)) or journal.exact[flags] for flags in candidates]

    def _outcome(self, sizes: Sequence[Size]) -> Outcome:
        is_loadable = self._objective is FlagObjective.SIZE
        each = tuple(size.graph.loadable if is_loadable else size.file_bytes for size in sizes)
        total = sum(each)
        if self._linked and is_loadable:
            total = self._linked({unit.name: size.graph for unit, size in zip(self._units, sizes, strict=True)})
        return Outcome(total, tuple(size.digest[:10] for size in sizes), each)
