"""Find where programs spend their time, by stopping them for a moment and asking Linux where they are.

That needs no other build, no tool and no right beyond what a process has over its descendants.
"""

import bisect
import contextlib
import os
import signal
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.collect.watching import Running, watching
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.sizes.measure import source_name

_POLLS_TO_STOP = 200
_IN_NO_SYSTEM_CALL = "-1"

Samples = Counter[tuple[Path, int]]
"""By file, and by the offset in it."""


@contextlib.contextmanager
def sampling(programs: Collection[Path]) -> Iterator[Samples]:
    """Of the processes that this thread starts in the block, and of their descendants."""
    samples, wanted = Samples(), {str(path.resolve()) for path in programs}
    with watching(lambda process, running: samples.update(_places_in(process, running, wanted))):
        yield samples


def _places_in(process: int, running: Sequence[Running], wanted: Collection[str]) -> Iterator[tuple[Path, int]]:
    """One for each thread that is in the code of a wanted file."""
    rows = (line.split(None, 5) for line in os.fsdecode(Path(f"/proc/{process}/maps").read_bytes()).splitlines())
    mappings = [row for row in rows if row[-1] in wanted]
    if not mappings:
        return
    os.kill(process, signal.SIGSTOP)
    try:
        addresses = [_address_of(thread.folder) for thread in running]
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
