"""Progress, events and the closing report, as Prefect shows them."""

import contextlib
import contextvars
import time
from collections.abc import Callable, Iterator
from typing import cast
from uuid import UUID

import httpx
from prefect import get_run_logger, task
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.cache_policies import NO_CACHE
from prefect.events import emit_event

from trimtab.progress import Progress
from trimtab.results.report import Report
from trimtab.stages import summary
from trimtab.stages.evaluate import Evaluation
from trimtab.stages.run import Run

terminal: contextvars.ContextVar[Progress | None] = contextvars.ContextVar("terminal", default=None)
"""Set by the command line, which shows progress as well."""

_SECONDS_BETWEEN_UPDATES = 10


class PrefectProgress(Progress):
    def __init__(self, workspace: str) -> None:
        self._logger, self._terminal = get_run_logger(), terminal.get() or Progress()
        self._resource = {"prefect.resource.id": f"trimtab.workspace.{workspace}", "prefect.resource.name": workspace}
        self._artifact: UUID | None = None
        self._updated = -float("inf")

    def say(self, message: str) -> None:
        self._logger.info("%s", message)
        self._terminal.say(message)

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
            self._updated = float("inf")  # the run goes on, and spends no more time on a server that is gone


def show(run: Run, found: Report) -> None:
    sections = summary.write_report(run, found)
    run.progress.budget_spent(1, found.baseline_bytes - found.optimized_bytes)
    for section in sections:
        create_markdown_artifact(section.markdown(), f"trimtab-{section.key}", section.title)
    get_run_logger().info("%s", found.verdict())


@task(name="report", task_run_name="report", cache_policy=NO_CACHE, persist_result=False)
def report(run: Run, evaluation: Evaluation, published: bool) -> Report:
    found = summary.report(run, evaluation, published)
    show(run, found)
    return found
