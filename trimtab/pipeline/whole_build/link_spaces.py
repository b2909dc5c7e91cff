"""The settings and tweaks that a link may get, by its commands and by what the user allows."""

import dataclasses
from collections.abc import Iterator

from trimtab.build.link_options import FRAME_POINTER
from trimtab.build.link_units import LinkUnit
from trimtab.build.llvm_options import listed_options
from trimtab.build.recorded import Component, Shipped
from trimtab.collect.trial import LINK
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime import pass_switches
from trimtab.runtime.questions import priority
from trimtab.runtime.safeguards.changes import Permit
from trimtab.searches.flags.llvm_settings import space_of
from trimtab.searches.passes.frame_pointer import opposite_attribute
from trimtab.searches.passes.tweaks import tweaks_for
from trimtab.searches.space import Space, Tweak, TweakKind
from trimtab.settings.choices import Group


def link_space(start: Start, chosen: ChosenOptions, program: Shipped, unit: LinkUnit) -> Space:
    plain = start.builder.programs[program]
    return dataclasses.replace(
        _allowed_settings(start, program, unit),
        tweaks=_allowed_tweaks(start, chosen, program, unit),
        inlined_parts=(LINK,),
        is_inlined_as_one=True,
        machine=start.builder.plain.footprints[program].machine,
        guarded_functions=start.builder.rule_maker.hot.guarded,
        limits_stack=plain.demands.limits_stack,
        is_audited=plain.is_image,
    )


def _allowed_settings(start: Start, program: Shipped, unit: LinkUnit) -> Space:
    """A setting is for all functions, the hot ones too."""
    if Group.CODE_GENERATION in start.permissions.denied or start.builder.rule_maker.hot.guarded:
        return Space()
    permit = Permit(start.permissions.allowed, start.permissions.unmet[program])
    return space_of(
        unit,
        start.builder.plain.footprints[program].machine,
        permit,
        may_outline=not any(one.command.last("-mno-outline") for one in program.compiles),
    )


def _component_of(program: Shipped, chosen: ChosenOptions) -> Component:
    return next(component for component in chosen.best if program in component.programs)


def _allowed_tweaks(start: Start, chosen: ChosenOptions, program: Shipped, unit: LinkUnit) -> tuple[Tweak, ...]:
    """ThinLTO keeps its own pipeline, so nothing can be chosen by function in it."""
    permissions, machine = start.permissions, start.builder.plain.footprints[program].machine
    if Group.CODE_GENERATION in permissions.denied or unit.lto.kind != "full":
        return ()
    component = _component_of(program, chosen)
    may_choose = permissions.suits(FRAME_POINTER, component, machine) and not permissions.why_not(
        FRAME_POINTER, component
    )
    in_lto = [one for one in program.compiles if start.builder.rule_maker.has_lto(one, chosen.best[component].options)]
    attribute = opposite_attribute(in_lto, chosen.best[component].options) if may_choose else None
    tweaks = tweaks_for(machine, list(_kinds_of_tweaks(start, program, unit)), attribute)
    is_tuned = any(one.command.last(r"-mtune=.*") for one in program.compiles)
    return tuple(tweak for tweak in tweaks if not (is_tuned and tweak.text.startswith("tune-cpu")))


def _kinds_of_tweaks(start: Start, program: Shipped, unit: LinkUnit) -> Iterator[TweakKind]:
    """Priorities change every function, so they cannot spare a hot one, or one whose frame must not grow."""
    open_to_us = listed_options(unit.compiler).keys() - unit.own_llvm_options()
    must_spare_some = start.builder.rule_maker.hot.guarded or start.builder.programs[program].demands.limits_stack
    yield TweakKind.ATTRIBUTE
    if pass_switches.OPTION in open_to_us:
        yield from (TweakKind.ADD, TweakKind.SKIP)
    if open_to_us.issuperset(priority.OPTIONS) and not must_spare_some:
        yield TweakKind.PRIORITY
