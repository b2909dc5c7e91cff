"""Inlining's best trajectories, kept in step with the program."""

from collections.abc import Mapping
from pathlib import Path

from trimtab.data.best import BestTrajectories
from trimtab.data.problem_files import ProblemFiles
from trimtab.execution.compiled import Compiled
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Baseline
from trimtab.optimizers.services import Services
from trimtab.runtime.questions.inlining import IDENTIFIER


class InliningStore:
    def __init__(self, baseline: Baseline, services: Services) -> None:
        self._units, self._services, self._files = baseline.clang_units, services, ProblemFiles(services.folder)
        self.loaded = self._files.best_trajectories(services.progress.note)
        """As the run found them."""
        self._foreign = self.loaded.only(baseline.foreign)

    def scored(self, compiles: Mapping[str, Compiled], program: Program) -> BestTrajectories:
        """At today's costs, since a unit's cost depends on all the others."""
        store = BestTrajectories()
        for name, compiled in compiles.items():
            if name in self._units and len(compiled.episode):
                actions = compiled.episode.actions.tolist()
                store.update(self._units[name].key, IDENTIFIER, program.cost_of(compiled), actions)
        return store

    def save(self, program: Program) -> Path:
        for name, unit in self._units.items():
            self._services.cache.store(unit, program[name])
        self._services.cache.want("best inlining", ((unit, program[n].label) for n, unit in self._units.items()))
        store = self.scored(program.compiles, program)
        store.merge(self._foreign)
        store.save(self._files.best)
        return self._files.best
