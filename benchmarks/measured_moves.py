"""The dataset of measured moves: what other inlining decisions save in a training program."""

import dataclasses
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.subjects import Subject
from trimtab.collect.episode import OPCODES, Episode
from trimtab.collect.trial import LINK, Detail, Proposal, Trial
from trimtab.runtime.advice import Advice
from trimtab.runtime.questions.inlining import DEFAULT
from trimtab.searches.inlining.attribution import attribute_in_link
from trimtab.searches.inlining.inputs import Inputs
from trimtab.searches.inlining.lessons import from_effects
from trimtab.searches.inlining.memory import Memory
from trimtab.searches.inlining.moves import Move, list_moves
from trimtab.searches.inlining.slices import Slicer
from trimtab.searches.inlining.trials import pack, settle, winners
from trimtab.searches.search import Asking

_BYTES_TO_LINK, _FEWEST_TRIALS, _MOST_TRIALS = 400_000, 2, 3
"""In a round. A larger program measures more moves in each link, so it gets fewer links."""
_HOPELESS = -60
"""In bytes, by rule of thumb."""


class MeasuredMoves(NamedTuple):
    for_the_model: list[Episode]
    """One lesson a round."""
    for_the_policy: list[Episode]


def measured_moves(subject: Subject, advice: Advice, rounds: int) -> Asking[MeasuredMoves]:
    """Each round starts from the winners of the last, as a search would."""
    memory, measured = Memory(), MeasuredMoves([], [])
    for number in range(rounds):
        (traced,) = yield Proposal([advice], Detail.WHOLE)
        every_move = list_moves(traced.parts, [LINK], None)
        widest, chance = set(_widest(every_move)), random.Random(traced.size)
        moves = memory.worth_trying(every_move)
        for move in moves:  # to choose by a model would hide what it gets wrong
            move.expected = chance.random() * (1 + 5 * (move in widest) + (move.decisive and move.estimate > _HOPELESS))
        gains = yield from _measure(traced, moves)
        if not gains:
            break
        inputs = Inputs(traced, subject.target.machine, memory.history)
        measured.for_the_model.append(lesson := inputs.lesson(subject.name, gains))
        lesson.extras[OPCODES] = np.array(list(map(inputs.opcodes, gains)), object)
        if not number:
            measured.for_the_policy.extend(_policy_lessons(traced, {m: gains[m] for m in gains if m in widest}))
        memory.learn(gains)
        memory.mark(dict.fromkeys(won := winners(gains), 0))
        advice = dataclasses.replace(traced.advice, sites=settle(won, traced.parts.compiles).get(LINK, advice.sites))
    return measured


def _widest(moves: Sequence[Move]) -> Iterator[Move]:
    """For each callee and action. A policy treats calls alike, and cannot make the other moves."""
    alike = defaultdict(list)
    for move in moves:
        alike[move.callee, move.action].append(move)
    return (max(same, key=lambda move: (move.kind == "callee", len(move.decisions))) for same in alike.values())


def _policy_lessons(traced: Trial, gains: Mapping[Move, float]) -> list[Episode]:
    asked = traced.parts[LINK].episode
    as_the_linker_would = dataclasses.replace(asked, actions=asked.column(DEFAULT).astype(np.int8), extras={})
    return [*from_effects(gains, traced.parts, [LINK]), as_the_linker_would]


def _measure(traced: Trial, moves: Sequence[Move]) -> Asking[dict[Move, float]]:
    """In one slice, and what that leaves in whole links."""
    slicer = Slicer(traced)
    slices = slicer.slices(moves, 1)
    trials = yield Proposal([traced.advice] * len(slices), Detail.SLICE, slices=slices, base=traced)
    gains = slicer.gains(moves, trials[0].saved_by_call) if trials else {}

    code = sum(atom.code for atom in traced.parts.image.live.values())
    for move in moves:
        move.expected *= 2 + len(move.atoms)  # which `pack` divides by
    count = min(max(_BYTES_TO_LINK // code, _FEWEST_TRIALS), _MOST_TRIALS)
    sets = pack([move for move in moves if move not in gains], count, {LINK: 1.0})
    advice = [dataclasses.replace(traced.advice, sites=settle(one.moves, traced.parts.compiles)[LINK]) for one in sets]
    for one, trial in zip(sets, (yield Proposal(advice, Detail.ATOMS)), strict=True):
        gains |= attribute_in_link(one.moves, traced.parts.image, trial.parts.image) if trial.program else {}
    return gains
