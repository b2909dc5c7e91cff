"""The errors that callers are expected to handle."""

from collections.abc import Sequence


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class CompileError(Exception):
    """One compile failed, hung or broke the channel's protocol."""

    advice: Sequence[float] = ()
    """What the compiler had been told by then."""


class WorkerDied(CompileError):
    """Which says nothing about the compile."""


def first_error(output: str) -> str:
    """The line of a tool's output that best says why it failed."""
    lines = [line.strip() for line in output.splitlines() if line.strip() and not line.startswith("remark:")]
    telling = (line for line in lines if "error" in line.lower() or "undefined" in line)
    return next(telling, lines[-1] if lines else "no output")[:300]
