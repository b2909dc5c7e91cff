"""Spend a part of the budget on choosing the functions that stay fast, and on timing the stock builds.

Each experiment is a real build, since a benchmark may need all that the build makes of a program.
"""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from trimtab.build import link_options as known
from trimtab.build.hot_code import HotCode
from trimtab.build.link import Rejected
from trimtab.build.recipe import Recipe
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.built import BuiltInTree
from trimtab.collect.slowdown import NO_SLOWDOWN, Slowdown
from trimtab.collect.stopwatch import TO_STEER
from trimtab.pipeline.services import Services
from trimtab.pipeline.whole_build.link_limits import as_searched
from trimtab.pipeline.whole_build.speed_limit import SpeedLimit
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime.commands.command import SIZE_LEVELS
from trimtab.runtime.safeguards.kept import NAMED
from trimtab.searches.options.permissions import stock_choices
from trimtab.searches.options.standing import Measured, Standing, size_of
from trimtab.searches.speed.search import Fast, SpeedSearch, covering

_AIM, _AIM_IF_EXACT = 0.6, 0.8
"""Of the limit. The searches that follow cost some time too, and the verdict must still be clear."""
_NEARLY_ALL = 0.9
_LEVELS = {known.OZ: "-Oz", known.OS: "-Os"}


class Timed(NamedTuple):
    name: str
    standing: Standing
    slowdown: Slowdown


