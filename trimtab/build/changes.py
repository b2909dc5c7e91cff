"""Advice taken apart into single changes, which can be bisected, remembered and listed."""

import dataclasses
import enum
from collections.abc import Callable, Iterator
from typing import NamedTuple

from trimtab.runtime import priorities
from trimtab.runtime.advice import Advice

MODULES = "the modules"
"""The name of the unit of all that is compiled without LTO."""


class Layer(enum.StrEnum):
    """Each builds on those before it."""

    LINK_OPTION = "link option"
    PIPELINE = "pipeline"
    """Of passes, which an LTO link must take from us before it can have any other advice."""
    FLAG = "flag"
    CALL = "call"
    """The decision to inline one, or not to."""
    TWEAK = "tweak"
    """In all the functions that have it."""
    OUTLINING = "outlining"
    INLINING = "inlining of"
    """All of one module's."""
    ALLOCATION = "register allocation of"


class Change(NamedTuple):
    layer: Layer
    text: str
    program: str = ""
    """Its unit's name."""

    def __str__(self) -> str:
        return f"the {self.layer} {self.text}".strip() + ("" if self.program == MODULES else f" in {self.program}")


def change_of_tweak(text: str) -> str:
    """All priorities are one change, since any of them has every function allocated otherwise."""
    return "priority" if text in priorities.RULES else text


def changes_in(advice: Advice, program: str = "") -> Iterator[Change]:
    generation = advice.generation
    texts = {
        Layer.FLAG: (*advice.flags_by_source, *generation.options, *generation.passes),
        Layer.CALL: tuple(map(str, advice.sites)),
        Layer.TWEAK: tuple(dict.fromkeys(change_of_tweak(text) for text, own in generation.tweaks() if own)),
        Layer.OUTLINING: ("",) if advice.outlines else (),
    }
    return (Change(layer, text, program) for layer, own in texts.items() for text in own)


def with_only(advice: Advice, program: str, is_kept: Callable[[Change], bool]) -> Advice:
    if all(map(is_kept, changes_in(advice, program))):
        return advice

    def keeps(layer: Layer, text: str) -> bool:
        return is_kept(Change(layer, text, program))

    generation = advice.generation
    options, passes = (
        tuple(text for text in texts if keeps(Layer.FLAG, text)) for texts in (generation.options, generation.passes)
    )
    tweaked = generation.with_only(
        [text for text, _ in generation.tweaks() if keeps(Layer.TWEAK, change_of_tweak(text))]
    )
    sites = {site: action for site, action in advice.sites.items() if keeps(Layer.CALL, str(site))}
    has_all_calls = len(sites) == len(advice.sites)  # without one, other questions come up
    return dataclasses.replace(
        advice,
        precedents=advice.precedents if has_all_calls else {},
        has_policy=advice.has_policy and has_all_calls,
        flags_by_source={flag: own for flag, own in advice.flags_by_source.items() if keeps(Layer.FLAG, flag)},
        sites=sites,
        outlines=advice.outlines and keeps(Layer.OUTLINING, ""),
        generation=dataclasses.replace(tweaked, options=options, passes=passes),
    )
