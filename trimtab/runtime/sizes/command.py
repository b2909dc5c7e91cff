"""The command trimtab-size."""

from __future__ import annotations

import argparse
import json
import re
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, NoReturn

from trimtab.errors import CompileError, UserError
from trimtab.runtime import markdown
from trimtab.runtime.anatomy.anatomy import Anatomy, ReferenceChain
from trimtab.runtime.anatomy.link_inputs import inputs_near
from trimtab.runtime.builds.archives import is_archive, is_whole, members
from trimtab.runtime.sizes import tables
from trimtab.runtime.sizes.flaws import flaw_in
from trimtab.runtime.sizes.measure import SizeChange, Sizes, changes, function_changes

MAX_FILE_BYTES = 4 << 30
_MOST_CHAINS = 10
_RELOCATABLE = 1
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}
_AMOUNT = re.compile(
    r"0x(?P<hex>[\da-f]+)|(?P<number>(\d+|\d{1,3}(,\d{3})+)(\.\d+(?= *[km]))?) *(?P<unit>[km])?(i?b|bytes)?"
)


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
    parser.add_argument("--by", choices=("file", "library", "kind"), help="give every byte of flash to one of these")
    parser.add_argument("--why", metavar="SYMBOL", help="show what needs it, and the bytes that would go with it")
    parser.add_argument(
        "--archive",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="a static library that it was linked with, if that lies outside its folder",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one object, with every change")
    form.add_argument("--markdown", action="store_true", help="print Markdown, as for a pull request")
    arguments = parser.parse_args()
    if arguments.max_growth is not None and not arguments.against:
        raise UserError("--max-growth needs --against, the build to compare with.")
    for path in (path for path in arguments.archive if not path.is_file()):
        raise UserError(f"--archive names {path}, which is no file.")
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


class _Asked(NamedTuple):
    """What --by and --why give."""

    parts: Mapping[str, int]
    earlier_parts: Mapping[str, int]
    chains: Sequence[ReferenceChain]


def _ask(path: Path, arguments: argparse.Namespace, why: str | None) -> tuple[Mapping[str, int], list[ReferenceChain]]:
    content = path.read_bytes()
    if is_archive(content) or _RELOCATABLE in content[16:18]:
        raise UserError(f"--by and --why need a linked file, and {path} is an object or an archive.")
    try:
        anatomy = Anatomy(content, [*inputs_near(path), *arguments.archive], wants_reasons=why is not None)
        return anatomy.by(arguments.by) if arguments.by else {}, [] if why is None else anatomy.why(why)
    except CompileError as error:
        raise UserError(f"The symbols or the debug information of {path} are damaged. Link it again.") from error


def _asked(arguments: argparse.Namespace) -> _Asked:
    if not arguments.by and arguments.why is None:
        return _Asked({}, {}, [])
    parts, chains = _ask(arguments.file, arguments, arguments.why)
    return _Asked(parts, _ask(arguments.against, arguments, None)[0] if arguments.against and parts else {}, chains)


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


def _json(
    arguments: argparse.Namespace, sizes: Sizes, earlier: Sizes | None, asked: _Asked, passed: Sequence[str]
) -> str:
    def listed(found: Sequence[SizeChange]) -> list[dict[str, object]]:
        return [one._asdict() | {"growth": one.growth} for one in found]

    by = {
        "by": arguments.by,
        "parts": [{"name": name, "bytes": size} for name, size in tables.largest_first(asked.parts)],
        "changed_parts": listed(changes(asked.earlier_parts, asked.parts)) if earlier else [],
    }
    chains = [{"root": one.root, "chain": [link._asdict() for link in one.links]} for one in asked.chains]
    return json.dumps(
        _as_json(arguments.file, sizes)
        | {
            "against": earlier and _as_json(arguments.against, earlier),
            "sections": listed(changes(earlier.sections, sizes.sections)) if earlier else [],
            "functions": listed(function_changes(earlier, sizes)) if earlier else [],
            "over_limits": passed,
        }
        | (by if arguments.by else {})
        | ({"why": chains} if chains else {})
    )


def _tables(
    arguments: argparse.Namespace, sizes: Sizes, earlier: Sizes | None, asked: _Asked
) -> Iterator[tables.Table]:
    yield from tables.size_tables(arguments.file, sizes, earlier)
    if earlier and arguments.by:
        yield tables.change_table(arguments.by, changes(asked.earlier_parts, asked.parts))
    elif arguments.by:
        yield tables.parts_table(arguments.by, asked.parts)
    yield from map(tables.chain_table, asked.chains[:_MOST_CHAINS])


def _report(arguments: argparse.Namespace) -> int:
    sizes, earlier = _read(arguments.file), _read(arguments.against) if arguments.against else None
    passed, asked = list(_passed_limits(arguments, sizes, earlier)), _asked(arguments)
    if arguments.json:
        blocks = [_json(arguments, sizes, earlier, asked, passed)]
    else:
        show = markdown.table if arguments.markdown else tables.text_table
        blocks = [show(header, rows) for header, rows in _tables(arguments, sizes, earlier, asked) if rows]
        if (more := len(asked.chains) - _MOST_CHAINS) > 0:
            blocks.append(f"{more:,} lighter ones have that name too. --json lists all.")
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
