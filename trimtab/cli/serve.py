"""`trimtab serve`: register the nightly deployment, and run what it schedules.

Prefect's own runner quits, and takes its run with it, when the server is away for a few polls. This one waits.
"""

import contextlib
import datetime
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import UUID

import httpx

from trimtab.cli.private import CLIENT_PASSWORD, Password
from trimtab.cli.saved_options import Options
from trimtab.cli.server import NO_TELEMETRY
from trimtab.cli.session import prefect_api
from trimtab.cli.terminal import errors
from trimtab.errors import Busy, UserError, first_error
from trimtab.runtime.process import tethered
from trimtab.settings.models import RunOptions
from trimtab.workspace.folder import Workspace

if TYPE_CHECKING:
    from prefect.client.orchestration import SyncPrefectClient
    from prefect.client.schemas.objects import FlowRun
    from prefect.client.schemas.responses import FlowRunResponse

_POLL_SECONDS = 2
_SIGN_OF_LIFE_SECONDS = 20
"""Prefect shows a deployment as not ready after a minute without one."""


class _Supervisor(contextlib.ExitStack):
    """Runs one flow run at a time, each in a process of its own, and sees that each ends in a final state."""

    def __init__(self, client: "SyncPrefectClient", deployment: UUID, environment: dict[str, str]) -> None:
        super().__init__()
        self._client, self._deployment, self._environment = client, deployment, environment
        self._running: tuple[UUID, subprocess.Popen[bytes]] | None = None
        self._next_sign_of_life = 0.0

    def poll(self) -> None:
        """If the server does not answer, nothing is forgotten, and the next poll does it all again."""
        from prefect.client.schemas.filters import FlowRunFilter
        from prefect.states import Cancelled, Crashed, Pending

        from tasks import runs

        client = self._client
        if self._running:
            run, process = self._running
            has_ended = process.poll() is not None
            is_wanted = {"id": {"any_": [run]}, "state": {"type": {"not_any_": ["CANCELLING", "CANCELLED"]}}}
            if not client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(is_wanted)):  # or it was deleted
                self.end_run("It was cancelled.")
            elif has_ended:
                self.close()
                runs.end(client, runs.unfinished(client, id={"any_": [run]}), Crashed(message=runs.DIED))
                self._running = None
            elif not runs.unfinished(client, id={"any_": [run]}):
                return  # it has its final state and is about to exit, so a run that is due waits for the next poll
        for due in self._due_runs():
            if self._running:
                client.set_flow_run_state(due.id, Cancelled(message="An earlier run was still going."), force=True)
                continue
            self._anchor_directory(due)
            if client.set_flow_run_state(due.id, Pending()).status.value == "ACCEPT":
                # Prefect looks for the flow in the working folder first, and the user's may have a flows/ of its own.
                argv = [sys.executable, "-P", "-m", "trimtab.cli.run_process", "prefect.engine", str(due.id)]
                process = self.enter_context(tethered(argv, cwd="/", env=self._environment, stdin=subprocess.DEVNULL))
                self._running = due.id, process

    def _anchor_directory(self, run: "FlowRun | FlowRunResponse") -> None:
        """A run's process does not start in our folder, which is what an empty or relative "directory" means."""
        typed = str(run.parameters.get("directory") or "").strip()
        if not typed.startswith(("/", "~")):
            self._client.update_flow_run(run.id, parameters=run.parameters | {"directory": str(Path.cwd() / typed)})

    def _due_runs(self) -> "Sequence[FlowRun | FlowRunResponse]":
        """Prefect's own request for them also writes a sign of life to the database, which most polls need not."""
        from prefect.client.schemas.filters import FlowRunFilter
        from prefect.client.schemas.sorting import FlowRunSort

        now = datetime.datetime.now(datetime.UTC)
        if time.monotonic() >= self._next_sign_of_life:
            due = self._client.get_scheduled_flow_runs_for_deployments([self._deployment], now)
            self._next_sign_of_life = time.monotonic() + _SIGN_OF_LIFE_SECONDS
            return due
        is_due = {
            "deployment_id": {"any_": [self._deployment]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "next_scheduled_start_time": {"before_": now},
        }
        return self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(is_due), sort=FlowRunSort.NEXT_SCHEDULED_START_TIME_ASC
        )

    def end_run(self, message: str) -> None:
        """A run may be killed at any moment, and loses only its round."""
        from prefect.states import Cancelled

        from tasks import runs

        self.close()
        if self._running:
            unfinished = runs.unfinished(self._client, id={"any_": [self._running[0]]})
            runs.end(self._client, unfinished, Cancelled(message=message))
            self._running = None


