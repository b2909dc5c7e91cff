"""The advisor channel: clang writes an observation to one FIFO and waits for advice on another."""

import contextlib
import json
import math
import os
import select
import struct
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from trimtab.errors import CompileError, TimedOut
from trimtab.runtime.process import exit_signal, tethered

MAX_DECISIONS = 1_000_000
"""On one channel of one compile."""

_TYPE_CODES = {"int64_t": "q", "uint64_t": "Q", "double": "d", "int32_t": "i", "uint32_t": "I", "float": "f"}
_LONGEST_LINE = 1 << 20


class Tensor(NamedTuple):
    name: str
    code: str
    """Its type, as `struct` spells it."""
    length: int
    offset: int


class Header(NamedTuple):
    tensors: tuple[Tensor, ...]
    observation_bytes: int
    context: str = ""
    """The function that the register allocator is asking about."""

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(tensor.name for tensor in self.tensors)

    def reader(self, feature: str) -> Callable[[bytes], tuple[Any, ...]]:
        """Takes one feature's values out of an observation."""
        if feature not in self.features:
            raise CompileError(f"the channel has no feature {feature}")
        tensor = self.tensors[self.features.index(feature)]
        return struct.Struct(f"={tensor.offset}x{tensor.length}{tensor.code}").unpack_from


Answerer = Callable[[bytes], bytes]
"""Turns a raw observation into raw advice."""

Start = Callable[[Header], Answerer]
"""Called before the first question of each context. A module may ask none."""


class ChannelReader:
    """Cuts the compiler's stream into observations, however its reads are split."""

    def __init__(self) -> None:
        self.header: Header | None = None
        self._pending = b""

    def feed(self, data: bytes) -> list[bytes]:
        """The observations that these bytes complete."""
        stream, start, observations = self._pending + data, 0, []
        while (body := stream.find(b"\n", start) + 1) > 0:
            if self.header is None or stream.startswith(b'{"features"', start):  # each ThinLTO back end sends it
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
                self.header = self.header._replace(context=_parse_context(stream[start:body]))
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
    tensors, size = [], 0
    try:
        for spec in json.loads(line)["features"]:
            code, length = _TYPE_CODES[spec["type"]], int(math.prod(map(abs, spec["shape"])))
            tensors.append(Tensor(spec["name"], code, length, size))
            size += struct.calcsize(code) * length
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise CompileError(f"unreadable channel header: {line[:60]!r}") from error
    if size > _LONGEST_LINE:
        raise CompileError(f"the channel's header announces observations of {size:,} bytes")
    return Header(tuple(tensors), size)


def _parse_context(line: bytes) -> str:
    try:
        return str(json.loads(line)["context"])
    except (ValueError, RecursionError) as error:
        raise CompileError(f"unreadable context on the channel: {line[:60]!r}") from error


class _Channel:
    def __init__(self, stack: contextlib.ExitStack, base: Path, start: Start) -> None:
        self._advice, self.questions = (_open_fifo(stack, f"{base}.{end}") for end in ("in", "out"))
        self.reader, self._start = ChannelReader(), start
        self._header: Header | None = None
        self._asked = 0

    def serve(self) -> None:
        for observation in self.reader.feed(os.read(self.questions, 65536)):
            self._asked += 1
            if self._asked > MAX_DECISIONS:
                raise CompileError(f"it asks more than {MAX_DECISIONS:,} questions")
            if self.reader.header is not self._header:
                self._header = self.reader.header
                assert self._header is not None
                self._answer = self._start(self._header)
            os.write(self._advice, self._answer(observation))


def converse(
    argv: Sequence[str], starts: Mapping[Path, Start], *, log: IO[bytes], time_limit: float, **options: Any
) -> int:
    """Run a compiler that has a channel at each of these paths, answer it, and return its exit status.

    `options` are those of `tethered`. Raises TimedOut.
    """
    deadline = time.monotonic() + time_limit
    with contextlib.ExitStack() as stack:
        opened = [_Channel(stack, base, start) for base, start in starts.items()]
        channels = {channel.questions: channel for channel in opened}
        child = stack.enter_context(tethered(argv, stdin=subprocess.DEVNULL, stderr=log, **options))
        stack.callback(_ask_to_stop, child)
        poller = select.poll()
        for descriptor in (*channels, stack.enter_context(exit_signal(child))):
            poller.register(descriptor, select.POLLIN)
        while (left := deadline - time.monotonic()) > 0 and (ready := poller.poll(left * 1000)):
            if ready[0][0] in channels:
                channels[ready[0][0]].serve()
                continue
            status = child.wait()
            if status == 0:
                for channel in opened:
                    channel.reader.finish()
            return status
        raise TimedOut(f"no result after {time_limit:g} s")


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
