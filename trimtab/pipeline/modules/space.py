"""What modules can take, by their compilers and their commands."""

import dataclasses
from collections.abc import Collection

from trimtab.build.corpus import held_out
from trimtab.build.llvm_options import listed_options
from trimtab.build.vetting import Vetter
from trimtab.collect.program import Program
from trimtab.collect.progress import Progress
from trimtab.errors import UserError
from trimtab.objects.linked import machine_of
from trimtab.pipeline.modules.baseline import Baseline
from trimtab.runtime import pass_switches
from trimtab.searches.flags.module_settings import settings_of
from trimtab.searches.flags.safe_space import safe_space
from trimtab.searches.flags.space import FlagSpace
from trimtab.searches.passes.frame_pointer import attribute_for_module
from trimtab.searches.passes.tweaks import X86, tweaks_for
from trimtab.searches.space import Setting, Space, Tweak, TweakKind


def flag_space(baseline: Baseline, vetter: Vetter, most_values: int = 256) -> FlagSpace:
    units = list(baseline.units.values())
    machine = machine_of(baseline.plain.program[units[0].name].object_code)
    return safe_space(units, vetter, baseline.terms.allowed, machine, most_values)


def tweaks_by_module(baseline: Baseline) -> dict[str, tuple[Tweak, ...]]:
    """For those that have any. Clang sets attributes before inlining, which most of them would change."""
    found = {}
    for name, unit in baseline.advised_units.items():
        machine = machine_of(baseline.plain.program[name].object_code)
        kinds = [TweakKind.SKIP] if pass_switches.OPTION in listed_options(unit.compiler) else []
        frame_pointer = attribute_for_module(unit.compiler, unit.query.flags) if machine in X86 else None
        if own := tweaks_for(machine, kinds, frame_pointer):
            found[name] = own
    return found


def settings_for(baseline: Baseline, vetter: Vetter, progress: Progress) -> Space:
    try:
        return settings_of(flag_space(baseline, vetter))
    except UserError as error:
        progress.note(f"Flags are not searched. {error}")
        return Space()


def module_space(baseline: Baseline, resumed: Program, settings: Space, tweaks: Collection[Tweak]) -> Space:
    """Flags that the modules have already are among its settings, whichever search found them."""
    known = {setting.text for setting in (*settings.known, *settings.listed)}
    carried = (Setting(flag, is_flag=True) for flag in resumed.shared_advice().flags_by_source if flag not in known)
    guarantees = filter(None, (unit.guarantees for unit in baseline.units.values()))
    return dataclasses.replace(
        settings,
        listed=(*settings.listed, *carried),
        tweaks=tuple(dict.fromkeys(tweaks)),
        inlined_parts=baseline.asking,
        guarded_functions=frozenset(name for own in guarantees for name in own.functions),
        allocated_parts=tuple(baseline.advised_units),
        held_out=held_out(baseline.asking),
    )
