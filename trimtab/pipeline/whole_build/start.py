"""Record the plain build, and see what the published result makes of today's code."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from trimtab.build.candidates import write_candidate
from trimtab.build.link import Hung, Rejected
from trimtab.build.link_options import Options
from trimtab.build.plain_programs import PlainProgram, study
from trimtab.build.recorded import RecordedBuild, Shipped, read_recording
from trimtab.build.rule_maker import RuleMaker
from trimtab.build.tree import BuildTree
from trimtab.execution.budget import Budget
from trimtab.execution.builder import Builder
from trimtab.execution.built import Built
from trimtab.execution.evidence import Evidence
from trimtab.optimizers.link_options.permissions import Permissions, is_for_gcc
from trimtab.optimizers.services import Services
from trimtab.pipeline.host import Held
from trimtab.runtime.builds.regions import lack_of
from trimtab.runtime.errors import UserError
from trimtab.runtime.published import Published
from trimtab.settings.models import OptimizeSettings
from trimtab.workspace.results import sound_current


@dataclasses.dataclass(frozen=True)
class Incumbent:
    """The published result, on today's code."""

    built: Built | None = None
    """None unless it may stay."""
    fault: str | None = None
    """Why it must not stay."""


@dataclasses.dataclass(frozen=True)
class Start:
    command: str
    build: RecordedBuild
    builder: Builder
    permissions: Permissions
    earlier: Published | None
    incumbent: Incumbent

    @property
    def is_audited(self) -> bool:
        """Whether time is kept for measuring each flag's share, as it is for images and for GCC."""
        return bool(self.permissions.images) or any(map(is_for_gcc, self.build.components))


def published_options(result: Published | None) -> Mapping[str, Options]:
    """By program."""
    programs = result.facts.get("programs", {}) if result else {}
    return {name: frozenset(facts["options"]) for name, facts in programs.items()}


def measure_start(run: Held, tree: BuildTree, settings: OptimizeSettings, budget: Budget) -> Start:
    services, stage = run.services, run.services.runner.stage
    earlier = sound_current(services.folder)
    allowed = frozenset({*(earlier.facts.get("allow", ()) if earlier else ()), *settings.allow}) - {*settings.deny}

    recording = stage("record", lambda: _record(tree, settings, allowed, services, budget))
    build, plain, programs, check_seconds = recording
    run.workspace.accept()
    images = frozenset(program for program, own in programs.items() if own.is_image)
    permissions = Permissions(allowed, frozenset(settings.deny), bool(settings.check), images)
    rule_maker = RuleMaker(build, allowed, {program: own.placement for program, own in programs.items()})
    builder = Builder(tree, rule_maker, programs, plain, check_seconds, services.progress, budget.clock)
    incumbent = stage("published result", lambda: _judge(earlier, builder, permissions, services))
    return Start(tree.build_command, build, builder, permissions, earlier, incumbent)


class _Recording(NamedTuple):
    build: RecordedBuild
    plain: Built
    programs: Mapping[Shipped, PlainProgram]
    check_seconds: float


def _record(
    tree: BuildTree, settings: OptimizeSettings, allowed: frozenset[str], services: Services, budget: Budget
) -> _Recording:
    services.progress.say("Recording the build")
    try:
        try:
            return _record_once(tree, settings, allowed, services, budget)
        except Hung:
            raise
        except Rejected:
            return _record_once(tree, settings, allowed, services, budget)
    except Hung:
        raise budget.too_short("building and checking the unchanged build") from None
    except Rejected as error:
        services.progress.event("check-failed", program="the unchanged build", cause=str(error))
        raise UserError(f"On the unchanged build, {error}.\nFix the command, or the build, and run again.") from error


def _record_once(
    tree: BuildTree, settings: OptimizeSettings, allowed: frozenset[str], services: Services, budget: Budget
) -> _Recording:
    journal, started = tree.new_journal(), budget.clock()
    write_candidate(journal.result, (), None)
    tree.build(journal, budget.left)
    if not services.scratch.exists():
        raise UserError(
            f"The --build command deletes the workspace {services.folder}. Name one outside what it cleans."
        )
    build = read_recording(journal.steps(), tree.start, settings.program)
    plain = Built.plain(build, journal, budget.clock() - started)
    links = [one.step for one in build.commands if one.step.is_link and not lack_of(one.step.regions)]
    tree.keep_plain_copies(path for link in links for path in (link.output, *link.archives))
    services.progress.say(f"As built: {plain.size:,} bytes in {len(plain.sizes)} program(s), {plain.seconds:.0f} s")
    programs = {program: study(program, allowed, settings.max_stack_growth) for program in build.programs}
    _tell_what_cannot_be_read(programs, settings, services)
    if not plain.fits:
        _tell_what_overflows(build, services)
        return _Recording(build, plain, programs, 0.0)
    started = budget.clock()
    tree.check(journal, (program.path for program in build.programs), budget.left)
    return _Recording(build, plain, programs, budget.clock() - started)


def _tell_what_cannot_be_read(
    programs: Mapping[Shipped, PlainProgram], settings: OptimizeSettings, services: Services
) -> None:
    for program, own in programs.items():
        if own.demands.plain_stack is not None:
            continue
        cause = "it is stripped, or for a processor that is not known"
        if settings.max_stack_growth is not None:
            raise UserError(
                f"--max-stack-growth cannot be kept for {program.name}: {cause}."
                " Link without -s and strip a copy, or leave the option out."
            )
        if own.is_image:
            services.progress.note(f"The stack of {program.name} is not bounded: {cause}.")
        if own.is_stripped:
            services.progress.note(
                f"Without symbols, the handlers and the placed code of {program.name} cannot be compared with the"
                " plain image's. Link without -s and strip a copy, above all if you allow lto or sections."
            )


def _tell_what_overflows(build: RecordedBuild, services: Services) -> None:
    shipped = {program.link for program in build.programs}
    for one in build.commands:
        name = build.relative(one.step.output)
        for region in (region for region in one.step.regions if region.lack):
            if one not in shipped:
                raise UserError(f"{name} overflows {region.name}, so the build fails. Name it with --program too.")
            services.progress.say(f"As built, {name} does not fit: {region.name} lacks {region.lack:,} bytes")


def _judge(earlier: Published | None, builder: Builder, permissions: Permissions, services: Services) -> Incumbent:
    if earlier is None:
        return Incumbent()
    if denied := sorted(permissions.denied.intersection(earlier.facts.get("groups", ()))):
        services.progress.note(
            f"Result {earlier.number} is dropped, as it uses {denied[0]}, which --deny turns off."
            f" `trimtab rollback --to {earlier.number}` brings it back."
        )
        return Incumbent()
    try:
        built = builder.build_published(earlier.folder)
    except Rejected as error:
        return Incumbent(fault=str(error))
    if built.objections:
        program, fault = next(iter(built.objections.items()))
        return Incumbent(fault=f"{program.name} is at fault: {fault}")
    if not builder.passes(built, "the published result on today's code", Evidence.AGAINST_THE_PUBLISHED):
        if not builder.plain.fits:
            raise UserError(
                f"With the published result, {builder.causes[built]}.\nThe unchanged build does not fit, so it cannot"
                " show whether the result is at fault, and that stays. To leave it, run `trimtab rollback`."
            )
        return Incumbent(fault=builder.causes[built])
    services.progress.say(f"With the published result: {built.size:,} bytes")
    return Incumbent(built)
