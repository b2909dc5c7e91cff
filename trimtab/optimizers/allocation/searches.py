"""Open each unit's search on today's inlining.

Inlining changes functions, so stored allocations are only candidates: each is measured against today's function.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeVar

from trimtab.build.units import OptimisedUnit, Unit
from trimtab.execution.budget import Budget
from trimtab.execution.collector import Batch
from trimtab.execution.functions import Function, Recording
from trimtab.execution.requests import Allocate, Optimise, Request
from trimtab.optimizers.allocation.search import UnitSearch
from trimtab.optimizers.allocation.store import AllocationStore, entries_of, replaying
from trimtab.optimizers.program import Program
from trimtab.optimizers.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.allocator import Plan, Plans
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.files import digest, write_atomically
from trimtab.runtime.probe import Compiler

Answer = TypeVar("Answer")
Functions = Mapping[str, Function]


def _compilers_own(program: Program, name: str, scored: Functions | None) -> dict[str, Function]:
    """The functions that the link keeps, as the compiler allocates them by itself."""
    return {
        function: Function(atom.size, None if scored is None else scored[function].score if function in scored else 0)
        for function, atom in program.kept_functions(name).items()
    }


class Searches:
    def __init__(self, units: Mapping[str, Unit], services: Services, store: AllocationStore, *, scored: bool) -> None:
        """With `scored`, a function's cost is its allocation score and not its size."""
        self.units, self._services, self.store, self.scored = units, services, store, scored
        self._open: dict[tuple[str, str], UnitSearch] = {}
        """By a unit's name and passes label."""
        self._has_plugin: dict[Compiler, bool] = {}

    def on(self, program: Program) -> dict[str, UnitSearch]:
        """Those that are open on this program's inlining."""
        found = {name: self._open.get((name, program[name].passes_label)) for name in self.units}
        return {name: search for name, search in found.items() if search}

    def has_plugin(self, compiler: Compiler) -> bool:
        if compiler not in self._has_plugin:
            if cause := self._services.collector.workers.why_no_plugin(compiler):
                self._services.progress.say(f"Going on without the plugin, and gaining less: {cause}.")
            self._has_plugin[compiler] = not cause
        return self._has_plugin[compiler]

    def recording(self, unit: Unit, asked: Recording) -> Recording:
        return dataclasses.replace(asked, plugin=self.has_plugin(unit.compiler), scored=self.scored)

    def request(self, search: UnitSearch, plans: Plans, asked: Recording | None = None) -> Allocate:
        """A compile of the unit's optimised bitcode, which takes about half as long as a whole one."""
        advice = Advice(search.flags, allocation=plans, generation=search.generation)
        return Allocate(search.unit, advice, self.recording(search.unit, asked or Recording()))

    def collect(self, name: str, requests: Sequence[Request[Answer]], budget: Budget) -> Batch[Answer]:
        batch = self._services.collector.collect(name, requests, budget, expendable=True)
        for request, fault in batch.faults.items():
            message = f"The compiler allocates {request.unit.name} by itself, since advising it fails: {fault}."
            self._services.progress.note(message)
        return batch

    def _new_searches(self, program: Program, names: Sequence[str], budget: Budget) -> dict[str, UnitSearch]:
        requests = [Optimise(self.units[name], program[name].passes_advice()) for name in names]
        searches = {}
        for name, bitcode in self.collect("optimised bitcode", requests, budget).by_unit().items():
            path = self._services.scratch / "optimised" / f"{digest(bitcode)}.bc"
            write_atomically(path, bitcode)
            unit = OptimisedUnit.of(self.units[name], path)
            skipping = CodeGeneration(skipped_passes=program[name].generation.skipped_passes)
            searches[name] = UnitSearch(unit, program[name].flags, _compilers_own(program, name, None), skipping)
        if not self.scored:
            return searches
        scores = self.collect("default scores", [self.request(s, {}) for s in searches.values()], budget).by_unit()
        return {n: dataclasses.replace(searches[n], own=_compilers_own(program, n, own)) for n, own in scores.items()}

    def open(
        self,
        program: Program,
        names: Sequence[str],
        problems: Sequence[str],
        budget: Budget,
        recordings: Mapping[str, Recording] | None = None,
    ) -> dict[str, Functions]:
        """Start the units' searches from the better of the stored and the default allocation of each function.

        A search that an earlier turn opened is only repeated, with these problems' channels open.
        Returns the compiles of the default, or of that repeat. `recordings` says what to bring back of them.
        """
        earlier = self.on(program)
        new = self._new_searches(program, [name for name in names if name not in earlier], budget)
        searches = {name: earlier[name] for name in names if name in earlier} | new
        requests = [self.request(s, s.plans(problems), (recordings or {}).get(name)) for name, s in searches.items()]
        default = self.collect("default allocation", requests, budget)
        by_default, all_default = default.by_unit(), dict.fromkeys(problems, Plan())
        requests = [
            self.request(search, all_default | replaying(entries))
            for name, search in new.items()
            if name in by_default and (entries := self.store.entries(self.units[name]))
        ]
        stored = self._services.collector.collect("stored allocation", requests, budget, expendable=True)
        replayed = stored.by_unit()
        for request, seconds in default.seconds.items():
            name = request.unit.name
            if name not in stored.cut:  # otherwise, what is stored waits for another run
                search = searches[name].afresh(seconds)
                search.take(replayed.get(name, {}))
                search.take(by_default[name])
                self._open[name, program[name].passes_label] = search
        return dict(by_default)

    def store_best(self, program: Program) -> None:
        for name, search in self.on(program).items():
            self.store.replace(self.units[name], entries_of(search.best))
