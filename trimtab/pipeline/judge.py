"""Link and check programs. An outage is not a verdict: a failure counts only if the plain build passes beside it."""

import dataclasses
import enum
from collections.abc import Mapping
from pathlib import Path

from trimtab.build.link import Linker, Rejected
from trimtab.build.units import LinkInput
from trimtab.execution.compiled import Compiled
from trimtab.execution.progress import Progress
from trimtab.optimizers.program import Program
from trimtab.runtime.errors import UserError

_SLOWER_AT_MOST = 10
"""A link or check that takes this many times the plain build's, and over ten seconds, counts as hung."""


class Evidence(enum.IntEnum):
    """How often a program must fail in a row, with the plain build passing each time, before it is rejected.

    Failures that strike all programs alike, at any rate, do that by chance at most once in 4 to that power.
    """

    AGAINST_A_CANDIDATE = 2
    AGAINST_THE_BEST = 3
    AGAINST_THE_PUBLISHED = 6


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
        self._time_limit = max(_SLOWER_AT_MOST * check_seconds, 10)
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

    def _try(self, program: Program, failures_left: int) -> Passed:
        if not self._linker:
            return Passed(program, program.size, None)
        output = self._scratch / f"program-{len(self._passed)}"
        try:
            size = link_and_check(self._linker, self._inputs, program.compiles, output, self._time_limit)
        except Rejected:
            self._require_plain_build(self._linker)
            if failures_left == 1:
                raise
            return self._try(program, failures_left - 1)
        return Passed(program, size, output)

    def _require_plain_build(self, linker: Linker) -> None:
        try:
            link_and_check(linker, self._inputs, self.plain.program.compiles, self._scratch / "plain", self._time_limit)
        except Rejected as error:
            self._progress.event("check-failed", program="the unchanged build", cause=str(error))
            raise UserError(
                f"The unchanged build passed earlier in this run, but now {error}.\n"
                "Nothing is held against any result, and what was published stays. Run again once that works."
            ) from error
