"""Search one link's settings, each judged by the whole program. Few of the compiler's own list change anything."""

import dataclasses
from collections.abc import Sequence

from trimtab.build.link_units import LinkUnit
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import Measured, MeasureLink
from trimtab.optimizers.audit import Sized, audit
from trimtab.optimizers.code_generation.space import Setting, Space
from trimtab.optimizers.groups import GroupQueue

NAME = "code-generation"
_AUDIT_PASSES = 2
_MARGIN = 1.15
"""On the time of a link, as the next may be slower than the last."""


class GenerationSearch:
    def __init__(self, unit: LinkUnit, space: Space, collector: Collector, seed: int = 0) -> None:
        self._unit, self._space, self._collector = unit, space, collector
        self._untried = GroupQueue(space.known, space.listed, seed)

    def can_go_on(self, budget: Budget) -> bool:
        return bool(self._untried) and budget.left > _MARGIN * self._collector.seconds[self._unit.name]

    def round(self, best: Measured, budget: Budget) -> Measured:
        """One trial on each worker. The best is taken, and the other winners are tried again on top of it."""
        groups = self._untried.take(self._collector.workers.size)
        trials = (self._space.flipped(best.advice.generation, *group) for group in groups)
        requests = [MeasureLink(self._unit, dataclasses.replace(best.advice, generation=trial)) for trial in trials]
        answers = self._collector.collect("settings", requests, budget, listed=False, expendable=True).answers
        outcomes = list(map(answers.get, requests))
        place = self._untried.winner(groups, [one.size if one else None for one in outcomes], best.size)
        return best if place is None else answers[requests[place]]

    def audit_seconds(self, best: Measured) -> float:
        links = _AUDIT_PASSES * len(self._space.settings_in(best.advice.generation)) / self._collector.workers.size
        return (links + 1) * self._collector.seconds[self._unit.name]

    def audit(self, best: Measured, budget: Budget) -> tuple[Measured, dict[str, int | None]]:
        """The link without the settings that earn nothing, and what each of the others earns."""
        links = {tuple(self._space.settings_in(best.advice.generation)): best}

        def measure(choices: Sequence[tuple[Setting, ...]]) -> list[Sized | None]:
            advice = {c: dataclasses.replace(best.advice, generation=self._space.generation(c)) for c in choices}
            requests = {choice: MeasureLink(self._unit, advice[choice]) for choice in choices if choice not in links}
            batch = self._collector.collect("shares", list(requests.values()), budget, listed=False, expendable=True)
            links.update((choice, batch.answers[one]) for choice, one in requests.items() if one in batch.answers)
            return [Sized(one.real_size, one.real_size == one.size) if one else None for one in map(links.get, choices)]

        shares = audit(next(iter(links)), best.size, measure)
        return links[tuple(shares)], {setting.text: share for setting, share in shares.items()}
