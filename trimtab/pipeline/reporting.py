"""Write a run's report into the workspace and show it, or else say there that the run failed."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from trimtab.collect.progress import Artifact, Progress
from trimtab.errors import Busy, Damaged, UserError
from trimtab.pipeline.failures import save_failures
from trimtab.pipeline.host import Held, Host
from trimtab.report import pages
from trimtab.report.history import Night, now, read_nights, record_night
from trimtab.report.models import NO_RESULT, Report
from trimtab.runtime.files import write_atomically, write_json
from trimtab.runtime.published import WORKSPACE_FILE, Published
from trimtab.workspace.results import sound_current

AnyReport = TypeVar("AnyReport", bound=Report)
_PAGE, _HISTORY = "report.html", "history.json"


def result_in(workspace: Path) -> int | None:
    current = Published.current(workspace)
    return current.number if current else None


def write_report(run: Held, report: AnyReport) -> AnyReport:
    folder, collector, progress = run.workspace.folder, run.services.collector, run.services.progress
    save_failures(run.workspace, collector.failing_advice, collector.time_limit)
    of_the_run = {"run": progress.run_name, "finished": now(), "to_do": list(progress.to_do)}
    report = report.model_copy(update=of_the_run | {"result": result_in(folder)})
    nights = record_night(folder / _HISTORY, report, progress.note)
    report = report.model_copy(update={"notes": list(progress.notes)})
    write_json(folder / "report.json", report.model_dump())
    parts = pages.parts(report, nights)
    _write_page(folder, parts)
    progress.conclude(report.news().headline)
    _show(progress, parts)
    return report


def _show(progress: Progress, parts: Sequence[pages.Part]) -> None:
    progress.show(Artifact(part.key, part.title, part.markdown()) for part in parts)


def _write_page(folder: Path, parts: Sequence[pages.Part]) -> None:
    write_atomically(folder / _PAGE, pages.html_page(f"trimtab: {folder.name}", parts).encode(errors="replace"))


def _written(folder: Path) -> int | None:
    """When the page was, if there is one."""
    with contextlib.suppress(OSError):
        return (folder / _PAGE).stat().st_mtime_ns
    return None


def _standing(folder: Path) -> str:
    """What is in force after a run that failed."""
    try:
        if not (result := sound_current(folder)):
            return NO_RESULT
        saved = result.facts["baseline_bytes"] - result.facts["optimized_bytes"]
    except (UserError, KeyError):
        return "The published result cannot be read, so trimtab-cc may warn and compile plainly."
    return f"Result {result.number} is in force. It saved {saved:,} bytes when it was published."


def _report_failure(folder: Path, error: Exception, progress: Progress) -> None:
    standing, nights = _standing(folder), list[Night]()
    error.add_note(standing)
    with contextlib.suppress(Damaged):  # the next run that finishes sets it aside
        nights = read_nights(folder / _HISTORY)
    parts = [pages.failure_part(progress.run_name, now(), str(error).strip() or type(error).__name__, standing, nights)]
    _write_page(folder, parts)
    if isinstance(error, UserError):  # any other may be the loss of the server
        _show(progress, parts)


@contextlib.contextmanager
def failure_on_the_page(folder: Path, host: Host) -> Iterator[None]:
    """An earlier run's summary must not pass for that of a run which failed."""
    before = _written(folder)
    try:
        yield
    except Exception as error:
        with contextlib.suppress(OSError):
            if (folder / WORKSPACE_FILE).exists() and before == _written(folder) and not isinstance(error, Busy):
                _report_failure(folder, error, host.new_progress())
        raise
