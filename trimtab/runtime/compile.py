"""The advised compile. The workers and the launcher both use it, which is why they give the same bytes."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.errors import CompileError
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Diverged
from trimtab.runtime.allocator import Advising, Allocator, reads_opcodes
from trimtab.runtime.channel import Answerer, Header, converse
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.commands.command import with_flags
from trimtab.runtime.pass_switches import Attempt, Numbering, Switches, run_switched, without_chatter
from trimtab.runtime.probe import Compiler
from trimtab.runtime.questions import inlining
from trimtab.runtime.questions.layout import Action
from trimtab.runtime.scores import read_scores, score_flags
from trimtab.runtime.sites import LIVE_REMARKS, Names, SiteNamer, read_record, record_flags

_STEADY_DESCRIPTOR = 200


@dataclasses.dataclass(frozen=True)
class Invocation:
    """A plain compile, ready to run."""

    compiler: Compiler
    arguments: Sequence[str]
    is_cxx: bool
    time_limit: float
    directory: Path | None = None
    wrappers: Sequence[str] = ()
    """What runs the compiler, such as ccache."""
    embeds_command: bool = False
    """Whether the object holds the command line, in which the channel's path must then always be the same."""


@dataclasses.dataclass(frozen=True)
class Probes:
    """What to find out about a compile. None of it changes the object."""

    call_sites: bool = False
    """Name each inlining question's site, caller and callee."""
    plugin: bool = False
    """Have the plugin tell the register allocator's own decisions."""
    opcodes: bool = False
    scores: bool = False


@dataclasses.dataclass
class InliningSteps:
    features: tuple[str, ...] = ()
    observations: list[bytes] = dataclasses.field(default_factory=list)
    actions: list[Action] = dataclasses.field(default_factory=list)
    sites: list[Names] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class Transcript:
    status: int
    diagnostics: bytes
    inlining: InliningSteps
    calls: tuple[list[str], list[str]]
    """Each inlining step's caller and callee, if call sites were probed."""
    allocation: Mapping[str, Advising]
    """By problem."""
    scores: Mapping[str, float]
    generation: CodeGeneration = dataclasses.field(default_factory=CodeGeneration)
    """What was applied."""
    numbering: Numbering | None = None


def compile_with(
    advice: Advice, invocation: Invocation, probes: Probes = Probes(), known: Numbering | None = None
) -> Transcript:
    """Raises CompileError if the compiler hangs or breaks the protocol. Its own failure is only a status."""

    def attempt(switches: Switches) -> Attempt[Transcript]:
        try:
            transcript = _compile(advice, switches, invocation, probes)
        except Diverged:
            edited = dataclasses.replace(advice, allocation=advice.allocation_if_edited)
            transcript = _compile(edited, switches, invocation, probes)
        return Attempt(transcript, transcript.status, transcript.diagnostics)

    switched = run_switched(advice.generation, attempt, known)
    return dataclasses.replace(
        switched.value,
        diagnostics=without_chatter(switched.value.diagnostics),
        generation=switched.generation,
        numbering=switched.numbering,
    )


def _compile(advice: Advice, switches: Switches, invocation: Invocation, probes: Probes) -> Transcript:
    needs_opcodes = probes.opcodes or reads_opcodes(advice.allocation)
    plugin = None
    if probes.plugin or needs_opcodes:
        from trimtab.runtime.plugin import plugin_for

        plugin = plugin_for(invocation.compiler)
    steps = InliningSteps()
    with (
        _channel_folder(steady=invocation.embeds_command) as (folder, descriptors),
        tempfile.TemporaryFile() as log,
        Allocator(advice.allocation, folder, plugin, opcodes=needs_opcodes) as allocator,
    ):
        record, channels, channel_flags = folder / "record", dict(allocator.channels), list(allocator.flags)
        probe_flags = score_flags(record, bool(plugin)) if probes.scores else []
        names_sites = advice.inlining is not None and (probes.call_sites or bool(advice.sites))
        if advice.inlining:
            remarks = log.fileno() if names_sites else None
            channels[folder / "channel"] = lambda header: answer_inlining(
                _layout(header, invocation), advice, steps, remarks
            )
            channel_flags += inlining.channel_flags(folder / "channel")
            probe_flags += LIVE_REMARKS if names_sites else ()
            probe_flags += record_flags(record) if probes.call_sites else ()
        argv = _command_line(invocation, channel_flags, [*advice.flags, *switches.flags(folder), *probe_flags])
        options = {"cwd": invocation.directory, "pass_fds": descriptors}
        try:
            status = converse(argv, channels, log=log, time_limit=invocation.time_limit, **options)
        except CompileError as error:
            error.advice = steps.actions
            raise
        has_calls = status == 0 and probes.call_sites and steps.actions
        calls = read_record([record], len(steps.actions)) if has_calls else ([], [])
        scores = read_scores(record, bool(plugin)) if probes.scores else {}
        log.seek(0)
        return Transcript(status, log.read(), steps, calls, allocator.advising, scores)


def _command_line(invocation: Invocation, channel_flags: Sequence[str], flags: Sequence[str]) -> list[str]:
    arguments = invocation.arguments
    if {"-fembed-bitcode", "-fembed-bitcode=all", "-fembed-bitcode=bitcode"} & set(arguments):
        channel_flags, flags = _past_the_driver(channel_flags), _past_the_driver(flags)
    return [*invocation.wrappers, invocation.compiler.path, *channel_flags, *with_flags(arguments, flags)]


def _past_the_driver(flags: Sequence[str]) -> list[str]:
    """Clang's driver refuses -mllvm beside -fembed-bitcode."""
    words = [word for flag in flags for word in (flag.split("=", 1) if flag.startswith("-mllvm=") else [flag])]
    is_llvms = ["-mllvm" in words[max(index - 1, 0) : index + 1] for index in range(len(words))]
    return [part for word, hide in zip(words, is_llvms) for part in (["-Xclang", word] if hide else [word])]


def _layout(header: Header, invocation: Invocation) -> inlining.Inlining:
    assert invocation.compiler.default_slot is not None
    return inlining.Inlining(header.features, invocation.compiler.default_slot, invocation.is_cxx)


def answer_inlining(layout: inlining.Inlining, advice: Advice, steps: InliningSteps, remarks: int | None) -> Answerer:
    """Adds each question to `steps`. Call sites are named if `remarks` is the file that the compiler prints them to."""
    assert advice.inlining is not None
    steps.features = layout.features
    decide, by_site = advice.inlining.start(layout), advice.sites
    name_site = None if remarks is None else SiteNamer(layout, remarks)

    def answer(raw: bytes) -> bytes:
        observation = layout.observe(raw)
        action: Action | None = None
        if name_site:
            names = name_site(observation)
            steps.sites.append(names)
            action = by_site.get(names.site, by_site.get(names.kind, by_site.get(names.target)))
        if action is None:
            action = decide(observation)
        steps.observations.append(observation)
        steps.actions.append(action)
        return layout.advice(action)

    return answer


@contextlib.contextmanager
def _channel_folder(*, steady: bool) -> Iterator[tuple[Path, list[int]]]:
    """A new folder, and the descriptors that the compiler needs in order to find it."""
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        if steady:
            opened = os.open(scratch, os.O_DIRECTORY)
            os.dup2(opened, _STEADY_DESCRIPTOR)
            os.close(opened)
            yield Path(f"/proc/self/fd/{_STEADY_DESCRIPTOR}"), [_STEADY_DESCRIPTOR]
        else:
            yield Path(scratch), []
