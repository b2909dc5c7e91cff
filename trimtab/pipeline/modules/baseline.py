"""All that is measured of modules before the search. If this fails, the workspace is left as it was."""

import dataclasses
import functools
from collections.abc import Collection, Mapping

from trimtab.build.link import Linker
from trimtab.build.link_script import LinkScript
from trimtab.build.units import Unit
from trimtab.collect.budget import Budget
from trimtab.collect.compiled import Compiled
from trimtab.collect.program import Program
from trimtab.collect.requests import Compile
from trimtab.errors import UserError
from trimtab.pipeline.host import Opened
from trimtab.pipeline.modules.earlier import Earlier
from trimtab.pipeline.modules.plain import PlainBuild, compile_all, extract_corpus, measure_plain_build
from trimtab.pipeline.modules.published import (
    PublishedAdvice,
    PublishedCompiles,
    compile_published,
    read_advice,
    refuse_a_clash,
)
from trimtab.pipeline.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Default
from trimtab.runtime.safeguards.kept import lifted_by
from trimtab.runtime.safeguards.reference import ModuleRules
from trimtab.settings.models import RunOptions


@dataclasses.dataclass(frozen=True)
class Terms:
    """What the user, and the link, hold modules to."""

    allowed: frozenset[str]
    keep: tuple[str, ...] = ()
    linker: Linker | None = None
    script: LinkScript | None = None
    """None if the link does not show whether it has one."""


@dataclasses.dataclass(frozen=True)
class Baseline:
    terms: Terms
    earlier: Earlier
    plain: PlainBuild
    published: PublishedCompiles
    units: Mapping[str, Unit]
    """Those that may be advised, by name."""
    default: Program
    """With the published flags and the compiler's own decisions, traced where the compiler is clang."""
    foreign: frozenset[str]
    """The names of other selections' modules, and of programs. What is stored about them must stay."""

    @functools.cached_property
    def advised_units(self) -> dict[str, Unit]:
        return {name: unit for name, unit in self.units.items() if unit.compiler.toolchain.takes_advice}

    @property
    def asking(self) -> tuple[str, ...]:
        """The units that have a call to decide about."""
        return tuple(name for name in self.units if len(self.default[name].episode))


def measure_modules(run: Opened, options: RunOptions, earlier: Earlier, terms: Terms, budget: Budget) -> Baseline:
    services, stage = run.services, run.services.runner.stage
    rules = ModuleRules(terms.keep, lifted_by(terms.allowed), terms.script.read() if terms.script else None)
    essential = earlier.advised_names  # a slow night must not cost them their advice

    corpus = stage("extract corpus", functools.partial(extract_corpus, run, options, budget, essential, rules))
    refuse_a_clash(earlier, run.build.units(corpus), run.build.compilers.values())
    plain = stage("baseline", functools.partial(measure_plain_build, run, corpus, terms.linker, budget, essential))
    advice, shared_keys = read_advice(earlier, plain.units, terms.allowed), earlier.shared_keys
    own = {name: unit for name, unit in plain.units.items() if unit.key not in shared_keys}
    default = stage("default traces", functools.partial(_trace_defaults, services, own, advice, budget, essential))
    published = stage(
        "published result",
        functools.partial(compile_published, earlier, advice, plain.units, default, services, budget),
    )
    only_flags = {name for name, unit in own.items() if unit.compiler.toolchain.is_tuned_by_flags}
    untraced = {name: one for name, one in published.compiles.items() if name not in own or name in only_flags}
    baseline = Baseline(
        terms,
        earlier,
        plain,
        published,
        units={name: unit for name, unit in own.items() if name in default or name in only_flags},
        default=plain.program.with_compiles(untraced | default),
        foreign=frozenset(run.build.left_out | (plain.units.keys() - own.keys())),
    )
    _require_work(baseline, services)
    return baseline


def _trace_defaults(
    services: Services, units: Mapping[str, Unit], advice: PublishedAdvice, budget: Budget, essential: Collection[str]
) -> dict[str, Compiled]:
    """Record the compiler's own inlining decisions, with the published flags."""
    labels, found, missing = services.state.get("default", dict[str, str]()), {}, []
    for name, unit in units.items():
        if unit.compiler.toolchain.takes_advice:
            flags = advice.by_unit.get(name, Advice()).flags
            known = services.cache.recall(unit, labels.get(unit.key))
            if known and known.flags == flags:
                found[name] = known
            else:
                missing.append(Compile(unit, Advice(flags, Default())))
    return found | compile_all(services, "default traces", missing, budget, essential)


def _require_work(baseline: Baseline, services: Services) -> None:
    shared = len(baseline.foreign & baseline.plain.units.keys())
    cause = next((f"{name}: {why}" for name, why in services.collector.set_aside.items()), None)
    if baseline.units and shared:
        services.progress.note(f"{shared} module(s) keep their advice, as another published program has them too.")
    elif cause and not baseline.units:
        raise UserError(f"No module could be compiled with an advisor. {cause}.")
    elif not baseline.units:
        raise UserError(
            "All that could be optimised belongs to another program that is published here. Name another workspace."
        )


def save_baseline(run: Opened, baseline: Baseline) -> None:
    services, units = run.services, baseline.plain.units
    default = {name: baseline.default[name] for name in baseline.advised_units}
    services.cache.keep("plain", ((unit, baseline.plain.program[name]) for name, unit in units.items()))
    services.cache.keep("default", ((units[name], compiled) for name, compiled in default.items()))
    services.cache.keep("published", ((units[name], one) for name, one in baseline.published.compiles.items()))
    services.state.put(default={units[name].key: compiled.label for name, compiled in default.items()})
    run.workspace.accept()
    baseline.plain.corpus.save()
