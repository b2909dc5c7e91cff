"""The command trimtab-size."""

from __future__ import annotations

import argparse
import json
import re
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NoReturn

from trimtab.errors import CompileError, UserError
from trimtab.runtime import markdown
from trimtab.runtime.builds.archives import is_archive, is_whole, members
from trimtab.runtime.sizes.flaws import flaw_in
from trimtab.runtime.sizes.measure import SizeChange, Sizes, changes, function_changes

MAX_FILE_BYTES = 4 << 30
_ROWS = 20
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_AMOUNT = re.compile(
    r"0x(?P<hex>[\da-f]+)|(?P<number>(\d+|\d{1,3}(,\d{3})+)(\.\d+(?= *[km]))?) *(?P<unit>[km])?(i?b|bytes)?"
)

Table = tuple[Sequence[str], Sequence[Sequence[str]]]
"""A header and its rows."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. --help lists the options.")


def _amount(text: str) -> int:
    if not (found := _AMOUNT.fullmatch(text.strip().lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size. Give bytes as 65536, 0x10000, 64K or 1.5M")
    if found["hex"]:
        return int(found["hex"], 16)
    return int(Fraction(found["number"].replace(",", "")) * _UNITS[found["unit"] or ""])


def _arguments() -> argparse.Namespace:
    parser = _Parser(
        prog="trimtab-size",
        description="Give a file's flash, RAM and file size. The exit status is 1 if it passes a limit.",
        epilog="N is in bytes, such as 65536, 0x10000, 64K or 1.5 MB. A K is 1,024.",
    )
    parser.add_argument("file", metavar="FILE", type=Path, help="an ELF file, or an archive of objects")
    parser.add_argument("--against", metavar="FILE", type=Path, help="an earlier build of it, to list what changed")
    parser.add_argument("--max-bytes", metavar="N", type=_amount, help="the limit on flash")
    parser.add_argument("--max-ram", metavar="N", type=_amount, help="the limit on RAM: data, bss and copied code")
    parser.add_argument("--max-growth", metavar="N", type=_amount, help="the most that flash may grow; needs --against")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one object, with every change")
    form.add_argument("--markdown", action="store_true", help="print Markdown, as for a pull request")
    arguments = parser.parse_args()
    if arguments.max_growth is not None and not arguments.against:
        raise UserError("--max-growth needs --against, the build to compare with.")
    return arguments


def _read(path: Path) -> Sizes:
    try:
        if path.stat().st_size > MAX_FILE_BYTES or not path.is_file():
            raise UserError(f"{path} is not a regular file of at most {MAX_FILE_BYTES >> 30} GiB.")
        content = path.read_bytes()
        return _of_an_archive(path, content) if is_archive(content) else _of_a_file(str(path), content)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _of_a_file(name: str, content: bytes) -> Sizes:
    try:
        if flaw := flaw_in(content):
            raise UserError(f"{name} {flaw}. Name what the linker wrote.")
        return Sizes.of(content)
    except CompileError as error:
        raise UserError(f"{name} is not a whole ELF file. Name what the linker wrote.") from error


def _of_an_archive(path: Path, content: bytes) -> Sizes:
    """All its members count, though a link may take only some."""
    if not is_whole(content):
        raise UserError(f"{path} is not a whole archive.")
    try:
        each = [_of_a_file(f"{path}({name})", member) for name, member in members(path, content)]
    except ValueError as error:
        raise UserError(f"{path} is a damaged archive.") from error
    sections, functions = Counter[str](), Counter[str]()
    for sizes in each:
        sections.update(sizes.sections)
        functions.update(sizes.functions)
    return Sizes(sum(one.flash for one in each), sum(one.ram for one in each), len(content), sections, functions)


def _passed_limits(arguments: argparse.Namespace, sizes: Sizes, earlier: Sizes | None) -> Iterator[str]:
    limits = (
        ("Flash is", sizes.flash, "--max-bytes", arguments.max_bytes),
        ("RAM is", sizes.ram, "--max-ram", arguments.max_ram),
        ("Flash grew by", sizes.flash - earlier.flash if earlier else 0, "--max-growth", arguments.max_growth),
    )
    for what, size, option, limit in limits:
        if limit is not None and size > limit:
            yield f"{what} {size:,} bytes, which is {size - limit:,} more than {option} allows."


def _as_json(path: Path, sizes: Sizes) -> dict[str, object]:
    return {"path": str(path), "flash_bytes": sizes.flash, "ram_bytes": sizes.ram, "file_bytes": sizes.file}


def _json(arguments: argparse.Namespace, sizes: Sizes, earlier: Sizes | None, passed: Sequence[str]) -> str:
    def listed(found: Sequence[SizeChange]) -> list[dict[str, object]]:
        return [one._asdict() | {"growth": one.growth} for one in found]

    return json.dumps(
        _as_json(arguments.file, sizes)
        | {
            "against": earlier and _as_json(arguments.against, earlier),
            "sections": listed(changes(earlier.sections, sizes.sections)) if earlier else [],
            "functions": listed(function_changes(earlier, sizes)) if earlier else [],
            "over_limits": passed,
        }
    )


def _change_table(kind: str, found: Sequence[SizeChange]) -> Table:
    """What grew comes first, and so does not drown in what shrank."""
    grown, shrunk = ([one for one in found if (one.growth > 0) == grows] for grows in (True, False))
    rows = []
    for alike, verb in ((grown, "grew"), (shrunk, "shrank")):
        rest = alike[_ROWS:]
        summed = SizeChange(f"{len(rest):,} more that {verb}", sum(o.before for o in rest), sum(o.after for o in rest))
        rows += alike[:_ROWS] + [summed] * bool(rest)
    cells = [(f"{one.before:,}", f"{one.after:,}", f"{one.growth:+,}", one.name) for one in rows]
    return ("before", "after", "change", kind), cells


def _tables(path: Path, sizes: Sizes, earlier: Sizes | None) -> Iterator[Table]:
    totals = {"flash": sizes.flash, "RAM": sizes.ram, "file": sizes.file}
    if not earlier:
        yield ("bytes", str(path)), [(f"{size:,}", name) for name, size in totals.items()]
        return
    pairs = zip(totals.items(), (earlier.flash, earlier.ram, earlier.file))
    rows = [(f"{old:,}", f"{new:,}", f"{new - old:+,}", name) for (name, new), old in pairs]
    yield ("before", "after", "change", str(path)), rows
    yield _change_table("section", changes(earlier.sections, sizes.sections))
    yield _change_table("function", function_changes(earlier, sizes))


def _text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The name is last, since one of C++ may be any length."""
    return "\n".join("".join(f"{cell:>11}" for cell in row[:-1]) + f"  {row[-1]}" for row in (header, *rows))


def _report(arguments: argparse.Namespace) -> int:
    sizes, earlier = _read(arguments.file), _read(arguments.against) if arguments.against else None
    passed = list(_passed_limits(arguments, sizes, earlier))
    if arguments.json:
        blocks = [_json(arguments, sizes, earlier, passed)]
    else:
        show = markdown.table if arguments.markdown else _text_table
        blocks = [show(header, rows) for header, rows in _tables(arguments.file, sizes, earlier) if rows]
        if earlier and not (earlier.functions and sizes.functions):
            blocks.append("Functions are not listed, since one of the files is stripped.")
        blocks += [f"**{sentence}**" for sentence in passed if arguments.markdown]
    sys.stdout.buffer.write(("\n\n".join(blocks) + "\n").encode(errors="replace"))
    sys.stdout.flush()
    for sentence in passed:
        print(f"trimtab-size: {sentence}", file=sys.stderr)
    return 1 if passed else 0


def main() -> NoReturn:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        sys.exit(_report(_arguments()))
    except UserError as error:
        print(f"trimtab-size: {error}", file=sys.stderr)
        sys.exit(2)
