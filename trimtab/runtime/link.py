"""The advised link, in which lld asks about inlining. The workers and the launcher both use it."""

from __future__ import annotations

import dataclasses
import functools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Default
from trimtab.runtime.builds.rules import Lto
from trimtab.runtime.channel import Answerer, Header, Start, converse
from trimtab.runtime.commands.command import with_flags
from trimtab.runtime.commands.links import for_linker
from trimtab.runtime.compile import InliningSteps, Transcript, answer_inlining
from trimtab.runtime.pass_switches import Attempt, Switches, run_switched, without_chatter
from trimtab.runtime.priorities import priority_channel
from trimtab.runtime.questions import inlining
from trimtab.runtime.sites import read_record

# Full LTO's own pipeline never asks. This one has the inliner of -Oz, which does, between the passes that need the
# whole program. Published decisions hold only for this very pipeline.
_PIPELINE = (
    "globaldce,ipsccp,cgscc(function-attrs),rpo-function-attrs,globalopt,deadargelim,{inliner},"
    "deadargelim,elim-avail-extern,globalopt,globaldce,constmerge"
)
_LOWERING = "lto<O0>"
# The back ends take turns on one channel. The cache's key knows nothing of the advice.
_THIN = ("--thinlto-jobs=1", "--thinlto-cache-dir=")
_REMARK = re.compile(rb"^.*(?:not (?:be )?inlined into|[Dd]efinition is unavailable).*\n", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class LinkInvocation:
    """A plain link, ready to run."""

    argv: Sequence[str]
    is_bare: bool
    time_limit: float
    directory: Path | None = None


class AdvisedLink(NamedTuple):
    transcript: Transcript
    printed: bytes
    """Its standard output, without the remarks that name the call sites."""


def pipeline_word(passes: Sequence[str]) -> str:
    return f"--lto-newpm-passes={','.join([*passes, _LOWERING])}"


def _passes_for_all(lto: Lto) -> list[str]:
    """The inliner of -Oz would starve a fast function. ThinLTO's asks too, and heeds each caller's level.

    It takes the checks of CFI to be lowered already, and would drop any that are not.
    """
    inliner = f"{_LOWERING},thinlto<{lto.fast_level}>" if lto.fast_level else "scc-oz-module-inliner"
    return [_PIPELINE.format(inliner=inliner), *lto.generation.passes]


def _pipeline_words(lto: Lto, switches: Switches) -> Sequence[str]:
    return _THIN if lto.kind == "thin" else [pipeline_word([*_passes_for_all(lto), *switches.pipeline()])]


def settings_words(lto: Lto) -> list[str]:
    """What gives lld the settings for all functions, with no advisor."""
    pipeline = [pipeline_word(_passes_for_all(lto))] if lto.kind == "full" else []
    return [*pipeline, *(f"-mllvm={option}" for option in lto.generation.options)]


def link_with(
    lto: Lto, invocation: LinkInvocation, advisor: Advisor | None = None, *, names_calls: bool = False
) -> AdvisedLink:
    """`advisor` takes the linker's place at the call sites that `lto` does not decide.

    Raises CompileError if the linker hangs or breaks the protocol. Its own failure is only a status.
    """
    advice = Advice(inlining=advisor or Default(), sites={**lto.precedents, **(lto.sites or {})})
    switched = run_switched(lto.generation, lambda switches: _link(lto, advice, switches, invocation, names_calls))
    transcript, printed = switched.value
    diagnostics = without_chatter(transcript.diagnostics)
    return AdvisedLink(
        dataclasses.replace(transcript, diagnostics=diagnostics, generation=switched.generation), printed
    )


def _link(
    lto: Lto, advice: Advice, switches: Switches, invocation: LinkInvocation, names_calls: bool
) -> Attempt[AdvisedLink]:
    steps, names_sites = InliningSteps(), names_calls or bool(advice.sites)
    with (
        tempfile.TemporaryDirectory(prefix="trimtab-") as scratch,
        tempfile.TemporaryFile() as log,
        tempfile.TemporaryFile() as remarks,
    ):
        channel, record = Path(scratch, "channel"), Path(scratch, "record")
        words = [*_pipeline_words(lto, switches), *switches.flags(Path(scratch))]
        asking, for_priorities = priority_channel(switches.generation.priorities, Path(scratch))
        words += [*inlining.channel_flags(channel), *asking]
        words += ["-mllvm", "-pass-remarks-missed=^inline$"] if names_sites else []
        words += ["--opt-remarks-filename", str(record), "--opt-remarks-passes", "^inline-ml$"] if names_calls else []

        @functools.cache  # ThinLTO's back ends each send the header, and are answered as one episode
        def start(header: Header) -> Answerer:
            layout = inlining.Inlining(header.features, lto.default_slot, lto.is_cxx)
            return answer_inlining(layout, advice, steps, remarks.fileno() if names_sites else None)

        argv = with_flags(invocation.argv, for_linker(words, is_bare=invocation.is_bare))
        options = {"cwd": invocation.directory, "stdout": remarks}
        starts: dict[Path, Start] = {channel: start, **for_priorities}
        status = converse(argv, starts, log=log, time_limit=invocation.time_limit, **options)
        records = sorted(Path(scratch).glob("record*"), key=lambda path: (len(path.name), path.name))
        calls = read_record(records, len(steps.actions)) if records else ([], [])
        log.seek(0)
        remarks.seek(0)
        transcript = Transcript(status, log.read(), steps, calls, {}, {})
        return Attempt(AdvisedLink(transcript, _REMARK.sub(b"", remarks.read())), status, transcript.diagnostics)
