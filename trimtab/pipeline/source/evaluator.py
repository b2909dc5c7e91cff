"""Link and check programs, with the commands of --link and --check."""

import dataclasses
import functools
from pathlib import Path

from trimtab.build.link import Linker, Rejected
from trimtab.collect.built import Built
from trimtab.collect.evidence import Checks, hung_after, on_evidence
from trimtab.collect.program import Program
from trimtab.collect.progress import Progress
from trimtab.pipeline.modules.plain import PlainBuild, write_objects


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BuiltFromObjects(Built):
    program: Program
    loadable: int
    """Linked or, without a link command, estimated."""
    file: Path | None = None

    @property
    def size(self) -> int:
        return self.loadable


class LinkEvaluator:
    def __init__(self, linker: Linker | None, plain: PlainBuild, scratch: Path, progress: Progress) -> None:
        self._linker, self._inputs, self._scratch, self._progress = linker, plain.inputs, scratch, progress
        self.plain = BuiltFromObjects({}, 0.0, program=plain.program, loadable=plain.size)
        self._time_limit = hung_after(plain.check_seconds)
        self._linked = {plain.program.labels: self.plain}
        self._last_checked = plain.program
        self.checks = Checks(self._check_plain, progress)
        self._causes: dict[tuple[str, ...], str] = {}

    def build(self, program: Program, evidence: int) -> BuiltFromObjects:
        """Raises Rejected if the link keeps failing. With no `evidence`, one failure will do."""
        if program.labels not in self._linked:
            output, size = self._scratch / f"program-{len(self._linked)}" if self._linker else None, program.size
            if output:
                link = functools.partial(self._link, program, output)
                plainly = functools.partial(self._link, self.plain.program, self._scratch / "plain")
                size = on_evidence(link, plainly, evidence, self._progress) if evidence else link()
            self._linked[program.labels] = BuiltFromObjects({}, 0.0, program=program, loadable=size, file=output)
        return self._linked[program.labels]

    def why_it_fails(
        self, built: BuiltFromObjects, *, is_published: bool = False, is_quick: bool = False
    ) -> str | None:
        """Why the check rejects it. Raises UserError if the plain build fails too, unless it `is_quick`."""
        labels = built.program.labels
        if built.file and labels not in self._causes:
            try:
                check = functools.partial(self._check, built.program, built.file)
                self.checks.clear(labels, check, is_published=is_published, is_quick=is_quick)
            except Rejected as error:
                self._causes[labels] = str(error)
        return self._causes.get(labels)

    def leave(self, in_use: Program) -> None:
        """A check may have flashed a board, which is left with the plain image or the published one."""
        is_candidate = self._last_checked.labels not in (in_use.labels, self.plain.program.labels)
        try:
            if self._linker and self._linker.makes_image and is_candidate:
                self._check_plain()
        except Rejected as error:
            self._progress.note(f"The closing check failed, so flash your board again before you use it: {error}.")

    def _link(self, program: Program, output: Path) -> int:
        assert self._linker
        return self._linker.link(write_objects(self._inputs, program.compiles, self._scratch), output, self._time_limit)

    def _check(self, program: Program, output: Path | None) -> None:
        assert self._linker and output
        if self._linker.check_command:
            self._last_checked = program
            self._linker.check(write_objects(self._inputs, program.compiles, self._scratch), output, self._time_limit)

    def _check_plain(self) -> None:
        self._link(self.plain.program, self._scratch / "plain")
        self._check(self.plain.program, self._scratch / "plain")
