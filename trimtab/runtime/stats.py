"""trimtab-cc --stats: sum up the launcher's log, and say if a part of the build went around the launcher."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from trimtab.errors import UserError
from trimtab.runtime.account import COMPILE, LINK, PLAIN, POLICY, REPLAYED, say
from trimtab.runtime.environment import LOG, WORKSPACE, is_strict
from trimtab.runtime.published import open_named

_LONGEST_LINE = 1 << 20
_CMAKE_VARIABLES = {COMPILE: "CMAKE_<LANG>_COMPILER_LAUNCHER", LINK: "CMAKE_<LANG>_LINKER_LAUNCHER"}


@dataclasses.dataclass
class _Counts:
    commands: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    """By outcome and reason."""
    steps: Counter[str] = dataclasses.field(default_factory=Counter)
    missed: int = 0
    unreadable: int = 0


def print_stats(log: str | None) -> int:
    """Gives the exit status."""
    if not log:
        say(f"name the log after --stats, or in {LOG}.")
        return 2
    try:
        counts = _count(Path(log).expanduser())
    except OSError as error:
        say(f"cannot read the log {log}: {error.strerror}. A build writes it when {LOG} names it.")
        return 2
    if counts.unreadable and not counts.commands:
        say(f"{log} is not a log that {LOG} has named.")
        return 2
    sys.stdout.buffer.write(os.fsencode("".join(f"{line}\n" for line in _table(counts))))
    sys.stdout.flush()
    try:
        unseen = [step for step in _needed_steps() if not counts.steps[step]]
    except UserError as error:
        say(str(error))
        return 2
    for step in unseen:
        say(
            f"{'error' if is_strict() else 'warning'}: the log has no {step}, and the result needs trimtab-cc in front"
            f" of each. With CMake, set {_CMAKE_VARIABLES[step]}."
        )
    return 2 if unseen and is_strict() else 0


def _needed_steps() -> tuple[str, ...]:
    """No single command can tell that others go around the launcher, but the log of a whole build can."""
    result = open_named(name).result if (name := os.environ.get(WORKSPACE)) else None
    if result is None:
        return ()
    return (COMPILE, LINK) if result.is_of_build else (COMPILE,)


def _table(counts: _Counts) -> Iterator[str]:
    total = sum(counts.commands.values())
    yield f"{'commands':10}{total:7,}  {counts.steps[COMPILE]:,} compile(s), {counts.steps[LINK]:,} link(s)"
    for outcome in (REPLAYED, POLICY, PLAIN):
        own = [(count, reason) for (one, reason), count in counts.commands.most_common() if one == outcome]
        subtotal = sum(count for count, _ in own)
        yield f"{outcome:10}{subtotal:7,}  {subtotal / max(total, 1):.0%}"
        yield from (f"{count:17,}  {reason}" for count, reason in own)
    yield f"{'missed':10}{counts.missed:7,}  would fail a strict build"
    if counts.unreadable:
        yield f"{counts.unreadable:,} line(s) could not be read."


def _count(log: Path) -> _Counts:
    counts = _Counts()
    with log.open("rb") as file:
        while line := file.readline(_LONGEST_LINE):
            try:
                entry = json.loads(line)
                kind = str(entry["outcome"]), str(entry["reason"])
                steps, has_missed = list(map(str, entry["steps"])), bool(entry["missed"])
            except (ValueError, KeyError, TypeError, RecursionError):
                counts.unreadable += bool(line.strip())
            else:
                counts.commands[kind] += 1
                counts.steps.update(steps)
                counts.missed += has_missed
    return counts
