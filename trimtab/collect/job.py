"""One compile of one module, as a worker carries it out."""

import dataclasses
import os
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trimtab.collect import sites
from trimtab.collect.advisors import Advisor, Explore
from trimtab.collect.episode import Episode
from trimtab.corpus.corpus import Module
from trimtab.errors import CompileError, first_error
from trimtab.problems import inlining
from trimtab.toolchain.atoms import ObjectGraph, read_atoms
from trimtab.toolchain.channel import Answerer, Header, converse
from trimtab.toolchain.probe import Compiler
from trimtab.toolchain.process import run

MAX_DECISIONS = 1_000_000


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    module: Module
    bitcode: Path
    compiler: Compiler
    advisor: Advisor | None
    """None compiles plainly, with no channel."""
    time_limit: float
    traced: bool = False
    """Whether the episode names each step's site, caller and callee, as the search needs."""
    settled: Mapping[int, int] | None = None
    """Actions by any of a site's names. The advisor is asked only about the rest."""
    sizes_only: bool = False
    """Whether the result leaves out the episode and the object, to spare memory and the network."""

    def argv(self, output: Path | str) -> list[str]:
        flags = (*self.module.flags, "-w", "-Qunused-arguments")
        return [self.compiler.path, *flags, "-c", "-x", "ir", str(self.bitcode), "-o", str(output)]


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    episode: Episode
    object_code: bytes
    graph: ObjectGraph
    seconds: float = 0.0


class _Recorder:
    def __init__(self, job: Job, log: int) -> None:
        self.job, self.log = job, log
        self.features: tuple[str, ...] = ()
        self.observations: list[bytes] = []
        self.actions: list[int] = []
        self.sites: list[sites.Names] = []

    def start(self, header: Header) -> Answerer:
        job = self.job
        assert job.advisor is not None and job.compiler.default_slot is not None
        layout = inlining.Layout(header.features, job.compiler.default_slot, job.module.is_cxx)
        self.features = layout.features
        decide, settled = job.advisor.start(layout), job.settled or {}
        name = sites.SiteNamer(layout, self.log) if job.traced or settled else None

        def answer(raw: bytes) -> bytes:
            observation, action = layout.observe(raw), None
            if name:
                names = name(observation)
                self.sites.append(names)
                action = settled.get(names.site, settled.get(names.kind, settled.get(names.target)))
            if action is None:
                action = decide(observation)
            self.observations.append(observation)
            self.actions.append(action)
            if len(self.actions) > MAX_DECISIONS:
                raise CompileError(f"it asks more than {MAX_DECISIONS:,} questions")
            return inlining.ADVICE[action]

        return answer

    def episode(self, record: Path) -> Episode:
        steps = len(self.actions)
        rows = np.frombuffer(b"".join(self.observations), np.int64).reshape(steps, len(self.features))
        episode = Episode(self.job.module.key, self.features, rows, np.array(self.actions, np.int8))
        if steps and isinstance(self.job.advisor, Explore):
            episode.extras["logits"] = self.job.advisor.policy.scores(self.features, rows)
        if steps and self.job.traced:
            site, kind, target = np.array(self.sites, np.int64).T
            caller, callee = (_shared(names) for names in sites.read_record(record, steps))
            episode.extras.update(site=site, kind=kind, target=target, caller=caller, callee=callee)
        return episode


def _shared(names: list[str]) -> NDArray[np.object_]:
    """An array that holds each distinct name once."""
    seen: dict[str, str] = {}
    return np.array([seen.setdefault(name, name) for name in names], object)


def compile_module(job: Job) -> Result:
    """Raises CompileError, with a message that is the same each time for the same fault."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch, tempfile.TemporaryFile() as log:
        output, base, record = (Path(scratch, name) for name in ("module.o", "channel", "record.yaml"))
        argv, recorder = job.argv(output), _Recorder(job, log.fileno())
        try:
            if job.advisor is None:
                status, printed = run(argv, job.time_limit, scratch)
            else:
                argv += inlining.channel_flags(base)
                argv += sites.LIVE_REMARKS if job.traced or job.settled else ()
                argv += sites.record_flags(record) if job.traced else ()
                status = converse(argv, base, recorder.start, log=log, time_limit=job.time_limit, cwd=scratch)
                printed = os.pread(log.fileno(), log.tell(), 0).decode(errors="replace") if status else ""
            if status != 0:
                raise CompileError(f"exit status {status}: {first_error(printed)}")
            code = output.read_bytes()
        except (OSError, CompileError) as error:
            failure = CompileError(str(error).replace(scratch + os.sep, ""))
            failure.advice = recorder.actions
            raise failure from error
        episode = recorder.episode(record)
    graph = read_atoms(code, job.module.identity)
    if job.sizes_only:
        episode, code = Episode.silent(job.module.key), b""
    return Result(episode, code, graph, time.monotonic() - started)
