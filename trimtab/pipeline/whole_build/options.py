"""Spend a part of the budget on link options: the stock choices, our own on top, and the priced menu."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from trimtab.build.changes import Layer
from trimtab.build.hot_code import HotCode
from trimtab.build.link_options import BEYOND_STOCK, OF_THE_RUNTIME, OPTIONS, flags_of
from trimtab.build.recipe import Recipe
from trimtab.collect.budget import CLOSING_SECONDS, Budget
from trimtab.collect.built import BuiltInTree
from trimtab.pipeline.build import Confirming
from trimtab.pipeline.rounds import LINK_OPTIONS, RoundLog
from trimtab.pipeline.services import Services
from trimtab.pipeline.whole_build.facts import result_facts
from trimtab.pipeline.whole_build.link_limits import as_searched
from trimtab.pipeline.whole_build.speed_limit import SpeedLimit
from trimtab.pipeline.whole_build.speed_turn import SpeedTurn
from trimtab.pipeline.whole_build.start import Start, published_options
from trimtab.runtime.published import Published
from trimtab.searches.options.permissions import lacks_lld
from trimtab.searches.options.search import OptionSearch
from trimtab.searches.options.standing import Offer, Standing, recipe_of, size_of
from trimtab.searches.search import RoundFacts
from trimtab.workspace.publish import publish_candidate

_OPTIONS_SHARE = 0.6
"""Of the whole budget. A build that would end later than this is left out."""
_MENU_SHARE = 0.12
_SPEED_SHARE, _MOST_SPEED_SHARE = 0.55, 0.8
"""Of what the link options leave. The second is for as long as no choice of fast functions holds."""
_TO_CONFIRM_EARLY = 3
"""The times that the budget must still allow a build and a check."""
_QUICKEST_BUILD = 0.8
"""Of the longest so far. With less time than that, a build would only be cut."""
_SLOW_BUILD = 0.01
"""If a build takes more of the budget than this, the driver's flags are first tried together."""


@dataclasses.dataclass(frozen=True)
class ChosenOptions:
    best: Standing
    stock: Standing
    shares: Mapping[str, int | None]
    """What comes back without each option, by its flags. Empty if they were not audited."""
    menu: Sequence[Offer] = ()
    kept_bytes: Mapping[str, int | None] = dataclasses.field(default_factory=dict)
    """By cause, what keeping files costs."""

    @property
    def recipe(self) -> Recipe:
        return recipe_of(self.best)


