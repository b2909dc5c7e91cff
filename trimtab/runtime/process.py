"""Child processes that cannot outlive their owner."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trimtab.errors import TimedOut

PATIENT_SECONDS = 600.0
"""The time limit of a compile that there is no doing without."""
_OWN_GROUP: dict[str, Any] = {"process_group": 0} if sys.version_info >= (3, 11) else {"preexec_fn": os.setpgrp}


@contextlib.contextmanager
def tethered(argv: Sequence[str], pass_fds: Sequence[int] = (), **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a process group that is killed when the block ends or this process dies.

    The child inherits the read end of a pipe whose only write end stays here. The kernel is told to
    send the group SIGKILL when that pipe changes state, which it does when the write end closes, even
    if we were killed outright. Without this, a clang whose advisor has gone spins for ever.
    """
    watched, held = os.pipe()
    try:
        child = subprocess.Popen(argv, pass_fds=(watched, *pass_fds), **_OWN_GROUP, **options)
        try:
            fcntl.fcntl(watched, fcntl.F_SETOWN, -child.pid)
            fcntl.fcntl(watched, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(watched, fcntl.F_SETFL, os.O_ASYNC)
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    finally:
        os.close(held)
        os.close(watched)


@contextlib.contextmanager
def exit_signal(child: subprocess.Popen[bytes]) -> Iterator[int]:
    """A descriptor that wakes a poll when the child ends. Conda's Pythons, among others, have no `pidfd_open`."""
    watched, held = os.pipe()

    def close_at_the_end() -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        os.close(held)

    threading.Thread(target=close_at_the_end, daemon=True).start()
    try:
        yield watched
    finally:
        os.close(watched)


class Finished(NamedTuple):
    status: int
    output: str
    """Standard output and standard error, interleaved."""


def _ask_to_end(child: subprocess.Popen[bytes], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(0.05)
            child.poll()
            os.killpg(child.pid, 0)


def run(
    argv: Sequence[str],
    time_limit: float,
    cwd: Path | str | None = None,
    grace_seconds: float = 0,
    pass_fds: Sequence[int] = (),
) -> Finished:
    """Run a command to its end, or kill it and all that it started and raise TimedOut.

    With `grace_seconds`, they first get SIGTERM, and that long to end by themselves.
    """
    with tempfile.TemporaryFile() as log:
        with (
            tethered(argv, pass_fds, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as child,
            exit_signal(child) as ended,
        ):
            poller = select.poll()
            poller.register(ended, select.POLLIN)
            if not poller.poll(max(time_limit, 0) * 1000):
                if grace_seconds:
                    _ask_to_end(child, grace_seconds)
                raise TimedOut(f"no result after {time_limit:g} s")
            status = child.wait()
        log.seek(0)
        return Finished(status, log.read().decode(errors="replace"))
