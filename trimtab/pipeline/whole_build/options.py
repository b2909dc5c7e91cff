"""Spend the first part of the budget on link options: the stock choices, our own on top, and the priced menu."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

from trimtab.build.link_options import OPTIONS
from trimtab.build.recipe import Recipe
from trimtab.execution.budget import Budget
from trimtab.optimizers.code_generation import frame_pointer
from trimtab.optimizers.link_options.permissions import lacks_lld
from trimtab.optimizers.link_options.search import Offer, OptionSearch, Standing, recipe_of, size_of
from trimtab.optimizers.services import Services
from trimtab.pipeline.rounds import Ending, RoundLog
from trimtab.pipeline.whole_build.start import Start, published_options
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.settings.choices import Group
from trimtab.workspace.publish import publish_candidate

_PROBLEM = "link-options"
_OPTIONS_SHARE, _LATEST_MENU = 0.6, 0.8
"""Of the whole budget. A build that would end later than this is left out."""
_MENU_SHARE = 0.12
_CLOSING_SECONDS = 6.0


@dataclasses.dataclass(frozen=True)
class ChosenOptions:
    best: Standing
    stock: Standing
    menu: Sequence[Offer]
    closing_seconds: float
    """What it takes to build, check and publish once more."""

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.best)


def choose_options(start: Start, services: Services, log: RoundLog, budget: Budget) -> ChosenOptions:
    builder, note = start.builder, services.progress.note
    search = OptionSearch(start.build, builder, start.permissions, services)

    def play(kind: str, step: Callable[[], None]) -> None:
        log.record(_PROBLEM, kind, lambda _: step(), lambda _: Ending(size_of(search.best)))

    def has_time(share: float, builds: int = 1) -> bool:
        return budget.elapsed + builds * builder.longest_seconds < share * budget.total

    play("stock", functools.partial(search.try_stock, 0))
    if start.earlier is None:
        _publish_early(start, search.best, services)
    for step in range(1, search.stock_steps):
        if not has_time(_OPTIONS_SHARE, builds=2):  # our own options must get a build too
            note(f"The budget allowed only {step} of the {search.stock_steps} stock builds, so one may be smaller.")
            break
        play("stock", functools.partial(search.try_stock, step))
    if earlier := published_options(start.earlier):
        play("options", functools.partial(search.try_again, earlier))
    for name in search.additions():
        if search.would_change(name) and has_time(_OPTIONS_SHARE):
            play("options", functools.partial(search.try_adding, name))
        elif search.would_change(name):
            note(f"The budget left no time to try the option {name}.")

    menu_share = budget.elapsed / budget.total + _MENU_SHARE
    menu = [search.price(name, has_time=has_time(min(menu_share, _LATEST_MENU))) for name in search.withheld()]
    for sentence in _what_was_left(start):
        note(sentence)
    slowest = max(measured.built.seconds for measured in search.best.values())
    return ChosenOptions(search.best, search.stock, menu, slowest + builder.check_seconds + _CLOSING_SECONDS)


def _publish_early(start: Start, best: Standing, services: Services) -> None:
    """A first run has something to show within minutes, whatever becomes of it."""
    builder, recipe = start.builder, recipe_of(best)
    if size_of(best) < builder.plain.size and builder.has_built(recipe):
        built = builder.build(recipe)
        facts = result_facts(start, recipe, built.size)
        number = services.runner.stage(
            "publish", lambda: publish_candidate(services.folder, built.journal.result, facts)
        )
        services.progress.say(f"Published result {number}, with stock options: {built.size:,} bytes")


def result_facts(start: Start, recipe: Recipe, size: int) -> dict[str, object]:
    programs = {
        program.name: {"options": sorted(recipe.of(component))}
        for component in start.build.components
        for program in component.programs
    }
    return {
        "programs": programs,
        "groups": sorted(set(_groups_of(recipe))),
        "baseline_bytes": start.builder.plain.size,
        "optimized_bytes": size,
        "allow": sorted(start.permissions.allowed),
        "checked": start.permissions.has_check,
    }


def _groups_of(recipe: Recipe) -> Iterator[Group]:
    """Those that --deny could take from it."""
    yield from (OPTIONS[name].group for options in recipe.options.values() for name in options)
    for advice in recipe.links.values():
        if advice.generation != CodeGeneration():
            yield Group.CODE_GENERATION
        if frame_pointer.WITH_ONE in advice.generation.attributes:
            yield Group.FRAME_POINTER


def _what_was_left(start: Start) -> Iterator[str]:
    if any(map(lacks_lld, start.build.components)):
        yield (
            "No lld was found for these links, so folding, LTO and inlining"
            " in the link were not tried, and the stock best lacks them. Install the lld of your clang's version,"
            " and run again to see what they save."
        )
    for level, breach in start.builder.rule_maker.refused_levels.items():
        yield f"Some compiles do not get {level}, as {breach.reason}. --allow {breach.group} lets it through."
    if any(one.uses_clang_pch and one.command.level != "-Oz" for c in start.build.components for one in c.compiles):
        yield "The compiles that use a precompiled header keep its level. Put -Oz in your build to have them smaller."
    if moved := start.build.moved:
        yield f"{len(moved)} linked file(s), such as {moved[0]}, are then moved or deleted, and so are not measured."
    for program in start.build.programs:
        if not program.compiles:
            yield (
                f"No object of {program.name} was compiled through trimtab-cc, so only its link can change."
                " The --build command must compile everything anew."
            )