@dataclasses.dataclass
class SpeedTurn:
    start: Start
    speed: SpeedLimit
    recipe: Recipe
    """The link options."""
    services: Services
    budget: Budget
    budget_to_prune: Budget
    """It ends sooner, since that gains less than finding any choice that holds."""
    stock: list[Timed] = dataclasses.field(default_factory=list)
    experiments: dict[Fast, Timed] = dataclasses.field(default_factory=dict)
    _slowdowns: dict[BuiltInTree, Slowdown] = dataclasses.field(default_factory=dict)
    _stock_by_level: dict[str, Timed | None] = dataclasses.field(default_factory=dict)
    _fast_level: str | None = None

    def choose(self) -> HotCode:
        """If no choice is confirmed, every function keeps the build's own level."""
        published = self._published_choice()
        if not self._is_os_fast_enough():
            chosen = self._settle(self._begin_at(None, published))
        elif (at_os := self._begin_at(_LEVELS[known.OS], published)).has_a_start:
            chosen = self._settle(at_os) or self._settle(self._begin_at(None, published)) or self._all_at_os(at_os)
        else:
            chosen = self._settle_without_a_start(at_os, at_os.last_tried or published)
        self._fast_level = chosen.level if chosen else None
        return chosen or self._with_busy_functions(frozenset(self._sizes()), self.profile(None))

    def _published_choice(self) -> Fast:
        """Nearly all the functions are no choice to start from, but what a run falls back to."""
        facts = self.start.earlier.facts if self.start.earlier else {}
        published = frozenset[str](facts.get("fast_functions", ()))
        return published if len(published) < _NEARLY_ALL * len(self._sizes()) else Fast()

    def _begin_at(self, level: str | None, earlier: Fast) -> SpeedSearch:
        """With the fast functions at this level, or at the build's own."""
        self._fast_level, self.experiments = level, {}
        search = SpeedSearch(self._sizes(), self, is_noisy=bool(self.speed.stopwatch.noise))
        search.find_a_start(earlier, self._has_time)
        return search

    def _settle_without_a_start(self, at_os: SpeedSearch, likely: Fast) -> HotCode | None:
        """A few functions at the build's own level are smaller than most of them at -Os."""
        at_own_level = self._begin_at(None, likely)
        if at_own_level.has_a_start and (chosen := self._settle(at_own_level)):
            return chosen
        self._fast_level, self.experiments = _LEVELS[known.OS], {}
        if chosen := self._settle(at_os) or self._all_at_os(at_os):
            return chosen
        self._fast_level, self.experiments = None, {}
        return None if at_own_level.has_a_start else self._settle(at_own_level)

    def _all_at_os(self, search: SpeedSearch) -> HotCode | None:
        """This is much like the stock build that has passed."""
        self._fast_level, everything = _LEVELS[known.OS], frozenset(self._sizes())
        return self._with_busy_functions(everything, search.samples) if self._is_confirmed(everything) else None

    def _settle(self, search: SpeedSearch) -> HotCode | None:
        """None if no choice is confirmed."""
        self.stock = list(self._time_the_stock_builds())
        search.prune(functools.partial(self._has_time, self.budget_to_prune))
        passed = search.passed[1:]
        # A verdict near the limit takes long, so each fallback has more room by half.
        choices = [*passed[-1:], *passed[len(passed) // 2 :][:1], *passed[:1]]
        fast = next(filter(self._is_confirmed, dict.fromkeys(choices)), None)
        return None if fast is None else self._with_busy_functions(fast, search.samples)

    def _hot_code(self, fast: Fast) -> HotCode:
        return HotCode(fast, level=self._fast_level, is_everything=bool(fast) and fast == self._sizes().keys())

    def _with_busy_functions(self, fast: Fast, samples: Counter[str]) -> HotCode:
        return self._hot_code(fast)._replace(busy=covering(samples) | covering(self.profile(fast)))

    def _is_os_fast_enough(self) -> bool:
        """With clang, a function at -Os is not much larger than at -Oz, and often as fast as at -O2."""
        compiles = (one for component in self.start.build.components for one in component.compiles)
        could_gain = any(
            one.compiler.toolchain.sets_levels_by_flags and one.command.level not in SIZE_LEVELS for one in compiles
        )
        timed = self._stock_at(known.OS, _LEVELS[known.OS]) if could_gain else None
        return bool(timed and timed.slowdown.is_within(self._aim))

    @property
    def _aim(self) -> float:
        return (_AIM if self.speed.stopwatch.noise else _AIM_IF_EXACT) * self.speed.stopwatch.limit

    def _is_confirmed(self, fast: Fast) -> bool:
        """The few runs that steer may have been lucky."""
        try:
            built = self._build(self._as_searched, fast)
        except Rejected:
            return False
        return built.fits and not built.violation and not self.speed.why_too_slow(built)

    @functools.cached_property
    def _as_searched(self) -> Recipe:
        return as_searched(self.start, self.recipe)

    def stock_best(self) -> Timed:
        """The smallest that is within the limit."""
        within = (timed for timed in self.stock if timed.slowdown.estimate <= self.speed.stopwatch.limit)
        return min(within, key=lambda timed: size_of(timed.standing))

    def _sizes(self) -> dict[str, int]:
        """One that the build's own LTO has inlined has no size of its own."""
        maker, sizes = self.start.builder.rule_maker, dict[str, int]()
        for program, plain in self.start.builder.programs.items():
            functions = plain.sizes.functions
            for one in (one for one in program.compiles if not maker.kept.gets_no_flags(one)):
                own = (name for name in sorted(maker.defined[one]) if name in functions or one.command.uses_lto)
                sizes |= {name: functions.get(name, 1) for name in own}
        return sizes

    def _has_time(self, budget: Budget | None = None) -> bool:
        seconds = self.start.seconds_to_build + self.speed.stopwatch.seconds_for(TO_STEER)
        return (budget or self.budget).left > seconds

    def _build(self, recipe: Recipe, fast: Fast) -> BuiltInTree:
        """Raises Rejected."""
        builder = self.start.builder
        builder.rule_maker.hot = self._hot_code(fast)
        try:
            return self.start.evaluator.build(builder.rule_maker.rules(recipe), builder.candidate(recipe), evidence=0)
        finally:
            builder.rule_maker.hot = HotCode()
            self.start.evaluator.put_back()

    def _time(self, name: str, recipe: Recipe, fast: Fast, limit: float) -> Timed | None:
        """None if it cannot be built or run. What breaks a safeguard is not run."""
        try:
            built = self._build(recipe, fast)
            if not (built.fits and all(linked.is_sound for linked in built.programs.values())):
                raise Rejected(built.violation or "it does not fit")
            if built not in self._slowdowns:
                self._slowdowns[built] = self.speed.stopwatch.time(built, limit, TO_STEER)
                self.services.progress.say(
                    f"Timed {name}: {built.size:,} bytes, and {self._slowdowns[built].estimate:+.1%} on the benchmark"
                )
        except Rejected as error:
            self.services.progress.say(f"Could not time {name}: {error}")
            return None
        standing = {one: Measured.of(one, recipe.of(one), built) for one in self.start.build.components}
        return Timed(name, standing, self._slowdowns[built])

    def is_within_the_limit(self, fast: Fast) -> bool:
        aim = self._aim
        if timed := self._time(f"{len(fast):,} function(s) kept fast", self._as_searched, fast, aim):
            self.experiments[fast] = timed
        return bool(
            timed and timed.slowdown.is_within(aim) and not any(one.violation for one in timed.standing.values())
        )

    def profile(self, fast: Fast | None) -> Counter[str]:
        if fast is None:
            return self.speed.stopwatch.profile(self.start.builder.plain)
        return (
            self.speed.stopwatch.profile(self._build(self._as_searched, fast))
            if fast in self.experiments
            else Counter()
        )

    def _time_the_stock_builds(self) -> Iterator[Timed]:
        """From the smallest level up. They keep to the safeguards, since they are run."""
        start, components = self.start, self.start.build.components
        yield Timed("as built", {c: Measured.of(c, frozenset(), start.builder.plain) for c in components}, NO_SLOWDOWN)
        own_level = Counter(one.command.level for c in components for one in c.compiles).most_common(1)
        for option, level in {**_LEVELS, "": own_level[0][0] if own_level else ""}.items():
            if timed := self._stock_at(option, level):
                yield timed

    def _stock_at(self, option: str, level: str) -> Timed | None:
        """With no `option`, the level is the build's own."""
        if option not in self._stock_by_level and not self._has_time():
            self.services.progress.note(f"The budget left no time for the stock build at {level}.")
            self._stock_by_level[option] = None
        elif option not in self._stock_by_level:
            start, components = self.start, self.start.build.components
            wanted = {c: stock_choices(c)[0] - _LEVELS.keys() | ({option} if option else set()) for c in components}
            recipe = Recipe({c: start.permissions.within(options, c) for c, options in wanted.items()})
            name = level + " with LTO" * any(known.FULL_LTO in options for options in recipe.options.values())
            timed = self._time(name, recipe, frozenset(), self.speed.stopwatch.limit)
            self._stock_by_level[option] = timed and self._as_by_hand(timed, recipe)
        return self._stock_by_level[option]

    def _as_by_hand(self, timed: Timed, recipe: Recipe) -> Timed:
        """With the size that it has if no file is kept."""
        lifted = frozenset(self.start.builder.rule_maker.kept.causes() - {NAMED})
        with contextlib.suppress(Rejected, OutOfTime):
            built = lifted and self.start.builder.build(dataclasses.replace(recipe, lifted=lifted), self.budget)
            if built and all(linked.size for linked in built.programs.values()):
                return timed._replace(standing={c: Measured.of(c, recipe.of(c), built) for c in timed.standing})
        return timed
