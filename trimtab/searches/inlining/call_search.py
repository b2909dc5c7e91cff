"""The search over inlining: measure many moves against the best so far, and then make the winners.

A trial measures as many moves as fit side by side, and their number grows with the program. The number of trials that
a search needs therefore stays about the same for a larger program, and its time grows as a build's does. In a full LTO
link, slices first sift out the moves that are worth a place in a trial.
"""

import dataclasses
import math
import random
from collections.abc import Mapping, Sequence

from trimtab.collect.trial import LINK, Detail, Proposal, State, Trial, cheapest
from trimtab.learning import savings
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Cautious, Greedy
from trimtab.runtime.inference import LINK_POLICY, LINK_POLICY_MACHINE
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import NAME
from trimtab.searches.inlining import lessons
from trimtab.searches.inlining.attribution import attribute, attribute_in_link
from trimtab.searches.inlining.inputs import Inputs
from trimtab.searches.inlining.memory import Memory
from trimtab.searches.inlining.moves import Move, list_moves
from trimtab.searches.inlining.slices import Slicer
from trimtab.searches.inlining.trials import MoveSet, pack, settle, winners
from trimtab.searches.policies import Policies
from trimtab.searches.sampling import as_many_as_fit
from trimtab.searches.search import SEARCH, TRIALS_A_ROUND, Asking, Context, Parts, Play, Search, Steps

_NOISE, _WORTH_OF_NOISE = 12, 1.0
"""In bytes. A move that loses less than the first in a slice may still gain in the link."""
_FEWEST_TRIALS, _FEWEST_AFTER_SLICES, _FEWEST_PARTS = 4, 2, 50
_MOST_COMPILES = 10_000
"""In one round, since its results are in memory together."""
_CLOSING_TRIALS = 1.5
"""What making the winners costs: that trial is traced."""
_WORTH_MENDING = 1.0
"""If, made together, some winners lose this many times what all gain, they are taken out in one more trial."""


def affordable_parts(
    names: list[str], parts: Parts, room: float, chance: random.Random, *, is_first: bool
) -> list[str]:
    """All of them if there is room for a trial. Otherwise some at random: many, or any for a first round."""
    if room > (1 + _CLOSING_TRIALS) * parts.effort(names):
        return names
    one_trial = room / (_CLOSING_TRIALS + _FEWEST_TRIALS)
    quick = [name for name in names if parts.effort([name]) <= one_trial]
    drawn = as_many_as_fit(chance.sample(quick, len(quick)), parts, one_trial)
    return drawn if len(drawn) >= _FEWEST_PARTS or is_first else []


