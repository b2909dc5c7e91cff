"""Refuse the options and the budget that a run on this build could not honour."""

import math

from trimtab.build.link_options import FULL_LTO
from trimtab.build.recorded import Component, RecordedBuild
from trimtab.collect.budget import CLOSING_SECONDS, LEEWAY, Budget
from trimtab.errors import UserError
from trimtab.searches.options.permissions import Permissions, stock_choices
from trimtab.settings.choices import Agent, Problem
from trimtab.settings.fields import PRETRAINED, SCRATCH
from trimtab.settings.optimize import OptimizeSettings


def refuse_what_is_ignored(settings: OptimizeSettings, build: RecordedBuild, permissions: Permissions) -> None:
    """Priority and eviction are for what clang compiles without LTO. In a link, an agent has only the model."""
    has_clang = any(one.compiler.default_slot for component in build.components for one in component.compiles)
    agent = {f"--agent {settings.agent}": settings.agent in (Agent.DQN, Agent.ES)}
    for_modules = {
        f"--problem {settings.problem}": {Problem.PRIORITY, Problem.EVICTION}.issuperset(settings.problems),
        **(agent if settings.start == SCRATCH else {}),
        "--encoder": settings.encoder,
    }
    for option, is_given in {**for_modules, **agent, "--start": settings.start != PRETRAINED}.items():
        if is_given and not has_clang:
            raise UserError(f"{option} needs a clang that takes advice, and this build has none. Leave it out.")
    if all(_will_have_lto(component, permissions) for component in build.components):
        for option in (option for option, is_given in for_modules.items() if is_given):
            raise UserError(
                f"{option} does nothing in an LTO link. Leave it out, or build without -flto and give --deny lto."
            )


def refuse_a_short_budget(budget: Budget, checked_build: float, replay: float, *, has_incumbent: bool) -> None:
    """After the recording, by the seconds that these take. A run must try one candidate, and confirm it."""
    least = budget.elapsed + 2 * replay + (1 + has_incumbent) * (checked_build + replay) + CLOSING_SECONDS
    if least > (1 + LEEWAY) * budget.total:
        raise UserError(
            f"The budget of {budget.as_given} is too short, since your build and check take {checked_build:.0f} s."
            f" Give --budget {math.ceil(least * (1 + LEEWAY))}s at the least, or several times that for a search."
        )


def _will_have_lto(component: Component, permissions: Permissions) -> bool:
    is_added = FULL_LTO in permissions.within(stock_choices(component)[0], component)
    return is_added or all(one.command.uses_lto for one in component.compiles)
