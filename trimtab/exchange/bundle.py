"""A bundle: the published result and the launcher, in a small folder that a team can commit."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from trimtab.build.plain_flags import MAKEFILE
from trimtab.errors import UserError
from trimtab.exchange.bundled_programs import CODE, SCRIPTS, program_files
from trimtab.runtime.builds.rules import RULES
from trimtab.runtime.files import digest, is_marked, read_json, write_if_changed, write_json
from trimtab.runtime.published import (
    BUNDLE,
    LINK_POLICY_FILE,
    MANIFEST,
    POLICY_FILES,
    TRAJECTORIES,
    Published,
    portable,
)
from trimtab.workspace.folder import Workspace
from trimtab.workspace.publish import FLAG_FILES
from trimtab.workspace.results import sound_current

_MARK = {"kind": BUNDLE}
_COPIED = (*POLICY_FILES.values(), LINK_POLICY_FILE, *FLAG_FILES, MAKEFILE)
_DIGEST = re.compile(r"[0-9a-f]{20}")
_NUMBERS = re.compile(r"\[\n[-+.,e\d\n]+\]")


def _ends(path: str) -> list[str]:
    return [path.split("/", parts)[-1] for parts in range(1, path.count("/") + 1)]


def _shortened(paths: Collection[Path]) -> dict[Path, str]:
    """Without as many of their shared folders as can go before one path becomes the end of another."""
    root = Path(os.path.commonpath([path.parent for path in paths]))
    for above in (root, *root.parents):
        short = {path: str(path.relative_to(above)) for path in paths}
        if set(short.values()).isdisjoint(end for path in short.values() for end in _ends(path)):
            break
    return short


def _without_local_paths(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The launcher needs only enough of their paths to tell apart the modules of one base name."""
    for key in ("source", "output"):
        short = _shortened({Path("/", entry[key]) for entry in entries})
        for entry in entries:
            entry[key] = short[Path("/", entry[key])]
    for entry in entries:
        entry["flags"] = portable(entry["flags"])
        del entry["module"], entry["cost"]
    return entries


def _in_lines(value: object) -> bytes:
    """JSON with a line for each name and decision, so that a diff shows what changed. A trajectory is one line."""
    return _NUMBERS.sub(lambda found: "".join(found[0].split()), json.dumps(value, indent=0)).encode() + b"\n"


def _with_sorted_sites(rules: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for lto in (rule["lto"] for rule in rules if rule["lto"] and rule["lto"]["sites"]):
        lto |= {name: dict(sorted(lto[name].items())) for name in ("sites", "precedents") if name in lto}
    return rules


def _contents(published: Published) -> dict[str, bytes]:
    """By path. The manifest comes last, and has a digest of the rest, so it changes whenever anything does."""
    result, files = published.folder, program_files()
    for path in result.glob(TRAJECTORIES):
        files[str(path.relative_to(result))] = _in_lines(_without_local_paths(read_json(path)))
    for name in published.facts.get("rules", ()):
        files[name] = _in_lines(_with_sorted_sites(read_json(result / name)))
    files |= {name: (result / name).read_bytes() for name in _COPIED if (result / name).exists()}
    facts = {key: value for key, value in published.facts.items() if key != "selections"}
    facts |= {"has_link_policy": True} if LINK_POLICY_FILE in files else {}
    of_the_rest = digest(*(part for pair in sorted(files.items()) for part in pair))
    return files | {MANIFEST: _in_lines(facts | _MARK | {"digest": of_the_rest})}


def _written_before(folder: Path) -> set[str]:
    """The files of an earlier export. Some have names that a user's own may have, so its manifest must show them."""
    paths = [*folder.glob(f"{CODE}/trimtab/**/*.py")]
    paths += [path for own in (TRAJECTORIES, RULES) for path in folder.glob(own) if _DIGEST.fullmatch(path.stem)]
    facts = read_json(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
    names = [POLICY_FILES[problem] for problem in facts.get("policies", POLICY_FILES)]
    names += [LINK_POLICY_FILE] if facts.get("has_link_policy") else []
    names += [*(FLAG_FILES if facts.get("flags") else ()), *([MAKEFILE] if facts.get("plain_flags") else ())]
    return {*names, *(str(path.relative_to(folder)) for path in paths)}


def write_bundle(workspace: Workspace, folder: Path) -> int:
    """Write a new bundle, or bring an earlier one up to date. Returns its size in bytes."""
    workspace.require_existing()
    if (published := sound_current(workspace.folder)) is None:
        raise UserError(f"{workspace.folder} has published nothing, so there is nothing to export.")
    if any(folder.glob("*")) and not is_marked(folder / MANIFEST, _MARK):
        raise UserError(f"{folder} is not empty and is not a bundle. Name a new folder.")
    files = _contents(published)
    ours = _written_before(folder)
    for path in (folder / name for name in _COPIED if name in files and name not in ours):
        if path.exists() and path.read_bytes() != files[path.name]:
            raise UserError(f"{path} is not one that trimtab wrote, and the bundle now needs its name. Move it away.")
    if not (folder / MANIFEST).exists():  # so that an export which is cut short can be repeated
        write_json(folder / MANIFEST, _MARK)
    for name in ours - files.keys():
        (folder / name).unlink(missing_ok=True)
    for name, content in files.items():
        write_if_changed(folder / name, content)
    for name in SCRIPTS:
        (folder / name).chmod(0o755)
    return sum(map(len, files.values()))
