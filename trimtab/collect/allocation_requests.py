"""Trials of register allocation start from a module's optimised bitcode, which about halves their time."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from trimtab.build.units import OptimisedUnit, Unit
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.functions import Recording
from trimtab.collect.program import Program
from trimtab.collect.requests import Allocate, Optimise
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.files import digest, write_atomically


class AllocationRequests:
    def __init__(self, units: Mapping[str, Unit], collector: Collector, scratch: Path) -> None:
        self._units, self._collector, self._scratch = units, collector, scratch
        self._optimised: dict[tuple[str, str], OptimisedUnit] = {}
        """By a module's name and the label of the advice that it was optimised with."""

    def recording(self, name: str, asked: Recording | None) -> Recording:
        """A compile of which nothing is asked is the launcher's own, and has no plugin."""
        if asked is None:
            return Recording()
        return dataclasses.replace(asked, plugin=self._collector.has_plugin(self._units[name].compiler))

    def requests(
        self, wanted: Sequence[Mapping[str, Advice]], base: Program, asked: Mapping[str, Recording], budget: Budget
    ) -> list[dict[str, Allocate]]:
        """For each trial. A module that could not be optimised is left out."""
        optimised = self._optimise({name for own in wanted for name in own}, base, budget)

        def request(name: str, advice: Advice) -> Allocate:
            skipping = CodeGeneration(skipped_passes=base[name].generation.skipped_passes)
            own = Advice(base[name].flags, allocation=advice.allocation, generation=skipping)
            return Allocate(optimised[name], own, self.recording(name, asked[name]))

        return [{name: request(name, one) for name, one in own.items() if name in optimised} for own in wanted]

    def _optimise(self, names: set[str], base: Program, budget: Budget) -> dict[str, OptimisedUnit]:
        keys = {name: (name, base[name].passes_label) for name in sorted(names)}
        new = [
            Optimise(self._units[n], base[n].passes_advice()) for n, key in keys.items() if key not in self._optimised
        ]
        for name, bitcode in (
            self._collector.collect("optimised bitcode", new, budget, expendable=True).by_unit().items()
        ):
            write_atomically(path := self._scratch / "optimised" / f"{digest(bitcode)}.bc", bitcode)
            self._optimised[keys[name]] = OptimisedUnit.of(self._units[name], path)
        return {name: self._optimised[key] for name, key in keys.items() if key in self._optimised}
