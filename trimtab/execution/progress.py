"""How a run tells of its progress."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple


class Artifact(NamedTuple):
    key: str
    title: str
    markdown: str


class Progress:
    """Says nothing. The command line and the flow each put their own in its place."""

    def __init__(self) -> None:
        self.notes: list[str] = []

    def say(self, message: str) -> None:
        """Report one line."""

    def note(self, message: str) -> None:
        """Report one line, and keep it for the closing report."""
        if message not in self.notes:
            self.notes.append(message)
            self.say(message)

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

    def budget_spent(self, share: float, saved_bytes: int) -> None:
        """Say how far the run has come."""
