"""Time builds against the plain one. They take turns, until the answer is clear."""

import contextlib
import math
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.build.benchmark import COST, Benchmark
from trimtab.build.link import Rejected
from trimtab.build.plain_programs import with_symbols
from trimtab.collect.budget import Budget
from trimtab.collect.built import BuiltInTree
from trimtab.collect.evaluator import TreeEvaluator
from trimtab.collect.evidence import hung_after
from trimtab.collect.sampler import by_function, sampling
from trimtab.collect.slowdown import NO_SLOWDOWN, Slowdown, noise_of
from trimtab.errors import UserError

_RUNS_FOR_THE_NOISE, _RUNS_THAT_AGREE = 11, 3
_LEAST_CPU_SECONDS = 0.02
_SHARE_FOR_A_VERDICT = 0.15
"""Of the budget. A run needs several."""
_SAMPLES_WANTED, _MOST_RUNS_TO_SAMPLE = 600, 8


class Rigour(NamedTuple):
    confidence: float
    least_pairs: int
    effort: float
    """The most pairs, over those that should tell no slowdown from half the limit."""


TO_STEER, TO_PUBLISH = Rigour(0.85, 4, 0.5), Rigour(0.99, 6, 3.0)


class Stopwatch:
    def __init__(
        self, benchmark: Benchmark, limit: float, evaluator: TreeEvaluator, plain: BuiltInTree, budget: Budget
    ) -> None:
        """It measures the noise. Raises UserError if the benchmark fails, or cannot show whether a limit holds."""
        self.limit, self._benchmark, self._evaluator, self._plain = limit, benchmark, evaluator, plain
        self._clock, self._time_limit = budget.clock, _SHARE_FOR_A_VERDICT * budget.total
        with self._tree_in_use():
            started = budget.clock()
            costs = [self._cost(plain) for _ in range(1 + _RUNS_THAT_AGREE)][1:]  # the first warms the caches
            self.seconds = (budget.clock() - started) / (1 + _RUNS_THAT_AGREE)
            self._time_limit = hung_after(self.seconds)
            self._is_exact = len(set(costs)) == 1 and benchmark.writes_its_cost and self._cost(plain) == costs[0]
            costs += [] if self._is_exact else [self._cost(plain) for _ in range(_RUNS_FOR_THE_NOISE - len(costs))]
        self.plain_cost, self.noise = statistics.median(costs), noise_of(costs)
        self._refuse_what_cannot_tell(budget)

    @property
    def _pairs_needed(self) -> int:
        spreads = 2 * statistics.NormalDist().inv_cdf(TO_PUBLISH.confidence) * self.noise
        return math.ceil((spreads / self.limit) ** 2) if self.noise else 0

    def most_pairs(self, rigour: Rigour) -> int:
        return 1 if self._is_exact else max(math.ceil(rigour.effort * self._pairs_needed), 2 * rigour.least_pairs)

    def seconds_for(self, rigour: Rigour) -> float:
        """What a verdict usually takes."""
        return self.seconds * min(2 * self.most_pairs(rigour), 2 * max(self._pairs_needed, rigour.least_pairs))

    def _refuse_what_cannot_tell(self, budget: Budget) -> None:
        exact = f"write a count that does not vary, such as of cycles or instructions, to {COST}"
        if not self._benchmark.writes_its_cost and self.plain_cost < _LEAST_CPU_SECONDS:
            raise UserError(
                f"The --benchmark command is too short to time: it takes {1000 * self.plain_cost:.0f} ms of CPU time."
                f"\nLet it work for half a second or more, or {exact}."
            )
        if not (self.limit or self._is_exact):
            raise UserError(f"No timing can show a --max-slowdown of 0. Give a limit above that, or {exact}.")
        room = _SHARE_FOR_A_VERDICT * budget.total
        if not self._is_exact and (seconds := 2 * self.seconds * self._pairs_needed) > room:
            raise UserError(
                f"The --benchmark command is too noisy for a limit of {100 * self.limit:g}%: one run differs from the"
                f" next by about {self.noise:.1%}, so a verdict would take {seconds:.0f} s."
                f"\nGive --max-slowdown {math.ceil(100 * self.limit * math.sqrt(seconds / room))} or --budget"
                f" {math.ceil(seconds / _SHARE_FOR_A_VERDICT / 60)}m, use a quieter machine, or {exact}."
            )

    @contextlib.contextmanager
    def _tree_in_use(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._evaluator.put_back()

    def _cost(self, built: BuiltInTree) -> float:
        """Raises Rejected, or UserError if the plain build fails."""
        self._evaluator.will_run(built)
        try:
            return self._benchmark.cost(built.journal, built.files, self._time_limit)
        except Rejected as error:
            if built is self._plain:
                raise UserError(
                    f"On the unchanged build, {error}.\nWhat was published stays. Fix the command, and run again."
                ) from error
            self._cost(self._plain)
            raise

    def time(self, built: BuiltInTree, limit: float, rigour: Rigour) -> Slowdown:
        """Raises Rejected if the benchmark fails with it, and UserError if it then fails on the plain build too."""
        if built.files == self._plain.files:
            return NO_SLOWDOWN
        with self._tree_in_use():
            if self._is_exact:
                slowdown = self._cost(built) / self.plain_cost - 1
                return Slowdown(slowdown, slowdown, slowdown, 1)
            ratios = list[float]()
            while True:  # each goes first as often as the other, so that a drift cancels out
                before, first, second, after = map(self._cost, (self._plain, built, built, self._plain))
                ratios += first / before, second / after
                found = Slowdown.of(ratios, rigour.confidence)
                is_clear = len(ratios) >= rigour.least_pairs and found.is_clear_about(limit)
                if is_clear or len(ratios) >= self.most_pairs(rigour):
                    return found

    def profile(self, built: BuiltInTree) -> Counter[str]:
        """Samples by function. Empty if the programs do not run on this machine's own processor."""
        programs = {program.path: with_symbols(link) for program, link in built.links.items()}
        if self._benchmark.may_flash:
            return Counter()
        # Being stopped may fail a benchmark that is otherwise sound.
        with self._tree_in_use(), sampling(programs) as samples, contextlib.suppress(Rejected):
            for _ in range(_MOST_RUNS_TO_SAMPLE):
                self._evaluator.will_run(built)
                self._benchmark.cost(built.journal, built.files, self._time_limit)
                if not 0 < samples.total() < _SAMPLES_WANTED:
                    break
        return by_function(samples, programs)
