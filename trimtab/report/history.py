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


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


def comparable(nights: Sequence[Night]) -> list[Night]:
    """Those that were measured as the last was. An estimate leaves out the libraries, and would look like a drop."""
    return [night for night in nights if night.measured == nights[-1].measured]


def record_night(path: Path, report: Report, note: Note) -> list[Night]:
    """Add this run, and return all of them."""
    try:
        nights = [Night(*row) for row in read_json(path)] if path.exists() else []
    except Damaged as damage:
        note(f"{damage} It is now {move_aside(path).name}, and the chart across runs starts again.")
        nights = []
    night = Night(report.finished or now(), report.baseline_bytes, report.optimized_bytes, report.measured)
    nights = [*nights, night][-NIGHTS_KEPT:]
    write_json(path, nights)
    return nights