def _end_dead_runs(client: "SyncPrefectClient", deployment: UUID, workspace: Path) -> None:
    from prefect.states import Crashed

    from tasks import runs

    with contextlib.suppress(Busy):
        Workspace(workspace).require_idle()
        dead = runs.unfinished(client, deployment_id={"any_": [deployment]})
        runs.end(client, dead, Crashed(message=runs.DIED))


def serve_nightly(options: Options, cron: str, port: int) -> None:
    os.environ.update(NO_TELEMETRY | dict(os.environ))
    environment = dict(os.environ)
    from prefect import get_client
    from prefect.client.schemas.schedules import CronSchedule
    from prefect.exceptions import ObjectNotFound
    from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    from trimtab.cli import nightly

    try:
        CronSchedule(cron=cron)
    except ValueError as error:
        raise UserError(f"Bad --cron: {cron!r} is not a cron expression, such as '0 2 * * *'.") from error
    with (
        contextlib.suppress(KeyboardInterrupt),
        prefect_api(port, ui=True) as (address, password),
        get_client(sync_client=True) as client,
    ):
        try:
            deployment, settings, has_own_schedule, sentences = nightly.register(
                client, nightly.CommandLine(options, cron)
            )
            _end_dead_runs(client, deployment, settings.pick(RunOptions).folder)
        except httpx.HTTPError as error:
            cause = first_error(str(error))
            raise UserError(f"The Prefect server at {address} did not take the deployment: {cause}") from error
        for sentence in sentences:
            errors.print(sentence)
        _welcome(address, password, "as the UI says" if has_own_schedule else f"at '{cron}' UTC")
        environment |= {"PREFECT_API_URL": address} | ({CLIENT_PASSWORD: password.text} if password else {})
        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}),  # the next poll is the retry
            _Supervisor(client, deployment, environment) as supervisor,
        ):
            try:
                _poll_for_ever(supervisor, address)
            finally:
                with contextlib.suppress(httpx.HTTPError, ObjectNotFound):  # the next start sets it right
                    supervisor.end_run("trimtab serve was stopped.")
                    nightly.pause(client, deployment)


def _welcome(address: str, password: Password | None, schedule: str) -> None:
    errors.print(f"The UI is at {address.removesuffix('/api')}, and optimize/nightly runs {schedule}.")
    variables = f"PREFECT_API_URL={address}"
    if password and password.file:
        errors.print(f"Log in with the password in {password.file}: the whole line.")
        variables += f' {CLIENT_PASSWORD}="$(cat {shlex.quote(str(password.file))})"'
    elif password:
        errors.print(f"Log in with the password of your Prefect settings. `prefect` takes it from {CLIENT_PASSWORD}.")
    errors.print(f"To run it now: {variables} prefect deployment run optimize/nightly\nCtrl-C stops everything.")


def _poll_for_ever(supervisor: _Supervisor, address: str) -> None:
    was_away = False
    while True:
        try:
            supervisor.poll()
            is_away = False
        except httpx.HTTPError:
            is_away = True
        if is_away != was_away:
            errors.print(f"The Prefect server at {address} {'does not answer. Runs go on' if is_away else 'is back'}.")
        was_away = is_away
        time.sleep(_POLL_SECONDS)
