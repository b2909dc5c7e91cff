"""Keep the server's account of flow runs true, whatever became of their processes or of the server."""

import contextlib
import socket
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.states import Crashed

from trimtab.runtime.files import digest

DIED = "Its process ended without a word, or while the server was away. The workspace is whole."
STATUS_MARK = "» "
"""It begins the tags that tell of a run's progress, and so sets them apart from the user's own."""
_UNFINISHED = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
_LONGEST_OUTAGE = 3600
_POLL_SECONDS = 3


def unfinished(client: SyncPrefectClient, **conditions: Any) -> list[UUID]:
    wanted = FlowRunFilter.model_validate({"state": _UNFINISHED, **conditions})
    return [run.id for run in client.read_flow_runs(flow_run_filter=wanted)]


def end(client: SyncPrefectClient, runs: Iterable[UUID], state: State[Any]) -> None:
    """For runs that have no process left to do it. Their tasks end with them."""
    for run in runs:
        tasks = TaskRunFilter.model_validate({"state": _UNFINISHED, "flow_run_id": {"any_": [run]}})
        for task in client.read_task_runs(task_run_filter=tasks):
            client.set_task_run_state(task.id, state.fresh_copy(), force=True)
        set_status_tags(client, run, ())
        client.set_flow_run_state(run, state.fresh_copy(), force=True)


def set_status_tags(client: SyncPrefectClient, run: UUID, tags: Sequence[str]) -> None:
    """They go first, since a run's page has room for three. Its other tags stay."""
    others = [tag for tag in client.read_flow_run(run).tags if not tag.startswith(STATUS_MARK)]
    client.update_flow_run(run, tags=[*(STATUS_MARK + tag for tag in tags), *others])


def clear_status() -> None:
    with get_client(sync_client=True) as client, contextlib.suppress(httpx.HTTPError, ObjectNotFound):
        set_status_tags(client, UUID(flow_run.id), ())


def workspace_tag(workspace: Path) -> str:
    return f"workspace-{digest(socket.gethostname(), str(workspace.resolve()))[:12]}"


def claim(workspace: Path) -> None:
    """Tag this run with the workspace that it has locked. Any other unfinished run with that tag is dead."""
    tag, own = workspace_tag(workspace), UUID(flow_run.id)
    with get_client(sync_client=True) as client:
        end(client, set(unfinished(client, tags={"all_": [tag]})) - {own}, Crashed(message=DIED))
        client.update_flow_run(own, tags={*client.read_flow_run(own).tags, tag})


def wait_for_server() -> None:
    gives_up = time.monotonic() + _LONGEST_OUTAGE
    with get_client(sync_client=True) as client:
        while client.api_healthcheck() and time.monotonic() < gives_up:
            time.sleep(_POLL_SECONDS)
