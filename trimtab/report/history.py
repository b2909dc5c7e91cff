"""One line for each run on a workspace."""

import datetime
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.errors import Damaged
from trimtab.report.models import Report
from trimtab.runtime.files import read_json, write_json
from trimtab.workspace.problem_files import Note, move_aside

NIGHTS_KEPT = 1000


class Night(NamedTuple):
    finished: str
    baseline_bytes: int
    optimized_bytes: int
    measured: str = "linked"
    headline: str = ""
    result: int | None = None
    """The number of the one in force after it."""


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def minute_of(moment: str) -> str:
    return f"{moment[:10]} {moment[11:16]}"


def comparable(nights: Sequence[Night]) -> list[Night]:
    """Those that were measured as the last was. An estimate leaves out the libraries, and would look like a drop."""
    return [night for night in nights if night.measured == nights[-1].measured]


def read_nights(path: Path) -> list[Night]:
    """Raises Damaged."""
    try:
        return [Night(*row) for row in read_json(path)] if path.exists() else []
    except TypeError as error:
        raise Damaged(f"{path} is no list of runs.") from error


def record_night(path: Path, report: Report, note: Note) -> list[Night]:
    """Add this run, and return all of them."""
    try:
        nights = read_nights(path)
    except Damaged as damage:
        note(f"{damage} It is now {move_aside(path).name}, and the chart across runs starts again.")
        nights = []
    sizes = report.baseline_bytes, report.optimized_bytes
    night = Night(report.finished or now(), *sizes, report.measured, report.news().headline, report.result)
    nights = [*nights, night][-NIGHTS_KEPT:]
    write_json(path, nights)
    return nights
