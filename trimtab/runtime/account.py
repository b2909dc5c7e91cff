"""What the launcher did with a command, and why: its warnings, its log, and the sum of that log."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

from trimtab.runtime import ccache, inherited
from trimtab.runtime.environment import LOG, is_strict

PLAIN, REPLAYED, POLICY = _OUTCOMES = "plain", "replayed", "policy"
"""A command with several parts gets the last of these that any part has."""
_LONGEST_LINE = 1 << 20


def say(message: str) -> None:
    inherited.print_error(os.fsencode(f"trimtab-cc: {message}\n"))


@dataclasses.dataclass
class Account:
    outcome: str = PLAIN
    reason: str = ""
    has_missed: bool = False
    """Whether there was a result to apply and it could not be. New or edited code is no miss."""

    def tell(self, outcome: str, reason: str) -> None:
        if _OUTCOMES.index(outcome) >= _OUTCOMES.index(self.outcome):
            self.outcome, self.reason = outcome, self.reason if self.has_missed else reason

    def miss(self, reason: str, warning: str | None = None) -> None:
        """A strict build gets an error in the end, and no warning. The first miss stands."""
        if warning and not (is_strict() or self.has_missed):
            say(f"warning: {warning}")
        if not self.has_missed:
            self.reason, self.has_missed = reason, True

    def fail(self, cause: str, warning: str | None = None) -> None:
        """Something of ours went wrong, and the command is run as it is."""
        self.outcome, self.has_missed = PLAIN, False
        self.miss(cause.rstrip("."), warning or f"{cause.rstrip('.')}; compiling plainly.")
        if ccache.is_called_back():  # a plain object must not be kept as the advised one
            sys.exit(ccache.DO_NOT_CACHE)

    def add_to_log(self, output: str | None) -> None:
        """One write to the end of the file, so that the lines of a parallel build stay whole."""
        if not (log := os.environ.get(LOG)):
            return
        entry = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "output": output,
            "outcome": self.outcome,
            "reason": self.reason,
            "missed": self.has_missed,
        }
        try:
            with Path(log).expanduser().open("ab", buffering=0) as file:
                file.write(json.dumps(entry).encode() + b"\n")
        except OSError as error:
            say(f"warning: cannot write to the log {log}: {error.strerror}.")


def print_stats(log: str | None) -> int:
    """Gives the exit status."""
    if not log:
        say(f"name the log after --stats, or in {LOG}.")
        return 2
    try:
        counts, unreadable = _count(Path(log).expanduser())
    except OSError as error:
        say(f"cannot read the log {log}: {error.strerror}. A build writes it when {LOG} names it.")
        return 2
    if unreadable and not counts:
        say(f"{log} is not a log that {LOG} has named.")
        return 2
    total = sum(counts.values())
    lines = [f"{'commands':10}{total:7,}"]
    for outcome in (REPLAYED, POLICY, PLAIN):
        own = [(count, reason) for (one, reason, _), count in counts.most_common() if one == outcome]
        subtotal = sum(count for count, _ in own)
        lines.append(f"{outcome:10}{subtotal:7,}  {subtotal / max(total, 1):.0%}")
        lines += [f"{count:17,}  {reason}" for count, reason in own]
    missed = sum(count for (_, _, has_missed), count in counts.items() if has_missed)
    lines.append(f"{'missed':10}{missed:7,}  would fail a strict build")
    lines += [f"{unreadable:,} line(s) could not be read."] if unreadable else []
    sys.stdout.buffer.write(os.fsencode("\n".join(lines) + "\n"))
    return 0


def _count(log: Path) -> tuple[Counter[tuple[str, str, bool]], int]:
    """The commands by outcome, reason and whether they missed, and the lines that are no entries."""
    counts, unreadable = Counter[tuple[str, str, bool]](), 0
    with log.open("rb") as file:
        while line := file.readline(_LONGEST_LINE):
            try:
                entry = json.loads(line)
                counts[str(entry["outcome"]), str(entry["reason"]), bool(entry["missed"])] += 1
            except (ValueError, KeyError, TypeError, RecursionError):
                unreadable += bool(line.strip())
    return counts, unreadable
