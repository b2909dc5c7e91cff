"""Ask an LLVM for its options, and pick the heuristics that the table of changes has."""

import functools
import os
import re
from collections.abc import Mapping

from trimtab.runtime.probe import Compiler
from trimtab.runtime.process import run
from trimtab.runtime.safeguards.changes import NO_LINK_IS_SEEN, ChangeKind, Permit

_TIME_LIMIT = 30
_NOTHING = ("-c", "-x", "c", os.devnull, "-o", os.devnull)
_LISTED = re.compile(r"^\s*-?(-[\w-]+)(=<[^>]*>)?", re.MULTILINE)
_NUMBER = re.compile(r"^\s*-?(-[\w-]+)\s+= (\d+) ", re.MULTILINE)
_LARGEST_DEFAULT = 100
"""An option with a larger one is a guard against long compiles, which real code seldom meets."""

_TARGETS = {"EM_X86_64": "x86", "EM_ARM": "arm|ifcvt", "EM_AARCH64": "aarch64", "EM_RISCV": "riscv"}
"""What the names of each target's own options have in them."""
_CHOSEN_BY_HAND = re.compile(
    r".*(threading|folding|bonus-inst|inline)-threshold|-enable-(load-)?pre|.*-(outliner|tsp)-.*"
)
"""The searches have values of their own for these, or use them only in one kind of unit."""


@functools.cache
def listed_options(tool: Compiler) -> Mapping[str, bool]:
    """Of a clang or an lld: each option's name, with one dash, and whether it needs a value."""
    inputs = _NOTHING if tool.toolchain.takes_advice else ()
    printed = run([tool.path, "-mllvm", "-help-list-hidden", *inputs], _TIME_LIMIT)
    return {name: bool(value) for name, value in _LISTED.findall(printed.output)}


@functools.cache
def heuristics(clang: Compiler, machine: str) -> Mapping[str, tuple[int, ...]]:
    """By option, the values to try: a switch's other state, or a lower and a higher number than the default."""
    others = "|".join(names for target, names in _TARGETS.items() if target != machine)
    argv = [clang.path, "-mllvm", "-print-all-options", *_NOTHING]
    needs_value, found = listed_options(clang), {}
    for name, digits in _NUMBER.findall(run(argv, _TIME_LIMIT).output):
        default, is_admitted = int(digits), Permit(unmet=NO_LINK_IS_SEEN).admits(ChangeKind.LLVM_OPTION, name)
        is_passed_over = _CHOSEN_BY_HAND.fullmatch(name) or re.search(f"-({others})-", name)
        if is_admitted and not is_passed_over and default <= _LARGEST_DEFAULT:
            lower = max(default // 4, 1)  # LLVM divides by some of them
            values = {lower, 2 * default + 2} - {default} if needs_value.get(name) else {1 - default}
            found[name] = tuple(sorted(values))
    return found
