"""Keep what TensorFlow prints away from the user. Importing this file does not load it."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def logged_to(path: Path) -> Iterator[None]:
    """Send all that this process prints, from C++ too, to the end of a file."""
    shown = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with path.open("ab") as log:
            for descriptor in shown:
                os.dup2(log.fileno(), descriptor)
        yield
    finally:
        sys.stdout.flush()
        for descriptor, saved in shown.items():
            os.dup2(saved, descriptor)
            os.close(saved)
