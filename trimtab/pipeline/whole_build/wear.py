"""How much of the published result's gain the changes to the code have cost since the last run."""

from trimtab.pipeline.build import Incumbent
from trimtab.pipeline.services import Services
from trimtab.pipeline.whole_build.start import Start
from trimtab.report.build_models import BuildReport, Wear
from trimtab.runtime.published import Published
from trimtab.workspace.state import SavedState


def wear_of(start: Start, incumbent: Incumbent, stock_bytes: int, state: SavedState) -> Wear | None:
    """A result that can no longer be used has lost all of its gain. What other options cost is no wear."""
    if incumbent.denial or incumbent.is_revised:
        return None
    built = incumbent.built
    result, gain = state.get("last_gain", (0, 0))
    if not (start.earlier and start.earlier.number == result and gain > 0):
        return None
    return Wear(last_run_bytes=gain, today_bytes=max(stock_bytes - built.size, 0) if built else 0)


def remember_gain(report: BuildReport, services: Services) -> None:
    current = Published.current(services.folder)
    services.state.put(last_gain=(current.number if current else 0, report.stock_bytes - report.optimized_bytes))
    services.state.save()
