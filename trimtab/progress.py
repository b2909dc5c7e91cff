"""How a run tells of its progress."""

import contextlib
from collections.abc import Callable, Iterator


class Progress:
    """Says nothing. The command line and the flow each put their own in its place."""

    def say(self, message: str) -> None:
        """Report one line."""

    @contextlib.contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[], None]]:
        """Yields the function to call after each of `total` steps."""
        yield lambda: None

    def event(self, name: str, **facts: object) -> None:
        """Announce something that an automation may act on."""

    def budget_spent(self, share: float, saved_bytes: int) -> None:
        """Say how far the run has come."""
