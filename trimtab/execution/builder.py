"""Judge recipes by running the user's real build with them, and then their check."""

import dataclasses
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from elftools.common.exceptions import ELFError

from trimtab.build.candidates import write_candidate
from trimtab.build.link import Rejected
from trimtab.build.recipe import Recipe, RuleMaker
from trimtab.build.recorded import Component, RecordedBuild, Shipped
from trimtab.build.tree import BuildTree
from trimtab.execution.budget import Clock
from trimtab.execution.evidence import Evidence, hung_after, on_evidence
from trimtab.execution.progress import Progress
from trimtab.objects.linked import Footprint, footprint
from trimtab.runtime.builds.journal import Journal, Step
from trimtab.runtime.errors import CompileError, UserError
from trimtab.runtime.files import digest
from trimtab.runtime.safeguards.programs import ProgramGuarantees

_LTO_SECONDS = 60.0
"""What LTO may add to a build, however quick that is without it, before it counts as hung."""


@dataclasses.dataclass(frozen=True, eq=False)
class Built:
    """What came of one run of the build command."""

    journal: Journal
    steps: Mapping[str, Step]
    """By output."""
    sizes: Mapping[Shipped, Footprint]
    faults: Mapping[Shipped, str]
    """Why a program is not what its rules ask for, or breaks a safeguard."""
    seconds: float

    @property
    def size(self) -> int:
        return sum(size.loadable for size in self.sizes.values())

    def size_of(self, component: Component) -> int | None:
        """None if one of its programs has a fault."""
        is_sound = self.faults.keys().isdisjoint(component.programs)
        return sum(self.sizes[program].loadable for program in component.programs) if is_sound else None


class Builder:
    """A recipe is built once, and again only if its check is wanted after the tree has moved on."""

    def __init__(
        self,
        tree: BuildTree,
        rule_maker: RuleMaker,
        plain: Built,
        check_seconds: float,
        progress: Progress,
        clock: Clock,
    ) -> None:
        """The tree holds the plain build, which has passed the check."""
        self._tree, self.rule_maker, self.plain, self._progress, self._clock = tree, rule_maker, plain, progress, clock
        self.check_seconds = check_seconds
        self._guarantees = {program: _guarantees_of(program) for program in plain.sizes}
        self._built = {self._name(Recipe()): plain}
        self._passed = {plain}
        self._in_tree: Built | None = plain
        self.causes: dict[Built, str] = {}
        """Why each was rejected."""

    @property
    def longest_seconds(self) -> float:
        return max(built.seconds for built in self._built.values())

    def _name(self, recipe: Recipe) -> str:
        return digest(repr(self.rule_maker.rules(recipe)), str(recipe.modules))

    def has_built(self, recipe: Recipe) -> bool:
        return self._name(recipe) in self._built

    def build(self, recipe: Recipe, evidence: int = Evidence.AGAINST_A_CANDIDATE) -> Built:
        """Raises Rejected if the build command keeps failing with it."""
        name = self._name(recipe)
        if name not in self._built:
            rules = self.rule_maker.rules(recipe)
            self._built[name] = self._with_evidence(
                lambda folder: write_candidate(folder, rules, recipe.modules), evidence
            )
        return self._built[name]

    def build_published(self, result: Path) -> Built:
        return self._with_evidence(_copying(result), Evidence.AGAINST_THE_PUBLISHED)

    def passes(self, built: Built, what: str, evidence: Evidence = Evidence.AGAINST_A_CANDIDATE) -> bool:
        """A rejection is noted. Raises UserError if the plain build fails too."""
        if built not in self._passed and built not in self.causes:
            try:
                on_evidence(lambda: self._check(built), lambda: self._check(self.plain), evidence, self._progress)
                self._passed.add(built)
            except Rejected as error:
                self.causes[built] = str(error)
                self._progress.note(f"Rejected {what}: {error}.")
                self._progress.event("check-failed", program=what, cause=str(error))
        return built in self._passed

    def leave_plain_files(self) -> None:
        """Only the build itself can make again what it derives from a program, such as a flash image."""
        try:
            if self._in_tree is not self.plain:
                self._run(_copying(self.plain.journal.result))
        except Rejected as error:
            self._progress.note(f"The closing plain build failed, so build again before you use the tree: {error}.")

    def _with_evidence(self, write_result: Callable[[Path], object], failures: int) -> Built:
        plainly = _copying(self.plain.journal.result)
        return on_evidence(lambda: self._run(write_result), lambda: self._run(plainly), failures, self._progress)

    def _check(self, built: Built) -> None:
        if not self._tree.check_command:
            return
        if self._in_tree is not built:
            self._run(_copying(built.journal.result))
            self._in_tree = built
        self._tree.check(built.journal, (program.path for program in built.sizes), hung_after(self.check_seconds))

    def _run(self, write_result: Callable[[Path], object]) -> Built:
        journal, started, self._in_tree = self._tree.new_journal(), self._clock(), None
        write_result(journal.result)
        self._tree.build(journal, hung_after(self.plain.seconds) + _LTO_SECONDS)
        steps = {step.output: step for step in journal.steps()}
        sizes, faults = {}, dict[Shipped, str]()
        for program in self.plain.sizes:
            _require_rebuilt(program, steps)
            try:
                sizes[program], fault = footprint(program.path), self._fault(program, steps)
            except (OSError, ELFError, CompileError) as error:
                raise Rejected(f"the --build command left no sound {program.name} ({error})") from error
            faults |= {program: fault} if fault else {}
        self._in_tree = Built(journal, steps, sizes, faults, self._clock() - started)
        return self._in_tree

    def _fault(self, program: Shipped, steps: Mapping[str, Step]) -> str | None:
        for one in (*program.compiles, program.link):
            if (step := steps.get(one.step.output)) and step.has_failed:
                return f"{Path(step.output).name} fails to build ({step.left_alone})"
        exports_all = program.link.command.last(r"-shared|-rdynamic|.*(-export-dynamic|,-E\b).*|-Bshareable")
        return self._guarantees[program].breach_by(program.path.read_bytes(), keeps_exports=bool(exports_all))


def _require_rebuilt(program: Shipped, steps: Mapping[str, Step]) -> None:
    """An object that is gone was a temporary file, which may have another name each time."""
    objects = (one.step.output for one in program.compiles if Path(one.step.output).exists())
    if stale := next((output for output in (program.link.step.output, *objects) if output not in steps), None):
        raise UserError(
            f"Run again, the --build command did not make {Path(stale).name}. It must rebuild everything each time,"
            " as `make clean && make` or `cmake --build build --clean-first` does."
        )


def _copying(result: Path) -> Callable[[Path], object]:
    return lambda folder: shutil.copytree(result, folder, dirs_exist_ok=True)


def _guarantees_of(program: Shipped) -> ProgramGuarantees:
    placed = {name for one in program.compiles for name in one.step.placed}
    return ProgramGuarantees.of(program.path.read_bytes(), placed)


def plain_built(build: RecordedBuild, journal: Journal, seconds: float) -> Built:
    steps = {one.step.output: one.step for one in build.commands}
    return Built(journal, steps, {program: footprint(program.path) for program in build.programs}, {}, seconds)
