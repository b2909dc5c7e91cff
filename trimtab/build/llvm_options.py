"""Ask an LLVM for its options, and pick those that only steer the code generator's heuristics."""

import functools
import os
import re
from collections.abc import Mapping

from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run

_TIME_LIMIT = 30
_NOTHING = ("-c", "-x", "c", os.devnull, "-o", os.devnull)
_LISTED = re.compile(r"^\s*-?(-[\w-]+)(=<[^>]*>)?", re.MULTILINE)
_NUMBER = re.compile(r"^\s*-?(-[\w-]+)\s+= (\d+) ", re.MULTILINE)
_LARGEST_DEFAULT = 100
"""An option with a larger one is a guard against long compiles, which real code seldom meets."""

# The names of optional transformations. Nothing that lowers, hardens, aligns or describes code is among them.
_SHARED_FAMILIES = (
    r"addr-sink|branch-fold|cgp-.*|combiner-(reduce|shrink|split|store)|consthoist|copyprop|early-taildup|greedy"
    r"|join-(splitedges|globalcopies)|lsr|machine-(cse|sink|licm)|misched|phi-elim|postra-machine|sink-insts"
    r"|switch-peel|tail-dup|tail-merge|twoaddr"
)
_TARGET_FAMILIES = {
    "EM_X86_64": r"x86-(br-merging|cmov-converter|and-imm-shrink|promote-anyext|widen-shift)",
    "EM_ARM": r"arm-(prera-ldst|max-base-updates|use-mulops)|ifcvt-(simple|triangle|diamond|forked|branch)",
    "EM_AARCH64": r"aarch64-(early-ifcvt|ccmp|min-jump-table)",
    "EM_RISCV": r"riscv-(disable-regalloc-hints|min-jump-table|enable-machine-combiner)",
}
_FOR_DEVELOPERS = re.compile(r"verify|dump|dcpl|trace|verbose|print|stats|stress|force|profile|vscale|gc-opts")
_BROKEN = ("-misched-fusion",)
"""LLVM 22 crashes with it on Csmith's programs."""


@functools.cache
def listed_options(tool: Compiler) -> Mapping[str, bool]:
    """Of a clang or an lld: each option's name, with one dash, and whether it needs a value."""
    printed = run([tool.path, "-mllvm", "-help-list-hidden", *(_NOTHING if tool.is_clang else ())], _TIME_LIMIT)
    return {name: bool(value) for name, value in _LISTED.findall(printed.output)}


@functools.cache
def heuristics(clang: Compiler, machine: str) -> Mapping[str, tuple[int, ...]]:
    """By option, the values to try: a switch's other state, or a lower and a higher number than the default."""
    families = "|".join(filter(None, (_SHARED_FAMILIES, _TARGET_FAMILIES.get(machine))))
    belongs = re.compile(rf"-((disable|enable|no|aggressive)-)?({families})(-.*)?")
    argv = [clang.path, "-mllvm", "-print-all-options", *_NOTHING]
    needs_value, found = listed_options(clang), {}
    for name, digits in _NUMBER.findall(run(argv, _TIME_LIMIT).output):
        default = int(digits)
        is_fit = name not in _BROKEN and not _FOR_DEVELOPERS.search(name)
        if belongs.fullmatch(name) and is_fit and default <= _LARGEST_DEFAULT:
            lower = max(default // 4, 1)  # LLVM divides by some of them
            values = {lower, 2 * default + 2} - {default} if needs_value.get(name) else {1 - default}
            found[name] = tuple(sorted(values))
    return found
