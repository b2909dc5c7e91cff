"""The dataset of measured tweaks: what they save in a training program's functions, with clang and with GCC."""

import dataclasses
import itertools
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.subjects import Subject
from benchmarks.tweak_inputs import TweakInputs
from trimtab.build.rule_maker import pass_flags
from trimtab.collect.component_trials import nameable_groups
from trimtab.collect.episode import Episode
from trimtab.collect.trial import Detail, Proposal, Trial
from trimtab.objects.function_costs import FunctionCost, function_costs
from trimtab.runtime.advice import Advice
from trimtab.runtime.files import write_atomically
from trimtab.searches.passes.gcc import gcc_tweaks
from trimtab.searches.passes.search import Choices
from trimtab.searches.search import Asking
from trimtab.searches.space import Tweak, generation_of, with_tweaks

_FUNCTIONS_TO_COMPILE, _FEWEST_TRIALS, _MOST_TRIALS = 2500, 3, 6
_TWEAKS_A_FUNCTION = 2
"""On average. More would find more gains, but could not tell whose they are."""


def measured_tweaks(subject: Subject, tweaks: Sequence[Tweak], start: Advice) -> Asking[list[Episode]]:
    """A lesson for each trial, in which all functions get tweaks by chance."""
    (whole,) = yield Proposal([start], Detail.WHOLE)
    functions, chance = [group[0] for group in whole.groups], np.random.default_rng(0)
    count = min(max(_FUNCTIONS_TO_COMPILE // len(functions), _FEWEST_TRIALS), _MOST_TRIALS)
    drawn = chance.random((count, len(functions), len(tweaks))) < _TWEAKS_A_FUNCTION / len(tweaks)
    none = np.zeros_like(drawn[0])

    def advice(choices: Choices) -> Advice:
        chosen = {tweak: list(itertools.compress(functions, own)) for tweak, own in zip(tweaks, choices.T, strict=True)}
        return with_tweaks(whole.advice, generation_of(chosen))

    own, *trials = yield Proposal(list(map(advice, (none, *drawn))), Detail.FUNCTIONS, base=whole)
    costs = {name: own.functions.get(name, FunctionCost(0, 0)) for name in functions}
    inputs, lessons = TweakInputs(tweaks, functions, costs, whole.ir, subject.target.machine), []
    for choices, trial in zip(drawn, trials, strict=True):
        gain = np.array([cost.size - trial.functions.get(name, cost).size for name, cost in costs.items()])
        lessons += [inputs.lesson(subject.name, choices, gain)] if trial.functions else []
    return lessons


class GccProgram:
    """A subject's objects for GCC's LTO. A trial generates the code of all that they define."""

    def __init__(self, subject: Subject, folder: Path) -> None:
        target, self._folder = subject.target, folder
        compiler, *flags = target.gcc
        self._argv = [compiler, *flags, "-Os", "-ffunction-sections", "-w", "-r", "-nostdlib"]
        self._argv += ["-flto", "-flto-partition=one", "-flinker-output=nolto-rel"]
        project = dataclasses.replace(subject.project, level="-Os")
        project = project.with_flags(*flags, *target.cxx_headers("-isystem"), f"-I{folder}", "-flto")
        write_atomically(folder / "version.h", b"")  # which libsodium's configure would write
        project.write_makefile(folder, Path(compiler), launcher="")
        self._objects = shlex.split((folder / "Makefile").read_text().partition("\n")[0])[1:]
        subprocess.run(["make", "-s", *self._objects], cwd=folder, check=True)
        self.tweaks = gcc_tweaks(compiler, "-Os", screen=list)

    def measure(self, proposal: Proposal) -> list[Trial]:
        return list(map(self._generate, proposal.advice))

    def _generate(self, advice: Advice) -> Trial:
        argv = [*self._argv, *pass_flags(advice), *self._objects, "-o", "generated"]
        subprocess.run(
            argv, cwd=self._folder, check=True, stderr=subprocess.DEVNULL
        )  # it notes each pass that it skips
        costs = function_costs((self._folder / "generated").read_bytes())
        return Trial(advice, functions=costs, groups=nameable_groups(costs))
