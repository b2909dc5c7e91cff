"""The one table of all that trimtab may change. What has no entry is off, so a new compiler's new options start off.

An entry keeps the meaning of every valid program, or has a condition that is read from the program, or is in a group
that --allow must name. No entry reaches a file that is kept (kept.py). A number in a comment is a bug report of the
compiler's; docs/safeguards.md says what each one shows.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Collection
from typing import NamedTuple

from trimtab.runtime import priorities
from trimtab.runtime.safeguards.groups import group_of


class ChangeKind(enum.Enum):
    FLAG = "a flag of the compiler's driver"
    LINKER_WORD = "a word for the linker"
    LLVM_OPTION = "an option of LLVM's, for all functions"
    LLVM_PASS = "a pass that LLVM is made to run"
    ATTRIBUTE = "an attribute that a function is given"
    SKIPPED_PASS = "an optional pass of LLVM's that a function does without"
    PRIORITY = "the order in which LLVM gives a function's live ranges their registers"
    SKIPPED_GCC_PASS = "the same in GCC, without its instance's number"
    REWRITE = "what is done to the assembly that GCC writes"


class Condition(str, enum.Enum):
    """What conditions.py must find to hold for a link."""

    LLD = "lld"
    COLLECTION = "collection"
    FOLDING = "folding"
    UNSIZED_DELETE = "unsized-delete"
    NO_HARDENED_CALLS = "no-hardened-calls"
    SMALL_LIBRARY = "small-library"
    NO_EXCEPTIONS = "no-exceptions"
    NO_RTTI = "no-rtti"
    QUIET_TERMINATE = "quiet-terminate"
    NO_DESTRUCTORS = "no-destructors"


class TableEntry(NamedTuple):
    kind: ChangeKind
    words: Collection[str]
    """One that ends in = takes any value."""
    condition: Condition | None = None
    group: str | None = None


def _words(names: str) -> list[str]:
    return names.split()


def _on_and_off(names: str) -> list[str]:
    return [prefix + name for name in names.split() for prefix in ("-f", "-fno-")]


def _off(names: str) -> list[str]:
    return [f"-fno-{name}" for name in names.split()]


def _parameters(names: str) -> list[str]:
    return [f"--param={name}=" for name in names.split()]


def _options(names: str) -> list[str]:
    return [f"-{name}{ending}" for name in names.split() for ending in ("", "=")]


SWITCH_TO_TABLE = (
    "simplifycfg<switch-to-lookup;forward-switch-cond;no-keep-loops;switch-range-to-icmp;switch-to-arithmetic>"
)
OUTLINING, RUNTIME, SMALL_LIBRARY = "outlining", "runtime", "-specs=nano.specs"
VERBOSE_TERMINATE, REGISTERS_DESTRUCTORS = "_ZN9__gnu_cxx27__verbose_terminate_handlerEv", "__cxa_atexit"
QUIET_TERMINATE = f"--defsym={VERBOSE_TERMINATE}=abort"
NO_DESTRUCTORS = f"--defsym={REGISTERS_DESTRUCTORS}=abs"
"""Any function will do that only returns, since compilers do not look at the result."""

TABLE = (
    # Link options.
    TableEntry(ChangeKind.FLAG, ("-Os", "-Oz", "-ffunction-sections", "-fdata-sections", "-ffp-contract=off")),
    TableEntry(ChangeKind.FLAG, ("-flto", "-flto=auto", "-flto=thin", "-fno-lto", "-ffat-lto-objects")),
    # GCC's LTO would otherwise merge the constructors, and run them in reverse.
    TableEntry(
        ChangeKind.FLAG, ("-fdisable-ipa-cdtor", "-flto-partition=one", "-fno-function-sections", "-fno-data-sections")
    ),
    TableEntry(ChangeKind.FLAG, ("-fno-omit-frame-pointer", "-momit-leaf-frame-pointer", "-finline-max-stacksize=")),
    TableEntry(ChangeKind.FLAG, ("-fno-sized-deallocation",), Condition.UNSIZED_DELETE),
    TableEntry(ChangeKind.FLAG, ("-msave-restore",), Condition.NO_HARDENED_CALLS),  # LLVM 222850
    TableEntry(ChangeKind.FLAG, ("-fuse-ld=lld",), Condition.LLD),  # LLVM 68071, 88082, 218124
    TableEntry(ChangeKind.FLAG, ("-fno-asynchronous-unwind-tables",), group="unwinding"),
    TableEntry(ChangeKind.FLAG, ("-fno-pie", "-no-pie"), group="pie"),
    TableEntry(ChangeKind.LINKER_WORD, ("--gc-sections",), Condition.COLLECTION),
    TableEntry(ChangeKind.LINKER_WORD, ("--undefined=", "--fat-lto-objects")),
    TableEntry(ChangeKind.LINKER_WORD, ("-z nostart-stop-gc", "-O2")),
    TableEntry(ChangeKind.LINKER_WORD, ("--icf=safe",), Condition.FOLDING),  # LLVM 138764, 131660
    TableEntry(ChangeKind.LINKER_WORD, ("--icf=all",), Condition.FOLDING, group="fold-all"),
    TableEntry(ChangeKind.LINKER_WORD, ("-z pack-relative-relocs",), group="relocations"),
    # A level by function.
    TableEntry(ChangeKind.FLAG, ("-ftrimtab-small-functions=",)),
    TableEntry(
        ChangeKind.LLVM_OPTION, ("-force-attribute=minsize", "-force-attribute=optsize", "-force-remove-attribute=")
    ),
    # The runtime.
    TableEntry(ChangeKind.FLAG, (SMALL_LIBRARY,), Condition.SMALL_LIBRARY, RUNTIME),
    TableEntry(ChangeKind.FLAG, ("-fno-exceptions",), Condition.NO_EXCEPTIONS, RUNTIME),
    TableEntry(ChangeKind.FLAG, ("-fno-rtti",), Condition.NO_RTTI, RUNTIME),
    TableEntry(ChangeKind.LINKER_WORD, (QUIET_TERMINATE,), Condition.QUIET_TERMINATE, RUNTIME),
    TableEntry(ChangeKind.LINKER_WORD, (NO_DESTRUCTORS,), Condition.NO_DESTRUCTORS, RUNTIME),
    # A stub has no landing pad, and does not sign its return address.
    TableEntry(ChangeKind.REWRITE, (OUTLINING,), Condition.NO_HARDENED_CALLS),
    # LLVM's options that turn an optional transformation off, or choose among results that are all legal.
    # Left out: GVN hoisting and sinking, and all that turns on code which no target runs by default.
    TableEntry(
        ChangeKind.LLVM_OPTION,
        _options("""
            inline-threshold jump-threading-threshold phi-node-folding-threshold bonus-inst-threshold enable-pre
            enable-load-pre min-jump-table-entries optsize-jump-table-density tail-merge-size enable-shrink-wrap
            split-spill-mode greedy-reverse-local-assignment regalloc-csr-first-time-cost pre-RA-sched join-splitedges
            misched-prera-direction aggressive-machine-cse apply-ext-tsp-for-size
            addr-sink-combine-base-gv addr-sink-combine-base-offs addr-sink-combine-base-reg addr-sink-new-select
            addr-sink-combine-scaled-reg branch-fold-placement cgp-freq-ratio-to-skip-merge cgp-optimize-phi-types
            cgp-max-address-users-to-scan cgp-split-large-offset-gep cgp-type-promotion-merge combiner-store-merging
            combiner-reduce-load-op-store-width combiner-shrink-load-replace-store-with-store combiner-split-load-index
            combiner-store-merge-dependence-limit consthoist-min-num-to-rebase consthoist-with-block-frequency
            disable-branch-fold disable-cgp-branch-opts disable-cgp-delete-phis disable-cgp-ext-ld-promotion
            disable-cgp-select2branch disable-cgp-store-extract disable-copyprop disable-early-taildup disable-lsr
            disable-machine-cse disable-machine-licm disable-machine-sink disable-phi-elim-edge-splitting
            disable-postra-machine-licm disable-postra-machine-sink enable-lsr-phielim enable-misched
            greedy-regclass-priority-trumps-globalness lsr-drop-solution lsr-filter-same-scaled-reg lsr-insns-cost
            lsr-setupcost-depth-limit machine-sink-bfi machine-sink-cycle-limit machine-sink-load-blocks-threshold
            machine-sink-split machine-sink-split-probability-threshold misched-cluster misched-cyclicpath
            misched-regpressure misched-resource-cutoff switch-peel-threshold tail-dup-indirect-size tail-dup-placement
            tail-dup-placement-aggressive-threshold tail-dup-placement-penalty tail-dup-placement-threshold
            tail-dup-pred-size tail-dup-size tail-dup-succ-size twoaddr-reschedule
            x86-and-imm-shrink x86-br-merging-base-cost x86-br-merging-ccmp-bias x86-br-merging-likely-bias
            x86-promote-anyext-load x86-widen-shift x86-cmov-converter x86-cmov-converter-threshold
            arm-max-base-updates-to-check arm-prera-ldst-opt-reorder-limit arm-use-mulops ifcvt-branch-fold
            disable-ifcvt-diamond disable-ifcvt-forked-diamond disable-ifcvt-simple disable-ifcvt-simple-false
            disable-ifcvt-triangle disable-ifcvt-triangle-false disable-ifcvt-triangle-rev
            aarch64-ccmp-limit aarch64-early-ifcvt aarch64-min-jump-table-entries
            riscv-disable-regalloc-hints riscv-enable-machine-combiner riscv-min-jump-table-entries
        """),
    ),
    # x86's outliner knows nothing of landing pads for indirect branches, or of return thunks.
    TableEntry(
        ChangeKind.LLVM_OPTION,
        ("-enable-machine-outliner", "-outliner-benefit-threshold="),
        Condition.NO_HARDENED_CALLS,
    ),
    # Left out: mergefunc (213206, 219664), newgvn (56149), separate-const-offset-from-gep (221381),
    # speculative-execution (225377), gvn-hoist, gvn-sink and sink.
    TableEntry(
        ChangeKind.LLVM_PASS,
        (
            *("cgscc(argpromotion)", "function(loop(loop-rotate),simplifycfg)", "rel-lookup-table-converter"),
            *("simplifycfg<hoist-common-insts;sink-common-insts>", SWITCH_TO_TABLE, "instcombine<no-verify-fixpoint>"),
            *("reassociate", "lower-switch", "reg2mem,sroa", "jump-threading", "early-cse"),
            *("loop-simplify", "break-crit-edges"),
        ),
    ),
    TableEntry(
        ChangeKind.ATTRIBUTE, ("no-jump-tables=true", "tune-cpu=", "frame-pointer=non-leaf", "frame-pointer=none")
    ),
    # Left out: instruction selection, as -O0's would then run on optimised code, and it loses fused multiply-adds.
    TableEntry(
        ChangeKind.SKIPPED_PASS,
        (
            "Loop Strength Reduction",
            *_words("""
                consthoist early-tailduplication early-machinelicm machine-cse machine-sink peephole-opt machine-cp
                machine-scheduler postra-machine-sink shrink-wrap branch-folder tailduplication block-placement
                lrshrink x86-cmov-conversion x86-optimize-leas x86-cf-opt x86-avoid-sfb x86-fixup-leas type-promotion
                arm-prera-ldst-opt if-converter postmisched
            """),
        ),
    ),
    TableEntry(ChangeKind.PRIORITY, priorities.RULES),
    # GCC's passes that one of its standard levels runs, and that no later pass depends on.
    TableEntry(
        ChangeKind.FLAG,
        _on_and_off("""
            caller-saves schedule-insns2 cse-follow-jumps rerun-cse-after-loop gcse gcse-lm gcse-after-reload
            forward-propagate move-loop-invariants move-loop-stores if-conversion if-conversion2 crossjumping
            reorder-blocks shrink-wrap shrink-wrap-separate ira-hoist-pressure ira-share-save-slots
            ira-share-spill-slots lra-remat peephole peephole2 cprop-registers compare-elim combine-stack-adjustments
            auto-inc-dec branch-count-reg defer-pop dse ree split-wide-types tree-ter tree-coalesce-vars code-hoisting
            tree-pre tree-partial-pre tree-tail-merge tree-loop-optimize tree-loop-im tree-loop-ivcanon tree-scev-cprop
            ivopts tree-ch thread-jumps tree-dominator-opts tree-vrp tree-fre tree-forwprop tree-sink tree-sra tree-dce
            tree-dse tree-pta tree-ccp tree-bit-ccp tree-copy-prop tree-phiprop tree-reassoc tree-slsr ssa-phiopt
            ssa-backprop bit-tests guess-branch-probability ipa-cp ipa-bit-cp ipa-vrp ipa-sra ipa-reference
            ipa-reference-addressable early-inlining inline-small-functions inline-functions indirect-inlining
            inline-functions-called-once partial-inlining conserve-stack expensive-optimizations optimize-strlen
        """),
    ),
    TableEntry(ChangeKind.FLAG, ("-fira-region=one", "-fira-region=mixed", "-freorder-blocks-algorithm=")),
    # These may only be turned off. No level runs some, such as -fipa-pta (101949), -fweb and -flive-range-shrinkage
    # (100623), so they have no entry. Others have open reports (-fipa-icf, 113907), add calls or widen stores.
    TableEntry(
        ChangeKind.FLAG,
        _off("""
            ipa-icf ipa-icf-functions ipa-icf-variables ipa-modref ipa-pure-const ipa-ra devirtualize schedule-insns
            devirtualize-speculatively tree-loop-distribute-patterns jump-tables tree-switch-conversion store-merging
            printf-return-value aggressive-loop-optimizations isolate-erroneous-paths-dereference
            tree-builtin-call-dce tree-loop-vectorize tree-slp-vectorize hoist-adjacent-loads
        """),
    ),
    # GCC's thresholds of cost and limits on effort. None selects another algorithm.
    TableEntry(
        ChangeKind.FLAG,
        _parameters("""
            max-inline-insns-size max-inline-insns-auto max-inline-insns-single max-inline-insns-small
            early-inlining-insns max-early-inliner-iterations max-inline-functions-called-once-insns
            max-inline-functions-called-once-loop-depth uninlined-function-insns uninlined-function-time
            uninlined-thunk-insns uninlined-thunk-time inline-min-speedup inline-unit-growth large-unit-insns
            inline-heuristics-hint-percent large-function-insns large-function-growth large-stack-frame
            large-stack-frame-growth partial-inlining-entry-probability comdat-sharing-probability ipa-max-aa-steps
            ipa-max-agg-items ipa-cp-eval-threshold ipa-cp-value-list-size ipa-sra-max-replacements
            ipa-sra-ptr-growth-factor max-jump-thread-duplication-stmts fsm-scale-path-stmts fsm-scale-path-blocks
            max-fsm-thread-length max-fsm-thread-path-insns max-fsm-thread-paths fsm-maximum-phi-arguments
            max-tail-merge-comparisons max-tail-merge-iterations sccvn-max-alias-queries-per-access
            rpo-vn-max-loop-depth max-partial-antic-length dse-max-alias-queries-per-store dse-max-object-size
            sink-frequency-threshold max-stores-to-sink sra-max-scalarization-size-Osize sra-max-propagations
            sra-max-scalarization-size-Ospeed max-loop-header-insns lim-expensive iv-always-prune-cand-set-bound
            iv-consider-all-candidates-bound iv-max-considered-uses scev-max-expr-size scev-max-expr-complexity
            max-predicted-iterations avg-loop-niter builtin-expect-probability max-slsr-cand-scan
            max-completely-peel-times max-completely-peeled-insns gcse-cost-distance-ratio gcse-unrestricted-cost
            max-gcse-insertion-ratio max-hoist-depth max-cse-insns max-cse-path-length max-cselib-memory-locations
            max-crossjump-edges min-crossjump-insns max-grow-copy-bb-insns max-goto-duplication-insns
            max-rtl-if-conversion-insns max-rtl-if-conversion-predictable-cost loop-invariant-max-bbs-in-loop
            max-rtl-if-conversion-unpredictable-cost max-combine-insns ira-consider-dup-in-all-alts ira-max-loops-num
            ira-loop-reserved-regs lra-max-considered-reload-pseudos lra-inheritance-ebb-probability-cutoff
            max-dse-active-local-stores case-values-threshold jump-table-max-growth-ratio-for-size
            switch-conversion-max-branch-ratio logical-op-non-short-circuit
        """),
    ),
    TableEntry(
        ChangeKind.SKIPPED_GCC_PASS,
        _words("""
            tree-pre tree-sra tree-vrp tree-threadfull tree-thread tree-ch tree-sccp tree-ivopts tree-sink tree-dom
            tree-ivcanon tree-cunroll tree-fre tree-uncprop tree-lim tree-ldist tree-phiopt tree-forwprop tree-reassoc
            tree-ifcombine tree-slsr tree-cselim rtl-loop2_invariant rtl-sched rtl-cse rtl-bbro rtl-fwprop rtl-hoist
            rtl-auto_inc_dec rtl-cprop rtl-ce rtl-peephole
        """),
    ),
)
_ENTRIES = {(entry.kind, word): entry for entry in TABLE for word in entry.words}
_LLVM_FLAG, _GCC_PASS_FLAG = re.compile(r"-mllvm=(.*)"), re.compile(r"-fdisable-((?:tree|rtl)-\w+?)\d*(?:=.*)?")
_GCC_OPTION = re.compile(r"(?:--param=|-f(?:no-)?)([^=]+)")


def entry_of(kind: ChangeKind, word: str) -> TableEntry | None:
    """A flag may wrap another kind of change. One of GCC's that a group of --allow covers has that group."""
    if kind is ChangeKind.FLAG and (wrapped := _LLVM_FLAG.fullmatch(word)):
        kind, word = ChangeKind.LLVM_OPTION, wrapped[1]
    elif kind is ChangeKind.FLAG and (wrapped := _GCC_PASS_FLAG.fullmatch(word)):
        kind, word = ChangeKind.SKIPPED_GCC_PASS, wrapped[1]
    with_any_value = f"{word.rpartition('=')[0]}="
    if entry := _ENTRIES.get((kind, word)) or _ENTRIES.get((kind, with_any_value)):
        return entry
    return _by_its_group(kind, word)


def _by_its_group(kind: ChangeKind, word: str) -> TableEntry | None:
    option = _GCC_OPTION.match(word) if kind is ChangeKind.FLAG else None
    group = group_of(option[1]) if option else None
    return TableEntry(kind, (word,), group=group) if group else None


class Permit(NamedTuple):
    """What may be changed about one program."""

    allowed: Collection[str] = ()
    """The groups that --allow names."""
    unmet: Collection[str] = ()
    """The conditions that do not hold for it."""

    def admits(self, kind: ChangeKind, word: str) -> bool:
        entry = entry_of(kind, word)
        if entry and entry.group == RUNTIME and RUNTIME not in self.allowed:
            entry = _by_its_group(kind, word)
        return bool(entry and entry.group in (None, *self.allowed) and entry.condition not in self.unmet)


NO_LINK_IS_SEEN = tuple(Condition)
"""The conditions that a compile alone cannot vouch for."""
