"""The workspace's best trajectories in register allocation: a file for each problem, an entry for each function."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from trimtab.build.units import Unit
from trimtab.data.best import Best, BestTrajectories, name_in
from trimtab.data.problem_files import Note, ProblemFiles
from trimtab.execution.functions import Function
from trimtab.runtime.advisors import Replay, Trajectory
from trimtab.runtime.allocator import Plan
from trimtab.runtime.files import digest
from trimtab.runtime.questions import ALLOCATION

Entries = dict[str, dict[str, Best]]
"""By problem and function."""


def entries_of(functions: Mapping[str, Function]) -> Entries:
    entries: Entries = defaultdict(dict)
    for name, function in functions.items():
        for problem, trajectory in function.trajectories.items():
            entries[problem][name] = Best(function.cost, tuple(trajectory.actions))
    return entries


def replaying(entries: Entries) -> dict[str, Plan]:
    return {
        problem: Plan({name: Replay([Trajectory(best.actions)]) for name, best in functions.items()})
        for problem, functions in entries.items()
    }


class AllocationStore:
    """The entries of an earlier version of a unit will do: most functions are the same, and all are measured."""

    def __init__(self, workspace: Path, names: Collection[str], note: Note) -> None:
        """Only the entries of modules with these names are kept."""
        self._files = {problem: ProblemFiles(workspace, problem) for problem in ALLOCATION}
        self._keys: dict[str, str] = {}
        self._entries: dict[str, Entries] = defaultdict(lambda: defaultdict(dict))
        for problem, files in self._files.items():
            for key, function, best in files.best_trajectories(note).only(names):
                self._keys[name_in(key)] = key
                self._entries[name_in(key)][problem][function] = best

    @property
    def problems(self) -> list[str]:
        return [problem for problem in ALLOCATION if any(problem in entries for entries in self._entries.values())]

    def entries(self, unit: Unit) -> Entries:
        return self._entries.get(unit.name, {})

    def recipe(self, unit: Unit) -> str:
        """Changes when the unit's trajectories do."""
        actions = {p: {name: best.actions for name, best in own.items()} for p, own in self.entries(unit).items()}
        return digest(json.dumps(actions, sort_keys=True))

    def replace(self, unit: Unit, entries: Entries) -> None:
        self._keys[unit.name], self._entries[unit.name] = unit.key, entries

    def save(self) -> list[Path]:
        for problem, files in self._files.items():
            store = BestTrajectories()
            for name, entries in self._entries.items():
                for function, best in entries.get(problem, {}).items():
                    store.update(self._keys[name], function, best.reward, best.actions)
            if len(store) or files.best.exists():
                store.save(files.best)
        return [files.best for files in self._files.values() if files.best.exists()]
