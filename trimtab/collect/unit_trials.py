"""Measure what a search proposes for one unit. Each kind of unit says only which requests that takes."""

import abc
import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector, is_outage
from trimtab.collect.requests import Request
from trimtab.collect.trial import Detail, Proposal, State, Trial
from trimtab.runtime.advice import Advice
from trimtab.runtime.files import digest

_OF_THE_WHOLE = (Detail.SIZE, Detail.ATOMS, Detail.WHOLE)
"""In the order in which they tell how long a whole trial takes."""


def label_of(advice: Advice) -> str:
    own = repr((sorted(advice.flags_by_source.items()), sorted(advice.sites.items()), advice.generation))
    own += "outlined" * advice.outlines
    return digest(own, *advice.flags, *(name + label_of(part) for name, part in advice.by_part.items()))


class UnitTrials(abc.ABC):
    def __init__(self, name: str, identity: str, collector: Collector, expected_seconds: float = 0.0) -> None:
        """`expected_seconds` is what a trial of its size takes, until one has been timed."""
        self.name, self.key, self._collector = name, f"{name}@{identity}", collector
        self._expected_seconds, self._seconds = expected_seconds, dict[Detail, float]()
        self.known: Mapping[str, Trial] = {}
        """By their labels, the sizes that earlier runs measured on the same inputs."""

    @property
    def width(self) -> int:
        """How many run side by side."""
        return self._collector.workers.size

    @property
    def seconds(self) -> float:
        """Of one whole trial."""
        timed = (self._seconds[detail] for detail in _OF_THE_WHOLE if detail in self._seconds)
        return next(timed, self._expected_seconds)

    @property
    def seconds_with_the_same_flags(self) -> float:
        """Of a whole trial that has the best's flags."""
        return self.seconds

    def seconds_of(self, detail: Detail) -> float:
        return self._seconds.get(detail, self._expected_seconds if detail is Detail.SIZE else 0.0)

    def effort(self, parts: Sequence[str]) -> float:
        """The share of a whole trial that it takes to compile just these."""
        return 1.0

    def working(self, parts: Sequence[str]) -> list[str]:
        """Those that can still be compiled. Any that the gate has cut come first."""
        return list(parts)

    def label(self, advice: Advice, base: Trial | None) -> str:
        """It is the same for two trials that must have the same size."""
        return label_of(advice)

    def measure(self, proposal: Proposal, budget: Budget) -> list[Trial]:
        """None is begun that the budget has no time for."""
        known = [self._recall(advice, proposal) for advice in proposal.advice]
        fresh = [advice for advice, trial in zip(proposal.advice, known, strict=True) if not trial]
        if fresh and budget.left > self.seconds_of(proposal.detail):
            measured = iter(self._measure(proposal._replace(advice=fresh), budget))
        else:
            measured = (Trial(advice, State.CUT) for advice in fresh)
        return [trial or next(measured) for trial in known]

    def _recall(self, advice: Advice, proposal: Proposal) -> Trial | None:
        """A trial with tweaks also finds the numbers of their passes, which are not stored."""
        if proposal.detail is not Detail.SIZE or advice.generation.tweaks() or advice.by_part:
            return None
        known = self.known.get(self.label(advice, proposal.base))
        return known and dataclasses.replace(known, advice=advice)

    @abc.abstractmethod
    def _measure(self, proposal: Proposal, budget: Budget) -> list[Trial]: ...

    def _collect(self, requests: Sequence[Request[Any]], detail: Detail | None, budget: Budget) -> list[Any]:
        """For each its answer, or else a trial that says why there is none. Their time counts for `detail`."""
        expected = self.seconds_of(detail) if detail else 0.0
        batch = self._collector.collect_trials(f"{self.name}: trials", requests, budget, expected)
        if detail and batch.seconds:
            self._seconds[detail] = statistics.fmean(batch.seconds.values())
        failures = {request: str(fault) for request, fault in batch.faults.items() if not is_outage(fault)}
        return [
            batch.answers[one]
            if one in batch.answers
            else Trial(one.advice, State.FAILED if one in failures else State.CUT, failure=failures.get(one, ""))
            for one in requests
        ]
