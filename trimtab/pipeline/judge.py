"""Link and check programs."""

import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path

from trimtab.build.link import Linker, Rejected
from trimtab.build.units import LinkInput
from trimtab.execution.compiled import Compiled
from trimtab.execution.evidence import Evidence, hung_after, on_evidence
from trimtab.execution.progress import Progress
from trimtab.optimizers.program import Program


@dataclasses.dataclass(frozen=True)
class Passed:
    program: Program
    size: int
    file: Path | None


def link_and_check(
    linker: Linker, inputs: Mapping[str, LinkInput], compiles: Mapping[str, Compiled], output: Path, time_limit: float
) -> int:
    """Returns the size. The objects have the names that the build gives them, which a linker script may match."""
    objects = []
    for index, (name, compiled) in enumerate(compiles.items()):
        objects.append(output.parent / "objects" / str(index) / Path(inputs[name].query.output).name)
        objects[-1].parent.mkdir(parents=True, exist_ok=True)
        objects[-1].write_bytes(compiled.object_code)
    size = linker.link(objects, output, time_limit)
    linker.check(objects, output, time_limit)
    return size


class Judge:
    def __init__(
        self,
        linker: Linker | None,
        inputs: Mapping[str, LinkInput],
        plain: Passed,
        check_seconds: float,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self._linker, self._inputs, self.plain, self._scratch, self._progress = linker, inputs, plain, scratch, progress
        self._time_limit = hung_after(check_seconds)
        self._passed = {plain.program.labels: plain}
        self.causes: dict[tuple[str, ...], str] = {}
        """Why each program was rejected, by its labels."""

    def measure(
        self, program: Program, what: str | None = None, evidence: Evidence = Evidence.AGAINST_A_CANDIDATE
    ) -> Passed | None:
        """None if it is rejected, which is noted if it has a name. Raises UserError if the plain build fails too."""
        if program.labels not in self._passed and program.labels not in self.causes:
            try:
                self._passed[program.labels] = self._try(program, evidence)
            except Rejected as error:
                self.causes[program.labels] = str(error)
                if what:
                    self._progress.note(f"Rejected {what}: {error}.")
                    self._progress.event("check-failed", program=what, cause=str(error))
        return self._passed.get(program.labels)

    def _try(self, program: Program, evidence: Evidence) -> Passed:
        if not (linker := self._linker):
            return Passed(program, program.size, None)

        def linked(one: Program, output: Path) -> int:
            return link_and_check(linker, self._inputs, one.compiles, output, self._time_limit)

        output = self._scratch / f"program-{len(self._passed)}"
        plainly = functools.partial(linked, self.plain.program, self._scratch / "plain")
        return Passed(program, on_evidence(lambda: linked(program, output), plainly, evidence, self._progress), output)
