"""What a worker can be asked to make of an LTO link."""

import dataclasses
import tempfile
from pathlib import Path

from trimtab.build.link_units import LinkUnit
from trimtab.execution.compiled import Compiled, Size
from trimtab.execution.requests import Compile, Request
from trimtab.objects.atoms import ObjectGraph
from trimtab.objects.link_graph import read_link
from trimtab.runtime.advice import Advice
from trimtab.runtime.compile import Transcript
from trimtab.runtime.errors import CompileError, first_error
from trimtab.runtime.link import LinkInvocation, link_with


def _link(unit: object, advice: Advice, time_limit: float, *, names_calls: bool) -> tuple[ObjectGraph, Transcript]:
    assert isinstance(unit, LinkUnit)
    with tempfile.TemporaryDirectory(prefix="trimtab-") as scratch:
        output = Path(scratch, "program")
        argv = [unit.compiler.path, *unit.arguments(), f"--lto-obj-path={scratch}/generated", "-o", str(output)]
        try:
            invocation = LinkInvocation(argv, True, time_limit, unit.unpacked())
            transcript = link_with(unit.lto.advised(advice), invocation, names_calls=names_calls).transcript
            if transcript.status:
                cause = first_error(transcript.diagnostics.decode(errors="replace").replace(scratch, ""))
                raise CompileError(f"exit status {transcript.status}: {cause}")
            generated = (path.read_bytes() for path in sorted(Path(scratch).glob("generated*")))
            return read_link(generated, output.read_bytes()), transcript
        except OSError as error:
            raise CompileError(str(error).replace(scratch, "")) from error


@dataclasses.dataclass(frozen=True, eq=False)
class TraceLink(Compile):
    """For the linked program's atoms, and an episode that names each call."""

    def run(self, time_limit: float) -> Compiled:
        graph, transcript = _link(self.unit, self.advice, time_limit, names_calls=True)
        return Compiled(b"", graph, self._episode(self.advice, transcript))


@dataclasses.dataclass(frozen=True, eq=False)
class MeasureLink(Request[Size]):
    def run(self, time_limit: float) -> Size:
        graph, _ = _link(self.unit, self.advice, time_limit, names_calls=False)
        return Size(graph, graph.loadable, "")
