"""What the model is told about a move in an LTO link.

The linker's features describe each call. The atoms say what it cannot know: the bytes of the callee and of its unwind
data, who else needs it, and whether it was folded with another function. The IR says what the callee is made of, and
how it is called. The search adds what it has measured.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trimtab.collect.episode import Episode
from trimtab.collect.trial import LINK, Trial
from trimtab.learning import savings
from trimtab.objects.atoms import Atom
from trimtab.objects.ir import FunctionIr
from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.inference.encoder import FEATURES, LENGTH, Encoder
from trimtab.runtime.questions.inlining import MODULE_WIDE
from trimtab.searches.inlining.history import CalleeRecord, History
from trimtab.searches.inlining.moves import Move

_MACHINES = ("EM_X86_64", "EM_ARM", "EM_RISCV")
_KINDS = ("site", "caller", "callee")
_OUTLINE = ("callee_basic_block_count", "call_penalty", "call_argument_setup", "unsimplified_common_instructions")
_OPCODES = ("call", "invoke", "landingpad", "alloca", "load", "store", "br", "phi", "switch", "unreachable")
_AROUND_A_CALL, _CALLS_READ = 8, 20
_NAMES = {
    "is_of_the_library": re.compile(r"_ZN?K?(S[tasoid]|9__gnu_cxx)").match,
    "is_constructor": re.compile(r"C[12][EI]").search,
    "is_destructor": re.compile(r"D[012]Ev").search,
}


ENCODED_FEATURES = tuple(f"{function}_{name}" for function in ("caller", "callee") for name in FEATURES)


def encoded(encoder: Encoder, opcodes: Iterable[str]) -> NDArray[np.float32]:
    """[move, encoded feature], from what `Inputs.opcodes` gives."""
    return np.array([np.concatenate([encoder.encode(names) for names in both.split(";")]) for both in opcodes])


class _Callee(NamedTuple):
    """All are 0 if the program has no copy of it."""

    callee_bytes: int = 0
    callee_code: int = 0
    callee_tables: int = 0
    """Of unwinding, exceptions and jumps."""
    callee_references: int = 0
    callee_referrers: int = 0
    callee_referrers_in_data: int = 0
    callee_folded_with: int = 0


class _Hosts(NamedTuple):
    """The functions of the program that get the callee's code, or lose it."""

    hosts: int
    hosts_code: float
    hosts_tables: float
    hosts_references: float
    hosts_folded_with: float
    hosts_folded_elsewhere: int
    """Those that would no longer be the same as a function that they are folded with."""


class _CallsInHosts(NamedTuple):
    """Of the callee, in the IR of its hosts. All are 0 if it has been inlined."""

    calls_in_hosts: int = 0
    share_that_unwind: float = 0.0
    share_of_all_their_calls: float = 0.0
    """A function that makes no call may need no frame."""
    share_before_a_return: float = 0.0
    share_in_landing_pads: float = 0.0


IR_FEATURES = (
    "callee_is_only_called",
    "callee_instructions",
    *(f"callee_{opcode}s" for opcode in _OPCODES),
    *_CallsInHosts._fields,
)


class _Shape(NamedTuple):
    inlines: int
    kind: int
    is_decisive: bool
    estimate_a_copy: float
    copies: int
    decisions: int
    decisions_in_kept_functions: float
    share_of_its_calls: float
    """Of those to the callee that now have the same answer."""
    calls_with_the_other_answer: int
    functions_changed: int
    freed_a_copy: float
    freed_over_code: float
    freed_over_cost: float
    code_over_cost: float
    lookalikes: int
    """Other callees with the same outline, with which it might be folded."""
    lookalikes_in_the_program: int


