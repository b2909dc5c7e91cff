"""Find where programs spend their time, by stopping them for a moment and asking Linux where they are.

That needs no other build, no tool and no right beyond what a process has over its descendants.
"""

import bisect
import contextlib
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.sizes.measure import source_name

_INTERVAL_SECONDS, _POLLS_TO_STOP = 0.001, 200
_IN_NO_SYSTEM_CALL = "-1"

Samples = Counter[tuple[Path, int]]
"""By file, and by the offset in it."""


@contextlib.contextmanager
def sampling(programs: Collection[Path]) -> Iterator[Samples]:
    """Of the processes that this thread starts in the block, and of their descendants."""
    samples, has_ended, starter = Samples(), threading.Event(), Path(f"/proc/self/task/{threading.get_native_id()}")
    wanted, older = {str(path.resolve()) for path in programs}, set(_children_of(starter))

    def sample() -> None:
        while not has_ended.wait(_INTERVAL_SECONDS):
            for process in _with_descendants(set(_children_of(starter)) - older):
                with contextlib.suppress(OSError, ValueError):  # it has ended, or is not ours to look into
                    samples.update(_places_in(process, wanted))

    thread = threading.Thread(target=sample, daemon=True)
    thread.start()
    try:
        yield samples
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


def _places_in(process: int, wanted: Collection[str]) -> Iterator[tuple[Path, int]]:
    """One for each of its threads that is running the code of a wanted file."""
    running = [one for one in _threads_of(process) if (one / "stat").read_bytes().rpartition(b") ")[2][:1] == b"R"]
    rows = (line.split(None, 5) for line in os.fsdecode(Path(f"/proc/{process}/maps").read_bytes()).splitlines())
    mappings = [row for row in rows if row[-1] in wanted] if running else []
    if not mappings:
        return
    os.kill(process, signal.SIGSTOP)
    try:
        addresses = list(map(_address_of, running))
    finally:
        os.kill(process, signal.SIGCONT)
    for extent, _, offset, _, _, name in mappings:
        start, end = (int(bound, 16) for bound in extent.split("-"))
        yield from ((Path(name), address - start + int(offset, 16)) for address in addresses if start <= address < end)


def _address_of(thread: Path) -> int:
    """Of its next instruction, once it has stopped. 0 if it is in the kernel."""
    for _ in range(_POLLS_TO_STOP):
        if (words := (thread / "syscall").read_text().split()) != ["running"]:
            return int(words[-1], 16) if words[0] == _IN_NO_SYSTEM_CALL else 0
        time.sleep(0)
    return 0


def by_function(samples: Samples, with_symbols: Mapping[Path, bytes]) -> Counter[str]:
    """`with_symbols` has each program as it was linked. Functions that were folded into one share its samples."""
    found = Counter[str]()
    for program, content in with_symbols.items():
        linked = LinkedFile(content)
        starts, segments = sorted(linked.functions), linked.elf.segments()
        for offset, count in (
            (offset, count) for (path, offset), count in samples.items() if path == program.resolve()
        ):
            holding = (one for one in segments if one.offset <= offset < one.offset + one.file_size)
            address = next((offset - one.offset + one.address for one in holding), 0)
            if place := bisect.bisect_right(starts, address):
                symbols = (one for one in linked.functions[starts[place - 1]] if address < starts[place - 1] + one.size)
                found.update(dict.fromkeys((source_name(symbol.name) for symbol in symbols), count))
    return found
