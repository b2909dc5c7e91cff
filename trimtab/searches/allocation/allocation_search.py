"""The search over register allocation, whose advice goes on top of all the rest.

Other advice and edits change functions, so stored allocations are only candidates: each is measured again.
"""

import dataclasses
import functools
import math
import random
import statistics
from collections.abc import Mapping, Sequence

from trimtab.collect.compiled import Compiled
from trimtab.collect.functions import Function, Recording
from trimtab.collect.program import Program
from trimtab.collect.trial import Detail, Proposal, Trial
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Explore, Greedy
from trimtab.runtime.allocator import Plan, Plans
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import ALLOCATION
from trimtab.searches import sampling
from trimtab.searches.allocation import lessons
from trimtab.searches.allocation.functions import PartSearch, allocations_of, replaying, share_trials
from trimtab.searches.policies import EXPLORE, PATIENCE, POLICY, TriedPolicy
from trimtab.searches.search import SEARCH, TRIALS_A_ROUND, Allocations, Asking, Context, Play, Reserve, Search, Steps

Functions = Mapping[str, Function]
_TRIALS_AFTER_ROUNDS, _TRIALS_WITHOUT_ANY = 1.4, 3.4
"""What finishing takes."""
_ROUNDS = 12
"""A round takes this part of the trials that there is room for, which keeps the run's graph short."""
_CLONED_PARTS = 100


