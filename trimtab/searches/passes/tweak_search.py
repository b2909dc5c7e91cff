"""Choose a unit's tweaks by function. They join the best only in the end, since they suit a function's final body."""

from collections.abc import Sequence

from trimtab.collect.trial import Detail, Proposal, State, Trial, cheapest
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import OUTLINED, CodeGeneration
from trimtab.searches.passes.search import FRAME_GROWTH, Earnings, FunctionSearch, carried_over
from trimtab.searches.search import TRIALS_A_ROUND, Asking, Context, Play, Reserve, Search, Steps
from trimtab.searches.space import TweakKind, generation_of, users_of, with_tweaks

_TRIALS_TO_FINISH = 5.3
"""To measure the tweaks once more on what the other searches have left, and to build with them."""
_PRIORITIES_MAY_COST = 0.002
"""Of the code, before any is chosen. The first round earns more than that."""
_TRIALS_TO_BEGIN = 3
"""Fewer would not earn the time that finishing then takes from the other searches."""
_LAST_WORD, _LAST_WORD_AFTER_FLAGS = 18, 60
"""In whole trials, of which one of these costs about half. A compiler's flags change more than a link's settings."""


def _are_priorities_affordable(with_them: Trial, in_llvms_order: Trial) -> bool:
    """Both have no tweaks, so the first has the order that a function with no rule gets. That may even fail."""
    ours, llvms = (sum(cost.size for cost in trial.functions.values()) for trial in (with_them, in_llvms_order))
    return with_them.is_measured and ours <= (1 + _PRIORITIES_MAY_COST) * llvms


class TweakSearch(Search):
    NAME = "passes"
    GAINS_BY_ITS_FINISH = True

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tweaks, self._earnings, self._openings = self.space.tweaks, Earnings(), 0
        self._base: Trial | None = None
        """The best, as it was when the search was last opened on it."""
        self._search: FunctionSearch | None = None
        self._chosen = CodeGeneration()
        for earlier in context.earlier:
            users = {tweak: sorted(users_of(tweak, earlier.generation)) for tweak in self._tweaks}
            self._chosen = self._chosen or generation_of({tweak: own for tweak, own in users.items() if own})

    @property
    def has_ideas(self) -> bool:
        return bool(self._tweaks)

    @property
    def saved_on_top(self) -> int:
        """By the functions' own costs, when they were last measured."""
        return self._search.saved_bytes if self._search else 0

    def on_top_of(self, advice: Advice) -> Advice:
        return with_tweaks(advice, self._chosen)

    def _propose(self, best: Trial, tweaks: Sequence[CodeGeneration], detail: Detail = Detail.FUNCTIONS) -> Proposal:
        return Proposal([with_tweaks(best.advice, one) for one in tweaks], detail)

    def plays(self, room: float) -> list[Play]:
        return super().plays(room) if self._chosen or room > _TRIALS_TO_BEGIN else []

    def round(self, best: Trial, room: float) -> Steps:
        search, width = (yield from self._open_on(best)), self.width
        for _ in range(0, TRIALS_A_ROUND, width) if search else ():
            assert search
            choices = search.propose(width)
            trials = yield self._propose(best, list(map(search.generation, choices)))
            search.take([(own, one.functions) for own, one in zip(choices, trials, strict=True) if one.functions])
            self._chosen = search.best()
        return best

    def _open_on(self, best: Trial) -> Asking[FunctionSearch | None]:
        """Measure the chosen tweaks again, and keep them in the functions where they still gain. None if that fails."""
        if self._base is best:
            return self._search
        (whole,) = [best] if best.groups else (yield Proposal([best.advice], Detail.WHOLE))
        untouched = generation_of(dict.fromkeys(self._tweaks, ()))
        carried = [carried_over(self._chosen, self._tweaks, whole.groups)] if self._chosen else []
        in_llvms_order = [untouched.without_priorities()] if untouched.priorities and not self._openings else []
        own, *others = trials = yield self._propose(best, [untouched, *carried, *in_llvms_order])
        if any(trial.state is State.CUT for trial in (whole, *trials)):
            return None
        if in_llvms_order and not _are_priorities_affordable(own, others[-1]):
            self._tweaks = tuple(tweak for tweak in self._tweaks if tweak.kind is not TweakKind.PRIORITY)
            return (yield from self._open_on(best))
        unguarded = (group for group in whole.groups if self.space.guarded_functions.isdisjoint(group))
        if not (groups := [group for group in unguarded if group[0] in own.functions]):
            self._tweaks, self._search, self._chosen = (), None, CodeGeneration()
            return None
        self._openings += 1
        seed, frame_growth = self.context.seed + self._openings, 0 if self.space.limits_stack else FRAME_GROWTH
        search = FunctionSearch(self._tweaks, own.functions, groups, self._earnings, seed, frame_growth)
        if carried and others[0].functions:
            search.offer(search.choices_of(*carried), others[0].functions)
        if self._search:
            search.go_on_from(self._search)
        self._base, self._search, self._chosen = best, search, search.best()
        return search

    def reserve(self, best: Trial) -> Reserve:
        last_word = _LAST_WORD_AFTER_FLAGS if self.space.sources else _LAST_WORD
        return Reserve(_TRIALS_TO_FINISH, last_word / self.width, changes_flags=False) if self._tweaks else Reserve()

    def finishing_round(self, best: Trial) -> str | None:
        return "link" if self._chosen else None

    def finish(self, best: Trial) -> Steps:
        """With the winners, as far as they gain together and break no limit."""
        search = yield from self._open_on(best)
        choices = [self._chosen]
        graphs = (part.graph for part in best.program.compiles.values()) if best.program else ()
        if search and any(OUTLINED in name for graph in graphs for name in graph.symbols):
            # Functions that are nearly alike share outlined code, and may lose more by parting than their tweaks save.
            own, tweaked = yield self._propose(best, [CodeGeneration(), self._chosen], Detail.OUTLINED_FUNCTIONS)
            sizes = {name: cost.size for name, cost in own.functions.items()}
            gaining = {name for name, cost in tweaked.functions.items() if cost.size < sizes.get(name, 0)}
            choices = [search.best(only=gaining), *choices][: self.width] if gaining else choices
        if self._chosen.priorities and len(choices) < self.width:
            choices.append(self._chosen.without_priorities())
        found = cheapest(*(yield self._propose(best, choices, Detail.SIZE)))
        innocent = {name for group in found.groups for name in group}
        # Outlining can deepen the stack though no frame has grown. The chain at fault then does without tweaks.
        while search and found.violation and not innocent.isdisjoint(found.violation.functions):
            innocent -= {*found.violation.functions}
            (found,) = yield self._propose(best, [search.best(only=innocent)], Detail.SIZE)
        self._search = None
        return cheapest(best, found)
