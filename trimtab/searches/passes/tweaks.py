"""Tweaks: what one function may get differently. Each has an entry in the table of changes."""

from collections.abc import Collection

from trimtab.runtime.safeguards.changes import SWITCH_TO_TABLE
from trimtab.searches.space import Tweak, TweakKind

X86 = ("EM_386", "EM_X86_64")
_ARM = ("EM_ARM",)

# The promises come from searches on cmark-gfm, CRFsuite, Brotli, LevelDB and Google Benchmark.
TWEAKS = (
    Tweak(TweakKind.ATTRIBUTE, "no-jump-tables=true", 0.3),
    Tweak(TweakKind.ATTRIBUTE, "tune-cpu=slm", 0.15, X86),
    Tweak(TweakKind.ATTRIBUTE, "tune-cpu=btver2", 0.15, X86),
    Tweak(TweakKind.ATTRIBUTE, "tune-cpu=atom", 0.15, X86),
    Tweak(TweakKind.ATTRIBUTE, "tune-cpu=k8", 0.3, X86),
    # They run in this order. Each must be a function pass that LLVM may skip.
    Tweak(TweakKind.ADD, "simplifycfg<hoist-common-insts;sink-common-insts>", 0.06),
    Tweak(TweakKind.ADD, "reassociate", 0.06),
    Tweak(TweakKind.ADD, "lower-switch", 0.18),
    Tweak(TweakKind.ADD, SWITCH_TO_TABLE, 0.12),
    Tweak(TweakKind.ADD, "reg2mem,sroa", 0.18),
    Tweak(TweakKind.ADD, "instcombine<no-verify-fixpoint>", 0.04),
    Tweak(TweakKind.ADD, "jump-threading", 0.04),
    Tweak(TweakKind.ADD, "early-cse", 0.05),
    Tweak(TweakKind.ADD, "loop-simplify", 0.1),
    Tweak(TweakKind.ADD, "break-crit-edges", 0.1),
    # Code generation's own preparation is not among these, since tail calls depend on it.
    Tweak(TweakKind.SKIP, "Loop Strength Reduction", 0.4),
    Tweak(TweakKind.SKIP, "consthoist", 0.12),
    Tweak(TweakKind.SKIP, "early-tailduplication", 0.04),
    Tweak(TweakKind.SKIP, "early-machinelicm", 0.4),
    Tweak(TweakKind.SKIP, "machine-cse", 0.45),
    Tweak(TweakKind.SKIP, "machine-sink", 0.4),
    Tweak(TweakKind.SKIP, "peephole-opt", 0.06),
    Tweak(TweakKind.SKIP, "machine-scheduler", 0.12),
    Tweak(TweakKind.SKIP, "machine-cp", 0.13),
    Tweak(TweakKind.SKIP, "postra-machine-sink", 0.16),
    Tweak(TweakKind.SKIP, "shrink-wrap", 0.16),
    Tweak(TweakKind.SKIP, "branch-folder", 0.04),
    Tweak(TweakKind.SKIP, "tailduplication", 0.05),
    Tweak(TweakKind.SKIP, "block-placement", 0.16),
    Tweak(TweakKind.SKIP, "x86-cmov-conversion", 0.04, X86),
    Tweak(TweakKind.SKIP, "lrshrink", 0.06, X86),
    Tweak(TweakKind.SKIP, "x86-optimize-leas", 0.2, X86),
    Tweak(TweakKind.SKIP, "x86-cf-opt", 0.04, X86),
    Tweak(TweakKind.SKIP, "x86-avoid-sfb", 0.14, X86),
    Tweak(TweakKind.SKIP, "x86-fixup-leas", 0.09, X86),
    Tweak(TweakKind.SKIP, "type-promotion", 0.04, _ARM),
    Tweak(TweakKind.SKIP, "arm-prera-ldst-opt", 0.2, _ARM),
    Tweak(TweakKind.SKIP, "if-converter", 0.14, _ARM),
    Tweak(TweakKind.SKIP, "postmisched", 0.06, _ARM),
    Tweak(TweakKind.PRIORITY, "priority=shortest", 0.5),
    Tweak(TweakKind.PRIORITY, "priority=latest", 0.5),
    Tweak(TweakKind.PRIORITY, "priority=longest", 0.3),
    Tweak(TweakKind.PRIORITY, "priority=earliest", 0.3),
    Tweak(TweakKind.PRIORITY, "priority=densest", 0.2),
)
_FRAME_POINTER_PROMISE = 3.0


def tweaks_for(machine: str, kinds: Collection[TweakKind], frame_pointer: str | None) -> tuple[Tweak, ...]:
    """`frame_pointer` is the attribute that reverses the compiles' choice for a function, if that may be done."""
    reversing = [Tweak(TweakKind.ATTRIBUTE, frame_pointer, _FRAME_POINTER_PROMISE)] if frame_pointer else []
    suited = (tweak for tweak in TWEAKS if tweak.kind in kinds and machine in (tweak.machines or (machine,)))
    return (*reversing, *suited)
