"""The advisor channel: clang writes an observation to one FIFO and waits for advice on another."""

import contextlib
import json
import math
import os
import select
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from trimtab.errors import CompileError
from trimtab.toolchain.process import exit_signal, tethered

_ITEM_BYTES = {"int64_t": 8, "uint64_t": 8, "double": 8, "int32_t": 4, "uint32_t": 4, "float": 4}
_LONGEST_LINE = 1 << 20


class Header(NamedTuple):
    features: tuple[str, ...]
    observation_bytes: int


Answerer = Callable[[bytes], bytes]
"""Turns a raw observation into raw advice."""


class ChannelReader:
    """Cuts the compiler's stream into observations, however its reads are split."""

    def __init__(self) -> None:
        self.header: Header | None = None
        self._pending = b""

    def feed(self, data: bytes) -> list[bytes]:
        """The observations that these bytes complete."""
        stream, start, observations = self._pending + data, 0, []
        while (body := stream.find(b"\n", start) + 1) > 0:
            if self.header is None:
                self.header = _parse_header(stream[start:body])
                start = body
            elif stream.startswith(b'{"observation"', start):
                end = body + self.header.observation_bytes
                if end >= len(stream):
                    break
                if stream[end] != ord("\n"):
                    raise CompileError("an observation is longer than the channel's header says")
                observations.append(stream[body:end])
                start = end + 1
            elif stream.startswith(b'{"context"', start):
                start = body
            else:
                raise CompileError(f"unexpected line on the channel: {stream[start:body][:60]!r}")
        self._pending = stream[start:]
        if body == 0 and len(self._pending) > _LONGEST_LINE:
            raise CompileError("a line on the channel does not end")
        return observations

    def finish(self) -> None:
        if self._pending:
            raise CompileError("the channel ended in the middle of a message")


def _parse_header(line: bytes) -> Header:
    try:
        features = json.loads(line)["features"]
        size = sum(_ITEM_BYTES[spec["type"]] * math.prod(map(abs, spec["shape"])) for spec in features)
        return Header(tuple(spec["name"] for spec in features), int(size))
    except (ValueError, KeyError, TypeError) as error:
        raise CompileError(f"unreadable channel header: {line[:60]!r}") from error


def converse(
    argv: Sequence[str],
    base: Path,
    start: Callable[[Header], Answerer],
    *,
    log: IO[bytes],
    time_limit: float,
    cwd: str | None = None,
) -> int:
    """Run a compiler whose channel is at `base`, answer its questions, and return its exit status.

    `start` is called once, before the first question; a module may ask none. Raises TimeoutError.
    """
    deadline = time.monotonic() + time_limit
    with contextlib.ExitStack() as stack:
        advice, questions = (_open_fifo(stack, f"{base}.{end}") for end in ("in", "out"))
        child = stack.enter_context(tethered(argv, cwd=cwd, stdin=subprocess.DEVNULL, stderr=log))
        stack.callback(_ask_to_stop, child)
        poller = select.poll()
        poller.register(questions, select.POLLIN)
        poller.register(stack.enter_context(exit_signal(child)), select.POLLIN)
        reader = ChannelReader()
        answer: Answerer | None = None
        while (left := deadline - time.monotonic()) > 0 and (ready := poller.poll(left * 1000)):
            if ready[0][0] != questions:
                status = child.wait()
                if status == 0:
                    reader.finish()
                return status
            for observation in reader.feed(os.read(questions, 65536)):
                if answer is None:
                    assert reader.header is not None
                    answer = start(reader.header)
                os.write(advice, answer(observation))
        raise TimeoutError(f"no result after {time_limit:g} s")


def _ask_to_stop(child: "subprocess.Popen[bytes]") -> None:
    """Give a compiler that is about to be killed a moment to delete its half-written output."""
    child.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        child.wait(0.2)


def _open_fifo(stack: contextlib.ExitStack, path: str) -> int:
    # Opening for both directions never blocks, so it does not matter which end clang opens first.
    os.mkfifo(path)
    stack.callback(os.unlink, path)
    descriptor = os.open(path, os.O_RDWR)
    stack.callback(os.close, descriptor)
    return descriptor
