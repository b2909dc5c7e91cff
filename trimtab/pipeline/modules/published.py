"""What the launcher makes of today's modules with the result that is published now."""

import dataclasses
from collections.abc import Collection, Mapping

from trimtab.build.units import Unit
from trimtab.build.vetting import Vetter
from trimtab.collect.budget import Budget
from trimtab.collect.collector import is_outage
from trimtab.collect.compiled import Compiled
from trimtab.collect.requests import Compile
from trimtab.errors import UserError
from trimtab.pipeline.modules.earlier import Earlier
from trimtab.pipeline.modules.plain import compile_all
from trimtab.pipeline.services import Services
from trimtab.runtime.advice import Advice
from trimtab.runtime.probe import Compiler
from trimtab.runtime.safeguards.permitted import permitted_advice


@dataclasses.dataclass(frozen=True)
class PublishedAdvice:
    by_unit: Mapping[str, Advice]
    """Within today's safeguards. Units that are compiled plainly are left out."""
    dropped: list[str]
    """A sentence for each part that had to go."""


@dataclasses.dataclass(frozen=True)
class PublishedCompiles:
    compiles: Mapping[str, Compiled]
    """Of the units that the launcher advises."""
    dropped: list[str]


def refuse_a_clash(earlier: Earlier, units: Mapping[str, Unit], compilers: Collection[Compiler]) -> None:
    if not earlier.result:
        return
    has_driver_flags = any(not flag.startswith("-mllvm") for flag in earlier.flags)
    is_another = any(unit.compiler.toolchain.is_tuned_by_flags != has_driver_flags for unit in units.values())
    if len({compiler.toolchain for compiler in compilers}) > 1 and earlier.own and is_another:
        raise UserError("This build mixes GCC and clang, and the workspace holds the other's result. Name another one.")
    added = {flag for flag in earlier.flags if not flag.startswith("-O")}
    if added and any(added <= set(unit.query.flags) for unit in units.values()):
        raise UserError(
            "The build already has the flags that this workspace published. Make its database without them,"
            " or name another workspace to search for more."
        )


def read_advice(earlier: Earlier, units: Mapping[str, Unit], allowed: Collection[str]) -> PublishedAdvice:
    vetter, by_unit, dropped = Vetter({*earlier.allowed, *allowed}), {}, dict[str, None]()
    for name, unit in units.items() if earlier.result else ():
        assert earlier.result
        advice = earlier.result.advice(unit.query, earlier.policies)  # a remote worker could not read their files
        flags, forbidden = vetter.vet(unit, advice.flags)
        for flag, (group, reason) in forbidden.items():
            dropped[f"The published {flag} is dropped, as {reason}. --allow {group} would let it in."] = None
        if pins := [flag for flag in flags if flag not in advice.flags]:
            dropped[f"The published level now comes with {' '.join(pins)}, to keep what the build's own has."] = None
        advice = dataclasses.replace(advice, flags=flags) if unit.compiler.toolchain.takes_advice else Advice(flags)
        advice, left_out = permitted_advice(advice, {*earlier.allowed, *allowed}, unit.query.protections[0])
        for change in left_out:
            dropped[f"The published {change} is dropped, as the table of changes does not admit it."] = None
        if not advice.is_plain:
            by_unit[name] = advice
    return PublishedAdvice(by_unit, list(dropped))


def compile_published(
    earlier: Earlier,
    advice: PublishedAdvice,
    units: Mapping[str, Unit],
    default: Mapping[str, Compiled],
    services: Services,
    budget: Budget,
) -> PublishedCompiles:
    """Nothing can be published or withdrawn without knowing this, so a compile that gives no answer ends the run."""
    compiles, requests = {}, []
    for name, own in advice.by_unit.items():
        unit = units[name].as_launched()
        asks_nothing = name in default and not len(default[name].episode) and not (own.allocation or own.generation)
        known = services.cache.recall(unit, earlier.labels.get(unit.key)) if unit is units[name] else None
        if asks_nothing:
            compiles[name] = default[name]
        elif known and known.flags == own.flags:
            compiles[name] = known
        elif name not in services.collector.set_aside or unit.key in earlier.labels:
            requests.append(Compile(unit, own))
    batch = services.collector.collect("published result", requests, budget, essential=advice.by_unit.keys())
    if batch.cut:
        raise budget.too_short("compiling the published result")
    compiles |= batch.by_unit()

    controls = [Compile(request.unit, traced=False) for request in batch.faults]
    still_compile = compile_all(services, "plain build again", controls, budget, advice.by_unit.keys())
    dropped = list(advice.dropped)
    for request, fault in batch.faults.items():
        name = request.unit.name
        if is_outage(fault) or name not in still_compile:
            raise UserError(f"{name} cannot be compiled just now ({fault}). What was published stays.")
        dropped.append(f"The published advice for {name} is dropped, as its compile fails: {fault}.")
    for name, compiled in compiles.items():
        if compiled.breach and units[name].key in earlier.labels:
            dropped.append(f"The published advice for {name} is dropped, as {compiled.breach}.")
    return PublishedCompiles(compiles, dropped)
