"""What a run has to report of speed."""

from trimtab.collect.built import BuiltInTree
from trimtab.collect.slowdown import NO_SLOWDOWN
from trimtab.pipeline.services import Services
from trimtab.pipeline.whole_build.speed_turn import SpeedTurn, Timed
from trimtab.pipeline.whole_build.start import Start
from trimtab.report.speed_models import Looser, Speed, TimedBuild
from trimtab.runtime.published import MAX_SLOWDOWN, Published
from trimtab.runtime.sizes.demangling import demangled
from trimtab.searches.options.standing import size_of

_FOR_SPEED = ("-O3", "-O2")


def speed_report(start: Start, turn: SpeedTurn | None, in_use: BuiltInTree, services: Services) -> Speed | None:
    if not (start.speed and turn):
        return None
    current, stopwatch = Published.current(services.folder), start.speed.stopwatch
    fast = current.facts.get("fast_functions", ()) if current else ()
    slowdown = start.speed.measured.get(in_use, NO_SLOWDOWN)
    return Speed(
        max_slowdown=start.speed.percent,
        plain_cost=stopwatch.plain_cost,
        noise=100 * stopwatch.noise,
        slowdown=100 * slowdown.estimate,
        slowdown_at_most=100 * slowdown.most,
        pairs=slowdown.pairs,
        stock_builds=list(map(_timed_build, turn.stock)),
        stock_best=turn.stock_best().name,
        fast_functions=sorted(map(demangled, fast)),
        fast_level=current.facts.get("fast_level") if current else None,
        looser=_looser(turn, start),
    )


def _timed_build(timed: Timed) -> TimedBuild:
    return TimedBuild(name=timed.name, bytes=size_of(timed.standing), slowdown=100 * timed.slowdown.estimate)


def _looser(turn: SpeedTurn, start: Start) -> list[Looser]:
    """The experiments that were slower than the chosen one, and smaller than any that was quicker."""
    if not (chosen := turn.experiments.get(start.builder.rule_maker.hot.fast)):
        return []
    found, least = [], size_of(chosen.standing)
    for timed in sorted(turn.experiments.values(), key=lambda timed: timed.slowdown.estimate):
        if size_of(timed.standing) < least:
            least = size_of(timed.standing)
            found.append(Looser(slowdown=100 * timed.slowdown.estimate, saved_bytes=size_of(chosen.standing) - least))
    return found


def unguarded_level(start: Start, in_use: BuiltInTree, services: Services) -> str | None:
    """The level for speed that the build has, if a result that was never timed is in use."""
    current = Published.current(services.folder)
    if in_use is start.builder.plain or (current and MAX_SLOWDOWN in current.facts):
        return None
    levels = {one.command.level for component in start.build.components for one in component.compiles}
    return next((level for level in _FOR_SPEED if level in levels), None)
