"""The compiles that the last run set aside, kept so that they can be repeated."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from trimtab.build.corpus import Corpus
from trimtab.build.units import unit_of
from trimtab.collect.requests import Compile
from trimtab.errors import UserError
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Replay, Trajectory
from trimtab.runtime.files import read_json, write_json
from trimtab.runtime.probe import probe
from trimtab.workspace.folder import Workspace

_FILE = "failures.json"


def save_failures(workspace: Workspace, advice: Mapping[str, Sequence[float]], time_limit: float) -> None:
    """`advice` is what each module had been told when it failed."""
    write_json(workspace.folder / _FILE, {"time_limit": time_limit, "advice": advice})


def failed_compile(workspace: Workspace, name: str) -> tuple[Compile, float]:
    """With its time limit."""
    stored, corpus = read_json(workspace.folder / _FILE), Corpus.load(workspace.corpus)
    module = next((module for module in corpus.usable if module.name == name), None)
    if module is None or module.preprocessed or name not in stored["advice"]:
        raise UserError(f"The last run in {workspace.folder} did not set aside a module named {name}.")
    unit = unit_of(module, corpus.folder, probe(Path(module.compiler)))
    advice = Advice(inlining=Replay([Trajectory(stored["advice"][name])]))
    return Compile(unit, advice, traced=False), stored["time_limit"]
