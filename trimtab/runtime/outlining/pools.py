"""A function's pools of literals, as far as it only loads whole words from them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trimtab.runtime.outlining.dialect import WORD_BYTES
from trimtab.runtime.outlining.listing import Kind, Line

_SAME_ANYWHERE = re.compile(r"-?\d+|[A-Za-z_.][\w.$]*([-+]\d+)?")


class Word(NamedTuple):
    label: str
    """Of its pool."""
    line: int
    value: str


class Pools:
    def __init__(self, lines: Sequence[Line], extent: range, loads: Mapping[int, str]) -> None:
        """`loads` has the operand of each line that loads a word."""
        self._lines = lines
        used_otherwise = {name for place in extent if place not in loads for name in lines[place].names}
        words = {
            _operand(word.label, number): word
            for place in extent
            if lines[place].kind is Kind.LABEL and lines[place].word not in used_otherwise
            for number, word in enumerate(_words_after(lines, place))
        }
        odd = {word.label for word in words.values() if not _SAME_ANYWHERE.fullmatch(word.value)}
        odd |= {operand.partition("+")[0] for operand in loads.values() if operand not in words}
        self.loaded = {
            place: words[operand] for place, operand in loads.items() if operand.partition("+")[0] not in odd
        }
        """By the line of each load that may be moved."""
        self.uses = Counter(self.loaded.values())
        labels = {word.label for word in self.uses}
        self._words = [word for word in words.values() if word.label in labels]

    def edits(self, moved: Collection[int]) -> Iterator[tuple[int, str]]:
        """New text for lines, once these have been moved: a word that is no longer loaded goes."""
        staying = {place: word for place, word in self.loaded.items() if place not in moved}
        needed, counts, operands = set(staying.values()), Counter[str](), {}
        for word in self._words:
            if word not in needed:
                yield word.line, ""
            else:
                operands[word] = _operand(word.label, counts[word.label])
                counts[word.label] += 1
        for place, word in staying.items():
            line = self._lines[place]
            yield place, f"\t{line.word}\t{line.names[0]}, {operands[word]}"


def _operand(label: str, number: int) -> str:
    return f"{label}+{number * WORD_BYTES}" if number else label


def _words_after(lines: Sequence[Line], label: int) -> Iterable[Word]:
    for place in range(label + 1, len(lines)):
        if lines[place].word != ".word":
            return
        yield Word(lines[label].word, place, lines[place].operands)
