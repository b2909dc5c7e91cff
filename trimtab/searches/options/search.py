"""Find each component's smallest link options. One build tries something on every component."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from trimtab.build import link_options as known
from trimtab.build.link import Rejected
from trimtab.build.link_options import OPTIONS, Options, described
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Component, Recorded, RecordedBuild
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.builder import Builder
from trimtab.collect.progress import Progress
from trimtab.objects.demands import RAM, STACK
from trimtab.runtime.commands.links import FOR_THE_LINKER
from trimtab.runtime.safeguards.kept import BEHAVIOUR, NAMED, ON_OFFER, OUT_OF_LTO, Kept
from trimtab.runtime.sizes.measure import source_name
from trimtab.searches.options.permissions import Permissions, stock_choices, without_unusable_lto
from trimtab.searches.options.standing import Measured, Offer, PricedOption, Standing, recipe_of
from trimtab.settings.choices import Group

_ONE_BY_ONE = (known.OZ, known.SECTIONS, known.LLD, known.FOLDING, known.STRINGS, known.FULL_LTO)
"""The order in which options are added, where all of them together fail."""
_GROWS_IN_LTO = Kept(OUT_OF_LTO, STACK, "in LTO, each turn of its recursion would take more stack")

Choice = Callable[[Component], Options]


class OptionSearch:
    def __init__(
        self, build: RecordedBuild, builder: Builder, permissions: Permissions, progress: Progress, budget: Budget
    ) -> None:
        self._components, self._builder, self._permissions = build.components, builder, permissions
        self._progress, self.budget, plain = progress, budget, builder.plain
        self.best: Standing = {c: Measured.of(c, frozenset(), plain) for c in build.components}
        """What may be used. It has not been checked."""
        self.stock: Standing = self.best
        self._has_rejected = False
        self._over_a_limit: dict[str, Standing] = {}
        """The smallest that only RAM, or only the stack, stood against."""
        self.stock_steps = max(len(stock_choices(component)) for component in build.components)

    def try_stock(self, step: int) -> None:
        """It counts towards the stock best even if we may use only a part of it, or on only some files."""

        def choice(component: Component) -> Options:
            choices = stock_choices(component)
            wanted = choices[min(step, len(choices) - 1)]
            passing = frozenset(name for name in wanted if not self._permissions.is_rejected(name, component))
            return without_unusable_lto(passing, component)

        lifted = self._builder.rule_maker.kept.causes() - {NAMED}
        if any(self._permissions.why_barred(name, c) for c in self._components for name in choice(c)):
            lifted.add(BEHAVIOUR)
        if any(plain.around_recursion for plain in self._builder.programs.values()):
            lifted.add(STACK)
        measured = self._measure(choice, lifted=lifted, is_quiet=bool(lifted))
        if lifted and len(measured) < len(self._components):  # by hand, it would fail too
            measured = {**self._measure(choice), **measured}
        permitted = self._measure(lambda component: self._permissions.within(choice(component), component))
        self._adopt(permitted)
        for standing in (measured, permitted):
            self.stock = {**self.stock, **{c: one for c, one in standing.items() if one.size < self.stock[c].size}}

    def is_unlikely_to_win(self, step: int) -> bool:
        """ThinLTO seldom beats a full LTO that has beaten the build without either."""
        choices = (stock_choices(component)[step:][:1] for component in self._components)
        is_thin = all(known.THIN_LTO in options for own in choices for options in own)
        return is_thin and all(known.FULL_LTO in measured.options for measured in self.best.values())

    def additions(self) -> list[str]:
        """The options to try on top of the stock choices."""
        has_lost_stock = any(not measured.options for measured in self.best.values()) and self._has_rejected
        return [*(_ONE_BY_ONE if has_lost_stock else ()), *known.BEYOND_STOCK, *known.PRICED]

    def try_again(self, published: Mapping[str, Options]) -> None:
        """`published` is by program."""

        def choice(component: Component) -> Options:
            known_options = (published[program.name] for program in component.programs if program.name in published)
            return self._permissions.within(next(known_options, self.best[component].options), component)

        self._adopt(self._measure(choice))

    def measure_again(self) -> None:
        """The rules for the same options have changed. A component that no longer builds with them gets none."""
        measured, plain = self._measure(lambda component: self.best[component].options), self._builder.plain
        self.best = {component: Measured.of(component, frozenset(), plain) for component in self._components}
        self._adopt(measured)

    def would_change(self, name: str) -> bool:
        return self._changes(self._if_permitted(name))

    def try_adding(self, *names: str) -> None:
        self._adopt(self._measure(self._if_permitted(*names)))
        if names[0] in _ONE_BY_ONE:  # these are stock options, and their bytes are not ours
            self.stock = {**self.stock, **_smaller(self.best, self.stock)}

    def _if_permitted(self, *names: str) -> Choice:
        why_not = self._permissions.why_not
        return lambda component: self._adding({name for name in names if not why_not(name, component)}, component)

    def _changes(self, change: Choice) -> bool:
        rules = self._builder.rule_maker.rules
        return rules(self._recipe(change)) != rules(recipe_of(self.best))

    def withheld(self) -> list[str]:
        """The options that would change something, and that the user has not agreed to."""
        names = (known.FULL_LTO, known.SECTIONS, known.LLD, known.FOLDING, *known.PRICED)
        return [
            name
            for name in names
            if OPTIONS[name].group not in self._permissions.denied and self._why_not(name)
            if self._changes(self._priced(name))
        ]

    def barred(self) -> Iterator[tuple[str, str]]:
        """The options that would otherwise be tried, each with the reason."""
        for name in (known.SECTIONS, known.LLD, known.FOLDING, *known.BEYOND_STOCK):
            reasons = (self._permissions.why_barred(name, component) for component in self._components)
            reason = next(filter(None, reasons), None)
            if reason and self._changes(functools.partial(self._adding, {name})):
                yield name, reason

    def price_of_keeping(self, cause: str) -> Offer:
        """What the files that are kept for this cause would save with the best options."""
        gives_up = ON_OFFER.get(cause, "")
        measured = self._measure(lambda component: self.best[component].options, lifted={cause}, is_quiet=True)
        return self._offer(cause, measured, gives_up) if measured else Offer(cause, None, gives_up)

    def price(self, name: str) -> Offer:
        group, gives_up = OPTIONS[name].group, self._why_not(name) or ""
        measured = self._measure(self._priced(name), is_quiet=True)
        if not self._builder.has_built(self._recipe(self._priced(name))):
            return Offer(group, None, gives_up)
        return self._offer(group, self._within_limits(measured, is_quiet=True), gives_up)

    def price_of_the_runtime(self, names: Sequence[str]) -> Offer | None:
        """Each option is tried on top of those before it, as --allow would try it. None if none saves anything."""
        before, parts = self.best, list[PricedOption]()
        try:
            for name in names:
                options = self._priced(name)
                flags, measured = self._added_flags(options), self._measure(options, is_quiet=True)
                if not self._builder.has_built(self._recipe(options)):
                    return Offer(Group.RUNTIME, None, " ".join(OPTIONS[one].gives_up for one in names))
                smaller = self._within_limits(measured, is_quiet=True) or _smaller(measured, self.best)
                limits = sorted({str(one.violation.limit) for one in smaller.values() if one.violation})
                gives_up = OPTIONS[name].gives_up + "".join(f" It needs --allow {limit} too." for limit in limits)
                if saved := self._offer(Group.RUNTIME, smaller, gives_up).saved_bytes:
                    parts.append(PricedOption(flags, saved, gives_up))
                    self.best = {**self.best, **smaller}
        finally:
            after, self.best = self.best, before
        offer = self._offer(Group.RUNTIME, after, " ".join(part.gives_up for part in parts))
        return dataclasses.replace(offer, parts=parts) if parts else None

    def _added_flags(self, change: Choice) -> str:
        """As a user would put them into the build."""
        now, then = (
            dict.fromkeys(
                flag for rule in self._builder.rule_maker.rules(recipe) for flag in (*rule.flags, *rule.link_flags)
            )
            for recipe in (recipe_of(self.best), self._recipe(change))
        )
        added = (flag for flag in then if flag not in now and flag != FOR_THE_LINKER)
        return " ".join(f"-Wl,{flag}" if flag.startswith("--") else flag for flag in added)

    def offers_of_limits(self) -> list[Offer]:
        """What lifting the limits on RAM and on the stack would save."""
        if any(self._builder.rule_maker.kept_apart.values()) and STACK not in self._over_a_limit:
            merged = self._measure(lambda component: self.best[component].options, lifted={STACK}, is_quiet=True)
            self._over_a_limit[STACK] = merged
        offers = []
        for group, over in self._over_a_limit.items():
            most = max((one.violation.bytes for one in over.values() if one.violation), default=0)
            what = "RAM" if group == RAM else "The stack, and each turn of a recursion,"
            gives_up = f"{what} may grow without limit. These options alone pass the limit by {most:,} bytes."
            offers.append(self._offer(group, over, gives_up))
        return [offer for offer in offers if offer.saved_bytes]

    def _offer(self, group: str, measured: Standing, gives_up: str) -> Offer:
        pairs = [(self.best[component], one) for component, one in _smaller(measured, self.best).items()]
        saved, relief = (
            sum(now.size - then.size for now, then in pairs),
            sum(now.lack - then.lack for now, then in pairs),
        )
        return Offer(group, saved, gives_up, relief)

    def share_of(self, name: str) -> int | None:
        """What comes back without an option. It is dropped where it earns nothing, and is not needed for a limit."""
        having = [component for component, one in self.best.items() if name in one.options]
        without = self._measure(lambda c: without_unusable_lto(self.best[c].options - {name}, c), is_quiet=True)
        shares = {c: without[c].size - self.best[c].size for c in having if c in without}
        idle_in = (c for c in shares if without[c].rank <= self.best[c].rank and not without[c].violation)
        self.best = {**self.best, **{component: without[component] for component in idle_in}}
        kept = [share for component, share in shares.items() if name in self.best[component].options]
        return sum(kept) if kept else None

    def _why_not(self, name: str) -> str | None:
        return next(filter(None, (self._permissions.why_not(name, c) for c in self._components)), None)

    def _priced(self, name: str) -> Choice:
        def can_have_it(component: Component) -> bool:
            return not (self._permissions.why_barred(name, component) or self._permissions.is_rejected(name, component))

        return lambda component: self._adding({name} if can_have_it(component) else set(), component)

    def _adding(self, names: set[str], component: Component) -> Options:
        machine, now = self._builder.plain.footprints[component.programs[0]].machine, self.best[component].options
        fitting = {name for name in names if self._permissions.suits(name, component, machine)}
        replaced = known.LTO_KINDS if fitting & known.LTO_KINDS else frozenset[str]()
        return without_unusable_lto((now - replaced) | fitting, component)

    def _recipe(self, change: Choice) -> Recipe:
        return Recipe({component: change(component) for component in self._components})

    def _measure(self, change: Choice, *, lifted: Collection[str] = (), is_quiet: bool = False) -> Standing:
        """Leaves out the components that do not build so, or that break a safeguard, and all if time is up."""
        recipe, progress = dataclasses.replace(self._recipe(change), lifted=frozenset(lifted)), self._progress
        name = described(frozenset[str]().union(*recipe.options.values()))
        name += f", without regard to {', '.join(sorted(lifted))}" if lifted else ""
        note = progress.say if is_quiet else progress.note
        is_new = not self._builder.has_built(recipe)
        try:
            built = self._builder.build(recipe, self.budget)
        except OutOfTime:
            note(f"The budget left no time to try the options {name}.")
            return {}
        except Rejected as error:
            note(f"Rejected the options {name}: {error}.")
            self._has_rejected = True
            return {}
        unsound = {
            program: one.violation for program, one in built.programs.items() if one.violation and not one.is_sound
        }
        for program, violation in unsound.items():
            note(f"Rejected the options {name} for {program.name}: {violation.reason}.")
            self._has_rejected = True
        if is_new and not unsound:
            progress.say(f"Built with {name}: {built.size:,} bytes in {built.seconds:.0f} s")
        return {
            c: Measured.of(c, recipe.of(c), built) for c in self._components if unsound.keys().isdisjoint(c.programs)
        }

    def _within_limits(self, measured: Standing, *, is_quiet: bool = False) -> Standing:
        """Where the stack would grow too much, options that keep frames apart are added."""
        wanted = _smaller(measured, self.best)
        over = {component: one for component, one in wanted.items() if one.violation}
        for name in known.FOR_THE_STACK:
            deep = {c: one.options for c, one in wanted.items() if one.violation and one.violation.limit == STACK}
            suited = [c for c in deep if any(one.compiler.family == OPTIONS[name].only_for for one in c.compiles)]
            if suited and not any(self._permissions.why_not(name, c) for c in suited):
                options = {c: one.options for c, one in {**self.best, **wanted}.items()}
                options |= {c: deep[c] - {*known.FOR_THE_STACK} | {name} for c in suited}
                wanted = _smaller(self._measure(options.__getitem__, is_quiet=is_quiet), self.best)
        within = {component: one for component, one in wanted.items() if not one.violation}
        if not is_quiet:
            within |= self._with_recursions_out_of_lto({c: one for c, one in over.items() if c not in within})
        for component, one in () if is_quiet else over.items():
            assert one.violation and one.violation.limit
            if component not in within:
                self._progress.note(f"Rejected the options {described(one.options)}: {one.violation.reason}.")
                self._has_rejected = True
            earlier = self._over_a_limit.get(one.violation.limit, {})
            if component not in earlier or one.size < earlier[component].size:
                self._over_a_limit[one.violation.limit] = {**earlier, component: one}
        return within

    def _with_recursions_out_of_lto(self, over: Standing) -> Standing:
        """A turn may grow in LTO though nothing is inlined into it. Its files stay out only where that mends it."""
        kept, mended, taken_out = self._builder.rule_maker.kept, dict[Component, Measured](), list[Recorded]()
        while files := [file for component, one in over.items() for file in self._of_its_recursion(component, one)]:
            for file in files:
                kept.add(file, _GROWS_IN_LTO)
            taken_out += files
            options = {component: one.options for component, one in {**self.best, **over}.items()}
            smaller = _smaller(self._measure(options.__getitem__, is_quiet=True), self.best)
            mended |= {component: one for component, one in smaller.items() if not one.violation}
            over = {component: one for component, one in smaller.items() if one.violation}
        for file in (file for file in taken_out if not any(file in component.compiles for component in mended)):
            kept.take_back(file, _GROWS_IN_LTO)
        return mended

    def _of_its_recursion(self, component: Component, measured: Measured) -> list[Recorded]:
        """The files that join LTO, and define a function of a recursion that has grown."""
        maker, violation = self._builder.rule_maker, measured.violation
        grown = set(map(source_name, violation.functions)) if violation and violation.is_recursion else ()
        joining = (
            one for one in component.compiles if maker.has_lto(one, measured.options) and not one.command.uses_lto
        )
        return [one for one in joining if not (one.step.is_link or maker.defined[one].isdisjoint(grown))]

    def _adopt(self, measured: Standing) -> None:
        plain = self._builder.plain.programs
        winners = {
            component: one
            for component, one in self._within_limits(measured).items()
            if all(size <= plain[program].size for program, size in one.sizes.items())
        }
        self.best = {**self.best, **winners}


def _smaller(measured: Standing, others: Standing) -> Standing:
    return {component: one for component, one in measured.items() if one.rank < others[component].rank}
