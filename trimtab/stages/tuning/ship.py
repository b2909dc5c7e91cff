"""Turn a search's winner into a result: reduced, built as the launcher will build it, linked and checked."""

from collections.abc import Iterator

from trimtab.flags.reduce import reduce
from trimtab.flags.space import Flags
from trimtab.results.allocations import Allocations
from trimtab.search.program import Program
from trimtab.stages.best import sink_best
from trimtab.stages.evaluate import Evaluation, Judge, Measured, publish_best
from trimtab.stages.follow import follow
from trimtab.stages.run import Run
from trimtab.stages.start import published_policies
from trimtab.stages.tuning.search import Tuning

_MOST_CHECKS = 40


def reduce_winner(tuning: Tuning) -> Flags:
    return reduce(tuning.ranking()[0][0], tuning.measure)


def _finalists(tuning: Tuning, winner: Flags) -> Iterator[Flags]:
    """After the winner, the winner less each flag, and then the others at growing strides down the ranking.

    The candidates near the top mostly share their flags, and so the one at fault.
    """
    yield winner
    space = tuning.space  # without its level, the winner is at the start's and not at the build's
    lesser = (space.flags(space.point([*space.start, *(f for f in winner if f != flag)])) for flag in winner)
    yield from sorted(lesser, key=lambda flags: tuning.measure(flags).size)[: _MOST_CHECKS // 2]
    distinct = list({outcome.objects: flags for flags, outcome in reversed(tuning.ranking())}.values())[::-1]
    places = {int(1.4**step) - 1 for step in range(_MOST_CHECKS // 2)}
    yield from (
        flags
        for place, flags in enumerate(distinct)
        if place in places and tuning.measure(flags).size <= tuning.reference.size
    )
    yield space.start


def link_and_check(tuning: Tuning, winner: Flags) -> Evaluation:
    """The first finalist that passes competes with the baseline and with what is published."""
    run, judge = tuning.run, Judge(tuning.run)
    standing = judge.measure(run.standing, "the published result on today's code") if run.standing else None
    best, tried = min(filter(None, (judge.baseline, standing)), key=lambda found: found.size), set[Flags]()
    for flags in _finalists(tuning, winner):
        if flags in tried or (tried and not judge.has_time()):
            continue
        tried.add(flags)
        results = tuning.build(flags)
        passed = results and judge.measure(results, "the best flags" if flags == winner else None)
        if not passed:
            continue
        if flags != winner:
            run.note(f"Fell back to finalist {len(tried)}, the first that passed.")
            shorter = reduce(flags, tuning.measure, same_objects=True)
            results = tuning.build(shorter) if shorter != flags else None
            passed = (results and judge.measure(results)) or passed
        best = _if_smaller(run, judge, passed, best)
        break
    return Evaluation(best, standing, None, published_policies(run))


def _if_smaller(run: Run, judge: Judge, tuned: Measured, rival: Measured) -> Measured:
    """Make the tuned program the run's, with the stored allocations on top, unless the rival is no larger."""
    before = run.program, run.tuning, dict(run.workspace.state.allocated)
    run.program = Program(tuned.selection, run.program.linkage)
    run.tuning, run.saved_on_top = max(result.tuning for result in tuned.selection.values()), 0
    if run.allocations.problems:
        run.allocations.is_draft = True
        follow(run)
        allocated = judge.measure(run.program.with_(run.allocated))
        tuned = allocated if allocated and allocated.size < tuned.size else tuned
    if tuned.size < rival.size:
        run.allocations.is_draft = False
        return tuned
    run.program, run.tuning, run.workspace.state.allocated = before
    run.allocations = Allocations(run.workspace)
    return rival


def publish_flags(run: Run, evaluation: Evaluation) -> bool:
    published = publish_best(run, evaluation)
    sink_best(run)
    return published
