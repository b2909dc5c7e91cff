"""How a run tells of its progress."""

import contextlib
import enum
import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


def time_left(seconds: float) -> str:
    return f"at most {math.ceil(seconds / 60):,} min left" if seconds > 0 else "finishing"


def saving(saved_bytes: int, *, is_further: bool) -> str:
    return f"{saved_bytes:,} bytes {'more' if is_further else 'saved'}"


class Stage(enum.Enum):
    """The parts of a run as a person follows them, in order."""

    MEASURE = "measuring"
    OPTIONS = "choosing options"
    SEARCH = "searching"
    CHECK = "checking"
    REPORT = "reporting"


class Artifact(NamedTuple):
    key: str
    title: str
    markdown: str


class Progress:
    """Says nothing. The command line and the flow each put their own in its place."""

    def __init__(self) -> None:
        self.notes: list[str] = []
        self.to_do: list[str] = []
        self.run_name: str | None = None

    def say(self, message: str) -> None:
        """Report one line."""

    def note(self, message: str) -> None:
        """Report one line, and keep it for the closing report."""
        if message not in self.notes:
            self.notes.append(message)
            self.say(message)

    def ask_to_act(self, message: str) -> None:
        """A note that the closing report leads with, since later runs gain nothing until the user acts on it."""
        self.note(message)
        self.to_do.append(message)

    def rejected(self, what: str, cause: str) -> None:
        self.note(f"Rejected {what}: {cause}.")
        self.event("check-failed", program=what, cause=cause)

    def holding(self, workspace: Path) -> None:
        """The run has locked this workspace, so no earlier run on it is alive."""

    def show(self, artifacts: Iterable[Artifact]) -> None:
        """Present the closing report."""

    @contextlib.contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields the function to call after each of `total` steps."""
        yield lambda: None

    def event(self, name: str, **facts: object) -> None:
        """Announce something that an automation may act on."""

    @contextlib.contextmanager
    def counting_down(self, budget_seconds: float, started: float | None) -> Iterator[None]:
        """Show how long is left, while the block runs. `started` is when the budget began, if that was earlier."""
        yield

    def enter(self, stage: Stage, detail: str = "") -> None:
        """Say where the run is."""

    def saved_so_far(self, saved_bytes: int, *, is_further: bool) -> None:
        """Say what the run has found beyond the plain build or, if `is_further`, beyond a published result."""

    def conclude(self, headline: str) -> None:
        """Say in a few words what the run has changed."""
