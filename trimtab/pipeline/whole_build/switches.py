"""Price the user's own switches. One may change what the build reads and generates, so each gets a real build."""

import dataclasses
import re
import shlex
from collections.abc import Iterator, Sequence

from trimtab.build.link import Rejected
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Recorded
from trimtab.collect.budget import Budget
from trimtab.pipeline.whole_build.start import Start
from trimtab.report.build_models import Tried
from trimtab.runtime.builds.link_command import ONLY_FOR_THE_LINK
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.commands.command import grouped
from trimtab.runtime.commands.links import is_bare_linker

_IN_PLACE = Recipe(is_in_flags=True)
_DEFINITION = re.compile(r"-D(\w+).*", re.DOTALL)


def price_switches(start: Start, switches: Sequence[str], budget: Budget) -> Iterator[Tried]:
    builder = start.builder
    for text in switches:
        if budget.left < builder.plain.seconds:
            yield Tried(flags=text, saved_bytes=None, failure="The budget left no time for its build.")
            continue
        unchanged = builder.rule_maker.rules_by_command(Recipe())
        rules = [_with_switches(rule, one, shlex.split(text)) for one, rule in unchanged.items()]
        try:
            built = start.evaluator.build(rules, builder.candidate(_IN_PLACE), evidence=0)
            yield Tried(flags=text, saved_bytes=builder.plain.size - built.size)
        except Rejected as error:
            yield Tried(flags=text, saved_bytes=None, failure=f"With it, {error}.")
        finally:
            start.evaluator.put_back()


def _with_switches(rule: Rule, command: Recorded, words: Sequence[str]) -> Rule:
    """A macro takes the place of the build's own of that name. A bare linker gets only what is meant for it."""
    flags = list[str]()
    for option in grouped(iter(words)):
        is_for_the_link = option[0].startswith(ONLY_FOR_THE_LINK)
        if command.step.is_link and is_bare_linker(command.command):
            flags += _for_a_bare_linker(option) if is_for_the_link else []
        elif command.step.is_link or not is_for_the_link:
            defined = _DEFINITION.fullmatch("".join(option))
            flags += [*([f"-U{defined[1]}"] if defined else []), *option]
    if command.step.is_link:
        return dataclasses.replace(rule, link_flags=tuple(flags), is_in_place=True)
    return dataclasses.replace(rule, flags=tuple(flags), is_in_place=True)


def _for_a_bare_linker(option: Sequence[str]) -> Sequence[str]:
    if option[0].startswith("-Wl,"):
        return option[0].split(",")[1:]
    return option[1:] if option[0] == "-Xlinker" else option
