"""Turn sets of flags into sizes and programs, within the safeguards and on top of the workspace's inlining."""

import dataclasses
import math
from collections.abc import Collection, Mapping

from trimtab.build.units import Unit
from trimtab.build.vetting import Vetter
from trimtab.data.problem_files import keep_newest
from trimtab.execution.budget import Budget
from trimtab.execution.compiled import Compiled
from trimtab.execution.requests import Compile
from trimtab.objects.atoms import ObjectGraph
from trimtab.optimizers.call_sites import decisions_by_site
from trimtab.optimizers.flags.journal import Journal
from trimtab.optimizers.flags.space import Flags, Outcome
from trimtab.optimizers.flags.trials import OutOfTime, Trials
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Baseline
from trimtab.optimizers.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Default
from trimtab.runtime.files import digest
from trimtab.settings.choices import FlagObjective

_JOURNALS_KEPT = 5


class Candidates:
    def __init__(
        self,
        baseline: Baseline,
        program: Program,
        services: Services,
        objective: FlagObjective,
        allowed: Collection[str],
        for_new_sites: Advisor,
    ) -> None:
        """`for_new_sites` answers the inlining questions that other flags bring up."""
        self._program, self._collector, self._for_new_sites = program, services.collector, for_new_sites
        self.units, self.vetter = list(baseline.units.values()), Vetter(allowed)
        # Inlining that the workspace has learnt is kept, call by call.
        learnt = [name for name in baseline.clang_units if program[name].label != baseline.default[name].label]
        self._sites = {name: decisions_by_site(program[name]) for name in learnt}
        is_program = baseline.is_linked or len(program.compiles) > 1
        self.size_as_it_is = program.size if is_program else program[self.units[0].name].graph.loadable

        code = (
            f"{u.key} {program[u.name].label if u.name in learnt else ''} {u.query.protections}" for u in self.units
        )
        self.measured = digest(
            objective, str(is_program), str(sorted(program.linkage.entries)), *sorted(allowed), *code
        )
        """Changes with all that an outcome depends on, besides the flags."""
        journal = services.folder / "flags" / f"{self.measured}.jsonl"
        stand_ins = [_without_debug_info(unit) if objective is FlagObjective.SIZE else unit for unit in self.units]
        linked = self._linked_size if is_program else None
        self.trials = Trials(services.collector, stand_ins, objective, Journal(journal), self._trial_advice, linked)
        journal.touch()
        keep_newest(journal.parent, "*.jsonl", _JOURNALS_KEPT, by=lambda path: path.stat().st_mtime)

    def _linked_size(self, graphs: Mapping[str, ObjectGraph]) -> int:
        return self._program.image_with(graphs).size

    def _trial_advice(self, unit: Unit, flags: Flags) -> Advice:
        own = self.vetter.for_trial(unit, flags)
        return Advice(own, self._for_new_sites, self._sites[unit.name]) if unit.name in self._sites else Advice(own)

    def measure(self, flags: Flags, budget: Budget) -> Outcome:
        """Exactly, or as a failure if there is no time."""
        try:
            return self.trials.measure([flags], budget)[0]
        except OutOfTime:
            return Outcome(math.inf)

    def build(self, flags: Flags, budget: Budget) -> Program | None:
        """None if that fails or there is no time."""
        compiles = self.compile(dict.fromkeys(self.units, flags), budget)
        return self._program.with_compiles(compiles) if len(compiles) == len(self.units) else None

    def compile(self, wanted: Mapping[Unit, Flags], budget: Budget) -> dict[str, Compiled]:
        """As the launcher would with these flags."""
        requests = []
        for unit, flags in wanted.items():
            advice = dataclasses.replace(self._trial_advice(unit, flags), flags=self.vetter.vet(unit, flags).flags)
            if unit.compiler.is_clang:
                advice = dataclasses.replace(advice, inlining=advice.inlining or Default())
            requests.append(Compile(unit.as_launched(), advice))
        return self._collector.collect("finalist", requests, budget, expendable=True).by_unit()


def _without_debug_info(unit: Unit) -> Unit:
    """GCC's names the scratch folder, and would make equal code look different."""
    if not unit.compiler.is_gcc:
        return unit
    return unit.changed(query=dataclasses.replace(unit.query, flags=(*unit.query.flags, "-g0")))
