"""One part's register allocation. Functions are allocated apart, so one compile tries something in each."""

import dataclasses
import math
import random
from collections.abc import Mapping, Sequence

from trimtab.collect.functions import Function
from trimtab.results.best import Best
from trimtab.runtime.advisors import Depart, Replay, Trajectory
from trimtab.runtime.allocator import Plan, Plans
from trimtab.searches.search import Allocations

_MEMORY = 0.75
_LEAST_PROMISE = 0.0002
"""Of a module's cost. Even a module that has stopped gaining is tried now and then."""
_MOST_TRIALS = 3


@dataclasses.dataclass(eq=False)
class PartSearch:
    """The best allocation known for each function of one part."""

    own: Mapping[str, Function]
    """What the compiler makes of each function by itself. Only those that the link keeps are here."""
    best: dict[str, Function] = dataclasses.field(default_factory=dict)
    _promise: float | None = None

    def _rank(self, name: str, function: Function) -> tuple[float, float]:
        """A better score never excuses a function that is larger than the compiler's own."""
        return max(function.size - self.own[name].size, 0), function.cost

    def _worth(self, name: str, cost: float) -> float:
        """Bytes count as they are. Scores count as ratios, or one deep loop would outweigh all the rest."""
        own = self.own[name]
        return cost if own.score is None else cost / max(own.score, 1.0)

    def take(self, functions: Mapping[str, Function]) -> dict[str, float]:
        """Keep what is new or better, and return the gain of each function that improved."""
        gains = {}
        for name, function in functions.items():
            known = self.best.get(name)
            if known is None or (name in self.own and self._rank(name, function) < self._rank(name, known)):
                self.best[name] = dataclasses.replace(function, episode=None)
                if known:
                    gains[name] = max(self._worth(name, known.cost - function.cost), 0.0)
        return gains

    def steps(self, problem: str) -> dict[str, int]:
        """How many questions each function asks, of those that are worth varying."""
        live = ((name, self.best[name].trajectories) for name in self.own if name in self.best)
        return {name: len(known[problem].actions) for name, known in live if problem in known}

    def saved_bytes(self) -> int:
        return max(sum(own.size - self.best.get(name, own).size for name, own in self.own.items()), 0)

    def gain(self, functions: Mapping[str, Function]) -> float:
        """Of these allocations over the compiler's own."""
        return sum(self._worth(name, own.cost - functions.get(name, own).cost) for name, own in self.own.items())

    def to_beat(self) -> dict[str, float]:
        known = {name: self.best[name] for name in self.own if name in self.best}
        return {
            name: best.cost if best.score is None or best.size <= self.own[name].size else math.inf
            for name, best in known.items()
        }

    def plans(self, problems: Sequence[str]) -> dict[str, Plan]:
        """Those that repeat the best allocations."""
        return {
            problem: Plan({n: Depart(f.departures[problem]) for n, f in self.best.items() if f.departures.get(problem)})
            for problem in problems
        }

    def trial(self, problems: Sequence[str], varied: str, chance: random.Random) -> Plans:
        """Vary each function at a few steps or, less often, at many."""
        functions = {}
        for name, steps in self.steps(varied).items():
            count = math.ceil(steps ** (chance.random() ** 2) - 0.5)
            chosen = frozenset(chance.sample(range(steps), count))
            functions[name] = Depart(self.best[name].departures[varied], chosen, chance.getrandbits(32))
        return self.plans(problems) | {varied: Plan(functions)}

    def promise(self, problem: str) -> float:
        """The gain to expect from the next trial."""
        whole = sum(self._worth(name, self.own[name].cost) for name in self.steps(problem))
        if self._promise is None:
            self._promise = 20 * _LEAST_PROMISE * whole
        return self._promise + _LEAST_PROMISE * whole

    def tried(self, gain: float) -> None:
        self._promise = _MEMORY * (self._promise or 0.0) + (1 - _MEMORY) * gain


def share_trials(
    searches: Mapping[str, PartSearch], efforts: Mapping[str, float], problem: str, chance: random.Random
) -> dict[str, int]:
    """About one whole trial's worth of compiles, going to each part by what it promises for its effort."""
    promises = {name: search.promise(problem) for name, search in searches.items()}
    usual_rate = sum(promises.values()) / sum(efforts.values()) or 1.0
    shares = {name: promise / efforts[name] / usual_rate for name, promise in promises.items()}
    return {name: int(min(share, _MOST_TRIALS) + chance.random()) for name, share in shares.items()}


def allocations_of(functions: Mapping[str, Function]) -> Allocations:
    allocations: Allocations = {}
    for name, function in functions.items():
        for problem, trajectory in function.trajectories.items():
            allocations.setdefault(problem, {})[name] = Best(function.cost, tuple(trajectory.actions))
    return allocations


def replaying(allocations: Allocations) -> dict[str, Plan]:
    return {
        problem: Plan({name: Replay([Trajectory(best.actions)]) for name, best in functions.items()})
        for problem, functions in allocations.items()
    }
