"""Lay out the stubs, so that those which end alike share their end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from trimtab.runtime.code_generation import OUTLINED
from trimtab.runtime.outlining.dialect import LITERAL, NEAR_JUMP_BYTES, RETURN_BYTES, Dialect
from trimtab.runtime.outlining.functions import MovableStep, Moved, StepCode

_POOL_AFTER_BYTES = 700
"""A short load reaches 1,020."""

Code = tuple[StepCode, ...]
"""A stub's steps, with its return as the last if it ends in no jump."""


class _Chain(NamedTuple):
    """Code that is written in one piece."""

    code: Code
    written: int
    """How many of its steps. For any others it jumps into an earlier chain."""


class Stubs:
    def __init__(self, runs: Sequence[Sequence[MovableStep]], dialect: Dialect, sizes: Mapping[StepCode, int]) -> None:
        self._dialect, self._return = dialect, (Moved(dialect.RETURN, 0, ""),)
        self._sizes = {**sizes, self._return: RETURN_BYTES}
        called = set(map(self._code_of, runs))
        self._chains = list(self._chains_for(called))
        jumped_to = {chain.code[chain.written :] for chain in self._chains}
        tails = (chain.code[count:] for chain in self._chains for count in range(chain.written))
        entries = dict.fromkeys(tail for tail in tails if tail in called or tail in jumped_to)
        self._names = {code: f"{OUTLINED}_{number}" for number, code in enumerate(entries)}

    def _code_of(self, run: Sequence[MovableStep]) -> Code:
        way_back = () if run[-1].is_call else (self._return,)
        return *(step.code for step in run), *way_back

    def name_for(self, run: Sequence[MovableStep]) -> str:
        return self._names[self._code_of(run)]

    def _bytes(self, code: Code) -> int:
        return sum(self._sizes[step] for step in code)

    def _chains_for(self, called: set[Code]) -> Iterator[_Chain]:
        """Sorted by their ends, those that share one are neighbours, so the jumps between them are short."""
        written = set[Code]()
        for code in sorted(called, key=lambda code: code[::-1], reverse=True):
            new_steps = next((count for count in range(len(code)) if code[count:] in written), len(code))
            if self._bytes(code[new_steps:]) <= NEAR_JUMP_BYTES:
                new_steps = len(code)
            if new_steps:
                yield _Chain(code, new_steps)
                written.update(code[count:] for count in range(new_steps))

    def statements(self) -> Iterator[str]:
        """An entry's symbol reaches up to the next, into which its code may run on."""
        pool, since_the_pool, pools, labelled = dict[str, str](), 0, 0, set[Code]()
        for number, (code, written) in enumerate(self._chains, 1):
            name = ""
            for count, step in enumerate(code[:written]):
                if code[count:] in self._names and code[count:] not in labelled:
                    yield from [f".size\t{name}, .-{name}"] if name else []
                    labelled.add(code[count:])
                    name = self._names[code[count:]]
                    yield from (*(line.format(name=name) for line in self._dialect.FUNCTION_HEADER), f"{name}:")
                for text, _, literal in step:
                    label = pool.setdefault(literal, f".Lstub_word_{pools}_{len(pool)}") if literal else ""
                    yield text.replace(LITERAL, label)
            if written < len(code):
                yield f"{self._dialect.JUMP}\t{self._names[code[written:]]}"
            yield f".size\t{name}, .-{name}"
            since_the_pool += self._bytes(code[:written]) if pool else 0
            if pool and (since_the_pool > _POOL_AFTER_BYTES or number == len(self._chains)):
                yield ".align\t2"
                yield from (line for value, label in pool.items() for line in (f"{label}:", f".word\t{value}"))
                pool, since_the_pool, pools = {}, 0, pools + 1
