"""Look in, every few milliseconds, on the processes of a command that is running."""

import contextlib
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_INTERVAL_SECONDS = 0.002
_STATE, _CORE = 0, 36
"""Fields of a thread's `stat` file, after its name."""


class Running(NamedTuple):
    """A thread that is not waiting for anything."""

    folder: Path
    """In /proc."""
    core: int


@contextlib.contextmanager
def watching(look: Callable[[int, Sequence[Running]], None]) -> Iterator[None]:
    """Another thread calls `look` for each busy process that this one starts in the block, and for its descendants."""
    has_ended, starter = threading.Event(), Path(f"/proc/self/task/{threading.get_native_id()}")
    older = set(_children_of(starter))

    def watch() -> None:
        while not has_ended.wait(_INTERVAL_SECONDS):
            for process in _with_descendants(set(_children_of(starter)) - older):
                with contextlib.suppress(OSError, ValueError):  # it has ended, or is not ours to look into
                    if running := list(_running_in(process)):
                        look(process, running)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


def _children_of(thread: Path) -> list[int]:
    with contextlib.suppress(OSError):
        return list(map(int, (thread / "children").read_text().split()))
    return []


def _threads_of(process: int) -> list[Path]:
    with contextlib.suppress(OSError):
        return list(Path(f"/proc/{process}/task").iterdir())
    return []


def _with_descendants(processes: Collection[int]) -> Iterator[int]:
    for process in processes:
        yield process
        yield from _with_descendants([child for thread in _threads_of(process) for child in _children_of(thread)])


def _running_in(process: int) -> Iterator[Running]:
    for thread in _threads_of(process):
        fields = (thread / "stat").read_bytes().rpartition(b")")[2].split()
        if fields[_STATE : _STATE + 1] == [b"R"]:
            yield Running(thread, int(fields[_CORE]))
