"""The settings and tweaks that a link may get, by its commands and by what the user allows."""

from trimtab.build.link_options import FOLDING, FRAME_POINTER
from trimtab.build.link_units import LinkUnit
from trimtab.build.llvm_options import listed_options
from trimtab.build.recorded import Component, Shipped
from trimtab.optimizers.code_generation.space import Space, space_of
from trimtab.optimizers.passes.frame_pointer import opposite_attribute
from trimtab.optimizers.passes.tweaks import Kind, Tweak, tweaks_for
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime import pass_switches
from trimtab.runtime.commands.links import linker_words
from trimtab.runtime.commands.options import Trait
from trimtab.settings.choices import Group


def allowed_settings(start: Start, chosen: ChosenOptions, program: Shipped, unit: LinkUnit) -> Space:
    if Group.CODE_GENERATION in start.permissions.denied:
        return Space()
    is_hardened = any(one.command.having(Trait.HARDENS) for one in (*program.compiles, program.link))
    return space_of(
        unit,
        next(one.compiler for one in program.compiles if one.compiler.default_slot),
        start.builder.plain.sizes[program].machine,
        has_check=start.permissions.has_check,
        may_outline=not (is_hardened or any(one.command.last("-mno-outline") for one in program.compiles)),
        may_merge=not start.permissions.why_not(FOLDING, _component_of(program, chosen))
        and not _forbids_folding(program),
    )


def _forbids_folding(program: Shipped) -> bool:
    return any(word.endswith("-icf=none") for word in linker_words(program.link.command))


def _component_of(program: Shipped, chosen: ChosenOptions) -> Component:
    return next(component for component in chosen.best if program in component.programs)


def allowed_tweaks(start: Start, chosen: ChosenOptions, program: Shipped, unit: LinkUnit) -> tuple[Tweak, ...]:
    """ThinLTO keeps its own pipeline, so nothing can be chosen by function in it."""
    permissions, machine = start.permissions, start.builder.plain.sizes[program].machine
    if Group.CODE_GENERATION in permissions.denied or unit.lto.kind != "full":
        return ()
    component = _component_of(program, chosen)
    may_choose = permissions.suits(FRAME_POINTER, component, machine) and not permissions.why_not(
        FRAME_POINTER, component
    )
    attribute = opposite_attribute(program.compiles, chosen.best[component].options) if may_choose else None
    can_switch = pass_switches.OPTION in listed_options(unit.compiler)
    tweaks = tweaks_for(
        machine, list(Kind) if can_switch else [Kind.ATTRIBUTE], attribute, has_check=permissions.has_check
    )
    is_tuned = any(one.command.last(r"-mtune=.*") for one in program.compiles)
    return tuple(tweak for tweak in tweaks if not (is_tuned and tweak.text.startswith("tune-cpu")))
