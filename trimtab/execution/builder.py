"""Judge recipes by running the user's real build with them, and then their check."""

import functools
import re
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

from elftools.common.exceptions import ELFError

from trimtab.build.candidates import write_candidate
from trimtab.build.link import Rejected
from trimtab.build.plain_programs import PlainProgram
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Shipped
from trimtab.build.rule_maker import RuleMaker
from trimtab.build.tree import BuildTree
from trimtab.execution.budget import Clock
from trimtab.execution.built import Built
from trimtab.execution.evidence import Evidence, hung_after, on_evidence
from trimtab.execution.progress import Progress
from trimtab.objects.demands import Excess
from trimtab.objects.image_guarantees import Loss
from trimtab.objects.linked import footprint
from trimtab.objects.stack import Stack
from trimtab.runtime.builds.journal import Journal, Step
from trimtab.runtime.errors import CompileError, UserError
from trimtab.runtime.files import digest
from trimtab.runtime.process import PATIENT_SECONDS
from trimtab.runtime.sizes.measure import Sizes

_LTO_SECONDS = 60.0
"""What LTO may add to a build, however quick that is without it, before it counts as hung."""


_UNDEFINED = re.compile(r"undefined (?:reference to [`']|(?:hidden )?symbol: )([\w$.]+)")


class Builder:
    """A recipe is built once, and again only if its check is wanted after the tree has moved on."""

    def __init__(
        self,
        tree: BuildTree,
        rule_maker: RuleMaker,
        programs: Mapping[Shipped, PlainProgram],
        plain: Built,
        check_seconds: float,
        progress: Progress,
        clock: Clock,
    ) -> None:
        """The tree holds the plain build, which has passed the check. If it does not fit, `check_seconds` is 0."""
        self._tree, self.rule_maker, self.plain, self._progress, self._clock = tree, rule_maker, plain, progress, clock
        self.programs, self.check_seconds = programs, check_seconds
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
        if not self.has_built(recipe):
            plainly = _copying(self.plain.journal.result)
            attempt = functools.partial(self._run_mending, recipe)
            built = on_evidence(attempt, lambda: self._run(plainly), evidence, self._progress)
            self._built[self._name(recipe)] = built
        return self._built[self._name(recipe)]

    def _run_mending(self, recipe: Recipe) -> Built:
        """Where our LTO loses a symbol, the file that defines it is kept out, and the build is run again."""
        rules = self.rule_maker.rules(recipe)
        try:
            built = self._run(lambda folder: write_candidate(folder, rules, recipe.modules))
        except Rejected as error:
            if not self._keeps_out(recipe, Loss(f"the link fails: {error}", frozenset(_UNDEFINED.findall(str(error))))):
                raise
        else:
            if not any(self._keeps_out(recipe, loss) for loss in built.faults.values()):
                return built
        return self._run_mending(recipe)

    def _keeps_out(self, recipe: Recipe, loss: Loss) -> bool:
        maker = self.rule_maker
        culprits = [
            one
            for component, options in recipe.options.items()
            for program in component.programs
            for symbol in sorted(loss.symbols)
            for one in self.programs[program].placement.definitions.get(symbol, ())
            if maker.has_lto(one, options) and not one.command.uses_lto
        ]
        for one in dict.fromkeys(culprits):
            maker.kept_out_of_lto.add(one)
            self._progress.note(f"{Path(one.sources[0]).name} is kept out of LTO, since with it {loss.reason}.")
        return bool(culprits)

    def build_published(self, result: Path) -> Built:
        published, plain = (_copying(folder) for folder in (result, self.plain.journal.result))
        evidence = Evidence.AGAINST_THE_PUBLISHED
        return on_evidence(lambda: self._run(published), lambda: self._run(plain), evidence, self._progress)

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

    def _check(self, built: Built) -> None:
        """An image that does not fit is never run, or flashed."""
        if not (self._tree.check_command and built.fits):
            return
        if self._in_tree is not built:
            self._run(_copying(built.journal.result))
            self._in_tree = built
        started, limit = self._clock(), hung_after(self.check_seconds) if self.check_seconds else PATIENT_SECONDS
        self._tree.check(built.journal, (program.path for program in built.sizes), limit)
        self.check_seconds = self.check_seconds or self._clock() - started

    def _run(self, write_result: Callable[[Path], object]) -> Built:
        journal, started, self._in_tree = self._tree.new_journal(), self._clock(), None
        write_result(journal.result)
        self._tree.build(journal, hung_after(self.plain.seconds) + _LTO_SECONDS)
        seconds, steps = self._clock() - started, {step.output: step for step in journal.steps()}
        sizes, faults, excesses = {}, dict[Shipped, Loss](), dict[Shipped, Excess]()
        for program, plain in self.programs.items():
            _require_rebuilt(program, steps)
            try:
                sizes[program], candidate = footprint(program.path), plain.demands.examine(program.path.read_bytes())
                fault = self._failure(program, steps) or plain.demands.loss_in(candidate)
                excess = None if fault else plain.demands.excess_in(candidate)
            except (OSError, ELFError, CompileError) as error:
                raise Rejected(f"the --build command left no sound {program.name} ({error})") from error
            faults |= {program: fault} if fault else {}
            excesses |= {program: excess} if excess else {}
            shutil.copyfile(program.path, _copy_of(program, journal))
        self._in_tree = Built(journal, steps, sizes, seconds, faults, excesses)
        return self._in_tree

    def _failure(self, program: Shipped, steps: Mapping[str, Step]) -> Loss | None:
        for one in (*program.compiles, program.link):
            if (step := steps.get(one.step.output)) and step.has_failed:
                reason = f"{Path(step.output).name} fails to build ({step.left_alone})"
                return Loss(reason, frozenset(_UNDEFINED.findall(reason)))
        plain_lacks = {region.name: region.lack for region in self.plain.regions(program)}
        for region in steps[program.link.step.output].regions:
            if region.lack > plain_lacks.get(region.name, 0):
                return Loss(f"{region.name} would overflow by {region.lack:,} bytes")
        return None

    def sizes_of(self, program: Shipped, built: Built) -> Sizes:
        if built is self.plain:
            return self.programs[program].sizes
        return Sizes.of(_copy_of(program, built.journal).read_bytes())

    def stack_of(self, program: Shipped, built: Built) -> Stack | None:
        demands = self.programs[program].demands
        if built is self.plain:
            return demands.plain_stack
        return demands.examine(_copy_of(program, built.journal).read_bytes()).stack


def _copy_of(program: Shipped, journal: Journal) -> Path:
    return journal.folder / f"program-{digest(program.name)}"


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
