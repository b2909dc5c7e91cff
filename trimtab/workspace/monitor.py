"""Reward statistics, and the TensorBoard log that shows them."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

PERCENTILES = (0.1, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99, 99.5, 99.9)

Monitor = Mapping[str, Mapping[str, float]]
"""Values by group and name."""


def distribution(values: ArrayLike) -> dict[str, float]:
    """The mean and percentiles, each percentile being one of the samples."""
    samples = np.asarray(values, float)
    if not samples.size:
        return {}
    found = np.percentile(samples, PERCENTILES, method="lower")
    return {"mean": float(samples.mean())} | {f"p_{p}": float(x) for p, x in zip(PERCENTILES, found, strict=True)}


class Board:
    """Writes TensorBoard's event records itself, since its ready-made writer imports TensorFlow."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / f"events.out.tfevents.{int(time.time())}.{os.getpid()}"

    def write(self, step: int, monitor: Monitor) -> None:
        values = [
            Summary.Value(tag=f"{group}/{name}", simple_value=value)
            for group, named in monitor.items()
            for name, value in named.items()
        ]
        event = Event(wall_time=time.time(), step=step, summary=Summary(value=values))
        self._path.parent.mkdir(exist_ok=True)
        with self._path.open("ab") as stream:
            RecordWriter(stream).write(event.SerializeToString())
