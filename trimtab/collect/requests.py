"""What a worker can be asked to make of a unit. Each kind of request has its own kind of answer."""

import abc
import dataclasses
import os
import tempfile
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from trimtab.build.units import Unit
from trimtab.collect.compiled import Compiled, Size
from trimtab.collect.episode import Episode
from trimtab.collect.functions import Function, Recording, read_functions
from trimtab.collect.numberings import NUMBERINGS
from trimtab.errors import CompileError, first_error
from trimtab.objects.atoms import ObjectGraph, read_atoms
from trimtab.objects.function_costs import FunctionCost, function_costs
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Default, Explore
from trimtab.runtime.compile import Invocation, Probes, Transcript, compile_with
from trimtab.runtime.files import digest

Answer = TypeVar("Answer")
NO_OUTLINER = "-mllvm=-enable-machine-outliner=never"


class _Made(NamedTuple):
    output: bytes
    advice: Advice
    transcript: Transcript
    breach: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Request(abc.ABC, Generic[Answer]):
    unit: Unit
    advice: Advice = dataclasses.field(default_factory=Advice)

    @abc.abstractmethod
    def run(self, time_limit: float) -> Answer:
        """Raises CompileError, with a message that is the same each time for the same fault."""

    @property
    def is_whole(self) -> bool:
        """Whether it takes about as long as the build's own compile of the unit."""
        return self.unit.is_whole

    @property
    def _code_name(self) -> str | None:
        """Shared by the trials whose passes are numbered alike. None for a compile that must check its numbers."""
        return None

    def _make(self, advice: Advice, probes: Probes, time_limit: float, *mode: str) -> _Made:
        unit = self.unit
        with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
            output = Path(scratch, "module.o")
            arguments = [*unit.arguments(), "-w", "-c", *mode, "-o", str(output)]
            invocation = Invocation(unit.compiler, arguments, unit.is_cxx, time_limit, unit.directory or Path(scratch))
            try:
                for path in set(unit.files[1:]):
                    Path(scratch, path.name).symlink_to(path)
                transcript = compile_with(advice, invocation, probes, NUMBERINGS.get(self._code_name))
                if transcript.status:
                    cause = first_error(transcript.diagnostics.decode(errors="replace").replace(scratch + os.sep, ""))
                    failure = CompileError(f"exit status {transcript.status}: {cause}")
                    failure.advice = transcript.inlining.actions
                    raise failure
                NUMBERINGS.put(self._code_name, transcript.numbering)
                return _Made(output.read_bytes(), advice, transcript)
            except OSError as error:
                raise CompileError(str(error).replace(scratch + os.sep, "")) from error

    def _make_object(self, probes: Probes, time_limit: float) -> _Made:
        """Like the launcher, this leaves the unit to the compiler if the advice breaks a safeguard."""
        made, guarantees = self._make(self.advice, probes, time_limit), self.unit.guarantees
        if breach := guarantees and guarantees.breach_by(made.output):
            compilers_own = Advice(inlining=Default() if self.advice.inlining else None)
            return self._make(compilers_own, probes, time_limit)._replace(breach=breach)
        return made


@dataclasses.dataclass(frozen=True, eq=False)
class Compile(Request[Compiled]):
    """For an object that may be linked and published."""

    traced: bool = True
    """Whether the episode names each step's site, caller and callee, as the search needs."""
    recording: Recording = dataclasses.field(default_factory=Recording)

    def run(self, time_limit: float) -> Compiled:
        probes = dataclasses.replace(self.recording.probes, call_sites=self.traced)
        code, advice, transcript, breach = self._make_object(probes, time_limit)
        graph = read_atoms(code, self.unit.identity)
        functions = read_functions(self.unit.key, self.recording, transcript, graph)
        episode = episode_of(self.unit.key, advice, transcript, is_traced=self.traced)
        return Compiled(code, graph, episode, functions, advice.flags, advice.is_plain, breach, transcript.generation)


def episode_of(key: str, advice: Advice, transcript: Transcript, *, is_traced: bool) -> Episode:
    steps = transcript.inlining
    rows = np.frombuffer(b"".join(steps.observations), np.int64).reshape(len(steps.actions), len(steps.features))
    episode = Episode(key, steps.features, rows, np.array(steps.actions, np.int8))
    if len(episode) and isinstance(advice.inlining, Explore):
        episode.extras["logits"] = advice.inlining.policy.scores(steps.features, rows)
    if len(episode) and is_traced:
        site, kind, target = np.array(steps.sites, np.int64).T
        caller, callee = map(_each_name_once, transcript.calls)
        episode.extras.update(site=site, kind=kind, target=target, caller=caller, callee=callee)
    return episode


def _each_name_once(names: list[str]) -> NDArray[np.object_]:
    seen: dict[str, str] = {}
    return np.array([seen.setdefault(name, name) for name in names], object)


@dataclasses.dataclass(frozen=True, eq=False)
class Measure(Request[Size]):
    """For an object's size."""

    def run(self, time_limit: float) -> Size:
        made = self._make_object(Probes(), time_limit)
        return Size(read_atoms(made.output, self.unit.identity), len(made.output), digest(made.output), made.breach)


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureAssembly(Request[Size]):
    def run(self, time_limit: float) -> Size:
        text = self._make(self.advice, Probes(), time_limit, "-S").output
        return Size(ObjectGraph.empty(self.unit.identity), len(text), digest(text))


@dataclasses.dataclass(frozen=True, eq=False)
class Optimise(Request[bytes]):
    """For the bitcode that code generation would be given."""

    @property
    def is_whole(self) -> bool:
        return False

    def run(self, time_limit: float) -> bytes:
        return self._make(self.advice, Probes(), time_limit, "-emit-llvm", "-Xclang", "-emit-llvm-uselists").output


@dataclasses.dataclass(frozen=True, eq=False)
class Allocate(Request[dict[str, Function]]):
    """For what register allocation made of each function."""

    recording: Recording = dataclasses.field(default_factory=Recording)

    @property
    def _code_name(self) -> str:
        return digest(self.unit.identity, self.unit.files[0].name, *self.advice.flags)

    def run(self, time_limit: float) -> dict[str, Function]:
        made = self._make(self.advice, self.recording.probes, time_limit)
        graph = read_atoms(made.output, self.unit.identity)
        return read_functions(self.unit.key, self.recording, made.transcript, graph)


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureFunctions(Request[dict[str, FunctionCost]]):
    """For what each function costs."""

    inlining_label: str = ""
    outlines: bool = False
    """Whether the outliner stays as the command has it. It mixes the functions' bytes."""

    @property
    def _code_name(self) -> str:
        return digest(self.unit.identity, self.inlining_label, str(self.outlines))

    def run(self, time_limit: float) -> dict[str, FunctionCost]:
        flags = (*self.advice.flags, "-fstack-size-section", *([] if self.outlines else [NO_OUTLINER]))
        return function_costs(self._make(dataclasses.replace(self.advice, flags=flags), Probes(), time_limit).output)
