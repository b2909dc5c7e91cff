"""Clang's space: the options of LLVM in the table of changes that trade speed for size."""

from collections.abc import Collection

from trimtab.build.llvm_options import heuristics, listed_options
from trimtab.runtime.probe import Compiler
from trimtab.searches.flags.space import FlagSpace, Option

OPTIONS: dict[str, tuple[object, ...]] = {
    "inline-threshold": (0, 15, 25, 50),
    "tail-merge-size": (1, 2),
    "jump-threading-threshold": (0, 12),
    "phi-node-folding-threshold": (0, 1),
    "bonus-inst-threshold": (0, 4),
    "min-jump-table-entries": (8, 16),
    "optsize-jump-table-density": (70,),
    "enable-pre": (0,),
    "enable-load-pre": (0,),
    "disable-machine-licm": (1,),
    "disable-machine-sink": (1,),
    "disable-lsr": (1,),
    "enable-misched": (0,),
    "enable-shrink-wrap": ("false",),
    "split-spill-mode": ("size",),
    "greedy-reverse-local-assignment": (1,),
    "apply-ext-tsp-for-size": (1,),
}


def read_space(compiler: Compiler, taken: Collection[str], machine: str) -> FlagSpace:
    """Those that this clang knows, and that the build does not set itself."""
    listed = {name.lstrip("-"): values for name, values in heuristics(compiler, machine).items()}
    options = []
    for name, values in (OPTIONS | {name: listed[name] for name in listed if name not in OPTIONS}).items():
        if name not in taken and f"-{name}" in listed_options(compiler):
            flags = tuple(f"-mllvm=-{name}={value}" for value in values)
            options.append(Option(flags, tuple(range(len(flags)))))
    return FlagSpace(tuple(options))
