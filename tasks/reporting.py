"""Progress and the closing report, as Prefect shows them."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

from prefect import get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from trimtab.files import write_json
from trimtab.progress import Progress
from trimtab.results.report import Report
from trimtab.stages import evaluate
from trimtab.stages.run import Run

terminal: contextvars.ContextVar[Progress | None] = contextvars.ContextVar("terminal", default=None)
"""Set by the command line, which shows progress as well."""


class LoggedProgress(Progress):
    def __init__(self) -> None:
        self._logger, self._terminal = get_run_logger(), terminal.get() or Progress()

    def say(self, message: str) -> None:
        self._logger.info("%s", message)
        self._terminal.say(message)

    @contextlib.contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[], None]]:
        with self._terminal.bar(name, total) as advance:
            yield advance


@task(name="report", task_run_name="report", cache_policy=NO_CACHE, persist_result=False)
def report(run: Run, evaluation: evaluate.Evaluation, published: bool) -> Report:
    found = evaluate.report(run, evaluation, published)
    write_json(run.workspace.folder / "report.json", found.model_dump())
    rows = [dict(zip(("program", "bytes", "change"), row, strict=True)) for row in found.rows()]
    create_table_artifact(rows, key="trimtab-summary", description=found.verdict())
    get_run_logger().info("%s", found.verdict())
    return found
