"""Gather what a run with --build has to report."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from trimtab.build.link_options import OPTIONS
from trimtab.build.plain_programs import PlainProgram, with_symbols
from trimtab.build.recorded import Shipped
from trimtab.collect.budget import Budget
from trimtab.collect.built import Built, BuiltInTree
from trimtab.objects.stack import Stack, most_grown
from trimtab.pipeline.build import Incumbent
from trimtab.pipeline.publication import Publication
from trimtab.pipeline.services import Services
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start, published_options
from trimtab.pipeline.whole_build.wear import wear_of
from trimtab.pipeline.whole_build.whereabouts import whereabouts
from trimtab.report.build_models import BuildReport, KeptFile, MenuItem, MenuPart
from trimtab.report.models import Round, Skipped
from trimtab.report.program_models import BeforeAndAfter, ProgramSizes, RegionSizes, StackDetails
from trimtab.runtime.published import Published
from trimtab.runtime.safeguards.kept import OUT_OF_LTO
from trimtab.runtime.sizes.measure import Sizes, function_changes
from trimtab.searches.options.standing import size_of

_NAMES = 50
"""The most functions in one list."""
_BUILDS_A_RUN = 20


class Ending(NamedTuple):
    publication: Publication
    in_use: BuiltInTree
    """What the user's build now makes."""
    closest: Built
    """The same, unless something that does not fit came closer to fitting."""
    incumbent: Incumbent


def summarise(
    start: Start, chosen: ChosenOptions, ending: Ending, rounds: Sequence[Round], services: Services, budget: Budget
) -> BuildReport:
    publication, in_use, closest, incumbent = ending
    current = Published.current(services.folder)
    facts = current.facts if current else {}
    plain, compiles = start.builder.plain, [one for c in start.build.components for one in c.compiles]
    is_of_todays_code = (facts.get("baseline_bytes"), facts.get("optimized_bytes")) == (plain.size, in_use.size)
    kept = _kept(start)
    skipped = [Skipped(module=one.module, reason=one.reason) for one in kept if one.kept_from == "everything"]
    edited = _edited_objects(start)
    return BuildReport(
        build=start.command,
        modules=sum(len(one.sources) for one in compiles) - len(skipped),
        skipped=[*skipped, *edited],
        kept=kept,
        kept_bytes=dict(chosen.kept_bytes),
        baseline_bytes=plain.size,
        stock_bytes=size_of(chosen.stock),
        options_bytes=size_of(chosen.best),
        optimized_bytes=in_use.size,
        programs=_programs(start, chosen, ending, current),
        menu=[
            MenuItem(
                allow=one.group,
                saved_bytes=one.saved_bytes,
                gives_up=one.gives_up,
                closes_gap=0 < closest.lack <= one.relief,
                parts=[MenuPart(**part._asdict()) for part in one.parts],
            )
            for one in chosen.menu
        ],
        fits=in_use.fits,
        flag_bytes=facts.get("flag_bytes", {}),
        plain_flags=facts.get("plain_flags") if is_of_todays_code else None,
        wear=wear_of(start, incumbent, size_of(chosen.stock), services.state),
        measured="linked",
        check="passed" if start.permissions.has_check and in_use.fits else "none",
        published=publication.is_new,
        outcome=publication.outcome,
        withdrawal=publication.withdrawal,
        denial=incumbent.denial,
        estimated_saved_bytes=plain.size - rounds[-1].estimated_bytes,
        rounds=list(rounds),
        notes=services.progress.notes,
        workspace=str(services.folder),
        seconds=budget.elapsed,
    )


def too_short_to_search(rounds: Sequence[Round], build_seconds: float, budget_seconds: float) -> str | None:
    """Without this note, a run that could try nothing would read like one that found nothing."""
    enough_seconds = _BUILDS_A_RUN * build_seconds
    if budget_seconds >= enough_seconds or any(done.stage in ("search", "flags") for done in rounds):
        return None
    return (
        f"A build takes up to {build_seconds:.0f} s, so the budget left no time to search, and another as short will"
        f" find no more. Give --budget {math.ceil(enough_seconds / 60)}m or more."
    )


def _edited_objects(start: Start) -> list[Skipped]:
    """The compiles whose objects reach a link only after the build has changed them."""
    linked = {one for component in start.build.components for one in component.compiles}
    strangers = {name for own in start.builder.programs.values() for name in own.findings.strangers}
    reason = "the build changes its object before the link, as strip and objcopy do"
    return [
        Skipped(module=start.build.relative(one.sources[0]), reason=reason)
        for one in start.build.commands
        if not (one.step.is_link or one in linked) and Path(one.step.output).name in strangers
    ]


