"""Which LTO links must keep the linker's own pipeline."""

import dataclasses

from trimtab.build.changes import Change, Layer
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Shipped
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.rules import Lto

_NEEDS_LTOS_OWN_PIPELINE = r"-fsanitize=.*cfi.*|-fwhole-program-vtables|-fvirtual-function-elimination"


def advised_links(start: Start, recipe: Recipe) -> dict[Shipped, Lto]:
    """Those that can take advice with these link options, each with its kind of LTO."""
    rules = start.builder.rule_maker.rules_by_command(recipe)
    return {
        program: lto
        for program in start.build.programs
        if (lto := rules[program.link].lto) and not why_left_alone(start, program, has_lto=True)
        if Change(Layer.PIPELINE, "", program.name) not in start.rejections.changes
    }


def as_searched(start: Start, options: Recipe) -> Recipe:
    """An advised LTO link has another pipeline than lld's own, and so another speed."""
    return dataclasses.replace(options, advice={program: Advice() for program in advised_links(start, options)})


def why_left_alone(start: Start, program: Shipped, *, has_lto: bool) -> str | None:
    if frozen := start.builder.rule_maker.kept.why_own_lto_stays(program):
        return frozen.reason
    flags = (one.command.last(_NEEDS_LTOS_OWN_PIPELINE) for one in (*program.compiles, program.link) if has_lto)
    flag = next(filter(None, flags), None)
    return f"{flag} needs the linker's own passes" if flag else None
