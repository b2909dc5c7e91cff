"""Make a flow whose parameters are the fields of a settings model."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from prefect import Flow, flow
from prefect.runtime import deployment
from prefect.states import Cancelled, Completed, Failed

from tasks import form
from tasks.logs import tidy_logs
from tasks.runs import clear_status, wait_for_server
from trimtab.errors import Busy, UserError
from trimtab.report.models import EncoderReport, Report, Withdrawn
from trimtab.settings.models import Settings

Model = TypeVar("Model", bound=Settings)


def _settings(model: type[Model], given: dict[str, Any]) -> Model:
    """Whoever starts a deployment has seen the form's names, and not the command line's."""
    try:
        return model.of(**given)
    except UserError as error:
        raise UserError(form.in_form_terms(str(error), model) if deployment.id else str(error)) from error


def _final_state(body: Callable[[], object]) -> object:
    """A caller is handed the state's data, or has it raised. The UI shows its message."""
    try:
        result = body()
        if isinstance(result, Report) and result.outcome == "withdrawn":
            raise Withdrawn(result)
    except UserError as error:
        if deployment.id:
            wait_for_server()
        if deployment.id and not isinstance(error, Withdrawn):
            clear_status()  # the run's own last try may have met an outage
        overlaps = isinstance(error, Busy) and deployment.id
        message = "\n".join([str(error), *getattr(error, "__notes__", ())])
        return (Cancelled if overlaps else Failed)(message=message, data=error)
    return Completed(message=result.verdict(), data=result) if isinstance(result, Report | EncoderReport) else result


def flow_of(model: type[Model], name: str) -> Callable[[Callable[[Model], object]], Flow[..., Any]]:
    def declare(body: Callable[[Model], object]) -> Flow[..., Any]:
        signature = inspect.Signature(form.parameters(model))

        def run(*arguments: Any, **named: Any) -> object:
            tidy_logs()
            given = signature.bind(*arguments, **named).arguments
            return _final_state(lambda: body(_settings(model, given)))

        for attribute in ("__module__", "__name__", "__qualname__", "__doc__"):
            setattr(run, attribute, getattr(body, attribute))
        run.__signature__ = signature  # type: ignore[attr-defined]
        run.__annotations__ = {key: parameter.annotation for key, parameter in signature.parameters.items()}
        return flow(name=name, persist_result=False)(run)

    return declare