class CallSearch(Search):
    """The best policy, or the compiler, answers the questions that a move brings up."""

    NAME = NAME
    PATIENCE = 6

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._memory, self._rounds, self._barren_rounds = Memory(context.memory(NAME)), 0, 0
        self._policies = context.policies.get(NAME, Policies())
        self._model, self._can_slice = context.model, True
        self._attribute = attribute_in_link if self.space.is_inlined_as_one else attribute

    @property
    def has_ideas(self) -> bool:
        return bool(self.space.inlined_parts) and self._barren_rounds < self.PATIENCE

    def memory(self) -> bytes:
        return self._memory.to_bytes() if self._rounds else b""

    def begin(self, best: Trial) -> Steps:
        """A link's first search may start from the shipped policy's decisions. That policy can spare no call."""
        space = self.space
        must_spare_some = space.guarded_functions or space.barred_calls
        if not self._model or space.machine != LINK_POLICY_MACHINE or best.advice.sites or must_spare_some:
            return best
        by_the_policy = dataclasses.replace(best.advice, inlining=Cautious(Policy.load(LINK_POLICY)))
        return cheapest(best, *(yield Proposal([by_the_policy], Detail.WHOLE)))

    def _affordable(self, room: float) -> list[str]:
        parts, chance = self.context.parts, random.Random(self.context.seed + self._rounds)
        return affordable_parts(parts.working(self.space.inlined_parts), parts, room, chance, is_first=not self._rounds)

    def plays(self, room: float) -> list[Play]:
        return [Play(NAME, SEARCH, self.round, self.PATIENCE)] if self._affordable(room) else []

    def _is_traced(self, trial: Trial) -> bool:
        return bool(trial.program) and any(len(trial.parts[name].episode) for name in self.space.inlined_parts)

    def round(self, best: Trial, room: float) -> Steps:
        names, parts = self._affordable(room), self.context.parts
        if not self._is_traced(best):
            (traced,) = yield Proposal([best.advice], Detail.WHOLE)
            if not self._is_traced(traced):
                self._barren_rounds = self.PATIENCE
                return best
            best, room = traced, room - _CLOSING_TRIALS
        simple = self._simple_moves(best, names)
        inputs = self._ask_the_model(best, simple)
        moves = self._memory.open_moves(simple, self.context.seed + self._rounds)
        losers, fewest_trials = dict[Move, float](), _FEWEST_TRIALS
        if best.ir and self._can_slice and not best.violation and room > 2 + _CLOSING_TRIALS:
            losers = yield from self._sift(best, moves)
            moves, room, fewest_trials = [move for move in moves if move not in losers], room - 1, _FEWEST_AFTER_SLICES
        # Winners thin out, so later rounds measure more moves for each trial that makes them.
        wanted = min(fewest_trials + self._rounds, TRIALS_A_ROUND, _MOST_COMPILES / max(len(names), 1))
        in_a_row = min(math.ceil(wanted / self.width), room / (parts.effort(names) or 1.0) - _CLOSING_TRIALS)
        sets = pack(moves, self.width * max(math.floor(in_a_row), 1), {name: parts.effort([name]) for name in names})

        gains = yield from self._measure(best, sets)
        self._learn(best, losers | gains, inputs)
        won = winners(gains)
        self.facts.scalars[SEARCH] = {"open": len(moves), "measured": len(gains), "made": len(won)}

        improved = yield from self._keep_what_holds(best, won)
        has_more = sets or len(names) < len(parts.working(self.space.inlined_parts))
        self._rounds += 1
        self._barren_rounds = 0 if improved is not best else self._barren_rounds + (1 if has_more else self.PATIENCE)
        return improved

    def _sift(self, best: Trial, moves: Sequence[Move]) -> Asking[dict[Move, float]]:
        """Gives those that clearly lose in a slice. The others that it measures now expect what it found."""
        slicer = Slicer(best)
        slices = slicer.slices(moves, self.width)
        trials = yield Proposal([best.advice] * len(slices), Detail.SLICE, slices=slices, base=best)
        if failed := next((trial for trial in trials if trial.state is State.FAILED), None):
            self._can_slice = False
            self.facts.notes.append(
                f"Inlining is searched with whole links alone, as a slice failed: {failed.failure}."
            )
        gains = slicer.gains(moves, {call: saved for trial in trials for call, saved in trial.saved_by_call.items()})
        for move, gain in gains.items():
            move.expected = max(gain, 0) + _WORTH_OF_NOISE
        return {move: gain for move, gain in gains.items() if gain <= -_NOISE}

    def _simple_moves(self, best: Trial, names: Sequence[str]) -> list[Move]:
        """In modules, each has the latest policy's opinion."""
        latest = None if self.space.is_inlined_as_one else self._policies.latest
        ranking = latest if latest and not latest.is_untrained else None
        return list(filter(self._is_allowed, list_moves(best.parts, names, ranking)))

    def _ask_the_model(self, best: Trial, moves: Sequence[Move]) -> Inputs | None:
        """Fills in what it promises of each move, and gives what it was told."""
        if not (moves and self._model):
            return None
        network = self._model.network
        inputs = Inputs(best, self.space.machine, self._memory.history, network.encoder)
        promises = savings.worth(network, inputs.features, inputs.rows(moves))
        for move, promise in zip(moves, promises.tolist(), strict=True):
            move.promise = promise
        return inputs

    def _learn(self, best: Trial, gains: Mapping[Move, float], inputs: Inputs | None) -> None:
        """A link teaches the model, and modules teach their policy."""
        simple = {move: gain for move, gain in gains.items() if not move.parts}
        if simple and self._model and inputs:
            self._model.lessons.append(inputs.lesson(best.parts[LINK].episode.module, simple))
        if not self.space.is_inlined_as_one:
            trained_on = {*self.space.inlined_parts}.difference(self.space.held_out)
            self._policies.lessons += lessons.from_effects(simple, best.parts, trained_on)
        self._memory.learn(gains)

    def _is_allowed(self, move: Move) -> bool:
        """One move that breaks a safeguard would spoil its part's whole trial."""
        guarded, barred = self.space.guarded_functions, self.space.barred_calls
        touches_a_guarded = move.callee in guarded or not guarded.isdisjoint(move.functions)
        return not touches_a_guarded and barred.isdisjoint(decision.site for decision in move.decisions)

    def _with_moves(self, best: Trial, moves: Sequence[Move]) -> Advice:
        advisor = Greedy(self._policies.best) if self._policies.best else None
        settled = settle(moves, best.parts.compiles)
        by_part = {name: Advice(best.parts[name].flags, advisor, sites) for name, sites in settled.items()}
        return dataclasses.replace(best.advice, by_part=by_part)

    def _measure(self, best: Trial, sets: Sequence[MoveSet]) -> Asking[dict[Move, float]]:
        detail = Detail.SIZE if best.violation else Detail.ATOMS  # over a limit, the moves that mend it are the winners
        trials = yield Proposal([self._with_moves(best, one.moves) for one in sets], detail)
        gains: dict[Move, float] = {}
        for one, trial in zip(sets, trials, strict=True):
            breached = {name for name, compiled in trial.made.items() if compiled.breach}
            measured = self._attribute(one.moves, best.parts.image, trial.parts.image) if trial.program else {}
            for move, gain in measured.items():
                if move.modules.isdisjoint(trial.missing):
                    gains[move] = gain if move.modules.isdisjoint(breached) else 0
        return gains

    def _keep_what_holds(self, best: Trial, won: Sequence[Move]) -> Steps:
        """A winner that is not made, or that the budget cuts, stays untried and comes up again."""
        made, together = yield from self._make_best(best, won)
        if not (made and together.program):
            return best
        held = self._attribute(made, best.parts.image, together.parts.image)
        lost = -sum(gain for gain in held.values() if gain < 0)
        self._memory.mark({move: 0 for move in made if move.modules.isdisjoint(together.missing)})
        gained = max(best.cost - together.cost, 0)
        # In a link, winners that share a function each bear its whole growth, so what they lose says little.
        if lost > _WORTH_MENDING * gained and not (gained and self.space.is_inlined_as_one):
            _, mended = yield from self._make_best(best, [move for move in made if held[move] > 0])
            together = cheapest(together, mended)
        return cheapest(best, together)

    def _make_best(self, best: Trial, moves: Sequence[Move]) -> Asking[tuple[Sequence[Move], Trial]]:
        """All the moves and, if there is room beside that, only those that cannot disturb a better one."""
        apart = MoveSet()
        choices = {len(own): own for own in (moves, [move for move in moves if apart.admit(move)]) if own}
        tried = list(choices.values())[: self.width]
        trials = yield Proposal([self._with_moves(best, own) for own in tried], Detail.WHOLE)
        return min(zip(tried, trials, strict=True), key=lambda pair: pair[1].cost, default=((), best))
