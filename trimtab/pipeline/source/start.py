"""Measure a SOURCE as it stands, and with the published result."""

from collections.abc import Callable
from typing import TypeVar

from trimtab.build.link import Linker, Rejected
from trimtab.build.link_script import LinkScript
from trimtab.collect.budget import CLOSING_SECONDS, Budget
from trimtab.collect.evidence import Evidence
from trimtab.errors import UserError
from trimtab.pipeline.build import THE_INCUMBENT, Build, Incumbent
from trimtab.pipeline.evaluate import check_the_incumbent
from trimtab.pipeline.host import Opened
from trimtab.pipeline.modules.baseline import Baseline, Terms, measure_modules, save_baseline
from trimtab.pipeline.modules.earlier import Earlier
from trimtab.pipeline.modules.unit import Modules
from trimtab.pipeline.remembered import (
    all_to_keep,
    holds_back,
    refuse_to_drop_a_checked_result,
    remember,
    require_matches,
)
from trimtab.pipeline.source.evaluator import LinkEvaluator
from trimtab.pipeline.source.publishing import is_in_order
from trimtab.runtime.files import digest
from trimtab.runtime.safeguards.placement import NO_SCRIPT_SEEN
from trimtab.settings.models import RunOptions
from trimtab.workspace.rejections import Rejections
from trimtab.workspace.results import refuse_result_of_build, sound_current

Kind = TypeVar("Kind", bound=Build)
_OTHER_EVALUATIONS = 2
_SECONDS_A_UNIT = 0.02


def seconds_for_extras(baseline: Baseline) -> float:
    """To judge the policies' own programs, and to write a result."""
    return _OTHER_EVALUATIONS * baseline.plain.check_seconds + _SECONDS_A_UNIT * len(baseline.plain.units)


def measure_start(
    kind: Callable[..., Kind],
    run: Opened,
    options: RunOptions,
    budget: Budget,
    *,
    needs_inlining: bool = False,
    is_scored: bool = False,
) -> Kind:
    """`kind` makes a `SourceBuild` of its fields."""
    services = run.services
    refuse_result_of_build(result := sound_current(services.folder))
    earlier = Earlier.of(result, run.build.left_out)
    allowed, keep = frozenset({*earlier.allowed, *options.allow}), all_to_keep(options.keep, services.state)
    require_matches(keep, run.build.sources, services.state)
    checked = result if any(selection.is_checked for selection in earlier.own) else None
    is_unchecked = holds_back(checked, options.check, allowed, services.progress.ask_to_act)
    if is_unchecked and checked and set(keep) - set(checked.keep):
        raise refuse_to_drop_a_checked_result("--keep")
    script, is_for_bare_metal = LinkScript.of(options.link, options.path()), run.build.is_for_bare_metal
    if is_for_bare_metal and not script:
        services.progress.note(
            f"trimtab-cc will give this build no advice, as {NO_SCRIPT_SEEN}. Use --build, or name it in --link."
        )
    makes_image = bool(script.files) if script else is_for_bare_metal
    linker = Linker(options.link, options.check, options.path(), makes_image) if options.link else None

    baseline = measure_modules(run, options, earlier, Terms(allowed, keep, linker, script), budget)
    if needs_inlining and not baseline.asking:
        raise UserError("The compiler has no inlining decision to make in this build, so there is nothing to optimise.")
    afterwards = 2 * baseline.plain.check_seconds + seconds_for_extras(baseline) + CLOSING_SECONDS
    if budget.left - afterwards < services.collector.wall_seconds(baseline.asking):
        raise budget.too_short("measuring the baseline, with no time left for one pass of the policy")
    save_baseline(run, baseline)
    remember(services.state, keep)

    modules = Modules(baseline, services, is_scored=is_scored)
    evaluator = LinkEvaluator(linker, baseline.plain, services.scratch, services.progress)
    judged_by = digest(options.link or "", options.check or "", *sorted(allowed))
    build = kind(
        run=run,
        budget=budget,
        plain=evaluator.plain,
        incumbent=_link_the_incumbent(modules, evaluator),
        rejections=Rejections(services.folder, judged_by, services.progress.note),
        checks=evaluator.checks,
        holds_back=is_unchecked,
        modules=modules,
        evaluator=evaluator,
    )
    check_the_incumbent(build)
    modules.sound = baseline.published.compiles if build.incumbent.built else {}
    return build


def _link_the_incumbent(modules: Modules, evaluator: LinkEvaluator) -> Incumbent:
    baseline, published = modules.baseline, modules.baseline.published
    result, built = baseline.earlier.result if baseline.earlier.has_own_advice else None, None
    try:
        if published.compiles:
            program = baseline.plain.program.with_compiles(published.compiles)
            built = evaluator.build(program, Evidence.AGAINST_THE_PUBLISHED)
    except Rejected as error:
        modules.services.progress.rejected(THE_INCUMBENT, str(error))
        return Incumbent(result, fault=str(error), dropped=published.dropped)
    return Incumbent(result, built, is_revised=not is_in_order(modules), dropped=published.dropped)
