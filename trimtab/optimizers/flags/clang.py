"""Clang's space: options of LLVM that trade speed for size, and change neither the ABI nor what a program means."""

import os
from collections.abc import Collection

from trimtab.optimizers.flags.space import Option, Space
from trimtab.runtime.process import run

_TIME_LIMIT = 30

OPTIONS: dict[str, tuple[object, ...]] = {
    "enable-gvn-hoist": (1,),
    "enable-gvn-sink": (1,),
    "enable-machine-outliner": ("always",),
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


def read_space(compiler: str, taken: Collection[str]) -> Space:
    """Those that this clang knows, and that the build does not set itself."""
    options = []
    for name, values in OPTIONS.items():
        flags = tuple(f"-mllvm=-{name}={value}" for value in values)
        argv = [compiler, flags[0], "-c", "-x", "c", os.devnull, "-o", os.devnull]
        if name not in taken and run(argv, _TIME_LIMIT).status == 0:
            options.append(Option(flags, tuple(range(len(flags)))))
    return Space(tuple(options))
