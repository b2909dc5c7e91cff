"""Find compiler flags that make a program smaller."""

from tasks.declare import flow_of
from tasks.host import prefect_host
from trimtab.pipeline import tune_flags as pipeline
from trimtab.report.models import FlagsReport
from trimtab.settings.models import FlagSettings


@flow_of(FlagSettings, name="tune-flags")
def tune_flags(settings: FlagSettings) -> FlagsReport:
    """Search the flags of each benchmark, and publish those that are smaller and pass its check."""
    with prefect_host(settings.scheduler) as host:
        return pipeline.tune_flags(settings, host)
