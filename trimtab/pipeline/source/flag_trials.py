"""The trials and the store of modules under `trimtab flags`, which measures by an objective of its own."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from trimtab.build.units import Unit
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.flag_journal import FlagJournal, Flags, Outcome
from trimtab.collect.flag_trials import FlagTrials
from trimtab.collect.module_trials import ModuleTrials
from trimtab.collect.program import Program
from trimtab.collect.trial import Detail, Proposal, State, Trial
from trimtab.errors import UserError
from trimtab.objects.atoms import ObjectGraph
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.modules.unit import Modules
from trimtab.pipeline.turns import Store
from trimtab.runtime.advice import Advice
from trimtab.runtime.files import digest, write_atomically
from trimtab.searches.flags.candidate_search import CandidateSearch
from trimtab.settings.choices import FlagObjective
from trimtab.workspace.problem_files import keep_newest

FOLDER, LOG = "flags", "log.csv"
_JOURNALS_KEPT = 5


class CandidateTrials(ModuleTrials):
    """Sets of flags are measured on top of the workspace's inlining."""

    def __init__(self, modules: Modules, program: Program, objective: FlagObjective) -> None:
        services, terms = modules.services, modules.baseline.terms
        super().__init__(modules.advisor, services.collector, services.cache, services.scratch)
        self._program, units = program, list(modules.baseline.units.values())
        is_program = bool(terms.linker) or len(program.compiles) > 1
        inlining = {unit.name: program[unit.name].label if program[unit.name].departs else "" for unit in units}
        code = (f"{unit.key} {inlining[unit.name]} {unit.query.protections}" for unit in units)
        self.measured = digest(
            objective, str(is_program), str(sorted(program.linkage.entries)), *sorted(terms.allowed), *code
        )
        """Changes with all that an outcome depends on, besides the flags."""
        journal = services.folder / FOLDER / f"{self.measured}.jsonl"
        stand_ins = [_without_debug_info(unit) if objective is FlagObjective.SIZE else unit for unit in units]
        linked = self._linked_size if is_program else None
        self._trials = FlagTrials(services.collector, stand_ins, objective, FlagJournal(journal), self._advice, linked)
        journal.touch()
        keep_newest(journal.parent, "*.jsonl", _JOURNALS_KEPT, by=lambda path: path.stat().st_mtime)

    def _linked_size(self, graphs: Mapping[str, ObjectGraph]) -> int:
        return self._program.image_with(graphs).size

    def _advice(self, unit: Unit, flags: Flags) -> Advice:
        own, compiled = self._advisor.vetter.for_trial(unit, flags), self._program[unit.name]
        return self._advisor.with_flags(unit.name, compiled, own) if compiled.departs else Advice(own)

    def _measure(self, proposal: Proposal, budget: Budget) -> list[Trial]:
        if proposal.detail not in (Detail.OUTCOME, Detail.ESTIMATED_OUTCOME):
            return super()._measure(proposal, budget)
        flags, skipping = [advice.flags for advice in proposal.advice], proposal.detail is Detail.ESTIMATED_OUTCOME
        try:
            outcomes = self._trials.measure(flags, budget, skipping=skipping)
        except OutOfTime:
            return [Trial(advice, State.CUT) for advice in proposal.advice]
        return [
            Trial(advice, size=0 if outcome.failed else int(outcome.size), outcome=outcome)
            for advice, outcome in zip(proposal.advice, outcomes, strict=True)
        ]

    def measure_start(self, start: Flags, budget: Budget) -> Outcome:
        for _ in range(2):
            self._trials.journal.forget_failure(start)
            (trial,) = self.measure(Proposal([Advice(start)], Detail.OUTCOME), budget)
            if trial.outcome and not trial.outcome.failed:
                return trial.outcome
        if budget.left <= 0 or not self._trials.fault:
            raise budget.too_short("compiling the starting point")
        raise UserError(f"The build does not compile with {' '.join(start) or 'no more flags'}. {self._trials.fault}.")


def _without_debug_info(unit: Unit) -> Unit:
    """It can name the scratch folder, and would make equal code look different."""
    flags = (*unit.query.flags, *unit.compiler.toolchain.trial_flags)
    return unit.changed(query=dataclasses.replace(unit.query, flags=flags))


class CandidateStore(Store):
    """The winner is forced on all modules, so what they have learnt stays as it is unless that is published."""

    def __init__(self, of_modules: Store, resumed: Program, workspace: Path) -> None:
        self._of_modules, self._resumed, self._folder = of_modules, resumed, workspace / FOLDER
        self._unsaved: Loop | None = None

    def memory_file(self, search: str) -> Path:
        return self._folder / "search.json" if search == CandidateSearch.NAME else self._of_modules.memory_file(search)

    def save(self, loop: Loop) -> None:
        self._unsaved = loop
        if loop.best.parts.labels == self._resumed.labels:
            self._of_modules.save(loop)
        lines = (line for search in loop.searches if isinstance(search, CandidateSearch) for line in search.log)
        write_atomically(self._folder / LOG, "".join(f"{line}\n" for line in lines).encode())

    def save_with_the_new_flags(self) -> None:
        if self._unsaved:
            self._of_modules.save(self._unsaved)

    def end_turn(self) -> None:
        self._of_modules.end_turn()
