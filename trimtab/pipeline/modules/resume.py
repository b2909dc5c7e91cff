"""Bring in the best trajectories and the published ones. Only changed modules are compiled."""

from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path

from trimtab.build.changes import Change, Layer
from trimtab.build.units import Unit
from trimtab.collect.budget import Budget
from trimtab.collect.compiled import Compiled, inlining_label
from trimtab.collect.flag_journal import Flags
from trimtab.collect.module_advisor import ModuleAdvisor
from trimtab.collect.program import Program
from trimtab.collect.requests import Compile
from trimtab.pipeline.modules.baseline import Baseline
from trimtab.pipeline.modules.store import ModuleStore
from trimtab.pipeline.services import Services
from trimtab.results.best import BestTrajectories
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Replay, Trajectory
from trimtab.runtime.questions import inlining


def _names_in_mlgo(unit: Unit) -> list[str]:
    """MLGO knows a module by its object's path below some folder, whatever its code."""
    parts = Path(unit.query.output).parts
    return [unit.name, *("/".join(parts[start:]) for start in range(1, len(parts)))]


def resume(
    baseline: Baseline,
    advisor: ModuleAdvisor,
    store: ModuleStore,
    rejected: Collection[Change],
    sound: Mapping[str, Compiled],
    services: Services,
    budget: Budget,
) -> Program:
    """Tweaks and allocation are left to their searches, which measure them again."""
    default, units, best = baseline.default, baseline.advised_units, store.loaded[inlining.NAME]
    barred = {change.text for change in rejected if change.layer in (Layer.FLAG, Layer.INLINING)}
    open_units = {name: unit for name, unit in baseline.units.items() if name not in barred}

    def flags_of(name: str) -> Flags:
        stored = store.chosen.flags.get(open_units[name].key, default[name].flags)
        return advisor.safe_flags(name, default[name], tuple(flag for flag in stored if flag not in barred))

    own = _replays(best, {name: flags_of(name) for name in open_units}, baseline, lambda unit: [unit.key])
    program = default.with_compiles(services.obtain("best trajectories", list(own), budget))
    imported = list(_replays(best, {name: default[name].flags for name in open_units}, baseline, _names_in_mlgo))
    if imported:
        services.progress.say(f"Imported trajectories: {len(imported):,} to compile")
    program = program.improved_by(services.obtain("imported trajectories", imported, budget, expendable=True))

    published = {name: one for name, one in baseline.published.compiles.items() if name in open_units}
    published |= {name: one for name, one in sound.items() if name in baseline.units}
    published = {name: one for name, one in published.items() if barred.isdisjoint(one.flags)}
    has_more = {name for name, one in published.items() if one.generation or one.functions}
    beneath = [(published[n].inlining_label, Compile(units[n], published[n].inlining_advice())) for n in has_more]
    inlined = {name: one for name, one in published.items() if name not in has_more}
    return program.improved_by({**inlined, **services.obtain("published inlining", beneath, budget)})


def _replays(
    best: BestTrajectories, flags: Mapping[str, Flags], baseline: Baseline, keys_of: Callable[[Unit], list[str]]
) -> Iterator[tuple[str, Compile]]:
    """Each with the label that its compile has, if the code is the same."""
    for name, own_flags in flags.items():
        unit, default = baseline.units[name], baseline.default[name]
        entry = next(filter(None, (best.get(key, inlining.IDENTIFIER) for key in keys_of(unit))), None)
        actions = [int(bool(action)) for action in entry.actions] if entry and len(default.episode) else []
        if (actions or own_flags != default.flags) and (label := inlining_label(actions, own_flags)) != default.label:
            replay = Replay([Trajectory(actions)]) if name in baseline.advised_units else None
            yield label, Compile(unit.as_launched(), Advice(own_flags, replay), traced=replay is not None)
