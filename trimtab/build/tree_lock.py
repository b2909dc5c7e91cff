"""One run at a time holds a build tree. The lock is on the folder itself, so nothing is written there."""

import contextlib
import fcntl
import itertools
import os
import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from trimtab.errors import Busy

_NAMES_THE_FOLDER = ("cd", "-C", "--build", "--directory", "-B")
_SECONDS_FOR_A_JANITOR = 5
"""That of a run which was just stopped still holds the tree."""


def folders_built_in(command: str, start: Path) -> list[Path]:
    """Those that a shell command names to `cd`, Make, Ninja, Meson or CMake, or else the one that it starts in."""
    try:
        words = list(shlex.shlex(command, posix=True, punctuation_chars=True))
    except ValueError:  # the shell will say what is wrong with it
        words = []
    folders, current = [], start
    for option, name in itertools.pairwise(words):
        if option in _NAMES_THE_FOLDER and os.path.isdir(folder := current / os.path.expanduser(name)):  # noqa: PTH111, PTH112
            folders.append(folder)
            current = folder if option == "cd" else current
    folders += [start] if "rm" in words else []  # which may take one of them away
    return [folder.resolve() for folder in folders or [start]]


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[int]:
    """Yields the descriptor. The lock lasts until each process that has a copy of it has closed that."""
    descriptor, gives_up = os.open(folder, os.O_RDONLY), time.monotonic() + _SECONDS_FOR_A_JANITOR
    try:
        while not _takes_the_lock(descriptor):
            if time.monotonic() > gives_up:
                raise Busy(f"Another run is building in {folder}. Wait for it, or use another checkout.")
            time.sleep(0.1)
        yield descriptor
    finally:
        os.close(descriptor)


def _takes_the_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # NFS locks no folder
    return True
