"""Publish a result in one atomic step."""

import dataclasses
import shutil
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trimtab.build.units import LinkInput
from trimtab.collect.compiled import Compiled
from trimtab.runtime.advisors import checksum
from trimtab.runtime.files import write_atomically, write_json
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import (
    CURRENT,
    FORMAT_WITH_KEPT_FILES,
    FORMAT_WITH_OWN_FLAGS,
    FORMAT_WITH_PASSES,
    LABELS,
    MANIFEST,
    NUMBERED,
    POLICY_FILES,
    Entry,
    Published,
    trajectory_file,
)
from trimtab.workspace.current import make_current, next_folder
from trimtab.workspace.problem_files import keep_newest
from trimtab.workspace.results import Selection

RESULTS_KEPT = 5
FLAG_FILES = _RESPONSE_FILE, _CMAKE_FILE = "flags.rsp", "flags.cmake"


class Choice(NamedTuple):
    """One unit's part of a result."""

    entry: Entry
    label: str
    flags: tuple[str, ...]

    @classmethod
    def of(cls, unit: LinkInput, compiled: Compiled, cost: int = 0, script: Sequence[str] | None = None) -> "Choice":
        """`script` is what `Published.script_words` is to give."""
        episode, query = compiled.episode, unit.query
        entry: Entry = {
            "module": unit.key,
            "cost": cost,
            "source": query.source,
            "output": query.output,
            "flags": query.flags,
            "compiler": query.compiler,
            "protections": query.protections,
            "actions": None if compiled.is_plain else episode.actions.tolist(),
            "checksums": None if compiled.is_plain else [checksum(row.tobytes()) for row in episode.observations],
            "functions": {name: function.to_json() for name, function in compiled.functions.items()},
        }
        if script is not None:
            entry["script"] = list(script)
        if compiled.generation:
            entry["generation"] = dataclasses.asdict(compiled.generation)
        return cls(entry, compiled.label, compiled.flags)


@dataclasses.dataclass(frozen=True)
class Result:
    choices: Sequence[Choice]
    policies: Mapping[str, Policy]
    facts: Mapping[str, Any]
    """More keys for the manifest."""
    selections: Sequence[Selection] = ()
    program: Path | None = None


def _flag_facts(choices: Sequence[Choice]) -> dict[str, Any]:
    """The flags that most units have, which new code gets too, and the commands that they suit."""
    counts = Counter(choice.flags for choice in choices if choice.flags)
    flags = counts.most_common(1)[0][0] if counts else ()
    having = [choice.entry for choice in choices if flags and choice.flags == flags]
    vetted_for = [entry["protections"] for entry in having if entry.get("protections")]
    return {
        "flags": list(flags),
        "compilers": sorted({entry["compiler"] for entry in having}),
        "levels": sorted({protections[0] for protections in vetted_for}),
        "protections": Counter(map(tuple, vetted_for)).most_common(1)[0][0] if vetted_for else None,
    }


def publish(workspace: Path, result: Result) -> int:
    """Write a new numbered folder, point `published/current` at it, and return its number."""
    write_result(folder := _incoming(workspace), result)
    return _make_next(workspace, folder)


def write_result(folder: Path, result: Result) -> None:
    facts, files, version = _flag_facts(result.choices), defaultdict(list), 1
    for entry, _, flags in result.choices:
        shared = tuple(facts["flags"]) if entry["compiler"] in facts["compilers"] else ()
        entry = {key: value for key, value in entry.items() if key != "added_flags"}
        if flags != shared and entry["actions"] is not None:
            entry["added_flags"], version = flags, max(version, FORMAT_WITH_OWN_FLAGS)
        if "generation" in entry:
            version = max(version, FORMAT_WITH_PASSES)
        if entry.get("script") or result.facts.get("keep"):
            version = FORMAT_WITH_KEPT_FILES
        files[trajectory_file(entry["source"])].append(entry)
    for name, entries in files.items():
        write_json(folder / name, entries)
    write_json(folder / LABELS, {choice.entry["module"]: choice.label for choice in result.choices})
    facts["policies"] = sorted(result.policies)
    if result.selections:
        facts["selections"] = list(map(dataclasses.asdict, result.selections))
    write_json(folder / MANIFEST, {"format": version, **facts, **result.facts})
    if facts["flags"]:
        options = "".join(f'  "$<$<COMPILE_LANGUAGE:C,CXX>:{flag}>"\n' for flag in facts["flags"])
        write_atomically(folder / _RESPONSE_FILE, "".join(f"{flag}\n" for flag in facts["flags"]).encode())
        write_atomically(folder / _CMAKE_FILE, f"add_compile_options(\n{options})\n".encode())
    for problem, policy in result.policies.items():
        policy.save(folder / POLICY_FILES[problem])
    if result.program:
        shutil.copy(result.program, folder / "program")


def publish_candidate(workspace: Path, candidate: Path, facts: Mapping[str, Any]) -> int:
    """Likewise for the very files that a build was checked with. `facts` are more keys for the manifest."""
    folder = _incoming(workspace)
    for path in filter(Path.is_file, candidate.rglob("*")):
        write_atomically(folder / path.relative_to(candidate), path.read_bytes())
    write_json(folder / MANIFEST, {**Published(candidate).facts, **facts})
    return _make_next(workspace, folder)


def _incoming(workspace: Path) -> Path:
    folder = (workspace / CURRENT).with_name(".incoming")
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def _make_next(workspace: Path, folder: Path) -> int:
    """The result that it replaces is kept however old it is, since reports offer the way back to it."""
    replaced = (workspace / CURRENT).resolve().name
    folder = folder.rename(next_folder(workspace))
    make_current(folder)
    keep_newest(folder.parent, NUMBERED, RESULTS_KEPT, by=lambda path: (path.name == replaced, path.name))
    return int(folder.name)
