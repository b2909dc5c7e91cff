"""Tell which call site each question is about, so that a decision can be found again in another compile.

The channel carries no names, and a step's number shifts as soon as an earlier answer changes. Remarks
fill the gap. Just before asking about a call that it would leave alone, clang names the caller and the
callee on standard error; such a site is known by those names. Any other site is known by its features
and the last caller named. After the compile, the optimisation record names every step.
"""

import hashlib
import os
import re
from collections import Counter
from pathlib import Path

from trimtab.errors import CompileError
from trimtab.problems.inlining import MODULE_WIDE, Layout

LIVE_REMARKS = ("-Rpass-missed=^inline$", "-fno-caret-diagnostics", "-fno-color-diagnostics")

_LEFT_ALONE = re.compile(rb"'([^'\n]+)' not inlined into '([^'\n]+)'")
_RECORDED = re.compile(r"^Function: +(.+)\n(?:Hotness.*\n)?Args:\n  - Callee: +(.+)$", re.MULTILINE)
_UNSTEADY = (
    *MODULE_WIDE,
    "callee_users",
    "caller_users",
    "caller_basic_block_count",
    "caller_conditionally_executed_blocks",
)


def record_flags(path: Path) -> list[str]:
    return [f"-foptimization-record-file={path}", "-foptimization-record-passes=^inline-ml$"]


def read_record(path: Path, steps: int) -> tuple[list[str], list[str]]:
    """Each step's caller and callee. If the record does not match the steps one for one, all are blank."""
    try:
        pairs = _RECORDED.findall(path.read_text(errors="replace"))
    except FileNotFoundError as error:
        raise CompileError("the compiler wrote no optimisation record") from error
    if len(pairs) != steps:
        pairs = [("", "")] * steps
    return [caller.strip("'\"") for caller, _ in pairs], [callee.strip("'\"") for _, callee in pairs]


def _number(text: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little", signed=True)


def _site(name: bytes, nth: int) -> int:
    return _number(b"%d %b" % (nth, name))


def named_site(caller: str, callee: str, nth: int) -> int:
    return _site(f"{caller} {callee}".encode(), nth)


class SiteNamer:
    """Follows one compile, giving each question a number that is the same in any module and any compile."""

    def __init__(self, layout: Layout, log: int) -> None:
        self._layout, self._log, self._read = layout, log, 0
        self._unsteady = [i for i, name in enumerate(layout.features) if name in _UNSTEADY]
        self._caller = b""
        self._asked: Counter[bytes] = Counter()

    def __call__(self, observation: bytes) -> tuple[int, int]:
        """The site, and its kind: a number shared by all sites with the same steady features."""
        row = memoryview(bytearray(observation)).cast("q")
        for index in self._unsteady:
            row[index] = 0
        steady = row.tobytes()
        name = self._caller + steady
        if not self._layout.default(observation):
            printed = os.pread(self._log, 1 << 16, self._read)
            self._read += len(printed)
            if found := _LEFT_ALONE.findall(printed):
                callee, self._caller = found[-1]
                name = self._caller + b" " + callee
        self._asked[name] += 1
        return _site(name, self._asked[name]), _number(steady)
