"""The tables that trimtab-size prints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.runtime.anatomy.anatomy import Link, ReferenceChain
from trimtab.runtime.sizes.measure import SizeChange, Sizes, changes, function_changes

_ROWS = 20

Table = tuple[Sequence[str], Sequence[Sequence[str]]]
"""A header and its rows."""


def change_table(kind: str, found: Sequence[SizeChange]) -> Table:
    """What grew comes first, and so does not drown in what shrank."""
    grown, shrunk = ([one for one in found if (one.growth > 0) == grows] for grows in (True, False))
    rows = []
    for alike, verb in ((grown, "grew"), (shrunk, "shrank")):
        rest = alike[_ROWS:]
        summed = SizeChange(f"{len(rest):,} more that {verb}", sum(o.before for o in rest), sum(o.after for o in rest))
        rows += alike[:_ROWS] + [summed] * bool(rest)
    cells = [(f"{one.before:,}", f"{one.after:,}", f"{one.growth:+,}", one.name) for one in rows]
    return ("before", "after", "change", kind), cells


def size_tables(path: Path, sizes: Sizes, earlier: Sizes | None) -> Iterator[Table]:
    totals = {"flash": sizes.flash, "RAM": sizes.ram, "file": sizes.file}
    if not earlier:
        yield ("bytes", str(path)), [(f"{size:,}", name) for name, size in totals.items()]
        return
    pairs = zip(totals.items(), (earlier.flash, earlier.ram, earlier.file))
    rows = [(f"{old:,}", f"{new:,}", f"{new - old:+,}", name) for (name, new), old in pairs]
    yield ("before", "after", "change", str(path)), rows
    yield change_table("section", changes(earlier.sections, sizes.sections))
    yield change_table("function", function_changes(earlier, sizes))


def text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The name is last, since one of C++ may be any length."""
    return "\n".join("".join(f"{cell:>11}" for cell in row[:-1]) + f"  {row[-1]}" for row in (header, *rows))


def parts_table(what: str, parts: Mapping[str, int]) -> Table:
    whole, ordered = sum(parts.values()), largest_first(parts)
    return ("bytes", "share", what), [(f"{size:,}", f"{size / whole:.1%}", name) for name, size in ordered]


def largest_first(parts: Mapping[str, int]) -> list[tuple[str, int]]:
    return sorted(parts.items(), key=lambda part: (-part[1], part[0]))


def chain_table(chain: ReferenceChain) -> Table:
    def described(link: Link) -> str:
        return f"{link.name}, in {link.file}" + " (not by its name: it lies beside what is used)" * link.is_by_place

    rows = [(f"{link.bytes:,}", f"{link.bytes_with:,}", described(link)) for link in chain.links]
    return ("bytes", "with it", f"each refers to the next; the first is {chain.root}"), rows
