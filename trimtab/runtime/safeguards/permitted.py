"""Hold stored advice to the table of changes. A result of an earlier release may have more than that admits."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterator, Sequence

from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import ByFunction, CodeGeneration
from trimtab.runtime.commands.command import SIZE_LEVELS, is_level
from trimtab.runtime.commands.links import FOR_THE_LINKER
from trimtab.runtime.safeguards.changes import NO_LINK_IS_SEEN, OUTLINING, ChangeKind, Permit, entry_of


class Sieve:
    """Lets through what a permit admits, and remembers the rest."""

    def __init__(self, permit: Permit) -> None:
        self._permit = permit
        self.left_out: list[str] = []

    def _admits(self, kind: ChangeKind, word: str) -> bool:
        if not (is_admitted := self._permit.admits(kind, word)) and word not in self.left_out:
            self.left_out.append(word)
        return is_admitted

    def flags(self, flags: Sequence[str], own_level: str) -> tuple[str, ...]:
        """A level for size comes with flags of the unsafe groups, which hold what the build's own level has."""
        has_pins = own_level not in SIZE_LEVELS and any(map(is_level, flags))

        def is_pin(flag: str) -> bool:
            entry = entry_of(ChangeKind.FLAG, flag)
            return bool(has_pins and entry and entry.group)

        return tuple(flag for flag in flags if is_pin(flag) or self._admits(ChangeKind.FLAG, flag))

    def link_flags(self, flags: Sequence[str], own_level: str, *, is_bare: bool) -> tuple[str, ...]:
        for_the_driver, for_the_linker = split_link_flags(flags, is_bare=is_bare)
        admitted = (word for word in for_the_linker if self._admits(ChangeKind.LINKER_WORD, word))
        words = [part for word in admitted for part in word.split(" ")]
        wrapped = words if is_bare else [part for word in words for part in (FOR_THE_LINKER, word)]
        return *self.flags(for_the_driver, own_level), *wrapped

    def admits_outlining(self) -> bool:
        return self._admits(ChangeKind.REWRITE, OUTLINING)

    def generation(self, generation: CodeGeneration) -> CodeGeneration:
        def by_function(kind: ChangeKind, changes: ByFunction) -> ByFunction:
            """A change that no function has is dropped without a word."""
            listed = {c: functions for c, functions in changes.items() if functions or self._permit.admits(kind, c)}
            return {change: functions for change, functions in listed.items() if self._admits(kind, change)}

        admitted = CodeGeneration(
            tuple(option for option in generation.options if self._admits(ChangeKind.LLVM_OPTION, option)),
            tuple(name for name in generation.passes if self._admits(ChangeKind.LLVM_PASS, name)),
            by_function(ChangeKind.ATTRIBUTE, generation.attributes),
            by_function(ChangeKind.LLVM_PASS, generation.added_passes),
            by_function(ChangeKind.SKIPPED_PASS, generation.skipped_passes),
            by_function(ChangeKind.PRIORITY, generation.priorities),
        )
        return dataclasses.replace(admitted, intervals=generation.intervals) if admitted == generation else admitted


def permitted_advice(advice: Advice, allowed: Collection[str], own_level: str) -> tuple[Advice, list[str]]:
    """For one module, with what was left out."""
    sieve = Sieve(Permit(allowed, NO_LINK_IS_SEEN))
    flags, generation = sieve.flags(advice.flags, own_level), sieve.generation(advice.generation)
    return dataclasses.replace(advice, flags=flags, generation=generation), sieve.left_out


def split_link_flags(flags: Sequence[str], *, is_bare: bool) -> tuple[list[str], list[str]]:
    """Those for the driver, and those for the linker. A -z is one word with its keyword."""
    for_the_driver, for_the_linker = list[str](), list[str]()
    rest = iter(flags)
    for flag in rest:
        if is_bare or flag == FOR_THE_LINKER:
            for_the_linker.append(flag if is_bare else next(rest))
        else:
            for_the_driver.append(flag)
    return for_the_driver, list(_with_keywords(iter(for_the_linker)))


def _with_keywords(words: Iterator[str]) -> Iterator[str]:
    for word in words:
        yield f"{word} {next(words)}" if word == "-z" else word


def no_longer_allowed(left_out: Sequence[str]) -> str:
    return (
        f"the result has {', '.join(left_out)}, which can give a wrong program and is left out."
        " Run `trimtab optimize` again"
    )
