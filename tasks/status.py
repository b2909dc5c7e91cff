"""Keep a run's stage, time left and savings at the top of its page, as tags, and in its progress artifact."""

import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Iterator
from typing import cast
from uuid import UUID

import httpx
from prefect import get_client
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run

from tasks import runs
from trimtab.collect.progress import Stage, saving, time_left

_SECONDS_BETWEEN_LOOKS = 3
_SECONDS_FOR_THE_LAST = 5


class RunStatus:
    """The run sets the fields. A thread follows them and the clock, and writes only when the words change."""

    def __init__(self) -> None:
        self.stage, self.detail = Stage.MEASURE, ""
        self.saved_bytes, self.has_published_result = 0, False
        self.headline: str | None = None
        self._artifact: UUID | None = None
        self._started, self._budget_seconds = time.monotonic(), math.inf
        self._ended, self._has_failed = threading.Event(), True

    @contextlib.contextmanager
    def shown(self, budget_seconds: float, started: float | None) -> Iterator[None]:
        """Enter it outside any task, or Prefect names that task beside the progress for the whole run."""
        self._budget_seconds = budget_seconds
        self._started = self._started if started is None else started
        thread = threading.Thread(target=contextvars.copy_context().run, args=(self._follow,), daemon=True)
        thread.start()
        try:
            yield
            self._has_failed = False
        finally:
            self._ended.set()
            thread.join(_SECONDS_FOR_THE_LAST)

    def _tags(self) -> list[str]:
        """The UI cuts a tag short after some 24 letters."""
        if self._ended.is_set():
            return [self.headline] if self.headline else []
        return [
            f"{list(Stage).index(self.stage) + 1}/{len(Stage)} {self.stage.value} {self.detail}".rstrip(),
            time_left(self._started + self._budget_seconds - time.monotonic()),
            saving(self.saved_bytes, is_further=self.has_published_result),
        ]

    def _percent(self) -> int:
        if self._ended.is_set() and not self._has_failed:
            return 100
        return min(round(100 * (time.monotonic() - self._started) / self._budget_seconds), 99)

    def _follow(self) -> None:
        written: list[str] | None = None
        while True:
            is_last, tags = self._ended.is_set(), self._tags()
            if tags != written:
                with contextlib.suppress(httpx.HTTPError, ObjectNotFound):  # the run goes on without a server
                    self._write(tags)
                    written = tags
            if is_last:
                return
            self._ended.wait(_SECONDS_BETWEEN_LOOKS)

    def _write(self, tags: list[str]) -> None:
        with get_client(sync_client=True) as client:
            runs.set_status_tags(client, UUID(flow_run.id), tags)
        description = "; ".join(tags) or ("The run stopped before its end" if self._has_failed else "Finished")
        if self._artifact:
            update_progress_artifact(self._artifact, self._percent(), description)
        else:
            self._artifact = cast(UUID, create_progress_artifact(self._percent(), "trimtab-progress", description))
