"""Advise the register allocator during one compile, with an episode for each function."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import IO, NamedTuple

from trimtab.runtime.advisors import Advisor, Default, Greedy
from trimtab.runtime.channel import Answerer, Header, Start
from trimtab.runtime.questions import ALLOCATION
from trimtab.runtime.questions.allocation import AllocationLayout
from trimtab.runtime.questions.layout import Action, llvm_flags


@dataclasses.dataclass(frozen=True)
class Plan:
    """Who answers one problem's questions."""

    functions: Mapping[str, Advisor] = dataclasses.field(default_factory=dict)
    otherwise: Advisor = dataclasses.field(default_factory=Default)

    def advisor(self, function: str) -> Advisor:
        return self.functions.get(function, self.otherwise)


Plans = Mapping[str, Plan]
"""By problem. The compiler decides the others itself."""


class Answered(NamedTuple):
    observations: list[bytes]
    actions: list[Action]


class Advising:
    """One open channel."""

    def __init__(self, problem: str, plan: Plan, notes: IO[bytes] | None) -> None:
        self._problem, self.plan, self._notes = problem, plan, notes
        self._answerers: dict[str, Answerer] = {}
        self.layout: AllocationLayout
        self.steps: dict[str, Answered] = {}

    def start(self, header: Header) -> Answerer:
        if not self.steps:
            self.layout = ALLOCATION[self._problem](header)
        # Some targets allocate a function in several passes, which make one episode.
        if header.context not in self._answerers:
            self._answerers[header.context] = self._begin(header.context)
        return self._answerers[header.context]

    def _begin(self, function: str) -> Answerer:
        layout, notes = self.layout, self._notes
        layout.begin()
        decide = self.plan.advisor(function).start(layout)
        observations, actions = self.steps[function] = Answered([], [])

        def answer(observation: bytes) -> bytes:
            if notes:  # the plugin also notes questions that clang then finds no need to ask
                observation += notes.read()[:-1].rpartition(b"\n")[2]
            observations.append(observation)
            actions.append(layout.make_legal(observation, decide(observation)))
            return layout.advice(actions[-1])

        return answer


class Allocator(contextlib.ExitStack):
    """The channels of one compile, in `folder`, and the options that open them."""

    def __init__(self, plans: Plans, folder: Path, plugin: Path | None = None, *, opcodes: bool = False) -> None:
        super().__init__()
        self.flags: list[str] = [f"-fplugin={plugin}", *llvm_flags(f"-trimtab-opcodes={opcodes:d}")] if plugin else []
        self.advising: dict[str, Advising] = {}
        self.channels: dict[Path, Start] = {}
        for problem, plan in plans.items():
            base, notes = folder / problem, None
            self.flags += ALLOCATION[problem].channel_flags(base)
            if plugin:
                notes = self.enter_context(base.with_suffix(".notes").open("w+b", buffering=0))
                self.flags += llvm_flags(f"-trimtab-{problem}-notes={notes.name}")
            self.advising[problem] = Advising(problem, plan, notes)
            self.channels[base] = self.advising[problem].start


def reads_opcodes(plans: Plans) -> bool:
    return any(isinstance(plan.otherwise, Greedy) and plan.otherwise.loaded.encoder for plan in plans.values())
