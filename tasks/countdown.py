"""The progress artifact. It follows the clock, so it moves during a long round too."""

import contextvars
import threading
import time
from collections.abc import Callable
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import create_progress_artifact, update_progress_artifact

from trimtab.collect.progress import time_left

_SECONDS_BETWEEN_UPDATES = 10
_SECONDS_FOR_THE_LAST = 5


class Countdown:
    """Enter it outside any task, or Prefect names that task beside the progress for the whole run."""

    def __init__(self, budget_seconds: float, started: float | None, saved_bytes: Callable[[], int]) -> None:
        self._budget_seconds, self._saved_bytes = budget_seconds, saved_bytes
        self._started = time.monotonic() if started is None else started
        self._ended, self._has_failed = threading.Event(), False
        self._thread = threading.Thread(target=contextvars.copy_context().run, args=(self._follow,), daemon=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        self._has_failed = error is not None
        self._ended.set()
        self._thread.join(_SECONDS_FOR_THE_LAST)

    def _state(self) -> tuple[float, str]:
        """The percentage, and what it says."""
        elapsed, saved = time.monotonic() - self._started, f"About {self._saved_bytes():,} bytes saved"
        percent = min(round(100 * elapsed / self._budget_seconds), 99)
        if not self._ended.is_set():
            return percent, f"{saved}; {time_left(self._budget_seconds - elapsed)}"
        return (percent, "The run stopped before its end") if self._has_failed else (100, f"{saved}; finished")

    def _follow(self) -> None:
        try:
            percent, description = self._state()
            artifact, has_ended = cast(UUID, create_progress_artifact(percent, "trimtab-progress", description)), False
            while not has_ended:
                has_ended = self._ended.wait(_SECONDS_BETWEEN_UPDATES)
                update_progress_artifact(artifact, *self._state())
        except httpx.HTTPError:
            return  # the run goes on without a server
