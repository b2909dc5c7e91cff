"""Progress, events and the closing report, as Prefect shows them."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import cast
from uuid import UUID

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.events import emit_event
from prefect.runtime import deployment

from tasks import runs
from trimtab.execution.progress import Artifact, Progress

_SECONDS_BETWEEN_UPDATES = 10


class PrefectProgress(Progress):
    def __init__(self, terminal: Progress) -> None:
        super().__init__()
        self._logger, self._terminal = get_run_logger(), terminal
        self._resource: dict[str, str] = {}
        self._artifact: UUID | None = None
        self._updated = -math.inf

    def say(self, message: str) -> None:
        self._logger.info("%s", message)
        self._terminal.say(message)

    def holding(self, workspace: Path) -> None:
        self._resource = {
            "prefect.resource.id": f"trimtab.workspace.{workspace}",
            "prefect.resource.name": str(workspace),
        }
        with contextlib.suppress(httpx.HTTPError):
            runs.claim(workspace)

    @contextlib.contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[], None]]:
        with self._terminal.bar(name, total) as advance:
            yield advance

    def event(self, name: str, **facts: object) -> None:
        emit_event(f"trimtab.{name}", self._resource, payload=facts)

    def budget_spent(self, share: float, saved_bytes: int) -> None:
        if share < 1 and time.monotonic() < self._updated + _SECONDS_BETWEEN_UPDATES:
            return
        self._updated, percent = time.monotonic(), min(round(100 * share), 100)
        description = f"About {saved_bytes:,} bytes saved"
        try:
            if self._artifact is None:
                self._artifact = cast(UUID, create_progress_artifact(percent, "trimtab-progress", description))
            else:
                update_progress_artifact(self._artifact, percent, description)
        except httpx.HTTPError:
            self._updated = math.inf  # the run goes on, and spends no more time on a server that is gone

    def show(self, artifacts: Iterable[Artifact]) -> None:
        if deployment.id:  # nobody waits at a terminal, and the report has nowhere else to go
            runs.wait_for_server()
        for artifact in artifacts:
            create_markdown_artifact(artifact.markdown, f"trimtab-{artifact.key}", artifact.title)
