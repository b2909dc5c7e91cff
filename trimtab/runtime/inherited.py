"""The streams that the launcher was given, which the compiler must find as they were."""

import contextlib
import io
import os
import tempfile
from collections.abc import Iterator


def wants_colour() -> bool:
    return os.isatty(2) and not os.environ.get("NO_COLOR") and os.environ.get("TERM", "dumb") != "dumb"


def print_error(text: bytes) -> None:
    with contextlib.suppress(OSError), open(2, "wb", closefd=False) as stream:
        stream.write(text)


@contextlib.contextmanager
def held_back(descriptor: int = 2) -> Iterator[io.BytesIO]:
    """What we and our children write to that stream is in the buffer once the block has ended."""
    held, shown = io.BytesIO(), os.dup(descriptor)
    with tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), descriptor)
        try:
            yield held
        finally:
            os.dup2(shown, descriptor)
            os.close(shown)
        log.seek(0)
        held.write(log.read())
