"""Confirm the best that a run has found, and decide what becomes of the published result."""

import dataclasses

from trimtab.build.recipe import Recipe
from trimtab.errors import UserError
from trimtab.pipeline.build import THE_INCUMBENT, Build, Judged, Verdict
from trimtab.pipeline.confirmation import Confirmation
from trimtab.pipeline.publication import Publication


def check_the_incumbent(build: Build) -> None:
    incumbent = build.incumbent
    if not (cause := incumbent.built and build.why_it_fails(incumbent.built, is_published=True)):
        return
    build.run.services.progress.rejected(THE_INCUMBENT, cause)
    if not build.plain.fits:
        raise UserError(
            f"With the published result, {cause}.\nThe unchanged build does not fit, so it cannot"
            " show whether the result is at fault, and that stays. To leave it, run `trimtab rollback`."
        )
    build.incumbent = dataclasses.replace(incumbent, built=None, fault=cause)


def evaluate(confirmation: Confirmation, wanted: Recipe, expected_size: int | None) -> Judged:
    """The best that passes. If the check turns out to fail only at times, all that has passed it is judged again."""
    build = confirmation.build
    confirmation.want_time_to_bisect(0)
    was_intermittent, incumbent = build.checks.is_intermittent, build.incumbent.built
    is_beaten = incumbent and incumbent.fits and expected_size is not None and incumbent.size <= expected_size
    best = confirmation.plain if is_beaten or build.holds_back else confirmation.best_of(wanted, build.wanted_name)
    best = build.complete(confirmation, wanted, best)
    check_the_incumbent(build)
    is_settled = build.checks.is_intermittent == was_intermittent and build.incumbent.built is incumbent
    return best if is_settled else evaluate(confirmation, wanted, expected_size)


def publish(build: Build, best: Judged) -> Verdict:
    plain, incumbent, progress, is_new = build.plain, build.incumbent, build.run.services.progress, build.wins(best)
    for sentence in () if build.holds_back else incumbent.dropped:
        progress.note(sentence)
    if is_new:
        number = build.publish(best)
        progress.event("published", result=number, baseline_bytes=plain.size, optimized_bytes=best.built.size)
    elif incumbent.built and build.rank(incumbent.built) < plain.rank:
        if incumbent.is_revised and incumbent.built.fits and not build.holds_back:
            number = build.publish_revised(incumbent.built)
            progress.note(f"The result is published again as {number}, for today's code and safeguards.")
        return Verdict(best, Publication("kept"), incumbent.built)
    else:
        build.withdraw()
    in_use = best.built if is_new else plain
    if not (incumbent.result and (incumbent.fault or not is_new)):
        return Verdict(best, Publication("published" if is_new else "none", is_new), in_use)
    why_no_gain = "no gain is left of it. " + " ".join(incumbent.dropped[:3]).rstrip(".")
    cause = incumbent.fault or (why_no_gain if incumbent.dropped else "it is no smaller than the plain build")
    progress.event("withdrawn", result=incumbent.result.number, cause=cause)
    withdrawal = f"Result {incumbent.result.number} is withdrawn: on today's code, {cause}."
    return Verdict(best, Publication("withdrawn", is_new, withdrawal), in_use)
