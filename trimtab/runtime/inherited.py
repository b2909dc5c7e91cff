"""The streams and the environment that the launcher was given, which the compiler must find as they were."""

import contextlib
import io
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path


def restore() -> None:
    """Undo what Python's start-up changed, and keep our files from taking the number of a closed stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:  # it is not inherited, so a child finds it closed
        pass
    os.close(descriptor)
    # In the C locale Python sets LC_CTYPE, which changes the quotes in GCC's messages.
    with contextlib.suppress(OSError):
        given = dict(entry.partition(b"=")[::2] for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        os.environb.pop(b"LC_CTYPE", None)
        os.environb.update({name: value for name, value in given.items() if name == b"LC_CTYPE"})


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