class Inputs:
    """For the moves that lead away from one traced link."""

    def __init__(self, traced: Trial, machine: str, history: History, encoder: Encoder | None = None) -> None:
        episode, image = traced.parts[LINK].episode, traced.parts.image
        self._image, self._ir, self._history, self._encoder = image, traced.ir, history, encoder
        self._answers = Counter(zip(episode.extras["callee"].tolist(), episode.actions.tolist(), strict=True))
        self._program = [*(machine == one for one in _MACHINES), any(OUTLINED in name for name in image.live)]
        self._callee, self._hosts = functools.cache(self._describe_callee), functools.cache(self._describe_hosts)
        self._calls_made = functools.cache(self._count_calls)

        steady = [name for name in episode.features if name not in MODULE_WIDE]
        self._questions = np.column_stack(list(map(episode.column, steady))).astype(np.float32)
        self.features = (
            *steady,
            *_Callee._fields,
            *_NAMES,
            *IR_FEATURES,
            *_Hosts._fields,
            *_Shape._fields,
            *CalleeRecord._fields,
            *(f"{name}_against" for name in CalleeRecord._fields),
            *(f"is_{name.lower()}" for name in _MACHINES),
            "is_outlined",
            *(ENCODED_FEATURES if encoder else ()),
        )

        outline = np.column_stack(list(map(episode.column, _OUTLINE)))
        self._looks = dict(zip(episode.extras["callee"].tolist(), (row.tobytes() for row in outline), strict=True))
        self._alike = Counter(self._looks.values())
        self._alike_and_kept = Counter(looks for name, looks in self._looks.items() if self._atom(name))

    def rows(self, moves: Sequence[Move]) -> NDArray[np.float32]:
        """[move, feature], for simple moves. A question's features are averaged over the move's decisions."""
        lengths = np.array([len(move.decisions) for move in moves])
        steps = [decision.step for move in moves for decision in move.decisions]
        questions = np.add.reduceat(self._questions[steps], np.cumsum(lengths) - lengths) / lengths[:, None]
        encodings = [encoded(self._encoder, map(self.opcodes, moves))] if self._encoder else []
        return np.column_stack([questions, list(map(self._describe, moves)), *encodings]).astype(np.float32)

    def lesson(self, program: str, gains: Mapping[Move, float]) -> Episode:
        """For the model. The moves are simple ones."""
        return savings.lesson(program, self.features, self.rows(list(gains)), list(gains.values()))

    def opcodes(self, move: Move) -> str:
        """For the encoder: the caller's around the call and, after a semicolon, the callee's."""
        caller, callee = (self._ir.get(name, FunctionIr()) for name in (move.decisions[0].caller, move.callee))
        start = max(caller.calls.get(move.callee, [0])[0] - _AROUND_A_CALL, 0)
        return " ".join(caller.opcodes[start : start + 2 * _AROUND_A_CALL]) + ";" + " ".join(callee.opcodes[:LENGTH])

    def _atom(self, function: str) -> Atom | None:
        return self._image.graphs[0].function(function)

    def _describe(self, move: Move) -> list[float]:
        callee, made_of = self._callee(move.callee)
        hosts = frozenset[str]().union(*(decision.reach.atoms for decision in move.decisions))
        shape, record = self._shape(move, callee), (*self._history.of(move), *self._history.against(move))
        return [*callee, *made_of, *self._describe_calls(move), *self._hosts(hosts), *shape, *record, *self._program]

    def _describe_calls(self, move: Move) -> _CallsInHosts:
        hosts = [self._ir[name] for name in move.functions if name in self._ir]
        around = [
            (host.opcodes[place - 1], host.opcodes[place], host.opcodes[place + 1 : place + 2])
            for host in hosts
            for place in host.calls.get(move.callee, ())[:_CALLS_READ]
        ]
        if not around:
            return _CallsInHosts()
        count = sum(len(host.calls.get(move.callee, ())) for host in hosts)
        return _CallsInHosts(
            calls_in_hosts=count,
            share_that_unwind=sum(opcode == "invoke" for _, opcode, _ in around) / len(around),
            share_of_all_their_calls=count / sum(map(self._calls_made, move.functions)),
            share_before_a_return=sum("ret" in after for _, _, after in around) / len(around),
            share_in_landing_pads=sum(before == "landingpad" for before, _, _ in around) / len(around),
        )

    def _count_calls(self, function: str) -> int:
        return sum(map(len, self._ir.get(function, FunctionIr()).calls.values()))

    def _describe_callee(self, name: str) -> tuple[_Callee, list[int]]:
        """Also what its name and its opcodes say."""
        function = self._ir.get(name, FunctionIr())
        opcodes = Counter(function.opcodes)
        naming = (int(bool(matches(name))) for matches in _NAMES.values())
        made_of = [*naming, function.is_only_called, opcodes.total(), *(opcodes[opcode] for opcode in _OPCODES)]
        if not (atom := self._atom(name)):
            return _Callee(), made_of
        referrers = self._image.referrers.get(atom.name, ())
        in_data = sum(not referrer.code for referrer in referrers)
        sizes = atom.size, atom.code, atom.size - atom.code
        return _Callee(*sizes, len(atom.references), len(referrers), in_data, self._twins(atom)), made_of

    def _twins(self, atom: Atom) -> int:
        return 0 if atom.fold is None else self._image.folded[atom.fold] - 1

    def _describe_hosts(self, names: frozenset[str]) -> _Hosts:
        atoms, count = [self._image.live[name] for name in names], len(names)
        among_them = Counter(atom.fold for atom in atoms if atom.fold is not None)
        return _Hosts(
            hosts=count,
            hosts_code=sum(atom.code for atom in atoms) / count,
            hosts_tables=sum(atom.size - atom.code for atom in atoms) / count,
            hosts_references=sum(len(atom.references) for atom in atoms) / count,
            hosts_folded_with=sum(map(self._twins, atoms)) / count,
            hosts_folded_elsewhere=sum(own < self._image.folded[address] for address, own in among_them.items()),
        )

    def _shape(self, move: Move, callee: _Callee) -> _Shape:
        decisions, looks = move.decisions, self._looks[move.callee]
        freed_a_copy = callee.callee_bytes * move.decisive / move.copies
        cost = max(sum(decision.cost for decision in decisions) / len(decisions) + 30, 5)
        return _Shape(
            inlines=move.action,
            kind=_KINDS.index(move.kind),
            is_decisive=move.decisive,
            estimate_a_copy=move.estimate / move.copies,
            copies=move.copies,
            decisions=len(decisions),
            decisions_in_kept_functions=sum(decision.reach.kept for decision in decisions) / len(decisions),
            share_of_its_calls=len(decisions) / self._answers[move.callee, 1 - move.action],
            calls_with_the_other_answer=self._answers[move.callee, move.action],
            functions_changed=len(move.functions),
            freed_a_copy=freed_a_copy,
            freed_over_code=freed_a_copy - callee.callee_code,
            freed_over_cost=freed_a_copy / cost,
            code_over_cost=callee.callee_code / cost,
            lookalikes=self._alike[looks] - 1,
            lookalikes_in_the_program=self._alike_and_kept[looks] - bool(callee.callee_bytes),
        )
