"""One round of decision search: measure many moves against the best trajectories, then make the winners."""

import bisect
import math
import random
from collections.abc import Sequence

from trimtab.collect.advisors import Greedy
from trimtab.collect.episode import write_episodes
from trimtab.collect.job import Job, Result
from trimtab.policy.policy import Policy
from trimtab.search import lessons
from trimtab.search.compounds import compound_moves
from trimtab.search.moves import Move, list_moves
from trimtab.search.trials import Trial, attribute, pack, settle, winners
from trimtab.stages.run import Run
from trimtab.stages.schedule import Stage

_CLOSING_PASSES = 1.4
"""What making the winners costs, in trials: that compile is traced."""
_SLACK = 1.1
_THIN = 0.6
"""Compound moves join in once less than this share of the simple ones is left to try."""
_FEWEST_TRIALS, _MOST_TRIALS = 3, 12
_FEWEST_MODULES = 50
_MOST_COMPILES = 10_000
"""In one round, since its results are in memory together."""


def _affordable_trials(run: Run, names: Sequence[str]) -> int:
    one_pass = run.collector.wall_seconds(names) * _SLACK
    return math.floor((run.left - 1) / one_pass - _CLOSING_PASSES)


def affordable_modules(run: Run) -> list[str]:
    """All of them if there is time for a trial. Otherwise a random part: a large one, or any for a first round."""
    names = run.active
    if _affordable_trials(run, names) >= 1:
        return names
    one_pass = (run.left - 1) / (_SLACK * (_CLOSING_PASSES + _FEWEST_TRIALS))
    quick = [name for name in names if run.collector.wall_seconds([name]) <= one_pass]
    random.Random(f"{run.settings.seed} {run.next_round}").shuffle(quick)
    count = bisect.bisect(range(len(quick)), one_pass, key=lambda last: run.collector.wall_seconds(quick[: last + 1]))
    drawn = set(quick[:count]) if count >= _FEWEST_MODULES or not run.schedule.of(Stage.SEARCH) else set()
    return [name for name in names if name in drawn]


def search_decisions(run: Run, policy: Policy) -> bool:
    """Say whether there may be a move left to try."""
    program, names = run.program, affordable_modules(run) or run.active
    with run.round(Stage.SEARCH) as this:
        number = this.number
        simple = list_moves(program, names, policy)
        moves = run.memory.worth_trying(simple)
        if len(moves) < _THIN * len(simple):
            moves += run.memory.worth_trying(compound_moves(simple, run.memory, run.settings.seed + number))
        # Winners thin out, so later rounds measure more moves for each compile that makes them.
        searched = sum(done.stage == Stage.SEARCH for done in run.schedule.rounds)
        count = min(
            _FEWEST_TRIALS + searched // 2, _MOST_TRIALS, _MOST_COMPILES // len(names), _affordable_trials(run, names)
        )
        trials = pack(moves, max(count, 1), run.collector.seconds)
        gains = _measure(run, trials, names, number)
        run.memory.odds.learn(gains)
        if taught := lessons.from_effects(gains, program, set(run.training)):
            write_episodes(run.workspace.lessons / f"round-{number:06d}.parquet", taught)
        made = winners(gains)
        batch = run.collector.collect(f"keep round {number}", _jobs(run, made, traced=True), until=run.until)
        program.offer(batch.by_module())
        # A winner that gave way to another, or that the budget cut, stays untried and comes up again.
        run.memory.mark({move: gain for move, gain in gains.items() if gain <= 0})
        run.memory.mark({move: 0 for move in made if move.modules.isdisjoint(batch.cut)})
        run.memory.save()
        run.board.write(number, {"search": {"open": len(moves), "measured": len(gains), "made": len(made)}})
    return bool(trials) or len(names) < len(run.active)


def _jobs(run: Run, moves: list[Move], *, traced: bool) -> list[Job]:
    advisor, aside = Greedy(run.policy), run.collector.set_aside
    plans = settle(moves, run.program.chosen)
    return [run.job(name, advisor, traced=traced, settled=plan) for name, plan in plans.items() if name not in aside]


def _measure(run: Run, trials: list[Trial], names: Sequence[str], number: int) -> dict[Move, float]:
    jobs = [_jobs(run, trial.moves, traced=False) for trial in trials]
    until = run.until - _CLOSING_PASSES * run.collector.wall_seconds(names)
    results = run.collector.collect(f"search round {number}", [j for own in jobs for j in own], until=until).results
    gains: dict[Move, float] = {}
    for trial, own in zip(trials, jobs, strict=True):
        done: dict[str, Result] = {job.module.name: results[job] for job in own if job in results}
        measured = attribute(trial.moves, run.program.image, run.program.link(run.program.with_(done)))
        gains |= {move: gain for move, gain in measured.items() if move.modules <= done.keys()}
    return gains
