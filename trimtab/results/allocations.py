"""The workspace's best trajectories in register allocation: a store for each problem, an entry for each function."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping

from trimtab.collect.advisors import Replay, Trajectory
from trimtab.collect.allocation import Plan
from trimtab.collect.functions import Function
from trimtab.corpus.corpus import Module
from trimtab.files import digest
from trimtab.problems import ALLOCATION
from trimtab.results.best import Best, BestTrajectories
from trimtab.results.workspace import Workspace

Entries = dict[str, dict[str, Best]]
"""By problem and function."""


class Allocations:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.is_draft = False
        """While it is, nothing is saved."""
        self._modules: dict[str, Entries] = defaultdict(lambda: defaultdict(dict))
        for problem in ALLOCATION:
            for key, function, best in workspace.shelf(problem).best_trajectories():
                self._modules[key][problem][function] = best
        self._earlier = {key.rpartition("@")[0]: key for key in self._modules}

    @property
    def problems(self) -> list[str]:
        return [problem for problem in ALLOCATION if any(problem in entries for entries in self._modules.values())]

    def _of(self, module: Module) -> Entries:
        """Those of an earlier version of the module will do: most functions are the same, and all are measured."""
        return self._modules.get(module.key) or self._modules.get(self._earlier.get(module.name, "")) or {}

    def plans(self, module: Module) -> dict[str, Plan]:
        return {
            problem: Plan({name: Replay([Trajectory(best.actions)]) for name, best in functions.items()})
            for problem, functions in self._of(module).items()
        }

    def recipe(self, module: Module) -> str:
        """Changes when the module's trajectories do."""
        entries = {p: {name: best.actions for name, best in own.items()} for p, own in self._of(module).items()}
        return digest(json.dumps(entries, sort_keys=True))

    def replace(self, key: str, functions: Mapping[str, Function]) -> None:
        self._earlier.pop(key.rpartition("@")[0], None)
        self._modules[key] = entries = defaultdict[str, dict[str, Best]](dict)
        for name, function in functions.items():
            for problem, trajectory in function.trajectories.items():
                entries[problem][name] = Best(function.cost, tuple(trajectory.actions))

    def keep_only(self, modules: Iterable[Module]) -> None:
        wanted = {m.key if m.key in self._modules else self._earlier.get(m.name) for m in modules}
        for key in self._modules.keys() - wanted:
            del self._modules[key]

    def save(self, *, csv: bool = False) -> None:
        for problem in () if self.is_draft else ALLOCATION:
            store, path = BestTrajectories(), self._workspace.shelf(problem).best
            for key, entries in self._modules.items():
                for name, best in entries.get(problem, {}).items():
                    store.update(key, name, best.reward, best.actions)
            if len(store) or path.exists():
                store.save(path)
                if csv:
                    store.write_csv(path.with_suffix(".csv"))
