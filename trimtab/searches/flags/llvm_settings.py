"""The settings to try on an LTO link, out of the table of changes."""

from trimtab.build.link_units import LinkUnit
from trimtab.build.llvm_options import heuristics, listed_options
from trimtab.runtime import pass_switches
from trimtab.runtime.safeguards.changes import ChangeKind, Permit
from trimtab.searches.space import Setting, Space

# x86's outliner counts instructions and overlooks unwind data, so it gains only if it is made to ask for much more.
OUTLINING = tuple(
    Setting(f"-enable-machine-outliner -outliner-benefit-threshold={least}", is_likely=least == 12)
    for least in (12, 8, 18)
)

# What is likely, and the order of the rest, come from single trials on CRFsuite, cmark-gfm, Google Benchmark,
# LevelDB and Jsonnet.
SETTINGS = (
    Setting("cgscc(argpromotion)"),
    Setting("-aggressive-machine-cse"),
    *OUTLINING,
    Setting("-x86-br-merging-base-cost=-1"),
    Setting("-disable-machine-cse", is_by_function=True),
    Setting("-disable-machine-sink", is_by_function=True),
    Setting("-enable-shrink-wrap=false", is_by_function=True),
    Setting("-pre-RA-sched=list-burr"),
    Setting("-greedy-reverse-local-assignment"),
    Setting("-disable-phi-elim-edge-splitting"),
    Setting("-join-splitedges"),
    Setting("-misched-prera-direction=topdown"),
    Setting("-optsize-jump-table-density=70"),
    Setting("-tail-merge-size=1"),
    Setting("-regalloc-csr-first-time-cost=100"),
    Setting("function(loop(loop-rotate),simplifycfg)", is_likely=True),
    Setting("-min-jump-table-entries=8", is_likely=True),
    Setting("-disable-lsr", is_likely=True),
    Setting("-disable-machine-licm", is_likely=True),
    Setting("-split-spill-mode=size", is_likely=True),
    Setting("rel-lookup-table-converter", is_likely=True),
    Setting("-apply-ext-tsp-for-size", is_likely=True),
)


def space_of(unit: LinkUnit, machine: str, permit: Permit, *, may_outline: bool = True) -> Space:
    """ThinLTO keeps its own pipeline, so it gets no passes."""
    open_to_us = listed_options(unit.compiler).keys() - unit.own_llvm_options()
    takes_passes, is_x86 = unit.lto.kind == "full", machine == "EM_X86_64"
    left_out = set(() if may_outline and is_x86 else OUTLINING)
    left_out |= {one for one in SETTINGS if one.is_by_function and takes_passes and pass_switches.OPTION in open_to_us}
    left_out |= {one for one in SETTINGS if one.text.startswith("-x86") and not is_x86}

    def is_usable(setting: Setting) -> bool:
        is_taken = setting.names <= open_to_us if setting.is_option else takes_passes
        kind = ChangeKind.LLVM_OPTION if setting.is_option else ChangeKind.LLVM_PASS
        return is_taken and setting not in left_out and all(permit.admits(kind, word) for word in setting.words)

    named = {name for setting in SETTINGS for name in setting.names}
    listed = (
        Setting(f"{name}={value}")
        for name, values in heuristics(unit.clang, machine).items()
        for value in values
        if name not in named
    )
    return Space(tuple(filter(is_usable, SETTINGS)), tuple(filter(is_usable, listed)))
