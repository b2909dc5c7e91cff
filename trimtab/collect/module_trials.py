"""The trials of the modules that are compiled without LTO. Only those that a proposal changes are compiled."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trimtab.build.changes import MODULES
from trimtab.collect.allocation_requests import AllocationRequests
from trimtab.collect.budget import Budget
from trimtab.collect.cache import CompileCache
from trimtab.collect.collector import Collector
from trimtab.collect.compiled import Compiled, passes_label
from trimtab.collect.episode import Episode
from trimtab.collect.module_advisor import ModuleAdvisor
from trimtab.collect.program import Program
from trimtab.collect.requests import Compile, Measure, MeasureFunctions, Request
from trimtab.collect.trial import Detail, Proposal, State, Trial
from trimtab.collect.unit_trials import UnitTrials, label_of
from trimtab.objects.function_costs import FunctionCost
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import can_be_named
from trimtab.runtime.files import digest

Requests = Mapping[str, Request[Any]]
"""Those of one trial, by module."""


class ModuleTrials(UnitTrials):
    def __init__(self, advisor: ModuleAdvisor, collector: Collector, cache: CompileCache, scratch: Path) -> None:
        super().__init__(MODULES, digest(*(unit.key for unit in advisor.units.values())), collector)
        self._advisor, self._units, self._cache = advisor, advisor.units, cache
        self._allocation = AllocationRequests(advisor.units, collector, scratch)

    @property
    def width(self) -> int:
        return max(super().width // len(self._units), 1)

    @property
    def seconds(self) -> float:
        return self._collector.wall_seconds(self.working(list(self._units)))

    def effort(self, parts: Sequence[str]) -> float:
        return self._collector.wall_seconds(parts) / (self.seconds or 1.0)

    def working(self, parts: Sequence[str]) -> list[str]:
        working = (name for name in parts if name not in self._collector.set_aside)
        return sorted(working, key=lambda name: name not in self._collector.owed)

    def label(self, advice: Advice, base: Trial | None) -> str:
        assert base
        return digest(label_of(advice), *base.parts.labels)

    def _recall(self, advice: Advice, proposal: Proposal) -> Trial | None:
        """A trial that gains is made again, for its objects."""
        known = super()._recall(advice, proposal)
        return known if known and proposal.base and known.cost >= proposal.base.cost else None

    def _measure(self, proposal: Proposal, budget: Budget) -> list[Trial]:
        assert proposal.base
        base = proposal.base.parts
        if proposal.detail in (Detail.FUNCTIONS, Detail.OUTLINED_FUNCTIONS):
            return self._measure_functions(proposal, base, budget)
        wanted = [self._advisor.changed(advice, base) for advice in proposal.advice]
        if proposal.detail is Detail.ALLOCATION:
            requests = self._allocation.requests(wanted, base, proposal.recordings, budget)
            answers = self._answers(requests, proposal, budget)
            return [Trial(one, allocations=own) for one, own in zip(proposal.advice, answers, strict=True)]
        # Only a failure of inlining alone is held against a module. Other advice is an experiment.
        changes = [(base[name], one) for own in wanted for name, one in own.items()]
        is_inlining = all(one.flags == old.flags and not (one.generation or one.allocation) for old, one in changes)
        if proposal.detail is Detail.ATOMS:
            made = self._measure_atoms(wanted, proposal, budget)
            programs = [base.with_compiles({n: one for n, one in own.items() if not one.breach}) for own in made]
        else:
            made = self._compile(wanted, proposal, budget, expendable=not is_inlining)
            programs = [base.improved_by({n: one for n, one in own.items() if not one.breach}) for own in made]
        trials = []
        for advice, own, compiles, program in zip(proposal.advice, wanted, made, programs, strict=True):
            groups = self._groups(program) if proposal.detail is Detail.WHOLE and not advice.by_part else []
            missing = frozenset(own.keys() - compiles.keys())
            state = State.CUT if missing and not compiles else State.MEASURED
            trials.append(
                dataclasses.replace(Trial.of(program), state=state, made=compiles, missing=missing, groups=groups)
            )
        return trials

    def _answers(
        self, requests: Sequence[Requests], proposal: Proposal, budget: Budget, *, expendable: bool = True
    ) -> list[dict[str, Any]]:
        set_aside = self._collector.set_aside
        everything = [request for own in requests for name, request in own.items() if name not in set_aside]
        batch = self._collector.collect(
            "module trials", everything, budget, gated=proposal.is_sample, expendable=expendable
        )
        return [{name: batch.answers[one] for name, one in own.items() if one in batch.answers} for own in requests]

    def _measure_atoms(
        self, wanted: Sequence[Mapping[str, Advice]], proposal: Proposal, budget: Budget
    ) -> list[dict[str, Compiled]]:
        requests = [{name: Measure(self._units[name], one) for name, one in own.items()} for own in wanted]
        return [
            {name: Compiled(b"", size.graph, Episode.silent(name), breach=size.breach) for name, size in own.items()}
            for own in self._answers(requests, proposal, budget, expendable=False)
        ]

    def _compile(
        self, wanted: Sequence[Mapping[str, Advice]], proposal: Proposal, budget: Budget, *, expendable: bool
    ) -> list[dict[str, Compiled]]:
        """As the launcher would. Tweaks and allocation come after inlining, so their compiles need not trace it."""
        assert proposal.base
        base = proposal.base.parts

        def request(name: str, advice: Advice) -> Compile:
            recording = self._allocation.recording(name, proposal.recordings.get(name))
            is_traced = self._units[name].compiler.toolchain.takes_advice and not (
                advice.generation or advice.allocation
            )
            return Compile(self._units[name].as_launched(), advice, is_traced, recording)

        def recall(name: str, advice: Advice) -> Compiled | None:
            is_tweaked = advice.generation and not advice.allocation and advice.flags == base[name].flags
            label = passes_label(base[name].inlining_label, advice.generation) if is_tweaked else None
            return self._cache.recall(self._units[name], label)

        def traced(name: str, compiled: Compiled) -> Compiled:
            is_alike = compiled.inlining_label == base[name].inlining_label and not compiled.is_traced
            return (
                dataclasses.replace(compiled, episode=base[name].episode)
                if is_alike and base[name].is_traced
                else compiled
            )

        known = [{name: found for name, one in own.items() if (found := recall(name, one))} for own in wanted]
        requests = [
            {name: request(name, one) for name, one in own.items() if name not in found}
            for own, found in zip(wanted, known, strict=True)
        ]
        made = self._answers(requests, proposal, budget, expendable=expendable)
        return [
            {name: traced(name, one) for name, one in (found | own).items()}
            for found, own in zip(known, made, strict=True)
        ]

    def _tweakable(self, program: Program) -> list[str]:
        return [name for name in self.working(list(self._advisor.tweaks)) if not program[name].is_plain]

    def _groups(self, program: Program) -> list[list[str]]:
        """Each function has one of its own, since it is not known which the link folds."""
        kept = (function for name in self._tweakable(program) for function in program.kept_functions(name))
        return [[function] for function in dict.fromkeys(kept) if can_be_named(function)]

    def _measure_functions(self, proposal: Proposal, base: Program, budget: Budget) -> list[Trial]:
        """Local functions of one name in several modules count as one."""
        kept = {name: own for name in self._tweakable(base) if (own := base.kept_functions(name))}

        def request(name: str, advice: Advice) -> MeasureFunctions:
            generation = self._advisor.tweaks_of(name, base, advice.generation)
            own = dataclasses.replace(base[name].inlining_advice(), generation=generation)
            outlines = proposal.detail is Detail.OUTLINED_FUNCTIONS
            return MeasureFunctions(self._units[name], own, base[name].inlining_label, outlines)

        requests = [{name: request(name, advice) for name in kept} for advice in proposal.advice]
        trials = []
        for advice, answers in zip(proposal.advice, self._answers(requests, proposal, budget), strict=True):
            functions: dict[str, FunctionCost] = {}
            for name, costs in answers.items():
                for function in kept[name].keys() & costs.keys():
                    (size, frame), namesakes = costs[function], functions.get(function, FunctionCost(0, 0))
                    functions[function] = FunctionCost(namesakes.size + size, max(namesakes.frame, frame))
            is_cut = len(answers) < len(kept) and budget.left <= 0
            trials.append(Trial(advice, State.CUT) if is_cut else Trial(advice, functions=functions))
        return trials
