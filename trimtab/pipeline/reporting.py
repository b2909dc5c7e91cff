"""Write a run's report into the workspace and show it."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from trimtab.collect.progress import Artifact, Progress
from trimtab.pipeline.failures import save_failures
from trimtab.pipeline.host import Held
from trimtab.report import pages
from trimtab.report.history import now, record_night
from trimtab.report.models import Report
from trimtab.runtime.files import write_atomically, write_json
from trimtab.runtime.published import Published

AnyReport = TypeVar("AnyReport", bound=Report)
PAGE, HISTORY = "report.html", "history.json"


def result_in(workspace: Path) -> int | None:
    current = Published.current(workspace)
    return current.number if current else None


def write_report(run: Held, report: AnyReport) -> AnyReport:
    folder, collector, progress = run.workspace.folder, run.services.collector, run.services.progress
    save_failures(run.workspace, collector.failing_advice, collector.time_limit)
    of_the_run = {"run": progress.run_name, "finished": now(), "to_do": list(progress.to_do)}
    report = report.model_copy(update=of_the_run | {"result": result_in(folder)})
    nights = record_night(folder / HISTORY, report, progress.note)
    report = report.model_copy(update={"notes": list(progress.notes)})
    write_json(folder / "report.json", report.model_dump())
    parts = pages.parts(report, nights)
    write_page(folder, parts)
    progress.conclude(report.news().headline)
    show(progress, parts)
    return report


def show(progress: Progress, parts: Sequence[pages.Part]) -> None:
    progress.show(Artifact(part.key, part.title, part.markdown()) for part in parts)


def write_page(folder: Path, parts: Sequence[pages.Part]) -> None:
    write_atomically(folder / PAGE, pages.html_page(f"trimtab: {folder.name}", parts).encode(errors="replace"))
