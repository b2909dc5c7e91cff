"""Progress, events and the closing report, as Prefect shows them."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event
from prefect.runtime import deployment, flow_run

from tasks import runs
from tasks.status import RunStatus
from trimtab.collect.progress import Artifact, Progress, Stage


class PrefectProgress(Progress):
    def __init__(self, terminal: Progress) -> None:
        super().__init__()
        self._logger, self._terminal = get_run_logger(), terminal
        self._resource: dict[str, str] = {}
        self._status = RunStatus()
        self.run_name = flow_run.name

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

    @contextlib.contextmanager
    def counting_down(self, budget_seconds: float, started: float | None) -> Iterator[None]:
        with self._status.shown(budget_seconds, started):
            yield

    def enter(self, stage: Stage, detail: str = "") -> None:
        self._status.stage, self._status.detail = stage, detail

    def saved_so_far(self, saved_bytes: int, *, is_further: bool) -> None:
        self._status.saved_bytes, self._status.has_published_result = saved_bytes, is_further

    def conclude(self, headline: str) -> None:
        self._status.headline = headline

    def show(self, artifacts: Iterable[Artifact]) -> None:
        if deployment.id:  # nobody waits at a terminal, and the report has nowhere else to go
            runs.wait_for_server()
        for artifact in artifacts:
            create_markdown_artifact(artifact.markdown, f"trimtab-{artifact.key}", artifact.title)
