"""What a result of --build holds besides its rules."""

import os
from collections.abc import Iterable, Iterator, Sequence

from trimtab.build.changes import Layer
from trimtab.build.link_options import OPTIONS
from trimtab.build.plain_flags import MAKEFILE, makefile_text
from trimtab.build.recipe import ModuleAdvice, Recipe
from trimtab.build.recorded import Recorded
from trimtab.collect.built import Built, BuiltInTree
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime.code_generation import WITH_FRAME_POINTER
from trimtab.runtime.files import write_atomically
from trimtab.runtime.fingerprints import parts_fingerprint
from trimtab.runtime.published import MAX_SLOWDOWN
from trimtab.runtime.safeguards.groups import FLOATING_POINT, UNSAFE
from trimtab.runtime.safeguards.kept import ON_OFFER
from trimtab.settings.choices import FOR_ONE_RUN, Group


def write_makefile(start: Start, in_flags: Recipe, built: Built, result: BuiltInTree) -> None:
    """`built` is what came of the flags, and `result` is to be published with them."""
    flags: dict[Recorded, Sequence[str]] = dict.fromkeys(start.build.commands, ())
    flags |= {one: (*r.flags, *r.link_flags) for one, r in start.builder.rule_maker.changed_rules(in_flags).items()}
    warning = "" if built.fits else "# With these flags alone, the image does not fit.\n"
    write_atomically(result.journal.result / MAKEFILE, os.fsencode(warning + makefile_text(flags)))


def result_facts(start: Start, recipe: Recipe, size: int) -> dict[str, object]:
    """Of the groups that --allow named, it holds those that it may use."""
    programs = {
        program.name: {"options": sorted(recipe.of(component))}
        for component in start.build.components
        for program in component.programs
    }
    groups = set(_groups_of(recipe))
    has_gcc_flags = any(
        one.compiler.toolchain.is_tuned_by_flags for one in start.build.commands
    ) or _has_flags_or_tweaks(recipe.modules)
    in_use = {*groups, *ON_OFFER, *(UNSAFE if has_gcc_flags else [FLOATING_POINT])}
    hot, has_fast_code = start.builder.rule_maker.hot, start.speed and Group.LEVEL in groups
    return {
        "programs": programs,
        "groups": sorted(groups),
        "allow": sorted(start.permissions.allowed & in_use - FOR_ONE_RUN),
        **({"fast_functions": sorted(hot.fast), "fast_level": hot.level} if has_fast_code else {}),
        **measured_facts(start, size),
    }


def measured_facts(start: Start, size: int) -> dict[str, object]:
    compilers = {one.compiler for one in start.build.commands}
    return {
        "compiler_versions": sorted({compiler.version for compiler in compilers}),
        "compiler_parts": {compiler.identity: parts_fingerprint(compiler) for compiler in compilers},
        "baseline_bytes": start.builder.plain.size,
        "optimized_bytes": size,
        "checked": start.permissions.has_check,
        **({MAX_SLOWDOWN: start.speed.percent, "benchmark": start.speed.benchmark} if start.speed else {}),
    }


def flag_facts(shares: Iterable[tuple[str, int | None]], in_flags: Built | None) -> dict[str, object]:
    """A flag that several programs have gets the sum of its shares."""
    summed: dict[str, int | None] = {}
    for flag, share in shares:
        earlier = summed.get(flag, 0)
        summed[flag] = None if share is None or earlier is None else earlier + share
    return {"flag_bytes": summed, "plain_flags": in_flags and {"bytes": in_flags.size, "fits": in_flags.fits}}


def _groups_of(recipe: Recipe) -> Iterator[Group]:
    """Those that --deny could take from it."""
    yield from (OPTIONS[name].group for options in recipe.options.values() for name in options)
    if _has_flags_or_tweaks(recipe.modules):
        yield Group.CODE_GENERATION
    for advice in recipe.advice.values():
        if advice.generation or advice.flags_by_source or advice.outlines:
            yield Group.CODE_GENERATION
        if WITH_FRAME_POINTER in advice.generation.attributes:
            yield Group.FRAME_POINTER


def _has_flags_or_tweaks(modules: ModuleAdvice | None) -> bool:
    return modules is not None and any(change.layer in (Layer.FLAG, Layer.TWEAK) for change in modules.changes())
