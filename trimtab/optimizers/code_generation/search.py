"""Search one link's code generation. A setting is judged by the whole program, an attribute by each function."""

import dataclasses
import re
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trimtab.build.link_units import LinkUnit
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Collector
from trimtab.execution.link_requests import MeasureLink
from trimtab.objects.atoms import ObjectGraph
from trimtab.optimizers.code_generation.space import Space
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration

NAME = "code-generation"
_PLAIN_NAME = re.compile(r"[\w.$]+", re.ASCII)
"""LLVM's file of attributes cannot quote."""
_MARGIN = 1.15
"""On the time of a link, as the next may be slower than the last."""


class Measured(NamedTuple):
    advice: Advice
    graph: ObjectGraph

    @property
    def size(self) -> int:
        return self.graph.loadable


class GenerationSearch:
    def __init__(self, unit: LinkUnit, space: Space, collector: Collector) -> None:
        self._unit, self._space, self._collector = unit, space, collector
        self._untried = deque(space.settings)

    @property
    def _link_seconds(self) -> float:
        return _MARGIN * self._collector.seconds[self._unit.name]

    @property
    def seconds_for_attributes(self) -> float:
        """Their trials, and one link of the winners."""
        trials = self._collector.wall_seconds([self._unit.name] * len(self._space.attributes))
        return _MARGIN * trials + self._link_seconds if self._space.attributes else 0.0

    def can_try_settings(self, budget: Budget) -> bool:
        return bool(self._untried) and budget.left > self._link_seconds

    def try_settings(self, best: Measured, budget: Budget) -> Measured:
        """Flip one setting on each worker. The best is taken, and the other winners are tried again on top of it."""
        settings = [self._untried.popleft() for _ in range(min(self._collector.workers.size, len(self._untried)))]
        trials = [self._space.flipped(best.advice.generation, setting) for setting in settings]
        outcomes = zip(settings, self._measure("settings", best.advice, trials, budget), strict=True)
        winners = [(setting, outcome) for setting, outcome in outcomes if outcome and outcome.size < best.size]
        winners.sort(key=lambda winner: winner[1].size)
        self._untried.extendleft(setting for setting, _ in winners[1:])
        return winners[0][1] if winners else best

    def choose_attributes(self, best: Measured, budget: Budget) -> Measured:
        """One link flips an attribute on every function. Each function then takes the flip that helps it most."""
        generation, sizes, attributes = best.advice.generation, _function_sizes(best.graph), self._space.attributes
        trials = [_flipped(generation, dict.fromkeys(sizes, attribute)) for attribute in attributes]
        flips: dict[str, str] = {}
        for attribute, outcome in zip(
            attributes, self._measure("attributes", best.advice, trials, budget), strict=True
        ):
            for function, size in _function_sizes(outcome.graph).items() if outcome else ():
                if size < sizes.get(function, 0):
                    flips[function], sizes[function] = attribute, size
        if not flips:
            return best
        (together,) = self._measure("winning attributes", best.advice, [_flipped(generation, flips)], budget)
        return together if together and together.size < best.size else best

    def _measure(
        self, name: str, advice: Advice, trials: Sequence[CodeGeneration], budget: Budget
    ) -> list[Measured | None]:
        requests = [MeasureLink(self._unit, dataclasses.replace(advice, generation=trial)) for trial in trials]
        answers = self._collector.collect(name, requests, budget, expendable=True).answers
        return [
            Measured(request.advice, answers[request].graph) if request in answers else None for request in requests
        ]


def _function_sizes(graph: ObjectGraph) -> dict[str, int]:
    """With their tables and unwind data."""
    sizes = {name.removeprefix(f"{graph.scope}:"): atom.size for name, atom in graph.symbols.items() if atom.code}
    return {name: size for name, size in sizes.items() if _PLAIN_NAME.fullmatch(name)}


def _flipped(generation: CodeGeneration, flips: Mapping[str, str]) -> CodeGeneration:
    """`flips` gives, by function, the attribute that it is to gain or lose."""
    functions = {attribute: set(names) for attribute, names in generation.attributes.items()}
    for function, attribute in flips.items():
        functions.setdefault(attribute, set()).symmetric_difference_update({function})
    attributes = {attribute: tuple(sorted(names)) for attribute, names in sorted(functions.items()) if names}
    return dataclasses.replace(generation, attributes=attributes)
