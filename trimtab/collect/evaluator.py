"""Run the user's real build with a candidate, and then their check."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path

from trimtab.build.candidates import UNSURVEYED, Candidate
from trimtab.build.link import Hung, Rejected
from trimtab.build.plain_programs import PlainProgram, with_symbols
from trimtab.build.recorded import Recorded, Shipped, read_steps
from trimtab.build.tree import BuildTree, edited
from trimtab.collect.budget import Budget, Clock, OutOfTime
from trimtab.collect.built import BuiltInTree, Linked
from trimtab.collect.evidence import Checks, Evidence, hung_after, on_evidence
from trimtab.collect.progress import Progress
from trimtab.errors import CompileError, UserError
from trimtab.objects.demands import Violation
from trimtab.objects.linked import Footprint, footprint_of
from trimtab.runtime.builds.journal import Journal, Step
from trimtab.runtime.builds.regions import lack_of
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.files import digest
from trimtab.runtime.process import PATIENT_SECONDS

_LTO_SECONDS = 60.0
"""What LTO may add to a build, however quick that is without it, before it counts as hung."""
_BYTES_OF_STAMPS = 64
"""By which a version string, say, may make one plain build differ from the next."""
_PLAIN = Candidate(own_facts=UNSURVEYED)


def footprint_in_tree(program: Shipped, link: Step) -> Footprint:
    """Of the file as the whole build leaves it. One that overflows is not there, and was linked aside."""
    return footprint_of(with_symbols(link) if lack_of(link.regions) else program.path.read_bytes())


class TreeEvaluator:
    """A candidate is built once, and again only if its check is wanted after the tree has moved on."""

    def __init__(
        self,
        tree: BuildTree,
        programs: Mapping[Shipped, PlainProgram],
        plain: BuiltInTree,
        check_seconds: float,
        progress: Progress,
        clock: Clock,
    ) -> None:
        """The tree holds the plain build, which has passed the check. If it does not fit, `check_seconds` is 0."""
        self._tree, self._programs, self._plain, self._progress, self._clock = tree, programs, plain, progress, clock
        self.check_seconds, self.checks = check_seconds, Checks(lambda: self._check(plain), progress)
        self._built: dict[str, BuiltInTree] = {}
        self._made_of: dict[BuiltInTree, tuple[list[Rule], Candidate]] = {plain: ([], _PLAIN)}
        self._in_tree: BuiltInTree | None = plain
        self._last_checked = plain
        self._causes: dict[BuiltInTree, str] = {}

    @property
    def longest_seconds(self) -> float:
        """Of a build with a candidate. 0 if there has been none."""
        return max((built.seconds for built in self._built.values()), default=0.0)

    @property
    def builds(self) -> int:
        return self._tree.builds

    def build(self, rules: list[Rule], candidate: Candidate, evidence: int = Evidence.AGAINST_THE_BEST) -> BuiltInTree:
        """Raises Rejected if the build command keeps failing with it. With no `evidence`, one failure will do."""

        def attempt() -> BuiltInTree:
            return self._run(rules, candidate)

        if (name := digest(repr([rules, candidate]))) not in self._built:
            self._built[name] = (
                on_evidence(attempt, self._run_plainly, evidence, self._progress) if evidence else attempt()
            )
        return self._built[name]

    def try_out(
        self, rules: Mapping[Recorded, Rule], candidate: Candidate, budget: Budget, *, keeps_links: bool = True
    ) -> BuiltInTree:
        """In the place of a replay that cannot be trusted. Raises Rejected and OutOfTime."""
        if budget.left < (self.longest_seconds or self._plain.seconds):
            raise OutOfTime
        try:
            return self.build(list(rules.values()), candidate, Evidence.AGAINST_A_CANDIDATE)
        finally:
            self.put_back()

    def why_it_fails(self, built: BuiltInTree, *, is_published: bool = False, is_quick: bool = False) -> str | None:
        """Why the check rejects it. Raises UserError if the plain build fails too, unless it `is_quick`."""
        if built is not self._plain and built not in self._causes:
            try:
                self.checks.clear(built, lambda: self._check(built), is_published=is_published, is_quick=is_quick)
            except Rejected as error:
                self._causes[built] = str(error)
        return self._causes.get(built)

    def will_run(self, built: BuiltInTree) -> None:
        """Its files are about to be put into the tree, and perhaps onto a board."""
        self._in_tree, self._last_checked = None, built

    def put_back(self) -> None:
        """No candidate stays in the tree while the run does something else."""
        if self._in_tree is not self._plain:
            self._in_tree = None
            self._tree.put_back()

    def leave(self, in_use: BuiltInTree, *, builds_again: bool) -> None:
        """A check may have flashed a board, which is left with the plain image or the published one.

        Without a closing plain build, the tree is right but its next build has everything to do.
        """
        try:
            if self._has_image and self._last_checked not in (self._plain, in_use):
                self._check(self._plain if self._plain.fits else in_use)
        except (Rejected, UserError) as error:
            self._progress.note(f"The closing check failed, so flash your board again before you use it: {error}")
        if builds_again and self._plain.fits and self._in_tree is not self._plain:
            with contextlib.suppress(Rejected, UserError):
                self._run_plainly()
        self.put_back()

    @property
    def _has_image(self) -> bool:
        return any(own.is_image for own in self._programs.values())

    def _run_plainly(self) -> Journal:
        journal = self._run([], _PLAIN).journal
        if self._plain.fits:
            self._tree.settle()
            self._in_tree = self._plain
        return journal

    def _check(self, built: BuiltInTree) -> None:
        """An image that does not fit is never run, or flashed."""
        if not (self._tree.check_command and built.fits):
            return
        journal = built.journal
        if self._in_tree is not built and built is self._plain:
            journal = self._run_plainly()
        elif self._in_tree is not built:
            again = self._run(*self._made_of[built])
            if again.violation and not built.violation:
                raise Rejected(f"when it is built again, {again.violation}")
            journal, self._in_tree = again.journal, built
        started, limit = self._clock(), hung_after(self.check_seconds) if self.check_seconds else PATIENT_SECONDS
        self._last_checked = built
        self._tree.check(journal, [program.path for program in built.programs], limit, may_flash=self._has_image)
        self.check_seconds = self.check_seconds or self._clock() - started

    def _run(self, rules: list[Rule], candidate: Candidate) -> BuiltInTree:
        journal, started, self._in_tree = self._tree.new_journal(), self._clock(), None
        candidate.write(journal.result, rules)
        failure = None
        try:
            self._tree.build(journal, hung_after(self._plain.seconds) + _LTO_SECONDS)
        except Rejected as error:
            failure = error
        seconds, steps = self._clock() - started, {step.output: step for step in read_steps(journal)}
        self._tree.require_the_recorded_sources(journal, has_failed=bool(failure))
        links = {one: step for one in self._programs if (step := steps.get(one.link.step.output)) and step.digest}
        lacks_only_room = len(links) == len(self._programs) and any(lack_of(link.regions) for link in links.values())
        if failure and (isinstance(failure, Hung) or not lacks_only_room):
            raise failure
        self._require_the_recorded_size(steps)
        footprints, programs = {}, {}
        for program in self._programs:
            _require_rebuilt(program, steps)
            try:
                footprints[program] = footprint_in_tree(program, steps[program.link.step.output])
                programs[program] = self._linked(program, steps, footprints[program].loadable, candidate)
            except (OSError, CompileError) as error:
                raise Rejected(f"the --build command left no sound {program.name} ({error})") from error
        replicas = {one: Path(link.replica) for one, link in links.items() if link.replica}
        files = self._tree.snapshot(journal, [one.path for one in self._programs]) if self._plain.files else {}
        self._in_tree = BuiltInTree(
            programs, seconds, replicas, journal=journal, links=links, footprints=footprints, files=files
        )
        self._made_of[self._in_tree] = rules, candidate
        return self._in_tree

    def _require_the_recorded_size(self, steps: Mapping[str, Step]) -> None:
        """It shows an edit to a makefile, or to what a generator reads. Later links may take in what advice changed."""
        recorded = {program.link.step.output: (program, own.findings) for program, own in self._programs.items()}
        if first := next((step for step in steps.values() if step.findings and step.output in recorded), None):
            program, findings = recorded[first.output]
            assert first.findings
            if abs(first.findings.plain_size - findings.plain_size) > _BYTES_OF_STAMPS:
                raise edited(f"Something that {program.name} is built from")

    def _linked(self, program: Shipped, steps: Mapping[str, Step], size: int, candidate: Candidate) -> Linked:
        link, demands = steps[program.link.step.output], self._programs[program].demands
        linked = Linked.of(with_symbols(link), link.regions, link.findings, demands, candidate.lifted)
        own_steps = filter(None, (steps.get(one.step.output) for one in (*program.compiles, program.link)))
        failures = (Violation(f"for {Path(step.output).name}, {step.failure}") for step in own_steps if step.failure)
        return dataclasses.replace(linked, size=size, violation=next(failures, linked.violation))


def _require_rebuilt(program: Shipped, steps: Mapping[str, Step]) -> None:
    """An object that is gone was a temporary file, which may have another name each time."""
    objects = (one.step.output for one in program.compiles if Path(one.step.output).exists())
    if stale := next((output for output in (program.link.step.output, *objects) if output not in steps), None):
        raise UserError(
            f"Run again, the --build command did not make {Path(stale).name}. It must rebuild everything each time,"
            " as `make clean && make` or `cmake --build build --clean-first` does."
        )
