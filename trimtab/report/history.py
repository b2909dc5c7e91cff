"""One line for each run on a workspace."""

import datetime
from pathlib import Path
from typing import NamedTuple

from trimtab.data.problem_files import Note, move_aside
from trimtab.report.models import Report
from trimtab.runtime.errors import Damaged
from trimtab.runtime.files import read_json, write_json

NIGHTS_KEPT = 1000


class Night(NamedTuple):
    finished: str
    baseline_bytes: int
    optimized_bytes: int


def record_night(path: Path, report: Report, note: Note) -> list[Night]:
    """Add this run, and return all of them."""
    try:
        nights = [Night(*row) for row in read_json(path)] if path.exists() else []
    except Damaged as damage:
        note(f"{damage} It is now {move_aside(path).name}, and the chart across runs starts again.")
        nights = []
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    nights = [*nights, Night(now, report.baseline_bytes, report.optimized_bytes)][-NIGHTS_KEPT:]
    write_json(path, nights)
    return nights
