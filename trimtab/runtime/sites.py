"""Tell which call site each question is about, so that a decision can be found again in another compile.

The channel carries no names, and a step's number shifts as soon as an earlier answer changes. Remarks
fill the gap. Just before asking about a call that it would leave alone, clang names the caller and the
callee on standard error; such a site is known by those names. Any other site is known by its features
and the last caller named. After the compile, the optimisation record names every step.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import CompileError
from trimtab.runtime.questions.inlining import MODULE_WIDE, Inlining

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
_OUTLINE = (
    "callee_basic_block_count",
    "callee_conditionally_executed_blocks",
    "call_penalty",
    "last_call_to_static_bonus",
)


def record_flags(path: Path) -> list[str]:
    return [f"-foptimization-record-file={path}", "-foptimization-record-passes=^inline-ml$"]


def read_record(paths: Sequence[Path], steps: int) -> tuple[list[str], list[str]]:
    """Each step's caller and callee. If the record does not match the steps one for one, all are blank."""
    try:
        pairs = [pair for path in paths for pair in _RECORDED.findall(path.read_text(errors="replace"))]
    except FileNotFoundError as error:
        raise CompileError("the compiler wrote no optimisation record") from error
    if len(pairs) != steps:
        pairs = [("", "")] * steps
    return [caller.strip("'\"") for caller, _ in pairs], [callee.strip("'\"") for _, callee in pairs]


def _number(text: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little", signed=True)


class Names(NamedTuple):
    """Three ways to know a question again, from the most exact to the least."""

    site: int
    kind: int
    """Shared by all sites with the same steady features."""
    target: int
    """Shared by all calls to one function, as far as can be told."""


class SiteNamer:
    """Follows one compile, giving each question numbers that are the same in any module and any compile."""

    def __init__(self, layout: Inlining, log: int) -> None:
        self._layout, self._log, self._read = layout, log, 0
        self._unsteady = [i for i, name in enumerate(layout.features) if name in _UNSTEADY]
        self._outline = [layout.features.index(name) for name in _OUTLINE]
        self._caller = b""
        self._asked: dict[int, int] = {}

    def __call__(self, observation: bytes) -> Names:
        row = memoryview(bytearray(observation)).cast("q")
        for index in self._unsteady:
            row[index] = 0
        kind = _number(row.tobytes())
        if not self._layout.default(observation) and (named := self._last_remark()):
            callee, self._caller = named
            target = what = _number(callee)
        else:
            target, what = hash(tuple([row[index] for index in self._outline])), kind
        call = hash((_number(self._caller), what))
        nth = self._asked[call] = self._asked.get(call, 0) + 1
        return Names(hash((call, nth)), kind, target)

    def _last_remark(self) -> tuple[bytes, bytes] | None:
        printed = os.pread(self._log, 1 << 16, self._read)
        self._read += len(printed)
        found: list[tuple[bytes, bytes]] = _LEFT_ALONE.findall(printed)
        return found[-1] if found else None
