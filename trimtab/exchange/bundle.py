"""A bundle: the published result alone, in a small folder that a team can commit and give to the launcher."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from trimtab.build.plain_flags import MAKEFILE
from trimtab.runtime.builds.rules import RULES
from trimtab.runtime.errors import UserError
from trimtab.runtime.files import is_marked, read_json, write_atomically, write_json
from trimtab.runtime.published import BUNDLE, MANIFEST, POLICY_FILES, TRAJECTORIES, portable
from trimtab.workspace.folder import Workspace
from trimtab.workspace.publish import FLAG_FILES
from trimtab.workspace.results import sound_current

_MARK = {"kind": BUNDLE}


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


def write_bundle(workspace: Workspace, folder: Path) -> int:
    """Write a new bundle, or bring an earlier one up to date. Returns its size in bytes."""
    workspace.require_existing()
    if (published := sound_current(workspace.folder)) is None:
        raise UserError(f"{workspace.folder} has published nothing, so there is nothing to export.")
    if any(folder.glob("*")) and not is_marked(folder / MANIFEST, _MARK):
        raise UserError(f"{folder} is not empty and is not a bundle. Name a new folder.")
    result = published.folder
    files = {str(path.relative_to(result)): _without_local_paths(read_json(path)) for path in result.glob(TRAJECTORIES)}
    files |= {name: read_json(result / name) for name in published.facts.get("rules", ())}
    write_json(folder / MANIFEST, {key: value for key, value in published.facts.items() if key != "selections"} | _MARK)
    for path in (*folder.glob(TRAJECTORIES), *folder.glob(RULES)):
        if str(path.relative_to(folder)) not in files:
            path.unlink()
    for name, entries in files.items():
        write_json(folder / name, entries)
    for name in (*POLICY_FILES.values(), *FLAG_FILES, MAKEFILE):
        if (result / name).exists():
            write_atomically(folder / name, (result / name).read_bytes())
        else:
            (folder / name).unlink(missing_ok=True)
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
