"""Where the searches of modules stand: their best trajectories, their flags and tweaks, and the compiles of those.

Tweaks and allocations of an earlier version of a module will do, since most functions stay and all are measured.
"""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import pydantic

from trimtab.collect.compiled import Compiled
from trimtab.collect.flag_journal import Flags
from trimtab.collect.module_advisor import ModuleAdvisor
from trimtab.collect.program import Program
from trimtab.errors import Damaged, UserError
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.modules.baseline import Baseline
from trimtab.pipeline.services import Services
from trimtab.pipeline.turns import Store
from trimtab.results.best import name_in
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.files import read_versioned, write_json
from trimtab.runtime.questions import ALLOCATION, inlining
from trimtab.searches.allocation.functions import allocations_of
from trimtab.searches.policies import Policies
from trimtab.searches.search import Allocations
from trimtab.workspace.problem_files import PASSES_FILE, ProblemFiles, move_aside

_FORMAT = 1


class _Chosen(pydantic.BaseModel):
    format: int = _FORMAT
    modules: dict[str, CodeGeneration] = {}
    """Their tweaks, by name."""
    flags: dict[str, Flags] = {}
    """By key, those that the best trajectories were found with. Where there are none, it was the published ones."""


class ModuleStore(Store):
    def __init__(self, baseline: Baseline, advisor: ModuleAdvisor, services: Services, *, is_alone: bool) -> None:
        """Unless modules are the run's one unit, a turn in which nothing compiles is only noted."""
        self._is_alone = is_alone
        self._baseline, self._advisor, self._services, self._units = baseline, advisor, services, baseline.units
        self._path, note = services.folder / PASSES_FILE, services.progress.note
        try:
            self.chosen = _Chosen.model_validate(read_versioned(self._path, _FORMAT) if self._path.exists() else {})
        except (Damaged, pydantic.ValidationError):
            note(f"{self._path} is damaged. It is now {move_aside(self._path).name}, and what is published stays.")
            self.chosen = _Chosen()
        self._files = {problem: ProblemFiles(services.folder, problem) for problem in (inlining.NAME, *ALLOCATION)}
        self.loaded = {problem: files.best_trajectories(note) for problem, files in self._files.items()}
        self.allocations: dict[str, Allocations] = {}
        for problem in ALLOCATION:
            for key, function, best in self.loaded[problem].only(self._units):
                self.allocations.setdefault(name_in(key), {}).setdefault(problem, {})[function] = best
        for name in self._units.keys() & baseline.published.compiles.keys():  # it makes up for a file that was lost
            compiled = baseline.published.compiles[name]
            self.allocations[name] = allocations_of(compiled.functions) | self.allocations.get(name, {})
            self.chosen.modules[name] = self.chosen.modules.get(name) or compiled.generation
        self.inlined = baseline.default
        """The best, without tweaks and allocation."""
        self._compiles, self._faults = services.collector.compiles, len(services.collector.unexpected_faults)

    def memory_file(self, search: str) -> Path:
        return self._services.folder / ("search.npz" if search == inlining.NAME else f"search.{search}")

    def policy_compiles(self, policies: Policies | None) -> dict[str, Compiled]:
        """Those that are still what the best inlining policy makes. With none, whatever the last one made."""
        state, default = self._services.state, self._baseline.default
        identity = policies and policies.best and policies.best.identity
        is_same = not policies or state.get("policy_identity", identity) == identity
        labels = state.get("policy", dict[str, str]()) if is_same else {}
        known = {name: self._services.cache.recall(unit, labels.get(unit.key)) for name, unit in self._units.items()}
        found = {name: one for name, one in known.items() if one and (one.flags == default[name].flags or one.breach)}
        self._keep("inlining policy", found)
        return found

    def _keep(self, purpose: str, compiles: Mapping[str, Compiled]) -> None:
        own = ((self._units[name], compiled) for name, compiled in compiles.items() if name in self._units)
        self._services.cache.keep(purpose, own)

    def save(self, loop: Loop) -> None:
        services, program = self._services, loop.best.parts
        beneath = {name: one for name, one in program.compiles.items() if not (one.generation or one.functions)}
        self.inlined = self.inlined.with_compiles(beneath)
        self._keep("best inlining", self.inlined.compiles)
        self._keep("best", program.compiles)
        if (policies := loop.learners.policies.get(inlining.NAME)) and policies.best and policies.compiles:
            self._keep("inlining policy", policies.compiles)
            labels = {self._units[name].key: compiled.label for name, compiled in policies.compiles.items()}
            services.state.put(policy=labels, policy_identity=policies.best.identity)
        self._save_trajectories(self.inlined)
        self._save_chosen(self.inlined, loop.found.generation)
        collector, units = services.collector, self._baseline.plain.units
        seconds = {unit.key: collector.seconds[name] for name, unit in units.items()}
        services.state.put(seconds=seconds, owed=sorted(collector.owed & units.keys()))
        services.cache.prune()

    def _save_trajectories(self, program: Program) -> None:
        """At today's costs, since a module's cost depends on all the others."""
        stores = {problem: loaded.only(self._baseline.foreign) for problem, loaded in self.loaded.items()}
        for name, unit in self._units.items():
            if len(episode := program[name].episode):
                cost = program.cost_of(program[name])
                stores[inlining.NAME].update(unit.key, inlining.IDENTIFIER, cost, episode.actions.tolist())
            for problem, functions in self.allocations.get(name, {}).items():
                for function, best in functions.items():
                    stores[problem].update(unit.key, function, best.reward, best.actions)
        for problem, store in stores.items():
            if len(store) or self._files[problem].best.exists():
                store.save(self._files[problem].best)

    def _save_chosen(self, program: Program, tweaks: CodeGeneration) -> None:
        foreign, default = self._baseline.foreign, self._baseline.default
        modules = {name: own for name, own in self.chosen.modules.items() if name in foreign}
        flags = {key: own for key, own in self.chosen.flags.items() if name_in(key) in foreign}
        for name, unit in self._units.items():
            modules[name] = self._advisor.tweaks_of(name, program, tweaks).without_idle_tweaks()
            flags |= {unit.key: program[name].flags} if program[name].flags or default[name].flags else {}
        tweaked = {name: dataclasses.asdict(own) for name, own in modules.items() if own}
        if tweaked or flags or self._path.exists():
            write_json(self._path, {"format": _FORMAT, "modules": tweaked, "flags": flags})

    def end_turn(self) -> None:
        collector = self._services.collector
        if (new_faults := collector.unexpected_faults[self._faults :]) and collector.compiles == self._compiles:
            cause = f"Every compile of the search failed. {new_faults[0]}."
            way_out = "Mend the compiler, or give a longer --compile-time-limit."
            if self._is_alone:
                raise UserError(f"{cause}\nWhat was published stays. {way_out}")
            self._services.progress.note(f"For the modules without LTO: {cause} {way_out}")
