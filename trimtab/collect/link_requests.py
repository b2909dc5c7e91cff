"""What a worker can be asked to make of an LTO link."""

import dataclasses
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from trimtab.build.link_units import InlinedLink, LinkUnit
from trimtab.build.llvm_options import listed_options
from trimtab.build.units import Unit
from trimtab.collect.compiled import Compiled
from trimtab.collect.episode import Episode
from trimtab.collect.ir_converter import IrConverter
from trimtab.collect.numberings import NUMBERINGS
from trimtab.collect.program import Program
from trimtab.collect.requests import NO_OUTLINER, Request, episode_of
from trimtab.collect.trial import LINK, Detail, Trial
from trimtab.errors import CompileError, first_error
from trimtab.objects.atoms import ObjectGraph
from trimtab.objects.cost import Linkage
from trimtab.objects.function_costs import function_costs
from trimtab.objects.ir import Call, FunctionIr, saved_in_slice
from trimtab.objects.link_graph import read_link
from trimtab.runtime.advice import Advice
from trimtab.runtime.channel import Start, converse
from trimtab.runtime.code_generation import can_be_named
from trimtab.runtime.compile import Transcript
from trimtab.runtime.elf import Elf
from trimtab.runtime.files import digest
from trimtab.runtime.link import LinkInvocation, link_with, pipeline_word
from trimtab.runtime.pass_switches import Attempt, Switches, run_switched, without_chatter
from trimtab.runtime.priorities import priority_channel
from trimtab.runtime.questions.inlining import DEFAULT
from trimtab.runtime.sizes.measure import loadable_of

_KEEP_USE_LISTS = "-preserve-bc-uselistorder"
"""Their order bears on the code. Only LLVM 22's lld can write it."""
_AFTER_INLINING = (
    "sroa,early-cse,simplifycfg,instcombine<no-verify-fixpoint>,jump-threading,correlated-propagation,simplifycfg,"
    "gvn,dse,adce,simplifycfg<hoist-common-insts;sink-common-insts>,instcombine<no-verify-fixpoint>"
)
"""In a slice, they stand in for the inliner's much longer pipeline."""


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


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureLink(Request[Trial]):
    detail: Detail = Detail.SIZE

    def run(self, time_limit: float) -> Trial:
        assert isinstance(self.unit, LinkUnit)
        is_traced, demands = self.detail is Detail.WHOLE, None if self.detail is Detail.ATOMS else self.unit.demands
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            keeping = f"--lto-obj-path={scratch}/generated", *self._words_to_keep_bitcode()
            program, transcript = _run(self.unit, self.advice, time_limit, scratch, *keeping, names_calls=is_traced)
            generated = [path.read_bytes() for path in sorted(Path(scratch).glob("generated*"))]
            partitions = list(Path(scratch).glob("*.precodegen.bc"))
            bitcode = partitions[0].read_bytes() if len(partitions) == 1 else b""
            ir = _read_ir(self.unit, partitions[0], scratch, time_limit) if bitcode and is_traced else {}
        violation = demands.violation_in(demands.examine(program)) if demands else None
        graph = read_link(generated, program, violation)
        advice, episode = dataclasses.replace(self.advice, generation=transcript.generation), Episode.silent("")
        if is_traced:
            episode = episode_of(self.unit.key, self.advice, transcript, is_traced=True)
            advice = Advice(sites=_departures(episode), generation=advice.generation)
        size, parts = loadable_of(Elf(program)), Program({LINK: Compiled(b"", graph, episode)}, Linkage(frozenset()))
        groups = _folded_together(graph)
        return Trial(advice, size=size, violation=violation, groups=groups, program=parts, bitcode=bitcode, ir=ir)

    def _words_to_keep_bitcode(self) -> list[str]:
        """Where later trials may start from this one."""
        assert isinstance(self.unit, LinkUnit)
        if self.detail is Detail.ATOMS or self.unit.lto.kind != "full" or self.advice.generation.tweaks():
            return []
        keeps_use_lists = _KEEP_USE_LISTS in listed_options(self.unit.compiler)
        return ["--save-temps=precodegen", *([f"-mllvm={_KEEP_USE_LISTS}"] if keeps_use_lists else [])]


