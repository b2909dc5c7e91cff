"""A link under a result of --build. It is first made plainly, aside, to compare what the advice gives with."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from trimtab.errors import first_error
from trimtab.runtime.account import PLAIN, REPLAYED, Account, say
from trimtab.runtime.builds.findings import Findings
from trimtab.runtime.builds.link_plan import LinkPlan
from trimtab.runtime.builds.linking import Attempted, LinkAdvice, Linking
from trimtab.runtime.builds.loaded import TRACE
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.builds.stages import Choices
from trimtab.runtime.builds.substitution import Substitution
from trimtab.runtime.builds.variants import Variants
from trimtab.runtime.commands.command import Option
from trimtab.runtime.commands.links import link_output
from trimtab.runtime.elf import MAGIC
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.published import Published
from trimtab.runtime.safeguards.images import Loss
from trimtab.runtime.safeguards.outlined_code import OUT_OF_REACH, has_stubs
from trimtab.runtime.safeguards.permitted import no_longer_allowed

_MOST_ATTEMPTS = 8
_DROPS_OR_MERGES = ("--gc-sections", "--icf=safe", "--icf=all")
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|(?:hidden )?symbol: )([\w$.]+)")


class LinkOutcome(NamedTuple):
    attempted: Attempted | None = None
    """None if the command has yet to be run, as it is."""
    findings: Findings | None = None
    failure: str | None = None
    """Why it could not follow its rule."""
    choices: Choices = MappingProxyType({})


@dataclasses.dataclass(frozen=True)
class LinkStep:
    linking: Linking
    options: Sequence[Option]
    """The build's own, with plain objects in the place of any sources."""
    result: Published
    variants: Variants
    account: Account
    scratch: Path
    plain: Attempted | None = None
    """What `link_plainly` gives, if that is known."""

    @property
    def _output(self) -> Path:
        return Path(link_output(self.linking.command))

    def survey(self) -> LinkOutcome:
        """For a run that records the plain build."""
        plan = self._plan()
        return LinkOutcome(findings=plan.findings() if plan else None)

    def follow(self, rule: Rule, more_flags: Sequence[str] = ()) -> LinkOutcome:
        if (plan := self._plan()) is None:
            return self._give_up("the plain link fails, or gives no ELF file", is_warned_of=False)
        if any(one.record and one.record.is_of_another_build for one in plan.objects) and not self._has_variants(plan):
            return self._give_up("its objects are of another kind of build", is_warned_of=False)
        if stale := next((one for one in plan.objects if one.name in rule.objects and not one.record), None):
            remedy = "Clean, and build again with trimtab-cc in front of every compiler"
            cause = f"trimtab-cc did not compile {stale.name} with this result. {remedy}"
            self.account.miss(cause, f"{self._output} gains less or nothing, as {cause}.")
        if obstacle := plan.why_no_rule_holds(rule):
            return self._give_up(obstacle)
        loss = None
        for number in range(_MOST_ATTEMPTS):
            advice, substitution = plan.advice(rule), plan.substitution(rule, self.scratch / f"attempt-{number}")
            attempted, loss = self._attempt(plan, substitution, advice._replace(flags=[*advice.flags, *more_flags]))
            if loss is None:
                self._tell_of(plan)
                if advice.outliner and not (self.linking.measures or _is_outlined(attempted)):
                    say(f"warning: nothing in {self._output} is outlined, though the result asks for that.")
                findings = plan.findings() if self.linking.measures else None
                choices = plan.variants_taken() | {word: word in rule.link_flags for word in _DROPS_OR_MERGES}
                return LinkOutcome(substitution.in_own_names(attempted), findings, choices=choices)
            if loss.reason != OUT_OF_REACH and plan.blame(loss, is_late=2 * number >= _MOST_ATTEMPTS):
                continue
            # A run must learn that its options do not hold. Any other build takes what is left of them.
            if self.linking.measures or not (lesser := _without_an_option(rule, has_failed=bool(attempted.status))):
                break
            rule, dropped = lesser
            say(f"warning: {self._output} is linked without {dropped}, as with it {loss.reason}.")
        assert loss
        if attempted.status:
            return LinkOutcome(failure=loss.reason)
        return self._give_up(f"with the result, {loss.reason}")

    def _plan(self) -> LinkPlan | None:
        plain = self.plain or link_plainly(self.linking, self.options)
        if not (plain.with_symbols and plain.with_symbols.startswith(MAGIC)):
            return None
        linked, trace = LinkedFile(plain.with_symbols), os.fsdecode(plain.printed)
        return LinkPlan(self.linking, self.options, linked, trace, self.result, self.variants)

    @staticmethod
    def _has_variants(plan: LinkPlan) -> bool:
        return any(one.record and one.record.variant for one in plan.objects)

    def _attempt(self, plan: LinkPlan, substitution: Substitution, advice: LinkAdvice) -> tuple[Attempted, Loss | None]:
        """No file stays in the tree that has not passed the comparison."""
        has_passed = False
        try:
            attempted = self.linking.in_place(substitution.options, advice)
            if attempted.with_symbols is None:
                printed = substitution.with_own_names(attempted.diagnostics).decode(errors="replace")
                return attempted, Loss(
                    f"the link fails: {first_error(printed)}", frozenset(_UNDEFINED.findall(printed))
                )
            loss = plan.loss_in(LinkedFile(attempted.with_symbols))
            has_passed = loss is None
            return attempted, loss
        finally:
            if not has_passed:
                self.linking.discard_output()

    def _give_up(self, cause: str, *, is_warned_of: bool = True) -> LinkOutcome:
        """Edited code is no miss, so a strict build goes on."""
        self.account.tell(PLAIN, cause)
        if is_warned_of and not self.linking.measures:
            say(f"warning: {self._output} is linked plainly, as {cause}. Run `trimtab optimize` again.")
        return LinkOutcome(failure=cause if self.linking.measures else None)

    def _tell_of(self, plan: LinkPlan) -> None:
        of_compiles = (flag for one in plan.objects if one.record for flag in one.record.left_out)
        if left_out := list(dict.fromkeys([*of_compiles, *plan.sieve.left_out])):
            say(f"warning: for {self._output}, {no_longer_allowed(left_out)}.")
        self.account.tell(REPLAYED, "it follows the published result")


def link_plainly(linking: Linking, options: Sequence[Option]) -> Attempted:
    """Aside, and with a trace of the objects that it loads."""
    return linking.aside(options, LinkAdvice(linking.for_the_linker(TRACE)))


def _is_outlined(attempted: Attempted) -> bool:
    return bool(attempted.with_symbols and has_stubs(LinkedFile(attempted.with_symbols)))


def _without_an_option(rule: Rule, *, has_failed: bool) -> tuple[Rule, str] | None:
    """The rule without the option that is likeliest to be at fault where no file is, and that option."""
    if rule.outlines:
        return dataclasses.replace(rule, outlines=False), "outlining"
    if has_failed and rule.lto and rule.lto.generation.priorities:
        lto = dataclasses.replace(rule.lto, generation=rule.lto.generation.without_priorities())
        return dataclasses.replace(rule, lto=lto), "its priorities"
    flags = list(rule.link_flags)
    if (word := next((word for word in _DROPS_OR_MERGES if word in flags), None)) is None:
        return None
    place = flags.index(word)
    del flags[place - (flags[place - 1 : place] == ["-Xlinker"]) : place + 1]
    return dataclasses.replace(rule, link_flags=tuple(flags)), word
