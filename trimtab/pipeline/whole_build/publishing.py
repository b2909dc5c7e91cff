"""Write a result of --build: the very files that its build was checked with, and its form in plain flags."""

import shutil
from collections.abc import Iterator, Mapping

from trimtab.build.plain_flags import MAKEFILE
from trimtab.build.recipe import Recipe
from trimtab.collect.built import Built, BuiltInTree
from trimtab.pipeline.build import Build, Confirming, Judged
from trimtab.pipeline.publication import unchecked_replaces, way_back_to
from trimtab.pipeline.services import Services
from trimtab.pipeline.whole_build.facts import measured_facts, result_facts, write_makefile
from trimtab.pipeline.whole_build.start import Start, published_options
from trimtab.runtime.published import Published
from trimtab.settings.choices import FOR_ONE_RUN
from trimtab.workspace.publish import publish_candidate
from trimtab.workspace.results import was_checked

_OF_THE_ADVICE = ("programs", "groups", "fast_functions", "fast_level")


def in_plain_flags(build: Build, start: Start, confirmation: Confirming, best: Judged) -> Judged | None:
    """The most of the best that needs no launcher, and is sound by itself. Its makefile goes into the best's result."""
    progress, passed = build.run.services.progress, Judged(Recipe(), build.plain)
    only_options, rejection = Recipe(best.recipe.options, is_in_flags=True), None
    for recipe in (best.recipe.in_flags(), only_options) if start.is_audited else (only_options,):
        if not confirmation.has_time_for(start.seconds_to_confirm):
            progress.note(f"The budget left no time to check the result as plain flags, so it has no {MAKEFILE}.")
            return None
        judged = build.judge(recipe, is_quick=True)
        if judged.cause:
            rejection = judged.cause
            progress.say(f"Rejected the form in plain flags: {rejection}.")
        elif judged.built.rank < passed.built.rank:
            passed = judged
            break
    if rejection and passed.built is build.plain:
        tell = progress.ask_to_act if _had_plain_flags(start.earlier) else progress.note
        tell(f"This result needs trimtab-cc, and its {MAKEFILE} is empty. With its flags alone, {rejection}.")
    assert isinstance(best.built, BuiltInTree)
    write_makefile(start, passed.recipe, passed.built, best.built)
    return passed


def _had_plain_flags(earlier: Published | None) -> bool:
    """Whether a build that includes its makefile gains by that."""
    facts = earlier.facts if earlier else {}
    return bool(facts.get("plain_flags")) and facts["plain_flags"]["bytes"] < facts["baseline_bytes"]


def publish(start: Start, best: Judged, more_facts: Mapping[str, object], services: Services) -> int:
    assert isinstance(best.built, BuiltInTree)
    for sentence in _losses(start):
        services.progress.note(sentence)
    facts = {**result_facts(start, best.recipe, best.built.size), **more_facts}
    return publish_candidate(services.folder, best.built.journal.result, facts)


def publish_revised(start: Start, revised: Built, services: Services) -> int:
    assert start.earlier and isinstance(revised, BuiltInTree)
    carried_over = {name: value for name, value in start.earlier.facts.items() if name in _OF_THE_ADVICE}
    facts = {
        **carried_over,
        "allow": sorted(start.earlier.allowed - FOR_ONE_RUN),
        **measured_facts(start, revised.size),
    }
    if (makefile := start.earlier.folder / MAKEFILE).exists():
        has_same_files_kept = set(start.earlier.keep) == set(start.builder.candidate(Recipe()).keep)
        if start.speed and start.speed.has_held and has_same_files_kept:  # only the limit is new, and it is looser
            shutil.copyfile(makefile, revised.journal.result / MAKEFILE)
        else:
            services.progress.note(f"Its {MAKEFILE} may no longer hold, and is left out until a run finds more.")
    return publish_candidate(services.folder, revised.journal.result, facts)


def _losses(start: Start) -> Iterator[str]:
    """What the published result had and the new one lacks."""
    if not (earlier := start.earlier):
        return
    way_back = way_back_to(earlier)
    if not earlier.is_of_build:
        yield f"A result of --build takes the place of result {earlier.number}, made from a SOURCE. {way_back}"
    if gone := sorted(published_options(earlier).keys() - {program.name for program in start.build.programs}):
        yield f"The advice for {len(gone)} program(s) that this run lacks, such as {gone[0]}, is dropped. {way_back}"
    if was_checked(earlier) and not start.permissions.has_check:
        yield unchecked_replaces(earlier)
