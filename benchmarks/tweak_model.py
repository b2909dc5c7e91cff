"""What the first round of the search by function saves, with a model of tweaks and without one."""

import functools
import itertools
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks import programs
from benchmarks.common import WORK, print_table
from benchmarks.link_dataset import stored
from benchmarks.link_search import TrialsInTurn, link_of
from benchmarks.link_training import train_model
from benchmarks.measured_tweaks import GccProgram
from benchmarks.pretrain_links import TWEAKS
from benchmarks.subjects import SUBJECTS, Subject
from benchmarks.targets import X86_64
from benchmarks.tweak_inputs import TweakInputs
from trimtab.collect.budget import Budget
from trimtab.collect.trial import Detail, Proposal
from trimtab.runtime.advice import Advice
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.passes.search import Earnings, FunctionSearch
from trimtab.searches.search import TRIALS_A_ROUND
from trimtab.searches.space import generation_of, with_tweaks
from trimtab.settings.models import cores

_CASES = (("fastText", "clang"), ("Lua", "clang"), ("Lua", "GCC"))
_SEEDS = 3


class SteeredSearch(FunctionSearch):
    def steer(self, interest: NDArray[np.float64] | float) -> None:
        """By each group's interest in each tweak."""
        self._interest *= interest


def saved(name: str, compiler: str, model: Policy | None) -> list[int]:
    """With each seed."""
    unit, found = link_of(name), []
    with tempfile.TemporaryDirectory(dir=WORK) as scratch:
        trials = TrialsInTurn(unit, Path(scratch))
        if compiler == "GCC":
            program = GccProgram(Subject(programs.described(name).project, X86_64), Path(scratch))
            measure, tweaks, start = program.measure, tuple(program.tweaks), Advice()
        else:
            measure = functools.partial(trials.measure, budget=Budget())
            tweaks, start = X86_64.tweaks(), X86_64.settings(unit).likely()
        (best,) = measure(Proposal([start], Detail.WHOLE))
        untouched = with_tweaks(best.advice, generation_of(dict.fromkeys(tweaks, ())))
        (own,) = measure(Proposal([untouched], Detail.FUNCTIONS, base=best))
        groups = [group for group in best.groups if group[0] in own.functions]
        inputs = TweakInputs(tweaks, [group[0] for group in groups], own.functions, best.ir, X86_64.machine)
        interest = inputs.suitability(model) if model else 1.0
        for seed in range(_SEEDS):
            search = SteeredSearch(tweaks, own.functions, groups, Earnings(), seed)
            search.steer(interest)
            for _ in range(0, TRIALS_A_ROUND, trials.width):
                choices = search.propose(trials.width)
                advice = [with_tweaks(best.advice, search.generation(one)) for one in choices]
                measured = measure(Proposal(advice, Detail.FUNCTIONS, base=best))
                search.take([(one, trial.functions) for one, trial in zip(choices, measured, strict=True)])
            found.append(search.saved_bytes)
    return found


def main() -> None:
    for name, _ in _CASES:  # so that no two processes build one program
        link_of(name)
    model = train_model(stored(*TWEAKS, subjects=SUBJECTS))
    with ProcessPoolExecutor(cores(), get_context("spawn")) as processes:
        jobs = [processes.submit(saved, *case, one) for case, one in itertools.product(_CASES, (None, model))]
        cells = [
            f"{statistics.fmean(own):,.0f} ({min(own):,} to {max(own):,})" for own in (job.result() for job in jobs)
        ]
    rows = ([*case, *cells[2 * place : 2 * place + 2]] for place, case in enumerate(_CASES))
    print_table(["program", "compiler", "bytes without a model", "with one"], rows)


if __name__ == "__main__":
    main()
