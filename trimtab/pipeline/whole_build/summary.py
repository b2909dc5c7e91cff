"""Gather what a run with --build has to report."""

from collections.abc import Sequence

from trimtab.build.link_options import OPTIONS
from trimtab.execution.budget import Budget
from trimtab.execution.builder import Built
from trimtab.optimizers.link_options.search import size_of
from trimtab.optimizers.services import Services
from trimtab.pipeline.publishing import Publication
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start, published_options
from trimtab.report.build_models import BuildReport, MenuItem
from trimtab.report.models import Change, ProgramSizes, Round, Skipped
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import Published


def summarise(
    start: Start,
    chosen: ChosenOptions,
    publication: Publication,
    in_use: Built,
    rounds: Sequence[Round],
    services: Services,
    budget: Budget,
) -> BuildReport:
    plain, compiles = start.builder.plain, [one for c in start.build.components for one in c.compiles]
    steps = [(one, in_use.steps.get(one.step.output)) for one in compiles]
    skipped = [
        Skipped(module=start.build.relative(one.sources[0]), reason=step.left_alone)
        for one, step in steps
        if step and step.left_alone
    ]
    return BuildReport(
        build=start.command,
        modules=len(compiles) - len(skipped),
        skipped=skipped,
        baseline_bytes=plain.size,
        stock_bytes=size_of(chosen.stock),
        options_bytes=size_of(chosen.best),
        optimized_bytes=in_use.size,
        programs=_programs(chosen, plain, in_use, services),
        menu=[MenuItem(allow=one.group, saved_bytes=one.saved_bytes, gives_up=one.gives_up) for one in chosen.menu],
        measured="linked",
        check="passed" if start.permissions.has_check else "none",
        published=publication.is_new,
        outcome=publication.outcome,
        withdrawal=publication.withdrawal,
        policy_bytes=None,
        held_out=None,
        estimated_saved_bytes=plain.size - rounds[-1].estimated_bytes,
        pretrained_on=list(Policy.load(PRETRAINED_POLICY).trained_on),
        rounds=list(rounds),
        notes=services.progress.notes,
        workspace=str(services.folder),
        seconds=budget.elapsed,
    )


def _programs(chosen: ChosenOptions, plain: Built, in_use: Built, services: Services) -> list[ProgramSizes]:
    options, programs = published_options(Published.current(services.folder)), []
    for component, stock in chosen.stock.items():
        for program in component.programs:
            before, after = plain.sizes[program], in_use.sizes[program]
            sizes = ProgramSizes(
                path=program.name,
                baseline_bytes=before.loadable,
                stock_bytes=stock.built.sizes[program].loadable,
                optimized_bytes=after.loadable,
                file_bytes=Change(baseline=before.file, optimized=after.file),
                ram_bytes=Change(baseline=before.ram, optimized=after.ram),
                options=[name for name in OPTIONS if name in options.get(program.name, ())],
            )
            programs.append(sizes)
    return sorted(programs, key=lambda sizes: sizes.path)
