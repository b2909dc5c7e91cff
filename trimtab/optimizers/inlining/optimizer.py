"""The optimizer of inlining. All other advice builds on its trajectories."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from trimtab.build.units import Unit
from trimtab.execution.budget import Budget
from trimtab.execution.compiled import Compiled, inlining_label
from trimtab.execution.requests import Compile
from trimtab.optimizers.inlining.store import InliningStore
from trimtab.optimizers.inlining.turn import InliningTurn, want_policy_compiles
from trimtab.optimizers.learning_turn import LearningOptions
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Baseline, Optimizer, TriedPolicy, Turn
from trimtab.optimizers.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Replay, Trajectory
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import IDENTIFIER, NAME


def _names_in_mlgo(unit: Unit) -> list[str]:
    """MLGO knows a module by its object's path below some folder, whatever its code."""
    parts = Path(unit.query.output).parts
    return [unit.name, *("/".join(parts[start:]) for start in range(1, len(parts)))]


class InliningOptimizer(Optimizer):
    def __init__(
        self, baseline: Baseline, services: Services, options: LearningOptions, first_policy: Policy | None = None
    ) -> None:
        """A new workspace starts from `first_policy` or, without one, clones the compiler's decisions."""
        self._baseline, self._services, self._options, self._first_policy = baseline, services, options, first_policy
        self._store = InliningStore(baseline, services)
        self._turn: InliningTurn | None = None
        self._searched = baseline.default
        """The program as it was before other optimizers put their advice on it."""

    @property
    def shares(self) -> Mapping[str, float]:
        return {NAME: 0.6}

    def resume(self, program: Program, budget: Budget) -> Program:
        """Bring in the best trajectories and the published ones. Only changed units are compiled."""
        obtain, units = self._services.obtain, self._baseline.clang_units
        program = program.with_compiles(obtain("best trajectories", self._replays(lambda unit: [unit.key]), budget))
        imported = self._replays(_names_in_mlgo)
        program = program.improved_by(obtain("imported trajectories", imported, budget, expendable=True))

        published = {name: compiled for name, compiled in self._baseline.published.items() if name in units}
        beneath = [
            (compiled.inlining_label, Compile(units[name], compiled.inlining_advice()))
            for name, compiled in published.items()
            if compiled.label != compiled.inlining_label and not compiled.is_plain
        ]
        inlined = {name: c for name, c in published.items() if c.label == c.inlining_label}
        self._searched = program.improved_by({**inlined, **obtain("published inlining", beneath, budget)})
        self._services.cache.want("best inlining", ((unit, self._searched[n].label) for n, unit in units.items()))
        want_policy_compiles(self._services, units)
        return self._searched

    def _replays(self, keys_of: Callable[[Unit], list[str]]) -> list[tuple[str | None, Compile]]:
        replays: list[tuple[str | None, Compile]] = []
        for name, unit in self._baseline.clang_units.items():
            default, entries = (
                self._baseline.default[name],
                (self._store.loaded.get(k, IDENTIFIER) for k in keys_of(unit)),
            )
            if len(default.episode) and (entry := next(filter(None, entries), None)):
                actions = [int(bool(action)) for action in entry.actions]
                if (label := inlining_label(actions, default.flags)) != default.label:
                    replays.append((label, Compile(unit, Advice(default.flags, Replay([Trajectory(actions)])))))
        return replays

    def turn(self, problem: str, program: Program, budget: Budget) -> Turn:
        self._turn = InliningTurn(
            self._baseline, self._services, self._options, budget, self._store, self._first_policy
        )
        return self._turn

    def finish(self, program: Program, budget: Budget) -> Program:
        self._searched = program
        return program

    def tried_policies(self) -> Sequence[TriedPolicy]:
        return self._turn.tried_policies() if self._turn else ()

    def keep(self, program: Program) -> Sequence[Path]:
        inlined = {name: self._beneath(unit, program[name]) for name, unit in self._baseline.clang_units.items()}
        return [self._store.save(program.with_compiles(inlined))]

    def _beneath(self, unit: Unit, compiled: Compiled) -> Compiled:
        """The compile with the same inlining, and the compiler's own passes and register allocation."""
        default, searched = self._baseline.default[unit.name], self._searched[unit.name]
        if compiled.is_plain:
            return default
        if compiled.label == compiled.inlining_label:
            return compiled
        if compiled.inlining_label == searched.label:
            return searched
        return self._services.cache.recall(unit, compiled.inlining_label) or default
