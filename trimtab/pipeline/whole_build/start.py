"""Record the plain build, and see what the published result makes of today's code."""

import dataclasses
from collections.abc import Mapping, Sequence

from trimtab.build.candidates import write_candidate
from trimtab.build.link import Hung, Rejected
from trimtab.build.link_options import Options
from trimtab.build.recipe import RuleMaker
from trimtab.build.recorded import RecordedBuild, read_recording
from trimtab.build.tree import BuildTree
from trimtab.execution.budget import Budget
from trimtab.execution.builder import Builder, Built, plain_built
from trimtab.execution.evidence import Evidence
from trimtab.optimizers.link_options.permissions import Permissions
from trimtab.optimizers.services import Services
from trimtab.pipeline.host import Held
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


def published_options(result: Published | None) -> Mapping[str, Options]:
    """By program."""
    programs = result.facts.get("programs", {}) if result else {}
    return {name: frozenset(facts["options"]) for name, facts in programs.items()}


def measure_start(run: Held, tree: BuildTree, settings: OptimizeSettings, budget: Budget) -> Start:
    services, stage = run.services, run.services.runner.stage
    earlier = sound_current(services.folder)
    allowed = frozenset({*(earlier.facts.get("allow", ()) if earlier else ()), *settings.allow}) - {*settings.deny}
    permissions = Permissions(allowed, frozenset(settings.deny), has_check=bool(settings.check))

    build, plain, check_seconds = stage("record", lambda: _record(tree, settings.program, services, budget))
    run.workspace.accept()
    builder = Builder(tree, RuleMaker(build, allowed), plain, check_seconds, services.progress, budget.clock)
    incumbent = stage("published result", lambda: _judge(earlier, builder, permissions, services))
    return Start(tree.build_command, build, builder, permissions, earlier, incumbent)


def _record(
    tree: BuildTree, wanted: Sequence[str], services: Services, budget: Budget
) -> tuple[RecordedBuild, Built, float]:
    services.progress.say("Recording the build")
    try:
        try:
            return _record_once(tree, wanted, services, budget)
        except Hung:
            raise
        except Rejected:
            return _record_once(tree, wanted, services, budget)
    except Hung:
        raise budget.too_short("building and checking the unchanged build") from None
    except Rejected as error:
        services.progress.event("check-failed", program="the unchanged build", cause=str(error))
        raise UserError(f"On the unchanged build, {error}.\nFix the command, or the build, and run again.") from error


def _record_once(
    tree: BuildTree, wanted: Sequence[str], services: Services, budget: Budget
) -> tuple[RecordedBuild, Built, float]:
    """Also gives the seconds that the check takes."""
    journal, started = tree.new_journal(), budget.clock()
    write_candidate(journal.result, (), None)
    tree.build(journal, budget.left)
    if not services.scratch.exists():
        raise UserError(
            f"The --build command deletes the workspace {services.folder}. Name one outside what it cleans."
        )
    build = read_recording(journal.steps(), tree.start, wanted)
    plain = plain_built(build, journal, budget.clock() - started)
    links = [one.step for one in build.commands if one.step.is_link]
    tree.keep_plain_copies(path for link in links for path in (link.output, *link.archives))
    services.progress.say(f"As built: {plain.size:,} bytes in {len(plain.sizes)} program(s), {plain.seconds:.0f} s")
    started = budget.clock()
    tree.check(journal, (program.path for program in build.programs), budget.left)
    return build, plain, budget.clock() - started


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
    if built.faults:
        program, fault = next(iter(built.faults.items()))
        return Incumbent(fault=f"{program.name} is at fault: {fault}")
    if not builder.passes(built, "the published result on today's code", Evidence.AGAINST_THE_PUBLISHED):
        return Incumbent(fault=builder.causes[built])
    services.progress.say(f"With the published result: {built.size:,} bytes")
    return Incumbent(built)
