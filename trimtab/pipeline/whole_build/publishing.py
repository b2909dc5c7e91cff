"""Build and check the contenders, and decide what becomes of the published result."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trimtab.build.link import Rejected
from trimtab.build.recipe import Recipe
from trimtab.execution.builder import Built
from trimtab.execution.evidence import Evidence
from trimtab.optimizers.link_options.search import size_of
from trimtab.optimizers.services import Services
from trimtab.pipeline.publishing import Publication
from trimtab.pipeline.whole_build.options import ChosenOptions, result_facts
from trimtab.pipeline.whole_build.start import Start, published_options
from trimtab.runtime.published import Published
from trimtab.workspace.current import withdraw
from trimtab.workspace.publish import publish_candidate
from trimtab.workspace.results import selections_of


class Passed(NamedTuple):
    recipe: Recipe
    built: Built


def first_to_pass(start: Start, chosen: ChosenOptions, advised: Iterable[Recipe], services: Services) -> Passed:
    """Advice counts only if the real build is then smaller than with the options alone."""
    for recipe in advised:
        built = _checked(start, recipe, "the inlining and code generation", size_of(chosen.best), services)
        if built:
            return Passed(recipe, built)
    built = _checked(start, chosen.recipe, "the link options", start.builder.plain.size, services)
    return Passed(chosen.recipe, built) if built else Passed(Recipe(), start.builder.plain)


def _checked(start: Start, recipe: Recipe, what: str, to_beat: int, services: Services) -> Built | None:
    builder = start.builder
    if not (recipe.links or recipe.modules or any(recipe.options.values())):
        return None
    try:
        built = builder.build(recipe, Evidence.AGAINST_THE_BEST)
    except Rejected as error:
        services.progress.note(f"Rejected {what}: {error}.")
        return None
    for program, fault in built.faults.items():
        services.progress.note(f"Rejected {what} for {program.name}: {fault}.")
    is_smaller = built.size < to_beat and not built.faults
    return built if is_smaller and builder.passes(built, what, Evidence.AGAINST_THE_BEST) else None


def publish_best(start: Start, best: Passed, services: Services) -> tuple[Publication, Built]:
    """Also gives what the user's build now makes."""
    plain, earlier, incumbent = start.builder.plain, start.earlier, start.incumbent
    if incumbent.built and incumbent.built.size < plain.size and incumbent.built.size <= best.built.size:
        return Publication("kept"), incumbent.built
    gains = best.built.size < plain.size
    if gains:
        for sentence in _losses(start):
            services.progress.note(sentence)
        number = _publish(start, best, services)
        services.progress.event("published", result=number, baseline_bytes=plain.size, optimized_bytes=best.built.size)
    else:
        withdraw(services.folder)
    if not (earlier and (incumbent.fault or (incumbent.built and not gains))):
        return Publication("published" if gains else "none", is_new=gains), best.built
    cause = incumbent.fault or "it is no smaller than the plain build"
    services.progress.event("withdrawn", result=earlier.number, cause=cause)
    withdrawal = f"Result {earlier.number} is withdrawn: on today's code, {cause}."
    return Publication("withdrawn", gains, withdrawal), best.built


def _publish(start: Start, best: Passed, services: Services) -> int:
    facts, current = result_facts(start, best.recipe, best.built.size), Published.current(services.folder)
    if current and not start.earlier and current.facts["optimized_bytes"] == best.built.size:
        return current.number  # this run published it early
    return publish_candidate(services.folder, best.built.journal.result, facts)


def _losses(start: Start) -> Iterator[str]:
    """What the published result had and the new one lacks."""
    if not (earlier := start.earlier):
        return
    way_back = f"`trimtab rollback --to {earlier.number}` brings it back."
    if not earlier.is_of_build:
        yield f"A result of --build takes the place of result {earlier.number}, made from a SOURCE. {way_back}"
    if gone := sorted(published_options(earlier).keys() - {program.name for program in start.build.programs}):
        yield f"The advice for {len(gone)} program(s) that this run lacks, such as {gone[0]}, is dropped. {way_back}"
    was_checked = earlier.facts.get("checked") or any(selection.is_checked for selection in selections_of(earlier))
    if was_checked and not start.permissions.has_check:
        yield f"An unchecked result takes the place of a checked one. {way_back}"
