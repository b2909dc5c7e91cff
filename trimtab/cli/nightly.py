"""The deployment of `trimtab serve`. What people have changed of it in the UI outlasts a restart."""

import json
from typing import Any, NamedTuple
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType

from flows.optimize import optimize
from tasks import form
from trimtab.cli.saved_options import Options, merge
from trimtab.settings.models import RunOptions
from trimtab.settings.optimize import OptimizeSettings

_NAME = "nightly"
_COMMAND_LINE = "x-trimtab-command-line"
"""In the schema of the deployment's parameters, which the UI leaves alone and `prefect deploy` replaces."""
_STOPPED = "trimtab serve is stopped"
"""The tag of a deployment that we have paused, and not a person or an automation."""


class CommandLine(NamedTuple):
    options: Options
    cron: str


class Registered(NamedTuple):
    id: UUID
    settings: OptimizeSettings
    has_own_schedule: bool
    """Whether the UI's holds, and not that of the command line."""
    sentences: list[str]


def _patch(client: SyncPrefectClient, deployment: UUID, **fields: Any) -> None:
    client.request("PATCH", "/deployments/{id}", path_params={"id": deployment}, json=fields)


def _existing(client: SyncPrefectClient) -> DeploymentResponse | None:
    try:
        return client.read_deployment_by_name(f"{optimize.name}/{_NAME}")
    except ObjectNotFound:
        return None


def _has_only(deployment: DeploymentResponse, cron: str) -> bool:
    schedules = [
        (getattr(one.schedule, "cron", None), getattr(one.schedule, "timezone", None) or "UTC", one.active)
        for one in deployment.schedules
    ]
    return schedules == [(cron, "UTC", True)]


def _is_same_project(first: Options, second: Options) -> bool:
    workspaces = {RunOptions(None, one["workspace"], directory=one["directory"]).folder for one in (first, second)}
    return first["directory"] == second["directory"] or len(workspaces) == 1


def _create(client: SyncPrefectClient, command_line: CommandLine, earlier: DeploymentResponse | None) -> Registered:
    """An earlier deployment is replaced if it is another project's, or if it is not known what the UI changed of it."""
    settings = OptimizeSettings.of(**command_line.options)
    nightly = optimize.to_deployment(
        _NAME,
        cron=command_line.cron,
        parameters=dict(command_line.options),
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment: UUID = nightly.apply()  # type: ignore[union-attr, assignment]
    client.resume_deployment(deployment)
    now, saved = settings.model_dump(mode="json"), earlier.parameters if earlier else {}
    replaced = (f"{name} = {json.dumps(value)}" for name, value in saved.items() if value != now.get(name))
    sentences = [f"The command line replaces {one}" for one in replaced]
    if earlier and not _has_only(earlier, command_line.cron):
        sentences.append("The command line replaces the earlier schedule")
    if earlier and earlier.paused and _STOPPED not in earlier.tags:
        sentences.append("The deployment is no longer paused")
    return Registered(deployment, settings, False, sentences)


def _take_over(
    client: SyncPrefectClient, deployment: DeploymentResponse, command_line: CommandLine, last: CommandLine
) -> Registered:
    merged = merge(command_line.options, last.options, deployment.parameters)
    sentences = list(merged.sentences)
    has_own_schedule = command_line.cron == last.cron and not _has_only(deployment, last.cron)
    if has_own_schedule:
        sentences.append("Kept from the UI: the schedule")
    elif command_line.cron != last.cron:
        sentences += [] if _has_only(deployment, last.cron) else ["The command line replaces the UI's schedule"]
        for schedule in deployment.schedules:
            client.delete_deployment_schedule(deployment.id, schedule.id)
        schedules: list[Any] = [(CronSchedule(cron=command_line.cron), True)]
        client.create_deployment_schedules(deployment.id, schedules)
    if _STOPPED in deployment.tags:
        client.resume_deployment(deployment.id)
    elif deployment.paused:
        sentences.append("Kept from the UI: the deployment is paused, so no run comes on schedule")
    return Registered(deployment.id, merged.settings, has_own_schedule, sentences)


def register(client: SyncPrefectClient, command_line: CommandLine) -> Registered:
    earlier = _existing(client)
    last = (earlier.parameter_openapi_schema or {}).get(_COMMAND_LINE) if earlier else None
    if earlier and last and _is_same_project(last["options"], command_line.options):
        registered = _take_over(client, earlier, command_line, CommandLine(**last))
    else:
        registered = _create(client, command_line, earlier)
    schema = optimize.parameters.model_dump_for_openapi() | form.rules_between_fields(OptimizeSettings)
    _patch(
        client,
        registered.id,
        parameters=registered.settings.model_dump(mode="json", exclude_defaults=True),
        parameter_openapi_schema=schema | {_COMMAND_LINE: command_line._asdict()},
        tags=[tag for tag in (earlier.tags if earlier else ()) if tag != _STOPPED],
        concurrency_limit=None,  # it would cancel a run whose lease cannot be renewed; the workspace has a lock
    )
    return registered


def pause(client: SyncPrefectClient, deployment: UUID) -> None:
    """No runs should pile up while nothing serves them."""
    stored = client.read_deployment(deployment)
    if not stored.paused:
        _patch(client, deployment, tags=[*stored.tags, _STOPPED])
        client.pause_deployment(deployment)
