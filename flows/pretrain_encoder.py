"""Train the live-range encoder on the compiler's own evictions."""

from tasks.declare import flow_of
from tasks.host import prefect_host
from trimtab.pipeline import encoder as pipeline
from trimtab.report.models import EncoderReport
from trimtab.settings.models import EncoderSettings


@flow_of(EncoderSettings, name="pretrain-encoder")
def pretrain_encoder(settings: EncoderSettings) -> EncoderReport:
    """Train an encoder of live ranges' opcodes, and leave it in the workspace for the eviction policy."""
    with prefect_host(settings.scheduler) as host:
        return pipeline.pretrain_encoder(settings, host)
