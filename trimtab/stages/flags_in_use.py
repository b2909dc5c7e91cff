"""The published flags, which every compile of a run but the baseline's then has."""

from collections.abc import Sequence
from typing import Any

from trimtab.corpus.corpus import Module
from trimtab.errors import UserError
from trimtab.flags.names import option_name
from trimtab.stages.run import Run
from trimtab.toolchain.command import parse


def adopt_flags(run: Run) -> None:
    if not run.published:
        return
    usable, flags = run.corpus.usable, run.published.facts.get("flags", [])
    was_gcc = any(not flag.startswith("-mllvm") for flag in flags)
    if was_gcc != usable[0].preprocessed and len({c.is_gcc for c in run.build.compilers.values()}) > 1:
        raise UserError(
            f"This build mixes GCC and clang, and the workspace holds a result for {'GCC' if was_gcc else 'clang'}."
            " Name another workspace."
        )
    own = {flag for flag in flags if not flag.startswith("-O")}
    if own and any(own <= set(module.flags) for module in usable):
        raise UserError(
            "The build already has the flags that this workspace published. Make its database without them,"
            " or name another workspace to search for more."
        )
    taken = run.build.named_options(run.corpus)
    found = run.published.tuning(run.build.compilers[module.compiler].identity for module in usable)
    run.tuning = tuple(flag for flag in found if option_name(flag) not in taken)


def flag_facts(run: Run, tuned: Sequence[Module]) -> dict[str, Any]:
    """What the launcher needs in order to give these modules the run's flags."""
    return {
        "flags": list(run.tuning),
        "compilers": sorted({run.build.compilers[module.compiler].identity for module in tuned if run.tuning}),
        "levels": sorted({parse(["cc", *module.flags]).level for module in tuned if run.tuning}),
    }
