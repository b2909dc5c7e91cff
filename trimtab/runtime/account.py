"""What the launcher did with a command, and why: its warnings, and its log."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from trimtab.runtime import ccache, inherited
from trimtab.runtime.environment import LOG, is_strict

PLAIN, REPLAYED, POLICY = _OUTCOMES = "plain", "replayed", "policy"
"""A command with several parts gets the last of these that any part has."""
COMPILE, LINK = "compile", "link"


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

    def add_to_log(self, output: str | None, steps: Sequence[str] = ()) -> None:
        """One write to the end of the file, so that the lines of a parallel build stay whole."""
        if not (log := os.environ.get(LOG)):
            return
        entry = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "output": output,
            "steps": steps,
            "outcome": self.outcome,
            "reason": self.reason,
            "missed": self.has_missed,
        }
        try:
            with Path(log).expanduser().open("ab", buffering=0) as file:
                file.write(json.dumps(entry).encode() + b"\n")
        except OSError as error:
            say(f"warning: cannot write to the log {log}: {error.strerror}.")
