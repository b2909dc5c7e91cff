"""Replace a workspace's page when its last summary no longer holds: after a failed run, and after a rollback."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from trimtab.errors import Busy, UserError
from trimtab.pipeline.host import Host
from trimtab.pipeline.reporting import HISTORY, PAGE, result_in, show, write_page
from trimtab.report import pages
from trimtab.report.history import Night, minute_of, now, read_nights
from trimtab.report.models import NO_RESULT
from trimtab.report.summary import run_label
from trimtab.runtime.published import WORKSPACE_FILE
from trimtab.workspace.results import sound_current


def _standing(folder: Path) -> str:
    try:
        result = sound_current(folder)
    except UserError:
        return "The published result cannot be read, so trimtab-cc may warn and compile plainly."
    return f"Result {result.number} is in force." if result else NO_RESULT


def _write_notice(folder: Path, text: Sequence[str]) -> list[pages.Part]:
    nights = list[Night]()
    with contextlib.suppress(UserError):  # the next run that finishes tells of that
        nights = read_nights(folder / HISTORY)
    parts = [pages.notice_part(text, nights)]
    write_page(folder, parts)
    return parts


def rollback_on_the_page(folder: Path) -> None:
    _write_notice(folder, [f"The result was rolled back at {minute_of(now())} UTC.", _standing(folder)])


def _what_changed(before: int | None, after: int | None) -> list[str]:
    if before == after:
        return []
    if after:
        return [f"Before it failed, this run published result {after}. Rebuild, and export again if you have a bundle."]
    remedy = "Rebuild from clean. If you have a bundle, it still holds that result."
    return [f"Before it failed, this run took result {before} out of use. {remedy}"]


def _report_failure(folder: Path, error: Exception, previous_result: int | None, host: Host) -> None:
    for sentence in (*_what_changed(previous_result, result_in(folder)), _standing(folder)):
        error.add_note(sentence)
    progress, cause = host.new_progress(), str(error).strip() or type(error).__name__
    label = f"This is {run_label(progress.run_name, now())}."
    parts = _write_notice(folder, ["This run failed.", *cause.splitlines(), *error.__notes__, label])
    if isinstance(error, UserError):  # any other may be the loss of the server
        show(progress, parts)


def _written(folder: Path) -> int | None:
    """When the page was, if there is one."""
    with contextlib.suppress(OSError):
        return (folder / PAGE).stat().st_mtime_ns
    return None


@contextlib.contextmanager
def failure_on_the_page(folder: Path, host: Host) -> Iterator[None]:
    """An earlier run's summary must not pass for that of a run which failed."""
    page_before, previous_result = _written(folder), None
    with contextlib.suppress(UserError, OSError):  # the run itself refuses such a workspace
        previous_result = result_in(folder)
    try:
        yield
    except Exception as error:
        with contextlib.suppress(Exception):  # nothing may take the place of the cause
            if (folder / WORKSPACE_FILE).exists() and page_before == _written(folder) and not isinstance(error, Busy):
                _report_failure(folder, error, previous_result, host)
        raise
