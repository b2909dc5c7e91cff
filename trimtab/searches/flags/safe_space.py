"""The space of flags that a build may be given."""

import dataclasses
from collections.abc import Collection, Sequence

from trimtab.build.units import Unit
from trimtab.build.vetting import Vetter
from trimtab.errors import UserError
from trimtab.runtime.commands.command import grouped, is_level
from trimtab.runtime.commands.names import named_by
from trimtab.runtime.safeguards.flags import Breach
from trimtab.searches.flags import clang, gcc
from trimtab.searches.flags.space import FlagSpace


def safe_space(
    units: Sequence[Unit], vetter: Vetter, allowed: Collection[str], machine: str, most_values: int = 256
) -> FlagSpace:
    """Without the options that any unit's command sets, and those of groups that are not allowed."""
    taken = {name for flags in {unit.query.flags for unit in units} for name in named_by(grouped(iter(flags)))}
    compiler = units[0].compiler
    if compiler.toolchain.is_tuned_by_flags:
        space = gcc.read_space(compiler.path, taken, allowed, most_values)
    else:
        space = clang.read_space(compiler, taken, machine)
    probes = [option.flags[choice] for option in space.options for choice in option.probes]
    breaches: dict[str, Breach] = {}
    for rules in dict.fromkeys(map(vetter.rules, units)):
        breaches |= rules.screen(space.start, [flag for flag in probes if not is_level(flag)])
    safe = []
    for option in space.options:
        group = option.group or next((breaches[flag].group for flag in option.flags if flag in breaches), None)
        if group in (None, *allowed):
            safe.append(dataclasses.replace(option, group=group))
    if not safe:
        raise UserError("The build already sets every option that trimtab would try with clang.")
    return FlagSpace(tuple(safe), space.start)
