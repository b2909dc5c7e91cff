"""The moves that lead away from the best trajectories: sets of decisions that flip together.

A move is about the program, not one module. It flips a call in every module where that call reaches code
that the link keeps, since a template goes away only when all its users have inlined it.
"""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from trimtab.collect.compiled import Compiled
from trimtab.collect.program import Program
from trimtab.objects.cost import Image
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions.inlining import DEFAULT

_LAST_CALL_BONUS = 15000  # what LLVM takes off the cost of the only call to a static function
_BYTES_A_COST = 0.7
_UNWIND_BYTES = 35


Kind = Literal["callee", "caller", "site", "chain", "siblings"]
"""All calls to one function, those from one caller, or a single one; or a compound of such moves."""


class Reach(NamedTuple):
    """Where a function's body ends up, in one module."""

    functions: frozenset[str]
    """Itself and all that it is inlined into, directly or not."""
    atoms: frozenset[str]
    """Those of them that the link keeps."""
    kept: bool
    """Whether it is one of those."""


class Decision(NamedTuple):
    module: str
    step: int
    site: int
    target: int | None
    """Stands for the callee, where that tells it from others."""
    caller: str
    default: int
    cost: int
    """LLVM's estimate of inlining here."""
    opinion: float
    """How much higher the policy scores the other action."""
    reach: Reach


@dataclasses.dataclass(eq=False)
class Move:
    kind: Kind
    action: int
    callee: str
    decisions: Sequence[Decision]
    functions: frozenset[str]
    """The functions whose bodies it changes."""
    atoms: frozenset[str]
    """The atoms whose change in size is its doing."""
    decisive: bool
    """It makes the callee's own copy go away, or brings one back."""
    estimate: float
    """Bytes saved, by rule of thumb."""
    identity: int
    """The same for the move that undoes it."""
    context: int
    """Changes when the code around it does, which may make it worth another try."""
    parts: tuple["Move", ...] = ()
    """The simple moves that a compound one is made of."""
    retry: bool = False
    promise: float | None = None
    """What the model takes it to be worth, in bytes."""
    expected: float = 0.0

    @functools.cached_property
    def copies(self) -> int:
        """Of the callee's body, that it puts into the program or takes out."""
        return sum(1 if decision.reach.kept else len(decision.reach.atoms) for decision in self.decisions)

    @property
    def modules(self) -> set[str]:
        return {decision.module for decision in self.decisions}


def reaches(compiled: Compiled, image: Image) -> dict[str, Reach]:
    """The reach of each caller in a traced episode whose code survives the link."""
    extras, graph = compiled.episode.extras, compiled.graph
    if "caller" not in extras:
        return {}
    inlined = compiled.episode.actions == 1
    hosts = defaultdict(set)
    for caller, callee in zip(extras["caller"][inlined], extras["callee"][inlined], strict=True):
        hosts[callee].add(caller)
    callers = set(extras["caller"])
    bodies = {name: atom for name in callers if (atom := graph.function(name)) and atom.code}  # an import has none
    kept = {name: atom.name for name, atom in bodies.items() if image.live.get(atom.name) is atom}
    found = {}
    for caller in callers:
        functions, pending = {caller}, [caller]
        while pending:
            new = hosts[pending.pop()] - functions
            functions |= new
            pending += new
        if atoms := frozenset(kept[name] for name in functions if name in kept):
            found[caller] = Reach(frozenset(functions), atoms, caller in kept)
    return found


def _decisions(
    name: str, compiled: Compiled, image: Image, policy: Policy | None
) -> Iterator[tuple[str, int, Decision]]:
    """Callee, flipped action and decision, for each step that could matter."""
    episode, reach = compiled.episode, reaches(compiled, image)
    if not reach:
        return
    scores = policy.scores(episode.features, episode.observations) if policy else np.zeros((len(episode), 2))
    last_call = episode.column("last_call_to_static_bonus") != 0
    columns = (
        *(episode.extras[key] for key in ("site", "target", "caller", "callee")),
        episode.actions,
        episode.column(DEFAULT),
        episode.column("cost_estimate") + _LAST_CALL_BONUS * last_call,
        (scores[:, 1] - scores[:, 0]) * (1 - 2 * episode.actions),
        last_call,
    )
    for step, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        site, target, caller, callee, action, default, cost, opinion, last = row
        target = target if last or not default else None
        # A trivial call that is refused inside a wrapper only comes up again in the wrapper's callers.
        if caller in reach and (reach[caller].kept or last or not (action and default)):
            yield (
                callee,
                1 - action,
                Decision(name, step, site, target, caller, default, cost, opinion, reach[caller]),
            )


def list_moves(program: Program, modules: Collection[str], policy: Policy | None) -> list[Move]:
    calls: dict[tuple[str, int], dict[str, list[Decision]]] = defaultdict(lambda: defaultdict(list))
    for name in modules:
        for callee, action, decision in _decisions(name, program[name], program.image, policy):
            calls[callee, action][decision.caller].append(decision)
    moves = []
    for (callee, action), by_caller in calls.items():
        widest, *narrower = _moves_of(program, action, callee, list(by_caller.values()))
        # Inlining one of a private function's two calls makes the other the last, which the compiler then inlines.
        is_a_pair = action and widest.decisive and len(widest.decisions) == 2 and callee not in program.image.table
        moves += [widest] if is_a_pair else [widest, *narrower]
    return moves


def _moves_of(program: Program, action: int, callee: str, by_caller: Sequence[list[Decision]]) -> Iterator[Move]:
    # A call that is left alone is asked about again wherever its caller is inlined, so the decisions
    # in the callers that the link keeps are enough to inline it everywhere.
    whole = [group for group in by_caller if not action or any(d.reach.kept for d in group)]
    if len(whole) > 1:
        yield _move(program, "callee", action, callee, [d for group in whole for d in group])
    for group in by_caller:
        yield _move(program, "caller", action, callee, group)
        by_site = defaultdict(list)
        for decision in group:
            by_site[decision.site].append(decision)
        if len(by_site) > 1:
            yield from (_move(program, "site", action, callee, same) for same in by_site.values())


def _move(program: Program, kind: Kind, action: int, callee: str, decisions: list[Decision]) -> Move:
    image, first = program.image, decisions[0]
    functions, atoms = first.reach.functions, first.reach.atoms
    if len(decisions) > 1:
        functions = functions.union(*(decision.reach.functions for decision in decisions))
        atoms = atoms.union(*(decision.reach.atoms for decision in decisions))
    own = image.table.get(callee) or program[first.module].graph.function(callee)
    own = image.live.get(own.name) if own else None
    growth = _BYTES_A_COST * sum(d.cost * (1 if d.reach.kept else len(d.reach.atoms)) for d in decisions)
    context = hash((sum(image.live[name].size for name in atoms), first.cost))
    if action:
        users = image.referrers.get(own.name, ()) if own else ()
        decisive = bool(own and own.optional) and kind != "site" and all(u.shared or u.name in atoms for u in users)
        estimate = (own.size if own and decisive else 0) - growth
        atoms = atoms | {own.name} if own and decisive else atoms
    else:
        decisive = own is None
        estimate = growth - (_UNWIND_BYTES + _BYTES_A_COST * (first.cost + 30) if decisive else 0)
    identity = sum({decision.site for decision in decisions}) % (1 << 63)
    return Move(kind, action, callee, decisions, functions, atoms, decisive, estimate, identity, context)
