"""Publish a result in one atomic step."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from trimtab.collect.advisors import checksum
from trimtab.collect.episode import Episode
from trimtab.collect.functions import Function
from trimtab.corpus.corpus import Module
from trimtab.files import write_atomically, write_json
from trimtab.policy.policy import Policy
from trimtab.results.current import NUMBERED, make_current, next_folder
from trimtab.results.published import CURRENT, FORMAT, MANIFEST, POLICY_FILES, trajectory_file
from trimtab.results.workspace import keep_newest

RESULTS_KEPT = 5
FLAG_FILES = _RESPONSE_FILE, _CMAKE_FILE = "flags.rsp", "flags.cmake"


class Choice(NamedTuple):
    module: Module
    compiler: str
    """Its identity."""
    label: str
    episode: Episode | None
    """None if the module is to be compiled plainly."""
    cost: int = 0
    functions: Mapping[str, Function] = MappingProxyType({})


def publish(
    workspace: Path,
    choices: Sequence[Choice],
    policies: Mapping[str, Policy],
    program: Path | None,
    facts: Mapping[str, Any],
) -> int:
    """Write a new numbered folder, point `published/current` at it, and return its number."""
    link = workspace / CURRENT
    folder = link.with_name(".incoming")
    shutil.rmtree(folder, ignore_errors=True)
    files = defaultdict(list)
    for module, compiler, _, episode, cost, functions in choices:
        files[trajectory_file(module.source)].append(
            {
                "module": module.key,
                "cost": cost,
                "source": module.source,
                "output": module.output,
                "flags": module.flags,
                "compiler": compiler,
                "actions": None if episode is None else episode.actions.tolist(),
                "checksums": None if episode is None else [checksum(row.tobytes()) for row in episode.observations],
                "functions": {name: function.to_json() for name, function in functions.items()},
            }
        )
    for name, entries in files.items():
        write_json(folder / name, entries)
    write_json(folder / "modules.json", {choice.module.key: choice.label for choice in choices})
    write_json(folder / MANIFEST, {"format": FORMAT, **facts})
    if flags := facts.get("flags"):
        options = "".join(f'  "$<$<COMPILE_LANGUAGE:C,CXX>:{flag}>"\n' for flag in flags)
        write_atomically(folder / _RESPONSE_FILE, "".join(f"{flag}\n" for flag in flags).encode())
        write_atomically(folder / _CMAKE_FILE, f"add_compile_options(\n{options})\n".encode())
    for problem, policy in policies.items():
        policy.save(folder / POLICY_FILES[problem])
    if program:
        shutil.copy(program, folder / "program")
    folder = folder.rename(next_folder(workspace))
    make_current(folder)
    keep_newest(link.parent, NUMBERED, RESULTS_KEPT)
    return int(folder.name)
