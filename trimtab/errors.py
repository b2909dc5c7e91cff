"""The errors that callers are expected to handle."""

import re
from collections.abc import Sequence


class UserError(Exception):
    """A problem that the user can fix. The message names the cause and the fix."""


class Busy(UserError):
    """Another run holds the workspace, or the build tree."""


class Damaged(UserError):
    """A file is not what its kind should be. The message names it."""


class CompileError(Exception):
    """One compile failed, hung or broke the channel's protocol."""

    advice: Sequence[float] = ()
    """What the compiler had been told by then."""


class TimedOut(CompileError):
    """A command was killed at its time limit, which may say more of the machine than of the command."""


class WorkerDied(CompileError):
    """Which says nothing about the compile."""


class WorkerBug(Exception):
    """trimtab's own code raised in a worker."""

    traceback: str = ""


def cause_of(error: Exception) -> str:
    """Of a failure in the launcher that nothing expected."""
    if isinstance(error, ModuleNotFoundError) and (error.name or "").startswith("trimtab."):
        return f"this trimtab-cc lacks its module {error.name}. If it is a bundle's, export and commit it again"
    return str(error) or type(error).__name__


_ROUTINE = re.compile(
    r"^remark:|^\W*(ok|pass(ed)?|run)\b|\b(0|no) (errors?|fail\w*)\b(?!.*[1-9]\d* fail)", re.IGNORECASE
)
_SUMMARY = re.compile(
    r"ld returned \d+ exit status|linker command failed|errors? generated|^g?make.*\*\*\* (\[|Waiting)"
)
_TELLING = (
    re.compile(r"undefined (reference|symbol)|multiple definition|cannot find -l|will not fit|No rule to make target"),
    re.compile(r"\berror: |\bFAIL(ED|URE)?\b|^not ok\b|[Aa]ssertion|Segmentation fault|\*\*\* .* Stop\."),
    re.compile(r"\b(error|fail(s|ed|ure)?|fatal|cannot|undefined)\b", re.IGNORECASE),
)


def first_error(output: str) -> str:
    """The line of a tool's output that best says why it failed. A driver's closing summary seldom does."""
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    notable = [line for line in lines if not _ROUTINE.search(line) and not _SUMMARY.search(line)]
    overflows = (line for line in notable if "overflowed by" in line)
    telling = (line for pattern in _TELLING for line in notable if pattern.search(line))
    return (next(overflows, None) or next(telling, (notable or lines or ["no output"])[-1]))[:300]
