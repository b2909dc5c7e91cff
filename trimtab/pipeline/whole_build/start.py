"""Record the plain build, and see what the published result makes of today's code."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trimtab.build.benchmark import Benchmark
from trimtab.build.candidates import RECORDING, Candidate
from trimtab.build.link import Hung, Rejected
from trimtab.build.link_options import Options
from trimtab.build.plain_programs import PlainProgram, study
from trimtab.build.recorded import RecordedBuild, Shipped, read_recording, read_steps
from trimtab.build.replica import files_read
from trimtab.build.rule_maker import RuleMaker
from trimtab.build.staged_links import earlier_stages
from trimtab.build.tree import BuildTree
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.builder import Builder
from trimtab.collect.built import Built, BuiltInTree, Linked
from trimtab.collect.collector import Collector
from trimtab.collect.evaluator import TreeEvaluator, footprint_in_tree
from trimtab.collect.evidence import hung_after
from trimtab.collect.replayer import Replayer
from trimtab.collect.stopwatch import TO_PUBLISH, Stopwatch
from trimtab.errors import UserError
from trimtab.pipeline.build import Incumbent
from trimtab.pipeline.host import Held
from trimtab.pipeline.remembered import (
    holds_back,
    holds_back_for_speed,
    refuse_to_drop_a_checked_result,
    remember,
    require_matches,
    slowdown_limit,
)
from trimtab.pipeline.services import Services
from trimtab.pipeline.whole_build.incumbent import judge_incumbent, why_denied
from trimtab.pipeline.whole_build.refusals import refuse_a_short_budget, refuse_what_is_ignored
from trimtab.pipeline.whole_build.speed_limit import SpeedLimit
from trimtab.runtime.builds.journal import Journal
from trimtab.runtime.builds.object_cache import has_other_side_files
from trimtab.runtime.builds.regions import lack_of
from trimtab.runtime.files import digest
from trimtab.runtime.process import PATIENT_SECONDS
from trimtab.runtime.published import MAX_SLOWDOWN, Published
from trimtab.runtime.safeguards.kept import ON_OFFER
from trimtab.searches.options.permissions import Permissions
from trimtab.settings.choices import FOR_ONE_RUN
from trimtab.settings.models import RunOptions, cores
from trimtab.settings.optimize import USUAL_SLOWDOWN, OptimizeSettings
from trimtab.workspace.rejections import Rejections
from trimtab.workspace.results import sound_current, was_checked

_REPLAYED_SHARE = 0.6
"""Of the time that the launcher takes over a command in the recording, where it also studies it."""


@dataclasses.dataclass(frozen=True)
class Start:
    command: str
    build: RecordedBuild
    builder: Builder
    evaluator: TreeEvaluator
    replayer: Replayer
    trusts_the_replay: bool
    rejections: Rejections
    permissions: Permissions
    earlier: Published | None
    holds_back: bool
    """Whether it must publish nothing, as it lacks a check or a benchmark that the published result had."""
    speed: SpeedLimit | None = None

    @property
    def is_audited(self) -> bool:
        """Whether time is kept for measuring each flag's share, as it is for images and for GCC."""
        is_tuned = any(
            one.compiler.toolchain.is_tuned_by_flags for own in self.build.components for one in own.compiles
        )
        return bool(self.permissions.images) or is_tuned

    @property
    def seconds_to_build(self) -> float:
        """A candidate, in the tree."""
        return self.evaluator.longest_seconds or self._seconds_with_the_cache + self.builder.longest_seconds

    @property
    def _seconds_with_the_cache(self) -> float:
        """Of the plain build, now that the run has the objects of its compiles."""
        compiles = (one for one in self.build.commands if not (one.step.is_link or has_other_side_files(one.command)))
        recorded = self.builder.plain.seconds
        return recorded - _REPLAYED_SHARE * min(sum(one.step.seconds for one in compiles) / cores(), recorded)

    @property
    def seconds_to_confirm(self) -> float:
        """To build a candidate in the tree, to check it and to time it."""
        to_time = self.speed.stopwatch.seconds_for(TO_PUBLISH) if self.speed else 0
        return self.seconds_to_build + self.evaluator.check_seconds + to_time


def published_options(result: Published | None) -> Mapping[str, Options]:
    """By program."""
    programs = result.facts.get("programs", {}) if result else {}
    return {name: frozenset(facts["options"]) for name, facts in programs.items()}


