"""Measure sets of flags on the workers."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from trimtab.collect.collector import Collector
from trimtab.collect.job import Job, Phase, Result
from trimtab.files import digest
from trimtab.flags.journal import Journal
from trimtab.flags.space import Flags, Outcome
from trimtab.settings import FlagObjective


class OutOfTime(Exception):
    pass


class Trials:
    def __init__(
        self,
        collector: Collector,
        jobs: Sequence[Job],
        objective: FlagObjective,
        journal: Journal,
        linked: Callable[[Mapping[str, Result]], int] | None = None,
    ) -> None:
        """`linked` gives the size of a program. Without it, the size is the sum over the modules."""
        self._collector, self._objective, self.journal, self._linked = collector, objective, journal, linked
        phase = Phase.ASSEMBLY if objective is FlagObjective.ASM_SIZE else Phase.WHOLE
        self._jobs = [dataclasses.replace(job, phase=phase, expendable=True, keeps_episode=False) for job in jobs]
        self._base: tuple[Flags, Outcome, list[Result]] | None = None
        """The best so far, whose compiles stand in for those that a change cannot affect."""
        self.keeps_base = False
        """Set it to go on comparing with the present best."""
        self._inert: dict[str, set[int]] = defaultdict(set)
        """For each flag, the modules that came out the same when it was put in or taken out."""
        self.fault = ""
        """Why the last compile that failed did."""

    def _size(self, result: Result) -> int:
        return result.graph.loadable if self._objective is FlagObjective.SIZE else len(result.object_code)

    def _unaffected(self, flags: Flags) -> dict[int, Result]:
        if not self._base or len(self._jobs) == 1 or not (changes := set(flags) ^ set(self._base[0])):
            return {}
        return {place: self._base[2][place] for place in set.intersection(*(self._inert[flag] for flag in changes))}

    def measure(
        self, candidates: Sequence[Flags], until: float, *, skipping: bool = False, name: str | None = None
    ) -> list[Outcome]:
        """With `skipping`, an outcome may be an estimate. A batch with a name shows in the run's graph."""
        journal = self.journal
        fresh = [
            f for f in dict.fromkeys(candidates) if f not in journal.exact and not (skipping and f in journal.estimated)
        ]
        reused = {flags: self._unaffected(flags) if skipping else {} for flags in fresh}
        jobs = {
            (flags, place): dataclasses.replace(job, tuning=flags)
            for flags in fresh
            for place, job in enumerate(self._jobs)
            if place not in reused[flags]
        }
        batch = self._collector.collect(name or "flag round", list(jobs.values()), until=until, listed=bool(name))
        if batch.cut:
            raise OutOfTime
        self.fault = next((f"{module}: {fault}" for module, fault in batch.faults.items()), self.fault)
        done, base = batch.results, self._base
        for flags in fresh:
            found = [reused[flags].get(place) or done.get(jobs[flags, place]) for place in range(len(self._jobs))]
            outcome = (
                self._outcome(results) if len(results := list(filter(None, found))) == len(found) else Outcome(math.inf)
            )
            journal.add(flags, outcome, is_exact=not reused[flags])
            if base and not outcome.failed:
                same = {place for place, old in enumerate(base[1].objects) if outcome.objects[place] == old}
                for flag in set(flags) ^ set(base[0]):
                    self._inert[flag] |= same
            if outcome.size < (self._base[1].size if self._base else math.inf) and not self.keeps_base:
                self._base = flags, outcome, results
        return [(skipping and journal.estimated.get(flags)) or journal.exact[flags] for flags in candidates]

    def _outcome(self, results: Sequence[Result]) -> Outcome:
        sizes = tuple(map(self._size, results))
        size = sum(sizes)
        if self._linked and self._objective is FlagObjective.SIZE:
            size = self._linked({job.module.name: result for job, result in zip(self._jobs, results, strict=True)})
        return Outcome(size, tuple(digest(result.object_code)[:10] for result in results), sizes)
