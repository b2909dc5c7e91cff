"""Write a run's report into the workspace and show it, or else say there that the run failed."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from trimtab.collect.progress import Artifact
from trimtab.errors import Busy
from trimtab.pipeline.failures import save_failures
from trimtab.pipeline.host import Held, Host
from trimtab.report import pages
from trimtab.report.history import now, record_night
from trimtab.report.models import Report
from trimtab.runtime.files import write_atomically, write_json
from trimtab.runtime.published import WORKSPACE_FILE

AnyReport = TypeVar("AnyReport", bound=Report)
_PAGE = "report.html"


def write_report(run: Held, report: AnyReport) -> AnyReport:
    folder, collector, progress = run.workspace.folder, run.services.collector, run.services.progress
    save_failures(run.workspace, collector.failing_advice, collector.time_limit)
    report = report.model_copy(update={"run": progress.run_name, "finished": now()})
    nights = record_night(folder / "history.json", report, progress.note)
    report = report.model_copy(update={"notes": list(progress.notes)})
    write_json(folder / "report.json", report.model_dump())
    parts = pages.parts(report, nights)
    _write_page(folder, parts)
    progress.saved_so_far(report.baseline_bytes - report.optimized_bytes)
    progress.show(Artifact(part.key, part.title, part.markdown()) for part in parts)
    return report


def _write_page(folder: Path, parts: Sequence[pages.Part]) -> None:
    write_atomically(folder / _PAGE, pages.html_page(f"trimtab: {folder.name}", parts).encode(errors="replace"))


def _written(folder: Path) -> int | None:
    """When the page was, if the folder is a workspace that has one."""
    with contextlib.suppress(OSError):
        return (folder / _PAGE).stat().st_mtime_ns if (folder / WORKSPACE_FILE).exists() else None
    return None


@contextlib.contextmanager
def failure_on_the_page(folder: Path, host: Host) -> Iterator[None]:
    """An earlier run's page must not pass for that of a run which failed."""
    before = _written(folder)
    try:
        yield
    except Exception as error:
        if before and before == _written(folder) and not isinstance(error, Busy):
            cause = str(error) or type(error).__name__
            with contextlib.suppress(OSError):
                _write_page(folder, [pages.failure_part(host.new_progress().run_name, now(), cause)])
        raise