class AllocationSearch(Search):
    NAME = "allocation"
    GAINS_BY_ITS_FINISH = True
    PATIENCE = 6
    WAITS = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._policies = {problem: context.policies[problem] for problem in ALLOCATION if problem in context.policies}
        stored = {problem for own in context.allocations.values() for problem in own}
        self._problems = [problem for problem in ALLOCATION if problem in {*stored, *self._policies}]
        self._open: dict[str, PartSearch] = {}
        self._policy_gains: dict[str, float] = {}
        self._chance, self._has_finished = random.Random(context.seed), False

    @property
    def problems(self) -> set[str]:
        return set(ALLOCATION)

    @property
    def has_ideas(self) -> bool:
        return bool(self.space.allocated_parts and self._policies)

    @property
    def saved_on_top(self) -> int:
        return 0 if self._has_finished else sum(search.saved_bytes() for search in self._open.values())

    def _asking(self, problem: str) -> dict[str, PartSearch]:
        return {name: search for name, search in self._open.items() if search.steps(problem)}

    def _recording(self, problem: str | None = None, to_beat: Mapping[str, float] | None = None) -> Recording:
        encoder = self._policies[problem].encoder if problem else None
        return Recording(scored=self.space.is_scored, problem=problem, encoder=encoder, to_beat=to_beat)

    def _allocate(self, plans: Mapping[str, Plans], asked: Recording | None = None) -> Asking[Mapping[str, Functions]]:
        """One trial, by part."""
        advice = [Advice(by_part={name: Advice(allocation=own) for name, own in plans.items()})] if plans else []
        trials = yield Proposal(advice, Detail.ALLOCATION, dict.fromkeys(plans, asked or self._recording()))
        return trials[0].allocations if trials else {}

    def _take(self, name: str, functions: Functions) -> dict[str, float]:
        gains = self._open[name].take(functions)
        self.context.allocations[name] = allocations_of(self._open[name].best)
        return gains

    def _open_on(self, program: Program, names: Sequence[str]) -> Asking[None]:
        """Each function starts from the better of its stored and its default allocation."""
        names = [name for name in self.context.parts.working(names) if not program[name].is_plain]
        scores = yield from self._allocate({name: {} for name in names if self.space.is_scored})
        all_default, stored = dict.fromkeys(self._problems, Plan()), self.context.allocations
        by_default = yield from self._allocate(dict.fromkeys(names, all_default))
        replays = {name: all_default | replaying(stored[name]) for name in by_default if stored.get(name)}
        replayed = yield from self._allocate(replays)
        for name in by_default.keys() - (replays.keys() - replayed.keys()):  # what is stored may wait for another run
            if name in scores or not self.space.is_scored:
                self._open[name] = PartSearch(_compilers_own(program, name, scores.get(name)))
                self._open[name].take(replayed.get(name, {}))
                self._take(name, by_default[name])

    def begin(self, best: Trial) -> Steps:
        yield from self._open_on(best.parts, self.space.allocated_parts)
        for problem, policies in self._policies.items():
            if (asking := list(self._asking(problem))) and not policies.best:
                names = [name for name in asking if name not in self.space.held_out] or asking
                cloned = self._chance.sample(names, len(names))[:_CLONED_PARTS]
                default = yield from self._allocate({n: {problem: Plan()} for n in cloned}, self._recording(problem))
                lessons.start_from(policies, problem, default.values(), self.context.seed)
            if asking and policies.best:
                policies.measured.add(policies.best.identity)
            else:
                cause = "the compiler asks no such question here" if self._open else "no module was allocated in time"
                self.facts.notes.append(f"There was no turn for {problem}: {cause}.")
        return best

    def plays(self, room: float) -> list[Play]:
        plays = []
        for problem, policies in self._policies.items():
            if not (policies.best and (asking := self._asking(problem))):
                continue
            if room > min(self.context.parts.effort([name]) for name in asking):
                plays.append(Play(problem, SEARCH, functools.partial(self.round, problem=problem), self.PATIENCE))
            if policies.can_explore(room) and not asking.keys() <= set(self.space.held_out):
                plays.append(Play(problem, EXPLORE, functools.partial(self._explore, problem), PATIENCE))
            if policies.untried() and policies.can_try(room):
                plays.append(Play(problem, POLICY, functools.partial(self._try_the_latest, problem), PATIENCE))
        return plays

    def round(self, best: Trial, room: float, problem: str = next(iter(ALLOCATION))) -> Steps:
        searches, taught, total_gain = self._asking(problem), {}, 0.0
        efforts = {name: self.context.parts.effort([name]) for name in searches}
        for _ in range(math.ceil(min(2 * room / _ROUNDS, TRIALS_A_ROUND))):
            counts = share_trials(searches, efforts, problem, self._chance)
            by_part = [
                {
                    name: Advice(allocation=searches[name].trial(self._problems, problem, self._chance))
                    for name, count in counts.items()
                    if count > place
                }
                for place in range(max(counts.values()))
            ]
            recordings = {name: self._recording(problem, search.to_beat()) for name, search in searches.items()}
            trials = yield Proposal([Advice(by_part=own) for own in by_part], Detail.ALLOCATION, recordings)
            for name, functions in (pair for trial in trials for pair in trial.allocations.items()):
                gains = self._take(name, functions)
                searches[name].tried(sum(gains.values()))
                total_gain += sum(gains.values())
                for function, gain in gains.items():
                    if name not in self.space.held_out and (episode := functions[function].episode):
                        taught[name, function] = lessons.lesson(problem, episode, gain)
        self._policies[problem].lessons += taught.values()
        self.facts.gain = total_gain
        return best

    def _explore(self, problem: str, best: Trial, room: float) -> Steps:
        policies, by_part, recordings = self._policies[problem], {}, {}
        assert policies.latest
        training = [name for name in self._asking(problem) if name not in self.space.held_out]
        for name in sampling.draw_parts(training, self.context.parts, room, self._chance):
            search, epsilon = self._open[name], sampling.epsilon(policies.agent)
            advisors = {one: Explore(policies.latest, self._chance.getrandbits(32), epsilon) for one in search.own}
            by_part[name] = Advice(allocation=search.plans(self._problems) | {problem: Plan(advisors)})
            recordings[name] = self._recording(problem, dict.fromkeys(search.own, math.inf))
        (trial,) = yield Proposal([Advice(by_part=by_part)], Detail.ALLOCATION, recordings, is_sample=True)
        episodes = [
            dataclasses.replace(one.episode, reward=sampling.reward(one.cost, self._open[name].own[function].cost))
            for name, functions in trial.allocations.items()
            for function, one in functions.items()
            if one.episode
        ]
        policies.episodes += episodes
        self.facts.rewards = sampling.reward_facts([episode.reward for episode in episodes])
        self.facts.gain = sum(sum(self._take(*pair).values()) for pair in trial.allocations.items())
        return best

    def _try_the_latest(self, problem: str, best: Trial, room: float) -> Steps:
        policies, self.facts.gain = self._policies[problem], 0.0
        latest = policies.latest
        assert policies.best and latest
        policies.measured.add(latest.identity)
        is_unmeasured = problem not in self._policy_gains and not policies.best.is_untrained  # an earlier run's
        for policy in [policies.best, latest] if is_unmeasured else [latest]:
            compiles = yield from self._try_alone(problem, policy, best.parts)
            if self._problems == [problem]:  # otherwise, they have no trajectories for the other problem
                self.facts.gain += sum(sum(self._take(n, one.functions).values()) for n, one in compiles.items())
        return best

    def _try_alone(self, problem: str, policy: Policy, program: Program) -> Asking[dict[str, Compiled]]:
        """It becomes the best policy if it does better."""
        plans, searches, policies = {problem: Plan({}, Greedy(policy))}, self._asking(problem), self._policies[problem]
        by_part = {name: dataclasses.replace(program[name].passes_advice(), allocation=plans) for name in searches}
        (trial,) = yield Proposal([Advice(by_part=by_part)], recordings=dict.fromkeys(by_part, self._recording()))
        compiles = {name: compiled for name, compiled in trial.made.items() if not compiled.breach}
        gain = sum(searches[name].gain(compiled.functions) for name, compiled in compiles.items())
        self.facts.scalars[f"{problem} policy"] = {"gain": gain}
        if len(trial.made) == len(by_part) and gain > self._policy_gains.get(problem, -math.inf):
            alone, self._policy_gains[problem] = program.with_compiles(compiles), gain
            wins = gain > 0 and alone.size <= program.size
            policies.best, policies.tried = policy, TriedPolicy(policy, alone if wins else None)
        return compiles

    def _stored(self) -> list[str]:
        return [name for name in self.space.allocated_parts if self.context.allocations.get(name)]

    def reserve(self, best: Trial) -> Reserve:
        return Reserve(_TRIALS_AFTER_ROUNDS if self.has_ideas else _TRIALS_WITHOUT_ANY * bool(self._stored()))

    def finishing_round(self, best: Trial) -> str | None:
        return "follow" if self._stored() else None

    def _published(self, name: str, program: Program) -> Compiled | None:
        """The published compile, if it has the stored allocations on today's other advice."""
        compiled = self.context.published.get(name)
        if not compiled or compiled.passes_label != program[name].passes_label:
            return None
        is_same = _actions(allocations_of(compiled.functions)) == _actions(self.context.allocations[name])
        return compiled if is_same else None

    def finish(self, best: Trial) -> Steps:
        """Compile each part as the launcher will, with all its trajectories, and take those that gain."""
        program = best.parts
        known = {name: compiled for name in self._stored() if (compiled := self._published(name, program))}
        yield from self._open_on(program, [name for name in self._stored() if name not in {*known, *self._open}])
        by_part = {
            name: dataclasses.replace(program[name].passes_advice(), allocation=replaying(allocations_of(search.best)))
            for name, search in self._open.items()
            if name not in known and search.gain(search.best) > 0
        }
        trials = yield Proposal([Advice(by_part=by_part)] if by_part else [])
        made = {**known, **(trials[0].made if trials else {})}
        least_gain, self._has_finished = 0 if self.space.is_scored else 1, True
        gains = {name: program.cost_of(program[name]) - program.cost_of(one) for name, one in made.items()}
        return Trial.of(
            program.with_compiles({n: c for n, c in made.items() if gains[n] >= least_gain and not c.breach})
        )

    def score_ratio(self, program: Program) -> float | None:
        """The mean over functions of the allocation score, as a share of the compiler's own."""
        ratios = []
        for name, search in self._open.items():
            for function, own in search.own.items():
                best, built = search.best.get(function, own), program[name].functions.get(function, own)
                if own.score:
                    ratios.append(best.cost / own.cost if best.actions() == built.actions() else 1.0)
        return statistics.fmean(ratios) if ratios else None


def _actions(allocations: Allocations) -> dict[tuple[str, str], tuple[float, ...]]:
    return {(problem, name): best.actions for problem, own in allocations.items() for name, best in own.items()}


def _compilers_own(program: Program, name: str, scored: Functions | None) -> dict[str, Function]:
    """The functions that the link keeps, as the compiler allocates them by itself."""
    return {
        function: Function(atom.size, None if scored is None else scored[function].score if function in scored else 0)
        for function, atom in program.kept_functions(name).items()
    }
