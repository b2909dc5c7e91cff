"""A candidate is a result of --build that has not been published."""

import dataclasses
import functools
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trimtab.runtime.builds.rules import Rule, usual_flags, write_rules
from trimtab.runtime.files import digest, write_json
from trimtab.runtime.inference import LINK_POLICY
from trimtab.runtime.published import FORMAT_WITH_KEPT_FILES, LABELS, LINK_POLICY_FILE, MANIFEST, Published

_OF_MODULES = ("policies", "flags", "compilers", "levels", "protections")
_NO_MODULES = Path(os.devnull)
UNSURVEYED = {"is_surveyed": False}
"""With these facts, the launcher only puts the flags on the commands, as a makefile would."""
RECORDING = {"is_recording": True}
"""With these, it surveys every link, though none has a rule, and captures what each command reads."""


@dataclasses.dataclass(frozen=True)
class Candidate(Published):
    """All of one but its rules. A replay reads it as it is, and the launcher once it is written."""

    folder: Path = _NO_MODULES
    """A result whose advice for single modules is taken in."""
    own_facts: Mapping[str, object] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        of_modules = {} if self.folder == _NO_MODULES else Published(self.folder).facts
        taken_in = {name: value for name, value in of_modules.items() if name in _OF_MODULES}
        return {"format": FORMAT_WITH_KEPT_FILES, "programs": {}, "flags": [], **taken_in, **self.own_facts}

    def write(self, folder: Path, rules: Sequence[Rule]) -> None:
        labels = {}
        if self.folder != _NO_MODULES:
            shutil.copytree(self.folder, folder, ignore=shutil.ignore_patterns("commands", "*.mk"), dirs_exist_ok=True)
            labels = self.labels()
        write_json(folder / LABELS, labels)
        if any(rule.lto and rule.lto.has_policy for rule in rules):
            shutil.copyfile(LINK_POLICY, folder / LINK_POLICY_FILE)
        files = write_rules(folder, rules)
        contents = (path.read_bytes() for path in sorted(folder.rglob("*")) if path.is_file())
        write_json(
            folder / MANIFEST,
            {**self.facts, "rules": files, "usual_flags": usual_flags(rules), "digest": digest(*contents)},
        )
