"""The optional passes that GCC can skip by function, with its -fdisable options."""

import os
import re

from trimtab.runtime.process import run
from trimtab.runtime.safeguards.flags import Screen
from trimtab.searches.space import Tweak, TweakKind

_TIME_LIMIT = 30

# From a Cortex-M4 image of cmark-gfm, PPMd and hiredis. Each has an entry in the table of changes.
_PROMISES = {
    0.35: "tree-pre rtl-loop2_invariant rtl-sched2 rtl-cse rtl-bbro",
    0.15: "tree-sra tree-vrp tree-threadfull tree-thread tree-ch tree-sccp rtl-fwprop tree-ivopts tree-sink tree-dom",
    0.06: "rtl-hoist tree-ivcanon tree-cunroll tree-fre tree-uncprop tree-lim tree-ldist rtl-auto_inc_dec",
    0.02: "rtl-cprop rtl-ce tree-phiopt tree-forwprop tree-reassoc tree-ifcombine tree-slsr tree-cselim rtl-peephole",
}
_RUNS = re.compile(r"^ *(\S+) *: +ON$", re.MULTILINE)


def gcc_tweaks(compiler: str, level: str, screen: Screen) -> list[Tweak]:
    """One for each instance of these passes that this GCC runs after inlining."""
    listed = run([compiler, level, "-fdump-passes", "-S", "-xc", os.devnull, "-o", os.devnull], _TIME_LIMIT).output
    promises = {name: promise for promise, names in _PROMISES.items() for name in names.split()}
    after_inlining = listed.partition("all_optimizations")[2]
    names = [name for name in _RUNS.findall(after_inlining) if _kind(name) in promises]
    safe = screen([f"-fdisable-{name}" for name in names])
    return [Tweak(TweakKind.SKIP, name, promises[_kind(name)]) for name in names if f"-fdisable-{name}" in safe]


def _kind(instance: str) -> str:
    return instance if instance == "rtl-sched2" else instance.rstrip("0123456789")
