"""Divide a run among its problems."""

import math
import time
from collections.abc import Iterator

from trimtab.collect.pool import Stop
from trimtab.settings import Problem
from trimtab.stages.allocation_turn import AllocationTurn
from trimtab.stages.inlining_turn import InliningTurn
from trimtab.stages.run import Run
from trimtab.stages.schedule import Schedule
from trimtab.stages.turn import Turn

_SHARES = {Problem.INLINING: 0.6, Problem.PRIORITY: 0.28, Problem.EVICTION: 0.12}
_LAST_COMPILE, _WHOLE_FOLLOW = 1.4, 3.4
"""What following takes, in passes over the modules: after an allocation turn, and after inlining alone."""


def turns(run: Run) -> Iterator[Turn]:
    """Each gets its share of the time that is left, so what one does not use goes to the next."""
    problems = run.settings.problems
    passes = _LAST_COMPILE if problems[-1] is not Problem.INLINING else _WHOLE_FOLLOW if run.allocations.problems else 0
    if passes:  # building the plugin is no one turn's cost
        for name in run.default:
            run.has_plugin(name)
    for index, problem in enumerate(problems):
        run.turn_ends = math.inf
        left = run.left - passes * (run.collector.wall_seconds(list(run.default)) + 0.5)
        run.turn_ends = time.monotonic() + left * _SHARES[problem] / sum(_SHARES[p] for p in problems[index:])
        run.problem, run.schedule, run.stop_training = problem, Schedule(), Stop()
        yield InliningTurn(run, problem) if problem is Problem.INLINING else AllocationTurn(run, problem)
    run.turn_ends = math.inf
