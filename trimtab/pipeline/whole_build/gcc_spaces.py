"""The flags and passes that GCC's programs may get, by their commands and by what the user allows."""

import dataclasses
from collections.abc import Sequence

from trimtab.build.link_options import Options
from trimtab.build.plain_programs import definitions_in
from trimtab.build.recorded import Component, Shipped
from trimtab.collect.component_trials import GccFiles
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime.commands.command import grouped, is_level
from trimtab.runtime.commands.names import named_by
from trimtab.runtime.safeguards.changes import OUTLINING, ChangeKind, Permit
from trimtab.runtime.sizes.measure import source_name
from trimtab.searches.flags.gcc_settings import read_space
from trimtab.searches.passes.gcc import gcc_tweaks
from trimtab.searches.space import Space


def is_tunable(start: Start, component: Component) -> bool:
    commands = (*component.compiles, *(program.link for program in component.programs))
    has_work = not all(map(start.builder.rule_maker.kept.gets_no_flags, component.compiles))
    return has_work and all(one.can_run_gccs_lto for one in commands)


def gcc_space(start: Start, component: Component, options: Options) -> tuple[Space, GccFiles]:
    maker, allowed = start.builder.rule_maker, start.permissions.allowed
    plain = {program: start.builder.programs[program] for program in component.programs}
    compiles = [one for one in component.compiles if not maker.kept.gets_no_flags(one)]
    added = {one: maker.compile_flags(one, options) for one in compiles}
    own = [
        *(one.command.options for one in (*compiles, *(p.link for p in component.programs))),
        *map(grouped, map(iter, added.values())),
    ]
    taken = {name for chosen in own for name in named_by(chosen)}
    kinds = {(maker.flag_rules(one), tuple(filter(is_level, added[one]))) for one in compiles}

    def screen(flags: Sequence[str]) -> list[str]:
        breaches = [breach for rules, level in kinds for breach in rules.screen(level, flags).items()]
        unsafe = {flag for flag, breach in breaches if breach.group not in allowed}
        return [flag for flag in flags if flag not in unsafe]

    def are_safe(flags: Sequence[str]) -> bool:
        return not any(rules.vet((*level, *flags)).dropped for rules, level in kinds)

    compiler, has_lto = compiles[0].compiler.path, any(maker.has_lto(one, options) for one in compiles)
    level = next(filter(is_level, added[compiles[0]]), compiles[0].command.level)
    definitions = [pair for program, own in plain.items() for pair in definitions_in(program, own.findings)]
    relative = start.build.relative
    sources = {name: relative(one.sources[0]) for name, one in definitions if one in added and not one.step.is_link}
    fixed = {name for name, one in definitions if one not in added} | maker.hot.guarded
    is_one_command = any(one.step.is_link for one in compiles)  # so we cannot tell whose functions are the build's own

    def may_change(function: str) -> bool:
        name = source_name(function)
        return name not in fixed and (name in sources or is_one_command or name.startswith("_Z"))

    space = dataclasses.replace(
        read_space(compiler, taken, allowed, screen, has_lto=has_lto),
        tweaks=tuple(gcc_tweaks(compiler, level, screen)),
        sources=sources,
        are_safe=are_safe,
        can_be_outlined=has_lto and all(_can_be_outlined(start, program) for program in component.programs),
        limits_stack=any(program.demands.limits_stack for program in plain.values()),
        is_audited=True,
    )
    return space, GccFiles(component, options, may_change)


def _can_be_outlined(start: Start, program: Shipped) -> bool:
    plain, machine = start.builder.programs[program], start.builder.plain.footprints[program].machine
    is_permitted = Permit(unmet=plain.findings.unmet).admits(ChangeKind.REWRITE, OUTLINING)
    return plain.is_image and machine in ("EM_ARM", "EM_RISCV") and is_permitted
