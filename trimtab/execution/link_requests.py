"""What a worker can be asked to make of an LTO link."""

import dataclasses
import tempfile
from pathlib import Path
from typing import NamedTuple

from trimtab.build.link_units import LinkUnit
from trimtab.build.units import Unit
from trimtab.execution.compiled import Compiled
from trimtab.execution.numberings import NUMBERINGS
from trimtab.execution.requests import NO_OUTLINER, Compile, Request
from trimtab.objects.atoms import ObjectGraph
from trimtab.objects.function_costs import FunctionCost, function_costs
from trimtab.objects.link_graph import read_link
from trimtab.runtime.advice import Advice
from trimtab.runtime.channel import converse
from trimtab.runtime.compile import Transcript
from trimtab.runtime.errors import CompileError, first_error
from trimtab.runtime.files import digest
from trimtab.runtime.link import LinkInvocation, link_with, pipeline_word
from trimtab.runtime.pass_switches import Attempt, Switches, run_switched, without_chatter

KEEP_USE_LISTS = "-preserve-bc-uselistorder"


def _run(
    unit: Unit, advice: Advice, time_limit: float, scratch: str, *words: str, names_calls: bool = False
) -> tuple[bytes, Transcript]:
    assert isinstance(unit, LinkUnit)
    output = Path(scratch, "program")
    argv = [unit.compiler.path, *unit.arguments(), *words, "-o", str(output)]
    try:
        invocation = LinkInvocation(argv, True, time_limit, unit.unpacked())
        transcript = link_with(
            unit.lto.advised(advice), invocation, advice.inlining, names_calls=names_calls
        ).transcript
        _require_success(transcript.status, transcript.diagnostics, scratch)
        return output.read_bytes(), transcript
    except OSError as error:
        raise CompileError(str(error).replace(scratch, "")) from error


def _require_success(status: int, diagnostics: bytes, scratch: str) -> None:
    if status:
        cause = first_error(diagnostics.decode(errors="replace").replace(scratch, ""))
        raise CompileError(f"exit status {status}: {cause}")


def _link(
    unit: Unit, advice: Advice, time_limit: float, *, names_calls: bool, is_held: bool = True
) -> tuple[ObjectGraph, Transcript]:
    assert isinstance(unit, LinkUnit)
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        keeping_objects = f"--lto-obj-path={scratch}/generated"
        program, transcript = _run(unit, advice, time_limit, scratch, keeping_objects, names_calls=names_calls)
        generated = (path.read_bytes() for path in sorted(Path(scratch).glob("generated*")))
        return read_link(generated, program, unit.demands if is_held else None), transcript


class Measured(NamedTuple):
    advice: Advice
    graph: ObjectGraph

    @property
    def size(self) -> int:
        return self.graph.loadable

    @property
    def real_size(self) -> int:
        return self.graph.loadable - self.graph.penalty


@dataclasses.dataclass(frozen=True, eq=False)
class TraceLink(Compile):
    """For the linked program's atoms, and an episode that names each call."""

    def run(self, time_limit: float) -> Compiled:
        graph, transcript = _link(self.unit, self.advice, time_limit, names_calls=True)
        return Compiled(b"", graph, self._episode(self.advice, transcript))


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureLink(Request[Measured]):
    """For the linked program's atoms, and the advice with the intervals that its passes needed."""

    is_held: bool = True
    """Whether it is held to the link's demands. One that mixes many moves is not, as each is to be judged alone."""

    @property
    def is_whole(self) -> bool:
        return not self.advice.generation.switches_passes

    def run(self, time_limit: float) -> Measured:
        graph, transcript = _link(self.unit, self.advice, time_limit, names_calls=False, is_held=self.is_held)
        return Measured(dataclasses.replace(self.advice, generation=transcript.generation), graph)


@dataclasses.dataclass(frozen=True, eq=False)
class InlineLink(Request[bytes]):
    """For the bitcode that code generation would be given."""

    keeps_use_lists: bool = False
    """Their order bears on the code. Only LLVM 22's lld can write it."""

    @property
    def is_whole(self) -> bool:
        return False

    def run(self, time_limit: float) -> bytes:
        words = ["--plugin-opt=emit-llvm", *([f"-mllvm={KEEP_USE_LISTS}"] if self.keeps_use_lists else [])]
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            return _run(self.unit, self.advice, time_limit, scratch, *words)[0]


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureLinkFunctions(Request[dict[str, FunctionCost]]):
    """For what each function of an `InlinedLink` costs."""

    outlines: bool = False
    """Whether the outliner stays as the link has it. It mixes the functions' bytes."""

    def run(self, time_limit: float) -> dict[str, FunctionCost]:
        generation = self.advice.generation
        measuring = ["-mllvm=-stack-size-section", *([] if self.outlines else [NO_OUTLINER])]
        code_name = digest(self.unit.identity, *generation.options, *generation.added_passes, *measuring)
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, "generated.o")

            def attempt(switches: Switches) -> Attempt[tuple[int, bytes]]:
                words = [pipeline_word(switches.pipeline()), *switches.flags(Path(scratch)), *measuring]
                argv = [self.unit.compiler.path, *self.unit.arguments(), *words, "-o", str(output)]
                with tempfile.TemporaryFile() as log:
                    status = converse(argv, {}, log=log, time_limit=time_limit)
                    log.seek(0)
                    printed = log.read()
                return Attempt((status, printed), status, printed)

            switched = run_switched(generation, attempt, NUMBERINGS.get(code_name))
            status, printed = switched.value
            _require_success(status, without_chatter(printed) if status else b"", scratch)
            NUMBERINGS.put(code_name, switched.numbering)
            return function_costs(output.read_bytes())