def _read_ir(unit: LinkUnit, bitcode: Path, scratch: str, time_limit: float) -> dict[str, FunctionIr]:
    """A search can do without it, and then only takes longer."""
    try:
        return IrConverter(unit.clang, bitcode, scratch, time_limit).read().functions()
    except CompileError:
        return {}


def _departures(episode: Episode) -> dict[int, int]:
    """The decisions that differ from the linker's own, by call site."""
    if not len(episode):
        return {}
    differs = episode.actions != episode.column(DEFAULT)
    return dict(zip(episode.extras["site"][differs].tolist(), episode.actions[differs].tolist(), strict=True))


def _folded_together(graph: ObjectGraph) -> list[list[str]]:
    """The functions that the link keeps, by the address that it gives them."""
    groups = defaultdict(list)
    for name, atom in graph.functions().items():
        if can_be_named(name):
            groups[atom.fold].append(name)
    return [sorted(names) for names in groups.values()]


def _generate(
    unit: Unit, words: Sequence[str], output: Path, time_limit: float, channels: Mapping[Path, Start]
) -> tuple[int, bytes]:
    """Have lld make an object of an `InlinedLink`. Gives its status, and what it printed."""
    with tempfile.TemporaryFile() as log:
        argv = [unit.compiler.path, *unit.arguments(), *words, "-o", str(output)]
        status = converse(argv, channels, log=log, time_limit=time_limit)
        log.seek(0)
        return status, log.read()


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureSlice(Request[Trial]):
    """For what some calls of an `InlinedLink` would save. It only estimates, and none of its code is ever linked."""

    calls: Sequence[Call] = ()

    def run(self, time_limit: float) -> Trial:
        """The link's own passes have run, and some would take the empty functions at their word."""
        assert isinstance(self.unit, InlinedLink)
        calls, generation = self.calls, self.advice.generation
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            converter, output = (
                IrConverter(self.unit.clang, self.unit.files[0], scratch, time_limit),
                Path(scratch, "slice.o"),
            )
            sliced = self.unit.changed(files=(converter.assemble(converter.read().slice(calls)),))
            passes = pipeline_word(["always-inline", "globaldce", f"function({_AFTER_INLINING})"])
            words = [passes, *(f"-mllvm={option}" for option in generation.options), NO_OUTLINER]
            _require_success(*_generate(sliced, words, output, time_limit, {}), scratch)
            return Trial(self.advice, saved_by_call=saved_in_slice(calls, function_costs(output.read_bytes())))


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureLinkFunctions(Request[Trial]):
    """For what each function of an `InlinedLink` costs."""

    outlines: bool = False
    """Whether the outliner stays as the link has it. It mixes the functions' bytes."""

    def run(self, time_limit: float) -> Trial:
        generation = dataclasses.replace(self.advice.generation, passes=())  # which have run
        measuring = ["-mllvm=-stack-size-section", *([] if self.outlines else [NO_OUTLINER])]
        code_name = digest(self.unit.identity, *generation.options, *generation.added_passes, *measuring)
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, "generated.o")
            asking, channels = priority_channel(generation.priorities, Path(scratch))

            def attempt(switches: Switches) -> Attempt[tuple[int, bytes]]:
                words = [pipeline_word(switches.pipeline()), *switches.flags(Path(scratch)), *measuring, *asking]
                status, printed = _generate(self.unit, words, output, time_limit, channels)
                return Attempt((status, printed), status, printed)

            switched = run_switched(generation, attempt, NUMBERINGS.get(code_name))
            status, printed = switched.value
            _require_success(status, without_chatter(printed) if status else b"", scratch)
            NUMBERINGS.put(code_name, switched.numbering)
            return Trial(self.advice, functions=function_costs(output.read_bytes()))