def _kept(start: Start) -> list[KeptFile]:
    found = {start.build.relative(source): why for source, why in start.builder.rule_maker.kept.by_source()}
    return [
        KeptFile(module=name, kept_from="LTO" if extent == OUT_OF_LTO else "everything", cause=cause, reason=reason)
        for name, (extent, cause, reason) in sorted(found.items())
    ]


def _programs(start: Start, chosen: ChosenOptions, ending: Ending, current: Published | None) -> list[ProgramSizes]:
    builder, options, programs = start.builder, published_options(current), []
    where = dict(whereabouts(start))
    for component, stock in chosen.stock.items():
        for program in component.programs:
            plain, now = builder.programs[program], with_symbols(ending.in_use.links[program])
            before, after = builder.plain.footprints[program], ending.in_use.footprints[program]
            stacks = (
                plain.demands.plain_stack,
                plain.demands.plain_stack if ending.in_use is builder.plain else plain.demands.examine(now).stack,
            )
            sizes = ProgramSizes(
                path=program.name,
                baseline_bytes=before.loadable,
                stock_bytes=stock.sizes[program],
                optimized_bytes=after.loadable,
                file_bytes=BeforeAndAfter(baseline=before.file, optimized=after.file),
                ram_bytes=BeforeAndAfter(baseline=before.ram, optimized=after.ram),
                stack_bytes=dict(
                    zip(("baseline", "optimized"), (one.bytes if one else None for one in stacks), strict=True)
                ),
                stack=_stack_details(*stacks),
                regions=_regions(program, builder.plain, ending),
                size_checks=_size_checks(program, builder.plain, ending.closest),
                functions=_changed_functions(plain, now),
                options=[name for name in OPTIONS if name in options.get(program.name, ())],
                **where.get(program, {}),
            )
            programs.append(sizes)
    return sorted(programs, key=lambda sizes: sizes.path)


def _changed_functions(plain: PlainProgram, now: bytes) -> dict[str, BeforeAndAfter]:
    changed = function_changes(plain.sizes, Sizes.of(now))
    return {one.name: BeforeAndAfter(baseline=one.before, optimized=one.after) for one in changed[:_NAMES]}


def _regions(program: Shipped, plain: Built, ending: Ending) -> list[RegionSizes]:
    each = zip(*(built.programs[program].regions for built in (plain, ending.in_use, ending.closest)), strict=False)
    return [
        RegionSizes(name=before.name, size=before.size, baseline=before.used, optimized=after.used, lacks=closest.lack)
        for before, after, closest in each
        if not before.is_check
    ]


def _size_checks(program: Shipped, plain: Built, closest: Built) -> dict[str, bool]:
    failed = (region for region in plain.programs[program].regions if region.is_check)
    return {check.name: check not in closest.programs[program].regions for check in failed}


def _stack_details(before: Stack | None, after: Stack | None) -> StackDetails | None:
    if not (before and after):
        return None
    old, new = before.open_frames, after.open_frames
    grown = most_grown(old, new)
    unreadable = sorted({*before.unreadable_frames, *after.unreadable_frames})
    return StackDetails(
        deepest_chain=after.deepest.functions[:_NAMES],
        recursion=after.recursion.functions[:_NAMES],
        indirect_callers=after.indirect_callers[:_NAMES],
        dynamic_frames=after.dynamic_frames[:_NAMES],
        unreadable_frames=unreadable[:_NAMES],
        certain_bytes=BeforeAndAfter(baseline=before.certain.bytes, optimized=after.certain.bytes),
        room_bytes=after.room,
        exceeds_room=after.room is not None and after.deepest.bytes > after.room,
        known_bytes=BeforeAndAfter(baseline=before.deepest.bytes, optimized=after.deepest.bytes)
        if unreadable
        else None,
        may_be_more=before.may_be_more or after.may_be_more,
        calls_libraries=after.calls_library,
        interrupt_bytes=BeforeAndAfter(baseline=before.interrupt_bytes, optimized=after.interrupt_bytes),
        one_pointer_bytes=BeforeAndAfter(baseline=before.by_one_pointer.bytes, optimized=after.by_one_pointer.bytes),
        recursion_bytes=BeforeAndAfter(baseline=before.recursion.bytes, optimized=after.recursion.bytes),
        largest_open_frame=BeforeAndAfter(
            baseline=max(old.values(), default=0), optimized=max(new.values(), default=0)
        ),
        most_grown_frame={grown: BeforeAndAfter(baseline=old[grown], optimized=new[grown])} if grown else {},
    )