def measure_start(run: Held, tree: BuildTree, settings: OptimizeSettings, budget: Budget) -> tuple[Start, Incumbent]:
    """The `settings` have all that the workspace remembers."""
    services, stage = run.services, run.services.runner.stage
    earlier = sound_current(services.folder)
    checked = earlier if earlier and was_checked(earlier) else None
    is_unchecked = holds_back(checked, settings.check, settings.allow, services.progress.ask_to_act)
    if is_unchecked and checked and why_denied(checked, settings.deny):
        raise refuse_to_drop_a_checked_result("--deny")
    if is_unchecked and checked and set(settings.keep) - set(checked.keep):
        raise refuse_to_drop_a_checked_result("--keep")
    limit = slowdown_limit(settings.max_slowdown, settings.allow, services.state, earlier)
    limit = USUAL_SLOWDOWN if settings.benchmark and limit is None else limit
    is_untimed = holds_back_for_speed(limit, settings.benchmark, services.progress.ask_to_act)
    if is_untimed and earlier and (why_denied(earlier, settings.deny) or set(settings.keep) - set(earlier.keep)):
        raise UserError(
            "--deny or --keep would change a result that has a limit on slowdown. Give --benchmark too, or --allow"
            " slowdown."
        )
    allowed = frozenset({*(earlier.allowed - FOR_ONE_RUN if earlier else ()), *settings.allow}) - {*settings.deny}

    recording = stage("record", lambda: _record(tree, settings, allowed, services, budget))
    build, plain, programs, staged, check_seconds = recording
    require_matches(settings.keep, [source for one in build.commands for source in one.sources], services.state)
    objects = [linked for own in programs.values() for linked in own.findings.objects]
    allowed -= ON_OFFER.keys() - {reason.cause for linked in objects for reason in linked.reasons}
    images = frozenset(program for program, own in programs.items() if own.is_image)
    unmet = {program: own.findings.unmet for program, own in programs.items()}
    permissions = Permissions(allowed, frozenset(settings.deny), bool(settings.check), images, unmet, staged=staged)
    refuse_what_is_ignored(settings, build, permissions)
    replay_seconds = (
        _REPLAYED_SHARE * sum(one.step.seconds for one in build.commands) / settings.pick(RunOptions).workers
    )
    refuse_a_short_budget(budget, plain.seconds + check_seconds, replay_seconds, has_incumbent=earlier is not None)
    evaluator = TreeEvaluator(tree, programs, plain, check_seconds, services.progress, budget.clock)
    speed = None
    if (command := settings.benchmark) and limit is not None:
        benchmark = Benchmark(command, tree, [program.path for program in build.programs], may_flash=bool(images))
        timing = functools.partial(_speed_limit, benchmark, limit, evaluator, plain, earlier, budget)
        speed = stage("measure the noise", timing)
    run.workspace.accept()
    run.workspace.take_in_nested_modules()
    services.state.put(**{MAX_SLOWDOWN: limit})
    remember(services.state, settings.keep, settings.deny)

    facts = {"allow": sorted(allowed), "keep": list(settings.keep)}
    rule_maker = RuleMaker(build, allowed, {program: own.findings for program, own in programs.items()}, staged)
    limits, memory = repr((sorted(map(str, allowed)), settings.max_stack_growth)), run.workspace.trials / "options.json"
    replayer = Replayer(
        build, programs, plain, trial_collector(services, settings, plain), memory, f"{limits} {settings.keep}"
    )
    is_trusted = stage("baseline", lambda: _can_be_trusted(replayer, services, budget))
    build_with, seconds = (replayer.build, replay_seconds) if is_trusted else (evaluator.try_out, plain.seconds)
    builder = Builder(build_with, rule_maker, programs, plain, facts, seconds)
    incumbent = stage(
        "published result",
        lambda: judge_incumbent(earlier, build, builder, evaluator, permissions, settings.keep, services.progress),
    )
    if speed and earlier and not (speed.has_held and earlier.facts[MAX_SLOWDOWN] == limit):
        incumbent = dataclasses.replace(incumbent, is_revised=True)
    timed_by = [settings.benchmark, str(limit)] if settings.benchmark else []
    rejections = Rejections(services.folder, digest(settings.check or "", limits, *timed_by), services.progress.note)
    start = Start(
        tree.build_command,
        build,
        builder,
        evaluator,
        replayer,
        is_trusted,
        rejections,
        permissions,
        earlier,
        is_unchecked or is_untimed,
        speed,
    )
    return start, incumbent


def _speed_limit(
    benchmark: Benchmark,
    percent: float,
    evaluator: TreeEvaluator,
    plain: BuiltInTree,
    earlier: Published | None,
    budget: Budget,
) -> SpeedLimit:
    if not plain.fits:
        raise UserError("The unchanged build does not fit, so there is nothing to time against. Leave --benchmark out.")
    facts, command = earlier.facts if earlier else {}, digest(benchmark.command)
    has_held = facts.get(MAX_SLOWDOWN, math.inf) <= percent and facts.get("benchmark") == command
    return SpeedLimit(Stopwatch(benchmark, percent / 100, evaluator, plain, budget), percent, command, has_held)


