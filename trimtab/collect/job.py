"""One compile of one module, as a worker carries it out."""

import dataclasses
import enum
import functools
import os
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trimtab.collect import sites
from trimtab.collect.advisors import Advisor, Diverged, Explore
from trimtab.collect.allocation import Allocator, reads_opcodes
from trimtab.collect.episode import Episode, trajectory_digest
from trimtab.collect.functions import Allocation, Function, read_functions
from trimtab.collect.plugin import plugin_for
from trimtab.corpus.corpus import Module, index_of
from trimtab.errors import CompileError, first_error
from trimtab.files import digest
from trimtab.problems import inlining
from trimtab.problems.layout import Action
from trimtab.toolchain.atoms import ObjectGraph, read_atoms
from trimtab.toolchain.channel import Answerer, Header, converse
from trimtab.toolchain.command import bitcode_input
from trimtab.toolchain.probe import Compiler
from trimtab.toolchain.scores import read_scores, score_flags


class Phase(enum.Enum):
    """How much of a compile to run. The two halves in turn give the same object as the whole."""

    WHOLE = ()
    OPTIMISE = ("-emit-llvm", "-Xclang", "-emit-llvm-uselists")
    """Stops before code generation. The result's object is bitcode."""
    GENERATE = ("-Xclang", "-disable-llvm-passes")
    ASSEMBLY = ("-S",)
    """The result's object is assembly text."""


@dataclasses.dataclass(frozen=True, eq=False)
class Job:
    module: Module
    bitcode: Path
    compiler: Compiler
    advisor: Advisor | None
    """For inlining. None leaves that to the compiler."""
    time_limit: float
    traced: bool = False
    """Whether the episode names each step's site, caller and callee, as the search needs."""
    settled: Mapping[int, int] | None = None
    """Actions by any of a site's names. The advisor is asked only about the rest."""
    sizes_only: bool = False
    """Whether the result leaves out the episode and the object, to spare memory and the network."""
    allocation: Allocation = dataclasses.field(default_factory=lambda: Allocation({}))
    phase: Phase = Phase.WHOLE
    expendable: bool = False
    """Whether the module stays in the run if this compile fails."""
    tuning: tuple[str, ...] = ()
    """Flags that a search has added to the module's own."""
    keeps_episode: bool = True

    @property
    def files(self) -> tuple[Path, ...]:
        """All that the compile reads."""
        has_index = self.module.thinlto and self.phase is not Phase.GENERATE
        return (self.bitcode, index_of(self.bitcode)) if has_index else (self.bitcode,)

    def argv(self, output: Path | str) -> list[str]:
        module, given = self.module, bitcode_input(*self.files)
        if module.preprocessed:
            given = ["-pipe", "-x", "c++-cpp-output" if module.is_cxx else "cpp-output", str(self.bitcode)]
        flags = (*module.flags, *self.tuning, "-w", "-c", *self.phase.value)
        return [self.compiler.path, *flags, *given, "-o", str(output)]


def inlining_label(actions: Sequence[float] | NDArray[Any], tuning: Sequence[str]) -> str:
    return digest(trajectory_digest(actions), *tuning) if tuning else trajectory_digest(actions)


@dataclasses.dataclass(frozen=True, eq=False)
class Result:
    episode: Episode
    """Of inlining."""
    object_code: bytes
    graph: ObjectGraph
    seconds: float = 0.0
    functions: Mapping[str, Function] = dataclasses.field(default_factory=dict)
    """Empty if the compiler allocated registers by itself."""
    tuning: tuple[str, ...] = ()

    @functools.cached_property
    def inlining_label(self) -> str:
        return inlining_label(self.episode.actions, self.tuning)

    @functools.cached_property
    def label(self) -> str:
        """Names all the advice that the compile got."""
        advice = (
            part
            for name, function in self.functions.items()
            for problem, trajectory in sorted(function.trajectories.items())
            for part in (name, problem, np.asarray(trajectory.actions, float).tobytes())
        )
        return digest(self.inlining_label, *advice) if self.functions else self.inlining_label


class _Recorder:
    def __init__(self, job: Job, log: int) -> None:
        self.job, self.log = job, log
        self.features: tuple[str, ...] = ()
        self.observations: list[bytes] = []
        self.actions: list[Action] = []
        self.sites: list[sites.Names] = []

    def start(self, header: Header) -> Answerer:
        job = self.job
        assert job.advisor is not None and job.compiler.default_slot is not None
        layout = inlining.Inlining(header.features, job.compiler.default_slot, job.module.is_cxx)
        self.features = layout.features
        decide, settled = job.advisor.start(layout), job.settled or {}
        name = sites.SiteNamer(layout, self.log) if job.traced or settled else None

        def answer(raw: bytes) -> bytes:
            observation = layout.observe(raw)
            action: Action | None = None
            if name:
                names = name(observation)
                self.sites.append(names)
                action = settled.get(names.site, settled.get(names.kind, settled.get(names.target)))
            if action is None:
                action = decide(observation)
            self.observations.append(observation)
            self.actions.append(action)
            return layout.advice(action)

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
    try:
        return _compile(job)
    except Diverged:
        return _compile(dataclasses.replace(job, allocation=Allocation(job.allocation.instead)))


def _compile(job: Job) -> Result:
    asked = job.allocation
    opcodes = asked.opcodes or reads_opcodes(asked.plans) or asked.encoder is not None
    plugin = plugin_for(job.compiler) if asked.plugin or opcodes else None
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="trimtab-") as scratch,
        tempfile.TemporaryFile() as log,
        Allocator(asked.plans, Path(scratch), plugin, opcodes=opcodes) as allocator,
    ):
        output, base, record = (Path(scratch, name) for name in ("module.o", "channel", "record"))
        argv, recorder, channels = job.argv(output), _Recorder(job, log.fileno()), allocator.channels
        argv += allocator.flags + (score_flags(record, bool(plugin)) if asked.scored else [])
        if job.advisor:
            channels[base] = recorder.start
            argv += inlining.channel_flags(base)
            argv += sites.LIVE_REMARKS if job.traced or job.settled else ()
            argv += sites.record_flags(record) if job.traced else ()
        try:
            if status := converse(argv, channels, log=log, time_limit=job.time_limit, cwd=scratch):
                printed = os.pread(log.fileno(), log.tell(), 0).decode(errors="replace")
                raise CompileError(f"exit status {status}: {first_error(printed)}")
            code = output.read_bytes()
        except (OSError, CompileError) as error:
            failure = CompileError(str(error).replace(scratch + os.sep, ""))
            failure.advice = recorder.actions
            raise failure from error
        episode, scores = recorder.episode(record), read_scores(record, bool(plugin)) if asked.scored else {}
    scope = job.module.identity
    graph = ObjectGraph.empty(scope) if job.phase in (Phase.OPTIMISE, Phase.ASSEMBLY) else read_atoms(code, scope)
    functions = read_functions(job.module.key, asked, allocator.advising, graph, scores)
    if job.sizes_only or not job.keeps_episode:
        episode = Episode.silent(job.module.key)
    if job.sizes_only:
        code = b""
        graph = graph if job.phase is Phase.WHOLE else ObjectGraph.empty(scope)
    return Result(episode, code, graph, time.monotonic() - started, functions, job.tuning)
