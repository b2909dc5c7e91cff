"""The optimizer of register allocation, whose advice goes on top of all the rest."""

import dataclasses
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.execution.budget import Budget
from trimtab.execution.compiled import Compiled
from trimtab.execution.requests import Compile
from trimtab.optimizers.allocation.searches import Searches
from trimtab.optimizers.allocation.store import AllocationStore, entries_of, replaying
from trimtab.optimizers.allocation.turn import AllocationTurn
from trimtab.optimizers.learning_turn import LearningOptions
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Baseline, Optimizer, TriedPolicy, Turn
from trimtab.optimizers.services import Services
from trimtab.runtime.files import digest
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.questions import ALLOCATION
from trimtab.runtime.questions.eviction import Eviction
from trimtab.runtime.questions.priority import Priority
from trimtab.settings.choices import Objective

_PASSES_AFTER_A_TURN, _PASSES_WITHOUT_ONE = 1.4, 3.4
"""What finishing takes, in compiles of every unit."""


class _Pairing(NamedTuple):
    """The earlier advice and the trajectories that were last put together for one unit. Saved as `allocated`."""

    passes_label: str = ""
    recipe: str = ""
    label: str = ""
    """Of the best compile on that advice. Empty if the compiler's own allocation won."""


class AllocationOptimizer(Optimizer):
    def __init__(
        self,
        baseline: Baseline,
        services: Services,
        options: LearningOptions,
        objective: Objective = Objective.SIZE,
        encoder: Encoder | None = None,
    ) -> None:
        self._baseline, self._services, self._options = baseline, services, options
        self._objective, self._encoder, self._units = objective, encoder, baseline.clang_units
        self._store = AllocationStore(services.folder, {*self._units, *baseline.foreign}, services.progress.note)
        self._searches = Searches(self._units, services, self._store, scored=objective is Objective.SCORE)
        saved = services.state.get("allocated", dict[str, list[str]]())
        self._pairings = {name: _Pairing(*saved[unit.key]) for name, unit in self._units.items() if unit.key in saved}
        self._turns: list[AllocationTurn] = []
        self._finished: dict[tuple[str, str], str] = {}
        """By a unit's name and passes label, the label that `finish` settled on, as in a pairing."""

    @property
    def shares(self) -> Mapping[str, float]:
        return {Priority.NAME: 0.28, Eviction.NAME: 0.12}

    def resume(self, program: Program, budget: Budget) -> Program:
        """What is published makes up for a best-trajectory file that was lost."""
        for name, unit in self._units.items():
            if name in self._baseline.published:
                published, stored = entries_of(self._baseline.published[name].functions), self._store.entries(unit)
                if published.keys() - stored.keys():
                    self._store.replace(unit, published | stored)
        self._want_compiles()
        return program

    def _want_compiles(self) -> None:
        labels = ((name, label) for name, own in self._pairings.items() for label in (own.passes_label, own.label))
        self._services.cache.want("allocation", ((self._units[name], label) for name, label in labels))

    def finishing_seconds(self, problems: Sequence[str]) -> float:
        has_turn = not ALLOCATION.keys().isdisjoint(problems)
        if not (self._units and (has_turn or self._store.problems)):
            return 0.0
        for unit in self._units.values():  # building the plugin is no one turn's cost
            self._searches.has_plugin(unit.compiler)
        passes = _PASSES_AFTER_A_TURN if has_turn else _PASSES_WITHOUT_ONE
        return passes * (self._services.collector.wall_seconds(self._units) + 0.5)

    def turn(self, problem: str, program: Program, budget: Budget) -> Turn:
        encoder = self._encoder if problem == Eviction.NAME else None
        self._turns.append(AllocationTurn(problem, self._searches, self._services, self._options, budget, encoder))
        return self._turns[-1]

    @property
    def finishing_round(self) -> str | None:
        return "follow" if self._store.problems else None

    def _recipe(self, name: str) -> str:
        return digest(self._objective, self._store.recipe(self._units[name]))

    def finish(self, program: Program, budget: Budget) -> Program:
        """Compile each unit as the launcher will, with all its trajectories, and take those that gain."""
        cache, found, stale = self._services.cache, dict[str, Compiled](), []
        for name, unit in self._units.items():
            pairing = self._pairings.get(name, _Pairing())
            is_on_this_code = pairing.passes_label == program[name].passes_label
            if is_on_this_code and (known := cache.recall(unit, pairing.label)):
                found[name] = known
            if is_on_this_code and pairing.recipe == self._recipe(name) and (name in found or not pairing.label):
                self._finished[name, pairing.passes_label] = pairing.label
            elif self._store.entries(unit) and not program[name].is_plain:
                stale.append(name)
        already_open = self._searches.on(program)
        self._searches.open(program, [name for name in stale if name not in already_open], self._store.problems, budget)
        searches = {name: search for name, search in self._searches.on(program).items() if name in stale}

        requests = {}
        for name, search in searches.items():
            if search.gain(search.best) > 0:
                plans = replaying(entries_of(search.best))
                advice = dataclasses.replace(program[name].passes_advice(), allocation=plans)
                requests[name] = Compile(self._units[name], advice, traced=False)
        made = self._searches.collect("best allocation", list(requests.values()), budget).by_unit()
        found |= {name: compiled for name, compiled in made.items() if self._wins(program, name, compiled, found)}
        for name in searches.keys() - (requests.keys() - made.keys()):
            self._finished[name, program[name].passes_label] = found[name].label if name in found else ""
        for name, compiled in found.items():
            cache.store(self._units[name], program[name])
            cache.store(self._units[name], compiled)
        return program.with_compiles(found)

    def _wins(self, program: Program, name: str, compiled: Compiled, found: Mapping[str, Compiled]) -> bool:
        if compiled.breach:
            return False
        if self._objective is Objective.SCORE:
            return program.cost_of(compiled) <= program.cost_of(program[name])
        return program.cost_of(compiled) < program.cost_of(found.get(name, program[name]))

    def fallbacks(self, program: Program, budget: Budget) -> Iterator[Program]:
        yield program

    def tried_policies(self) -> Sequence[TriedPolicy]:
        return [turn.best for turn in self._turns if turn.best]

    def keep(self, program: Program) -> Sequence[Path]:
        self._searches.store_best(program)
        advised = {name for (name, _), label in self._finished.items() if label}
        for name, unit in self._units.items():
            compiled = program[name]
            label = compiled.label if compiled.functions else ""
            settled = self._finished.get((name, compiled.passes_label))
            if settled == label:
                self._pairings[name] = _Pairing(compiled.passes_label, self._recipe(name), label)
            elif name in advised:  # and rejected
                self._store.replace(unit, entries_of(compiled.functions))
                self._pairings.pop(name, None)
        self._services.state.put(allocated={self._units[name].key: own for name, own in self._pairings.items()})
        self._want_compiles()
        return self._store.save()

    def score_ratio(self, program: Program) -> float | None:
        """The mean over functions of the allocation score, as a share of the compiler's own."""
        ratios = []
        for name, search in self._searches.on(program).items():
            for function, own in search.own.items():
                best, built = search.best.get(function, own), program[name].functions.get(function, own)
                if own.score:
                    ratios.append(best.cost / own.cost if best.actions() == built.actions() else 1.0)
        return statistics.fmean(ratios) if ratios else None
