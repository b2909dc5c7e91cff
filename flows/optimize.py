"""The main job. `trimtab.pipeline.optimize` has its steps."""

from tasks.declare import flow_of
from tasks.host import prefect_host
from trimtab.pipeline import optimize as pipeline
from trimtab.report.models import Report
from trimtab.settings.optimize import OptimizeSettings


@flow_of(OptimizeSettings, name="optimize")
def optimize(settings: OptimizeSettings) -> Report:
    """Search and learn the compiler's decisions for one build, and publish the result if it is smaller."""
    with prefect_host(settings.scheduler) as host:
        return pipeline.optimize(settings, host)
