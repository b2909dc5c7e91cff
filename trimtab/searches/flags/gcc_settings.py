"""The flags to try on programs that GCC builds, in the order of their promise."""

from collections.abc import Collection

from trimtab.runtime.advice import THE_LINK
from trimtab.runtime.commands.command import is_level
from trimtab.runtime.commands.names import option_name
from trimtab.runtime.files import read_json
from trimtab.runtime.safeguards.changes import ChangeKind, Permit
from trimtab.runtime.safeguards.flags import Screen
from trimtab.searches.flags import gcc
from trimtab.searches.flags.auto import PRIORS, Prior
from trimtab.searches.space import Setting, Space

_MOST_VALUES = 256

# The order comes from single trials on a Cortex-M4 image of cmark-gfm, PPMd and hiredis, with LTO.
_PROMISING = """
    --param=max-jump-thread-duplication-stmts=5 -fno-expensive-optimizations -fno-caller-saves -fno-schedule-insns2
    --param=uninlined-function-insns=0 --param=logical-op-non-short-circuit=1 -fno-code-hoisting -fno-tree-pre
    --param=gcse-unrestricted-cost=0 -fno-tree-tail-merge -fno-tree-loop-optimize -fno-partial-inlining -fno-tree-ch
    -fno-inline-small-functions -fno-inline-functions-called-once --param=large-stack-frame-growth=0 -fconserve-stack
    --param=max-inline-functions-called-once-loop-depth=0 --param=max-inline-functions-called-once-insns=100
    --param=large-function-insns=500 -fno-early-inlining --param=max-inline-insns-size=2 -fno-ipa-cp -fno-ipa-sra
    --param=uninlined-function-insns=5 -fno-thread-jumps -fno-tree-ter
    --param=fsm-scale-path-stmts=6 --param=max-jump-thread-duplication-stmts=0 -fno-guess-branch-probability
    -fno-move-loop-invariants -fno-tree-sra -fno-reorder-blocks -fno-tree-fre -fno-tree-forwprop -fira-region=mixed
    -fno-forward-propagate -fno-tree-dominator-opts -fno-tree-sink -fno-cse-follow-jumps
"""
# LTO has dropped what is not used, and code or data that share a section reach each other in fewer bytes.
_FOR_AN_LTO_LINK = ("-flto-partition=one", "-fno-data-sections", "-fno-function-sections")


def read_space(
    compiler: str, taken: Collection[str], allowed: Collection[str], screen: Screen, *, has_lto: bool
) -> Space:
    """`taken` are the names of the options that the build sets itself."""
    options = [
        one for one in gcc.read_space(compiler, taken, allowed, _MOST_VALUES).options if not is_level(one.flags[0])
    ]
    names, probes = (
        {option_name(one.flags[0]) for one in options},
        [one.flags[c] for one in options for c in one.probes],
    )
    upsides = {flag: Prior(*numbers).upside for flag, numbers in read_json(PRIORS)["flags"].items()}
    gained_elsewhere = sorted((flag for flag in probes if upsides.get(flag)), key=lambda flag: -upsides[flag])
    promising = [
        flag
        for flag in _PROMISING.split()
        if option_name(flag) in names and Permit(allowed).admits(ChangeKind.FLAG, flag)
    ]
    promising = list(dict.fromkeys([*promising, *gained_elsewhere]))
    others = [flag for flag in probes if flag not in promising and flag not in upsides]
    safe = set(screen([*promising, *others]))
    for_the_link = [Setting(flag, is_flag=True, sources=(THE_LINK,)) for flag in _FOR_AN_LTO_LINK if has_lto]
    for_the_link = [one for one in for_the_link if one.text.endswith("sections") or option_name(one.text) not in taken]
    known, listed = ([Setting(flag, is_flag=True) for flag in own if flag in safe] for own in (promising, others))
    return Space((*for_the_link, *known), tuple(listed))
