"""The links of an image that is linked in stages must take the same variants, or a table between them is wrong."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.builds.variants import Variants
from trimtab.runtime.files import digest, read_json, write_json

Choices = Mapping[str, bool]
"""By source, whether a link took its variant, and by option, whether it had that. Empty for a plain link."""


def disagreement(rule: Rule, output: str, choices: Choices, variants: Variants) -> str | None:
    """Note what this link chose. Says how that differs from what an earlier stage did, if it does."""
    write_json(_note_of(output, variants), choices)
    for earlier in (os.path.normpath(Path(output).parent / name) for name in rule.earlier_stages):
        try:
            before = read_json(_note_of(earlier, variants))
        except UserError:  # it was linked without this result
            before = {}
        if any(before.values()) != any(choices.values()):
            return f"only one of it and {earlier} can follow the result"
        if differing := [name for name in choices if before.get(name, choices[name]) != choices[name]]:
            return f"it and {earlier} differ in what the result gives {differing[0]}"
    return None


def _note_of(output: str, variants: Variants) -> Path:
    return variants.folder / f"{digest(variants.result, os.path.realpath(output))}.stage"
