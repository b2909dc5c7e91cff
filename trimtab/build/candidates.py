"""A candidate is a result of --build that has not been published: a folder that the launcher can follow."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from trimtab.runtime.builds.rules import Rule, write_rules
from trimtab.runtime.files import write_json
from trimtab.runtime.published import FORMAT_WITH_PASSES, FORMAT_WITH_RULES, LABELS, MANIFEST, Published

_OF_MODULES = ("policies", "flags", "compilers", "levels", "protections")


def write_candidate(folder: Path, rules: Sequence[Rule], modules: Path | None) -> None:
    """`modules` is a result whose advice for single modules is taken in."""
    facts, version = {}, FORMAT_WITH_RULES
    if modules:
        shutil.copytree(modules, folder, dirs_exist_ok=True)
        facts = {name: Published(modules).facts[name] for name in _OF_MODULES}
        version = max(version, Published(modules).facts["format"])
    else:
        write_json(folder / LABELS, {})
    files = write_rules(folder, rules)
    if any(rule.lto and rule.lto.generation.switches_passes for rule in rules):
        version = FORMAT_WITH_PASSES
    write_json(folder / MANIFEST, {"format": version, "programs": {}, "rules": files, "flags": [], **facts})
