"""One unit's share of a run. Each round goes to the search that has lately earned the most bytes a second."""

import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from trimtab.build.changes import changes_in
from trimtab.collect.budget import Budget
from trimtab.collect.trial import Detail, Proposal, State, Trial, cheapest
from trimtab.collect.unit_trials import UnitTrials
from trimtab.errors import CompileError
from trimtab.pipeline.learners import Learners
from trimtab.pipeline.rounds import RoundLog
from trimtab.results.measurements import Measurement
from trimtab.runtime.advice import Advice
from trimtab.searches.policies import EXPLORE
from trimtab.searches.schedule import PastRound, Schedule
from trimtab.searches.search import SEARCH, Play, Reserve, RoundFacts, Search, Steps, drive

_START = "start"
_MOST_FOR_A_LAST_WORD = 0.12
"""Of the whole budget."""
_FOR_THOSE_THAT_WAIT = 1 / 3


@dataclasses.dataclass
class Loop:
    trials: UnitTrials
    searches: Sequence[Search]
    """In the order in which their advice builds on each other's."""
    problems: Collection[str]
    """Only their searches get rounds. The others still carry their advice along."""
    most_rounds: float
    """For each problem."""
    learners: Learners
    log: RoundLog
    save: Callable[["Loop"], None]
    """Called after each round."""
    size: int
    """The unit's, without advice."""
    others_size: int
    best: Trial
    measurements: list[Measurement] = dataclasses.field(default_factory=list)
    traced: Trial | None = None
    """The last best that had the questions about calls."""

    def play(self, starts: Sequence[Advice], budget: Budget) -> None:
        """Raises CompileError."""
        first, waiting = ([one for one in self.searches if one.WAITS is waits] for waits in (False, True))
        before_waiting = budget.less(self._seconds_to_finish(waiting))
        if self._playing(first) and self._playing(waiting):
            before_waiting = before_waiting.share(1 - _FOR_THOSE_THAT_WAIT)
        self._play_in_turn(first, starts, before_waiting)
        if self.best.is_measured:
            self._play_in_turn(waiting, (), budget)

    def _playing(self, searches: Sequence[Search]) -> list[Search]:
        return [one for one in searches if one.has_ideas and not one.problems.isdisjoint(self.problems)]

    def _play_in_turn(self, searches: Sequence[Search], starts: Sequence[Advice], budget: Budget) -> None:
        if (playing := self._playing(searches)) or starts:
            self._round(
                (playing or searches)[0], self._problem_of(playing), _START, self._start(starts, playing), budget
            )
        if not self.best.is_measured:
            return
        schedule, played = Schedule[tuple[str, str]](), Counter[str]()
        while chosen := self._choose(searches, schedule, played, budget):
            (search, play), started, before = chosen, budget.clock(), self._estimated_cost
            own_budget = self._budget_for(search, searches, budget)
            facts = self._round(
                search, play.problem, play.kind, play.steps(self.best, self._room(own_budget)), own_budget
            )
            earned = before - self._estimated_cost if facts.gain is None else facts.gain
            # It is less than 0 where the others' gains have outdated its own.
            schedule.rounds.append(PastRound(play[:2], budget.clock() - started, 1 if earned < 0 else earned))
            played[play.problem] += 1
        for place, search in enumerate(searches):
            if kind := search.finishing_round(self.best):
                overtime = self._seconds_to_finish([one for one in searches[: place + 1] if one.GAINS_BY_ITS_FINISH])
                later = self._seconds_to_finish(searches[place + 1 :]) - overtime
                self._round(search, self._problem_of([search]), kind, search.finish(self.best), budget.less(later))

    def _problem_of(self, searches: Sequence[Search]) -> str:
        """Under which a round is reported that is no one problem's."""
        playing = (problem for problem in self.problems if any(problem in search.problems for search in searches))
        return next(playing, searches[0].NAME if searches else next(iter(self.problems), ""))

    def _choose(
        self, searches: Sequence[Search], schedule: Schedule[tuple[str, str]], played: Counter[str], budget: Budget
    ) -> tuple[Search, Play] | None:
        """Training goes on beside the rounds, and is waited for only if nothing else is left to do."""

        def possible() -> dict[tuple[str, str], tuple[Search, Play]]:
            self.learners.refresh()
            return {
                play[:2]: (search, play)
                for search in reversed(self._playing(searches))
                for play in search.plays(self._room(self._budget_for(search, searches, budget)))
                if played[play.problem] < self.most_rounds
            }

        if schedule.rounds and any(search.context.default for search in searches):  # so that a new policy is tried
            problem, kind = schedule.rounds[-1].kind
            # An agent's first episodes are collected before the trainer gets busy, or a short run would have none.
            agent_waits = (problem, EXPLORE) in possible() and not schedule.of((problem, EXPLORE))
            if played[problem] < self.most_rounds:
                self.learners.train_if_due(problem, may_clone=kind == SEARCH and not agent_waits)
        while True:
            plays = possible()
            if key := schedule.choose({key: play.patience for key, (_, play) in plays.items()}):
                return plays[key]
            open_problems = [problem for problem, count in played.items() if count < self.most_rounds]
            if not self.learners.wait(open_problems, budget.less(self._seconds_to_finish(searches))):
                return None

    def _start(self, starts: Sequence[Advice], searches: Sequence[Search]) -> Steps:
        trials = yield Proposal(starts, Detail.WHOLE)
        if trials and all(trial.state is State.FAILED for trial in trials):
            raise CompileError(trials[0].failure)
        self.best = cheapest(*trials, self.best)
        for search in searches if self.best.is_measured else ():
            self.best = yield from search.begin(self.best)
        return self.best

    def _room(self, budget: Budget) -> float:
        return budget.left / max(self.trials.seconds, 1e-3)

    def _seconds_to_finish(self, searches: Sequence[Search]) -> float:
        """Each search's last trial is begun only if there is time for a whole one."""
        reserves = (reserve for search in searches if (reserve := search.reserve(self.best)).to_finish)
        return sum(self.trials.seconds + (one.to_finish - 1) * self._seconds_a_trial(one) for one in reserves)

    def _seconds_a_trial(self, reserve: Reserve) -> float:
        return self.trials.seconds if reserve.changes_flags else self.trials.seconds_with_the_same_flags

    def _budget_for(self, search: Search, searches: Sequence[Search], budget: Budget) -> Budget:
        """No time is kept for another search that has found nothing to finish."""
        searches = [one for one in searches if one is search or one.finishing_round(self.best)]
        later = (one for one in searches[searches.index(search) + 1 :] if one.NAME in self.problems)
        reserves = (one.reserve(self.best) for one in later)
        last_words = sum(reserve.last_word * self._seconds_a_trial(reserve) for reserve in reserves)
        return budget.less(self._seconds_to_finish(searches) + min(last_words, _MOST_FOR_A_LAST_WORD * budget.total))

    @property
    def _estimated_cost(self) -> float:
        return self.best.cost - sum(search.saved_on_top for search in self.searches)

    @property
    def found(self) -> Advice:
        """It may hold tweaks that there was no time to measure together."""
        advice = self.best.advice
        for search in self.searches if not advice.generation.tweaks() else ():
            advice = search.on_top_of(advice)
        return advice

    @property
    def has_gained(self) -> bool:
        return self.best.is_sound and self.best.size < self.size

    def _round(self, search: Search, problem: str, kind: str, steps: Steps, budget: Budget) -> RoundFacts:
        search.facts = facts = RoundFacts()

        def play(number: int) -> tuple[int, RoundFacts]:
            self.best = drive(steps, functools.partial(self._measure, problem, number, budget))
            parts = self.best.program.compiles.values() if self.best.program else ()
            self.traced = self.best if any(len(part.episode) for part in parts) else self.traced
            self.learners.store(number)
            if self.best.is_measured:
                self.save(self)
            size = self.best.size - sum(one.saved_on_top for one in self.searches) if self.best.is_sound else math.inf
            return self.others_size + int(min(size, self.size)), facts

        self.log.record(problem, kind, play)
        return facts

    def _measure(self, problem: str, number: int, budget: Budget, proposal: Proposal) -> Sequence[Trial]:
        proposal = proposal._replace(base=proposal.base or self.best)
        trials, before = self.trials.measure(proposal, budget), set(changes_in(self.best.advice))
        for advice, trial in zip(proposal.advice, trials, strict=True):
            after = set(changes_in(trial.advice))
            row = Measurement(
                unit=self.trials.key,
                round=number,
                search=problem,
                advice=self.trials.label(advice, proposal.base),
                added=sorted(f"{one.layer} {one.text}" for one in after - before),
                removed=sorted(f"{one.layer} {one.text}" for one in before - after),
                detail=proposal.detail,
                size_before=self.best.size,
                size=trial.size or sum(cost.size for cost in trial.functions.values()),
                lack=trial.lack,
                violation=trial.violation.reason if trial.violation else None,
                failure=trial.failure or None,
            )
            is_whole = trial.state is not State.CUT and not trial.missing and (row.size or row.failure)
            self.measurements += [row] if is_whole else []
        return trials
