"""A candidate is a result of --build that has not been published: a folder that the launcher can follow."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from trimtab.runtime.builds.rules import Rule, write_rules
from trimtab.runtime.files import write_json
from trimtab.runtime.published import FORMAT_WITH_RULES, LABELS, MANIFEST, Published


def write_candidate(folder: Path, rules: Iterable[Rule], modules: Path | None) -> None:
    """`modules` is a result whose advice for single modules is taken in."""
    facts = {}
    if modules:
        shutil.copytree(modules, folder, dirs_exist_ok=True)
        facts = {"policies": Published(modules).facts["policies"]}
    else:
        write_json(folder / LABELS, {})
    files = write_rules(folder, rules)
    write_json(folder / MANIFEST, {"format": FORMAT_WITH_RULES, "programs": {}, "rules": files, "flags": [], **facts})