def trial_collector(services: Services, settings: OptimizeSettings, plain: Built) -> Collector:
    """A trial may do on one core what the build did on all."""
    return services.collector.with_time_limit(max(settings.compile_time_limit, cores() * hung_after(plain.seconds)))


def _can_be_trusted(replayer: Replayer, services: Services, budget: Budget) -> bool:
    try:
        cause = replayer.why_untrusted(budget)
    except OutOfTime:
        raise budget.too_short("repeating the build outside its tree") from None
    if cause:
        services.progress.note(
            f"Options are tried by running your build, since it cannot be repeated outside its tree: {cause}."
        )
    return cause is None


class _Recording(NamedTuple):
    build: RecordedBuild
    plain: BuiltInTree
    programs: Mapping[Shipped, PlainProgram]
    staged: Mapping[Shipped, Sequence[Shipped]]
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
        raise UserError(
            f"The budget of {budget.as_given} ran out while building and checking the unchanged build, which a run"
            f" must do at least twice. Give a --budget of three times that, so more than {3 * budget.total:.0f}s."
        ) from None
    except Rejected as error:
        services.progress.event("check-failed", program="the unchanged build", cause=str(error))
        raise UserError(f"On the unchanged build, {error}.\nFix the command, or the build, and run again.") from error


def _record_once(
    tree: BuildTree, settings: OptimizeSettings, allowed: frozenset[str], services: Services, budget: Budget
) -> _Recording:
    journal, started = tree.new_journal(), budget.clock()
    Candidate(own_facts={**RECORDING, "allow": sorted(allowed), "keep": settings.keep}).write(journal.result, ())
    has_failed = _overflows(tree, journal, budget)
    if not services.scratch.exists():
        raise UserError(
            f"The --build command deletes the workspace {services.folder}. Name one outside what it cleans."
        )
    seconds, build = budget.clock() - started, read_recording(read_steps(journal), tree.start, settings.program)
    links = {program: program.link.step for program in build.programs}
    footprints = {program: footprint_in_tree(program, link) for program, link in links.items()}
    linked = {program: Linked(footprints[program].loadable, link.regions) for program, link in links.items()}
    plain = BuiltInTree(linked, seconds, journal=journal, links=links, footprints=footprints)
    services.progress.say(f"As built: {plain.size:,} bytes in {len(links)} program(s), {plain.seconds:.0f} s")
    if unseen := next((program for program in build.programs if not program.link.step.findings), None):
        raise UserError(
            f"The link of {unseen.name} cannot be repeated aside, so nothing could be compared with it. Compile its"
            " sources with -c, or name the other programs with --program."
        )
    tree.take_stock([program.path for program in links], files_read(build.programs), has_failed=has_failed)
    if settings.benchmark:
        plain = dataclasses.replace(plain, files=tree.snapshot(journal, [program.path for program in links]))
    programs = {program: study(program, allowed, settings.max_stack_growth) for program in build.programs}
    staged = earlier_stages(build)
    _tell_what_cannot_be_read(programs, settings, services)
    _tell_what_overflows(build, services)
    if not plain.fits:
        return _Recording(build, plain, programs, staged, 0.0)
    started = budget.clock()
    has_image = any(own.is_image for own in programs.values())
    time_limit = max(budget.left, PATIENT_SECONDS) if has_image else budget.left
    tree.check(journal, [program.path for program in build.programs], time_limit, may_flash=has_image)
    return _Recording(build, plain, programs, staged, budget.clock() - started)


def _overflows(tree: BuildTree, journal: Journal, budget: Budget) -> bool:
    """Run the build. Raises Rejected if it fails in any other way."""
    try:
        tree.build(journal, budget.left)
    except Rejected as error:
        if isinstance(error, Hung) or not any(lack_of(step.regions) for step in read_steps(journal)):
            raise
        return True
    return False


def _tell_what_cannot_be_read(
    programs: Mapping[Shipped, PlainProgram], settings: OptimizeSettings, services: Services
) -> None:
    for program, own in programs.items():
        if own.demands.plain_stack is not None:
            continue
        cause = "trimtab cannot read its processor's code"
        if settings.max_stack_growth is not None:
            raise UserError(f"--max-stack-growth cannot be kept for {program.name}: {cause}. Leave the option out.")
        if own.is_image:
            services.progress.note(f"The stack of {program.name} is not bounded: {cause}.")


def _tell_what_overflows(build: RecordedBuild, services: Services) -> None:
    shipped = {program.link for program in build.programs}
    for one in build.commands:
        name = build.relative(one.step.output)
        for region in (region for region in one.step.regions if region.lack):
            fault = f"fails {region.name}" if region.is_check else f"lacks {region.lack:,} bytes in {region.name}"
            if one not in shipped:
                raise UserError(f"{name} {fault}, so the build fails. Name it with --program too.")
            services.progress.say(f"As built, {name} does not fit: it {fault}")