class OptionsTurn:
    """What the other searches build on comes first. The builds that only inform wait until those are over."""

    def __init__(
        self, start: Start, confirmation: Confirming, services: Services, log: RoundLog, budget: Budget
    ) -> None:
        self._start, self._confirmation, self._services, self._log, self._budget = (
            start,
            confirmation,
            services,
            log,
            budget,
        )
        self._builder, self._note = start.builder, services.progress.note
        self.speed_turn: SpeedTurn | None = None
        self._begin()

    def _begin(self) -> None:
        """Anew, without what has been rejected. What was measured is not measured again."""
        start, before_confirming = self._start, self._budget.less(self._start.seconds_to_confirm + CLOSING_SECONDS)
        self._permissions = dataclasses.replace(start.permissions, rejected=start.rejections.changes)
        self._search = OptionSearch(
            start.build, start.builder, self._permissions, self._services.progress, before_confirming
        )
        self._builder.rule_maker.hot = HotCode()
        self._later_stock_steps: list[int] = []
        self._shares: dict[str, int | None] = {}

    @property
    def _is_outdated(self) -> bool:
        rejected = self._start.rejections.changes.difference(self._permissions.rejected)
        return any(change.layer is Layer.LINK_OPTION for change in rejected)

    def choose(self, *, has_incumbent: bool) -> ChosenOptions:
        self._play("stock", functools.partial(self._search.try_stock, 0))
        if speed := self._start.speed:  # no stock options can be confirmed before the fast code is known
            self._try_the_rest()
            self._play("speed", functools.partial(self._keep_fast, speed))
        leaves_time_for_the_rest = self._has_time(builds=2, after=self._start.seconds_to_confirm)
        may_confirm = speed or (leaves_time_for_the_rest and not has_incumbent)
        if may_confirm and self._confirmation.has_time_for(_TO_CONFIRM_EARLY * self._start.seconds_to_confirm):
            self._services.runner.stage("evaluate", self._confirm_early, "the stock options")
        if self._is_outdated:
            self._begin()
            return self.choose(has_incumbent=has_incumbent)
        if not speed:
            self._try_the_rest()
        return self._chosen()

    def _keep_fast(self, speed: SpeedLimit) -> None:
        search, budget = self._search, self._budget.less(self._start.seconds_to_confirm)
        shares = budget.share(_MOST_SPEED_SHARE), budget.share(_SPEED_SHARE)
        self.speed_turn = SpeedTurn(self._start, speed, recipe_of(search.best), self._services, *shares)
        self._builder.rule_maker.hot, self._later_stock_steps = self.speed_turn.choose(), []
        search.measure_again()

    def _confirm_early(self) -> None:
        """No search should build on options that fail. A first run also has something to show within minutes."""
        start, services = self._start, self._services
        options = recipe_of(self._search.best)
        wanted = as_searched(start, options) if start.speed else options  # which is what has been timed
        recipe, built, *_ = self._confirmation.best_of(wanted, "the stock options")
        start.evaluator.put_back()
        is_gain = isinstance(built, BuiltInTree) and built.fits and built.size < start.builder.plain.size
        if is_gain and not (start.holds_back or start.earlier or Published.current(services.folder)):
            assert isinstance(built, BuiltInTree)
            number = publish_candidate(services.folder, built.journal.result, result_facts(start, recipe, built.size))
            services.progress.say(f"Published result {number}, with stock options: {built.size:,} bytes")

    def _try_the_rest(self) -> None:
        search = self._search
        for step in range(1, search.stock_steps):
            if not self._has_time(builds=2):  # our own options must get a build too
                self._note(
                    f"The budget allowed only {step} of the {search.stock_steps} stock builds, so one may be smaller."
                )
                break
            if search.is_unlikely_to_win(step):
                self._later_stock_steps.append(step)
            else:
                self._play("stock", functools.partial(search.try_stock, step))
        if earlier := published_options(self._start.earlier):
            self._play("options", functools.partial(search.try_again, earlier))
        is_slow = self._builder.longest_seconds > _SLOW_BUILD * self._budget.total
        beyond_stock = list(filter(search.would_change, BEYOND_STOCK))
        if is_slow and len(beyond_stock) > 1 and self._has_time():
            self._play("options", functools.partial(search.try_adding, *beyond_stock))
        for name in search.additions():
            if search.would_change(name) and self._has_time():
                self._play("options", functools.partial(search.try_adding, name))
            elif search.would_change(name):
                self._note(f"The budget left no time to try the option {name}.")
        if self._start.is_audited:
            self._play("audit", self._audit)
        for name, reason in search.barred():
            self._note(f"{flags_of(name)} is not used, since {reason}.")
        for sentence in _what_was_left(self._start):
            self._note(sentence)

    def _audit(self) -> None:
        """Dropping one option changes what the others earn, so they are then measured again."""
        search, before = self._search, None
        while recipe_of(search.best) != before:
            before = recipe_of(search.best)
            in_use = [name for name in OPTIONS if any(name in options for options in before.options.values())]
            shares = {name: search.share_of(name) if self._has_time() else None for name in in_use}
            self._shares = {flags_of(name): share for name, share in shares.items()}

    @property
    def later_stock_seconds(self) -> float:
        return len(self._later_stock_steps) * self._builder.longest_seconds

    @property
    def menu_seconds(self) -> float:
        items = len(self._search.withheld()) + len(self._causes_to_price())
        return min(_MENU_SHARE * self._budget.total, items * self._builder.longest_seconds)

    def _causes_to_price(self) -> list[str]:
        return sorted(self._builder.rule_maker.kept.causes())

    def with_later_stock(self) -> ChosenOptions:
        for step in self._later_stock_steps:
            if self._search.budget.left > _QUICKEST_BUILD * self._builder.longest_seconds:
                self._search.try_stock(step)
            else:
                self._note("The budget left no time for the stock build with ThinLTO, which is seldom the smallest.")
        self._later_stock_steps = []
        return self._chosen()

    def with_menu(self, budget: Budget) -> ChosenOptions:
        """After the evaluation, which may have rejected an option."""
        may_begin_again = self._is_outdated and not self.speed_turn
        if may_begin_again and budget.left > (self._search.stock_steps + 1) * self._builder.longest_seconds:
            self._begin()
            self._search.budget = budget
            for step in range(self._search.stock_steps):
                self._search.try_stock(step)
            self._search.try_again(published_options(Published.current(self._services.folder)))
        search = self._search
        search.budget = budget
        keeping = list(map(search.price_of_keeping, self._causes_to_price()))
        withheld = search.withheld()
        of_the_runtime = search.price_of_the_runtime([name for name in withheld if name in OF_THE_RUNTIME])
        menu = [
            *filter(None, [of_the_runtime]),
            *(search.price(name) for name in withheld if name not in OF_THE_RUNTIME),
        ]
        return dataclasses.replace(
            self._chosen(),
            menu=[*menu, *(offer for offer in keeping if offer.gives_up), *search.offers_of_limits()],
            kept_bytes={offer.group: offer.saved_bytes for offer in keeping},
        )

    def _chosen(self) -> ChosenOptions:
        stock = self.speed_turn.stock_best().standing if self.speed_turn else self._search.stock
        return ChosenOptions(self._search.best, stock, self._shares)

    def _play(self, kind: str, step: Callable[[], None]) -> None:
        def play(_: int) -> tuple[int, RoundFacts]:
            step()
            return size_of(self._search.best), RoundFacts()

        self._log.record(LINK_OPTIONS, kind, play)

    def _has_time(self, builds: int = 1, after: float = 0.0) -> bool:
        ends = self._budget.elapsed + after + builds * self._builder.longest_seconds
        return ends < _OPTIONS_SHARE * self._budget.total


def _what_was_left(start: Start) -> Iterator[str]:
    if any(map(lacks_lld, start.build.components)):
        yield (
            "No lld was found for these links, so folding, LTO and inlining"
            " in the link were not tried, and the stock best lacks them. Install the lld of your clang's version,"
            " and run again to see what they save."
        )
    for level, breach in start.builder.rule_maker.refused_levels.items():
        yield f"Some compiles do not get {level}, as {breach.reason}. --allow {breach.group} lets it through."
    if any(one.uses_clang_pch and one.command.level != "-Oz" for c in start.build.components for one in c.compiles):
        yield "The compiles that use a precompiled header keep its level. Put -Oz in your build to have them smaller."
    if moved := start.build.moved:
        yield f"{len(moved)} linked file(s), such as {moved[0]}, are then moved or deleted, and so are not measured."
    for program in start.build.programs:
        if not program.compiles:
            yield (
                f"No object of {program.name} was compiled through trimtab-cc, so only its link can change."
                " The --build command must compile everything anew."
            )
