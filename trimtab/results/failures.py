"""The compiles that the last run set aside, kept so that they can be repeated."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from trimtab.collect.advisors import Replay, Trajectory
from trimtab.collect.job import Job
from trimtab.corpus.corpus import Corpus
from trimtab.errors import UserError
from trimtab.files import read_json, write_json
from trimtab.results.workspace import Workspace
from trimtab.toolchain.probe import probe

_FILE = "failures.json"


def save_failures(workspace: Workspace, advice: Mapping[str, Sequence[float]], time_limit: float) -> None:
    """`advice` is what each module had been told when it failed."""
    write_json(workspace.folder / _FILE, {"time_limit": time_limit, "advice": advice})


def failed_job(workspace: Workspace, name: str) -> Job:
    stored, corpus = read_json(workspace.folder / _FILE), Corpus.load(workspace.corpus)
    module = next((module for module in corpus.usable if module.name == name), None)
    if module is None or name not in stored["advice"]:
        raise UserError(f"The last run in {workspace.folder} did not set aside a module named {name}.")
    advisor = Replay([Trajectory(stored["advice"][name])])
    return Job(module, corpus.folder / module.file, probe(Path(module.compiler)), advisor, stored["time_limit"])
