"""The memory that a run takes: of all its processes together, with pages that they share counted once."""

import contextlib
import threading
from collections.abc import Iterator

import psutil

_SECONDS_BETWEEN_SAMPLES = 2


def _bytes_of_descendants() -> int:
    total = 0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


@contextlib.contextmanager
def sampled_memory() -> Iterator[list[int]]:
    """A list that gains the bytes of all processes under this one, for as long as the block lasts."""
    samples: list[int] = []
    ended = threading.Event()

    def sample() -> None:
        while not ended.wait(_SECONDS_BETWEEN_SAMPLES):
            samples.append(_bytes_of_descendants())

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield samples
    finally:
        ended.set()
        sampler.join()
