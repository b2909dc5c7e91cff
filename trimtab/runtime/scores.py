"""Each function's allocation score: the cost of its spills, reloads and copies, weighted by how often they run."""

import re
from pathlib import Path

from trimtab.runtime.questions.layout import llvm_flags

# A sum that follows LLVM's own score, from the remark with which the allocator closes each function.
_WEIGHTS = {"Spills": 1.0, "FoldedSpills": 1.0, "Reloads": 4.0, "FoldedReloads": 4.0, "Copies": 0.2}
_REMARK = re.compile(r"^Name: +SpillReloadCopies\n(?:.*\n)*?Function: +(.+)\n((?:.*\n)*?)\.\.\.$", re.MULTILINE)
_COST = re.compile(r"Total(\w+)Cost: +'(.+)'")


def score_flags(path: Path, plugin: bool) -> list[str]:
    if plugin:
        return llvm_flags(f"-trimtab-scores={path}")
    return [f"-foptimization-record-file={path}", "-foptimization-record-passes=^regalloc$"]


def read_scores(path: Path, plugin: bool) -> dict[str, float]:
    """A function that is missing has the score 0."""
    text = path.read_text(errors="replace") if path.exists() else ""
    if plugin:
        return {name: float(score) for score, _, name in (line.partition(" ") for line in text.splitlines())}
    return {
        name.strip("'\""): sum(_WEIGHTS.get(kind, 0.0) * float(cost) for kind, cost in _COST.findall(costs))
        for name, costs in _REMARK.findall(text)
    }
