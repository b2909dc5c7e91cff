"""One line for each run on a workspace."""

import datetime
from pathlib import Path
from typing import NamedTuple

from trimtab.files import read_json, write_json
from trimtab.results.report import Report

NIGHTS_KEPT = 1000


class Night(NamedTuple):
    finished: str
    baseline_bytes: int
    optimized_bytes: int


def record_night(path: Path, report: Report) -> list[Night]:
    """Add this run, and return all of them."""
    nights = [Night(*row) for row in read_json(path)] if path.exists() else []
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    nights = [*nights, Night(now, report.baseline_bytes, report.optimized_bytes)][-NIGHTS_KEPT:]
    write_json(path, nights)
    return nights
