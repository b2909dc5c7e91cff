"""What the first round of the search by function saves, with the model of tweaks and without it."""

import functools
import itertools
import math
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import programs
from benchmarks.common import WORK, print_table
from benchmarks.link_search import TrialsInTurn, link_of
from benchmarks.measured_tweaks import GccProgram
from benchmarks.subjects import Subject
from benchmarks.targets import X86_64
from trimtab.collect.budget import Budget
from trimtab.collect.trial import Detail, Proposal
from trimtab.runtime.advice import Advice
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.models import SHIPPED_MODELS
from trimtab.searches.passes.tweak_search import TweakSearch
from trimtab.searches.policies import DecisionModel
from trimtab.searches.search import Context, drive
from trimtab.searches.space import Space
from trimtab.settings.models import cores

_CASES = (("fastText", "clang"), ("Lua", "clang"), ("Lua", "GCC"))
_SEEDS = 3


def saved(name: str, compiler: str, has_model: bool) -> list[int]:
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
        for seed in range(_SEEDS):
            model = DecisionModel(Policy.load(SHIPPED_MODELS[TweakSearch.NAME]))
            space, models = Space(tweaks=tweaks, machine=X86_64.machine), {TweakSearch.NAME: model} if has_model else {}
            search = TweakSearch(Context(space, trials, _SEEDS * seed, models=models))
            drive(search.round(best, math.inf), measure)
            found.append(search.saved_on_top)
    return found


def main() -> None:
    for name, _ in _CASES:  # so that no two processes build one program
        link_of(name)
    with ProcessPoolExecutor(cores()) as processes:
        jobs = [processes.submit(saved, *case, has) for case, has in itertools.product(_CASES, (False, True))]
        cells = [
            f"{statistics.fmean(own):,.0f} ({min(own):,} to {max(own):,})" for own in (job.result() for job in jobs)
        ]
    rows = ([*case, *cells[2 * place : 2 * place + 2]] for place, case in enumerate(_CASES))
    print_table(["program", "compiler", "bytes without the model", "with it"], rows)


if __name__ == "__main__":
    main()
