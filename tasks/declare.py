"""Make a flow whose parameters are the fields of a settings model."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import pydantic
from prefect import Flow, flow
from prefect.runtime import deployment
from prefect.states import Cancelled, Completed, Failed

from tasks.logs import tidy_logs
from tasks.runs import wait_for_server
from trimtab.errors import Busy, UserError
from trimtab.report.models import EncoderReport, Report, Withdrawn
from trimtab.settings.fields import OnCommandLine
from trimtab.settings.models import Settings

Model = TypeVar("Model", bound=Settings)


def _parameters(model: type[Settings]) -> list[inspect.Parameter]:
    parameters: list[inspect.Parameter] = []
    for name, field in model.model_fields.items():
        limits = [limit for limit in field.metadata if not isinstance(limit, OnCommandLine)]
        described = pydantic.Field(description=field.description, json_schema_extra=field.json_schema_extra)
        annotation = Annotated[field.annotation, described, *limits]  # type: ignore[name-defined]
        default = inspect.Parameter.empty if field.is_required() else field.default
        if field.is_required() and any(earlier.default is not earlier.empty for earlier in parameters):
            default = ""  # Python wants one here, and the model refuses it
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=default, annotation=annotation)
        )
    return parameters


def _final_state(body: Callable[[], object]) -> object:
    """A caller is handed the state's data, or has it raised. The UI shows its message."""
    try:
        result = body()
        if isinstance(result, Report) and result.outcome == "withdrawn":
            raise Withdrawn(result)
    except UserError as error:
        if deployment.id:
            wait_for_server()
        overlaps = isinstance(error, Busy) and deployment.id
        return (Cancelled if overlaps else Failed)(message=str(error), data=error)
    return Completed(message=result.verdict(), data=result) if isinstance(result, Report | EncoderReport) else result


def flow_of(model: type[Model], name: str) -> Callable[[Callable[[Model], object]], Flow[..., Any]]:
    def declare(body: Callable[[Model], object]) -> Flow[..., Any]:
        signature = inspect.Signature(_parameters(model))

        def run(*arguments: Any, **named: Any) -> object:
            tidy_logs()
            given = signature.bind(*arguments, **named).arguments
            return _final_state(lambda: body(model.of(**given)))

        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(run, attribute, getattr(body, attribute))
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {key: parameter.annotation for key, parameter in signature.parameters.items()}
        return flow(name=name, persist_result=False)(run)

    return declare
