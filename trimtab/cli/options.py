"""Make a command's options from a settings model."""

import inspect
import typing
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import typer

from trimtab.settings.models import Settings
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.folder import Workspace

Command = Callable[..., None]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def _parameter(model: type[Settings], name: str, *, is_optional: bool) -> inspect.Parameter | None:
    field, form = model.model_fields[name], model.on_command_line(name)
    if not form.is_offered:
        return None
    kind: Any = field.annotation
    default, text = inspect.Parameter.empty if field.is_required() else field.default, field.description
    if typing.get_origin(kind) is tuple:
        kind, is_optional, text = list[typing.get_args(kind)[0]], True, f"{text} Repeat it for each."  # type: ignore[misc]
    if is_optional:
        kind, default = kind | None, None
    flags = [*filter(None, [form.short]), model.flag_of(name)]
    described = typer.Argument(help=text) if form.is_argument else typer.Option(*flags, help=text, metavar=form.metavar)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, described]
    )


def with_options(
    model: type[Settings], *, only: Collection[str] = (), optional: Collection[str] = (), **defaults: object
) -> Callable[[Command], Command]:
    """Give a command the model's options, before its own. They arrive in its `**given`, and None means not given."""

    def declare(command: Command) -> Command:
        names = (name for name in model.model_fields if name in only or not only)
        made = (_parameter(model, name, is_optional=name in optional) for name in names)
        shared = [one.replace(default=defaults.get(one.name, one.default)) for one in made if one]
        own = inspect.signature(command).parameters.values()
        parameters = shared + [one.replace(kind=one.KEYWORD_ONLY) for one in own if one.kind is not one.VAR_KEYWORD]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return declare


def stated(given: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in given.items() if value is not None}


def typed(context: typer.Context, given: dict[str, Any]) -> list[str]:
    """The options that the user gave, even with their default values."""
    sources = {name: context.get_parameter_source(name) for name in given}
    return [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]


with_workspace = with_options(OptimizeSettings, only=["workspace"])


def workspace_in(given: dict[str, Any]) -> Workspace:
    return Workspace(Path(given["workspace"]).expanduser().absolute())
