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
from trimtab.build.snapshots import Snapshot
from trimtab.collect.budget import Budget
from trimtab.collect.built import BuiltInTree
from trimtab.collect.evaluator import TreeEvaluator
from trimtab.collect.evidence import hung_after
from trimtab.collect.pace import Pace, keeping_pace
from trimtab.collect.sampler import by_function, sampling
from trimtab.collect.slowdown import NO_SLOWDOWN, Run, Slowdown, noise_of, weight_of_the_pace
from trimtab.errors import UserError

_RUNS_THAT_AGREE, _RUNS_FOR_THE_NOISE = 4, 12
_MARGIN = 0.7
"""Of the limit. A benchmark must be able to tell no slowdown from this much."""
_LEAST_CPU_SECONDS = 0.02
_SHARE_FOR_A_VERDICT = 0.15
"""Of the budget. A run needs several."""
_SAMPLES_WANTED, _MOST_RUNS_TO_SAMPLE = 600, 8


class Rigour(NamedTuple):
    confidence: float
    least_pairs: int
    effort: float
    """The most pairs, over those that the noise asks for."""


TO_STEER, TO_PUBLISH = Rigour(0.85, 4, 1.5), Rigour(0.998, 10, 4.0)
"""A verdict looks again after every second pair, which leaves about 99% of the latter's confidence."""


class Stopwatch:
    def __init__(
        self, benchmark: Benchmark, limit: float, evaluator: TreeEvaluator, plain: BuiltInTree, budget: Budget
    ) -> None:
        """It measures the noise. Raises UserError if the benchmark fails, or cannot show whether a limit holds."""
        self.limit, self._benchmark, self._evaluator, self._plain = limit, benchmark, evaluator, plain
        self._time_limit = _SHARE_FOR_A_VERDICT * budget.total
        self._plain_runs: list[Run] = []
        self._made_again = {program.resolve() for program in benchmark.programs}
        with self._tree_in_use():
            self._run(plain)  # which warms the caches
            started, self._plain_runs = budget.clock(), []
            costs = {self._run(plain).cost for _ in range(_RUNS_THAT_AGREE)}
            self.seconds = (budget.clock() - started) / _RUNS_THAT_AGREE
            self._time_limit, self._is_exact = hung_after(self.seconds), benchmark.writes_its_cost and len(costs) == 1
            while not self._is_exact and self._wants_more_runs(budget):
                self._run(plain)
            self._refuse_what_cannot_tell(budget)
            benchmark.require_use_of(plain.journal, plain.files, self._time_limit)
        self._pairs_with_room = _SHARE_FOR_A_VERDICT * budget.total / (2 * self.seconds)
        """It still holds if the machine becomes noisier."""

    def _wants_more_runs(self, budget: Budget) -> bool:
        """A few unlucky ones must not get a benchmark refused."""
        runs = len(self._plain_runs)
        return runs < _RUNS_FOR_THE_NOISE or (runs < 3 * _RUNS_FOR_THE_NOISE and self._noise_over(budget) > 1)

    @property
    def plain_cost(self) -> float:
        return statistics.median(run.cost for run in self._plain_runs)

    @property
    def noise(self) -> float:
        return noise_of(self._plain_runs)

    @property
    def _pairs_needed(self) -> int:
        spread = statistics.NormalDist().inv_cdf(0.99) * self.noise
        return math.ceil((spread / (_MARGIN * self.limit)) ** 2) if self.limit else 0

    def _noise_over(self, budget: Budget) -> float:
        """The time for a verdict, over the time that there is for one."""
        return 2 * self.seconds * self._pairs_needed / (_SHARE_FOR_A_VERDICT * budget.total)

    def most_pairs(self, rigour: Rigour) -> int:
        needed = min(self._pairs_needed, self._pairs_with_room)
        return 1 if self._is_exact else math.ceil(rigour.effort * max(needed, rigour.least_pairs))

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
        if not self._is_exact and (excess := self._noise_over(budget)) > 1:
            raise UserError(
                f"The --benchmark command is too noisy for a limit of {100 * self.limit:g}%: one run differs from the"
                f" next by about {self.noise:.1%}, so a verdict would take {2 * self._pairs_needed:,} runs."
                f"\nGive --max-slowdown {math.ceil(100 * self.limit * math.sqrt(excess))} or --budget"
                f" {math.ceil(excess * budget.total / 60)}m, use a quieter machine, or {exact}."
            )

    @contextlib.contextmanager
    def _tree_in_use(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._evaluator.put_back()

    def _files_of(self, built: BuiltInTree) -> Snapshot:
        """A file that only the recording touched may be the user's own."""
        return {file: copy for file, copy in built.files.items() if file in self._made_again}

    def _run(self, built: BuiltInTree) -> Run:
        """Raises Rejected, or UserError if the plain build fails."""
        self._evaluator.will_run(built)
        try:
            with contextlib.nullcontext(Pace()) if self._benchmark.writes_its_cost else keeping_pace() as pace:
                cost = self._benchmark.cost(built.journal, self._files_of(built), self._time_limit)
        except Rejected as error:
            if built is self._plain:
                raise UserError(
                    f"On the unchanged build, {error}.\nWhat was published stays. Fix the command, and run again."
                ) from error
            self._run(self._plain)
            raise
        self._plain_runs += [Run(cost, pace.seconds)] if built is self._plain else []
        return Run(cost, pace.seconds)

    def time(self, built: BuiltInTree, limit: float, rigour: Rigour) -> Slowdown:
        """Raises Rejected if the benchmark fails with it, and UserError if it then fails on the plain build too."""
        self._made_again.update(built.files)
        if built.files.items() <= self._plain.files.items():
            return NO_SLOWDOWN
        with self._tree_in_use():
            if self._is_exact and (slowdown := self._exact_slowdown(built, rigour)) is not None:
                return Slowdown(slowdown, slowdown, slowdown, 1)
            pairs = list[tuple[Run, Run]]()
            while True:  # each goes first as often as the other, so that a drift cancels out
                before, first, second, after = map(self._run, (self._plain, built, built, self._plain))
                pairs += (first, before), (second, after)
                weight = weight_of_the_pace(self._plain_runs)
                found = Slowdown.of([ours.ratio_to(plain, weight) for ours, plain in pairs], rigour.confidence)
                is_clear = len(pairs) >= rigour.least_pairs and found.is_clear_about(limit)
                if is_clear or len(pairs) >= self.most_pairs(rigour):
                    return found

    def _exact_slowdown(self, built: BuiltInTree, rigour: Rigour) -> float | None:
        """None if the cost turns out to vary after all. No verdict rests on a single run."""
        if rigour is TO_STEER:
            return self._run(built).cost / self.plain_cost - 1
        first, plain, *again = (self._run(one).cost for one in (built, self._plain, built, built))
        self._is_exact = plain == self.plain_cost and set(again) == {first}
        return first / plain - 1 if self._is_exact else None

    def profile(self, built: BuiltInTree) -> Counter[str]:
        """Samples by function. Empty if the programs do not run on this machine's own processor."""
        programs = {program.path: with_symbols(link) for program, link in built.links.items()}
        if self._benchmark.may_flash:
            return Counter()
        # Being stopped may fail a benchmark that is otherwise sound.
        with self._tree_in_use(), sampling(programs) as samples, contextlib.suppress(Rejected):
            for _ in range(_MOST_RUNS_TO_SAMPLE):
                self._evaluator.will_run(built)
                self._benchmark.cost(built.journal, self._files_of(built), self._time_limit)
                if not 0 < samples.total() < _SAMPLES_WANTED:
                    break
        return by_function(samples, programs)
