"""Train one policy on several corpora."""

import contextlib
import dataclasses
from pathlib import Path

from flows.optimize import optimize
from tasks.declare import flow_of
from tasks.host import caller, prefect_host
from trimtab.pipeline.pooling import train_on_corpora
from trimtab.report.models import Withdrawn
from trimtab.settings.models import TrainSettings
from trimtab.settings.optimize import OptimizeSettings


def _search(settings: OptimizeSettings) -> None:
    with contextlib.suppress(Withdrawn):  # its lessons are all that is wanted of it
        optimize(**settings.model_dump())


@flow_of(TrainSettings, name="train")
def train(settings: TrainSettings) -> Path:
    """Search each source in turn, then train on what all the searches measured. Returns the policy's file."""
    with prefect_host() as host:
        if outer := caller.get():
            caller.set(dataclasses.replace(outer, started=None))  # each search has a budget of its own
        return train_on_corpora(settings, host, _search)
