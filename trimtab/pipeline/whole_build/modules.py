"""Advise the modules that are compiled without LTO. A run on a SOURCE does that, in a workspace within ours."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

from trimtab.build.database import DATABASE
from trimtab.build.recorded import Component, Recorded
from trimtab.execution.budget import Budget
from trimtab.execution.progress import Progress
from trimtab.optimizers.link_options.standing import size_of
from trimtab.optimizers.services import Services
from trimtab.pipeline.host import Host, read_build
from trimtab.pipeline.whole_build.facts import changes_code_generation
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start
from trimtab.report.models import Report, Round
from trimtab.runtime.commands.command import with_flags
from trimtab.runtime.elf import Elf
from trimtab.runtime.errors import UserError
from trimtab.runtime.files import write_json
from trimtab.runtime.published import current_folder
from trimtab.runtime.sizes.measure import loadable_of
from trimtab.settings.choices import Group, Problem
from trimtab.settings.models import OptimizeSettings
from trimtab.workspace.current import withdraw
from trimtab.workspace.folder import Workspace

OptimizeModules = Callable[[OptimizeSettings, Host], Report]
_LEAST_SHARE = 0.02
"""Of the bytes. Less, such as a start-up file beside an LTO link, is not worth starting a run for."""
_ONLY_WITH_BUILD = {"build": None, "program": (), "allow": (), "max_stack_growth": None}
"""The check stays, though with no link it never runs. It lets in what needs one, and the outer run then runs it."""


class _Within(Progress):
    """The inner run's lines are shown. Its events and its report are not, since they are of estimates."""

    def __init__(self, outer: Progress) -> None:
        super().__init__()
        self._outer = outer

    def say(self, message: str) -> None:
        self._outer.say(message)


def advised_modules(
    start: Start,
    chosen: ChosenOptions,
    settings: OptimizeSettings,
    host: Host,
    services: Services,
    budget: Budget,
    optimize: OptimizeModules,
) -> tuple[Path | None, list[Round]]:
    """The inner run's result and rounds. Its share of the budget is its programs' share of the bytes."""
    rule_maker, entries, size = start.builder.rule_maker, [], 0
    by_script = {one for own in start.builder.programs.values() for one in own.placement.named_by_script}
    for component, measured in chosen.best.items():
        advisable = (one for one in component.compiles if _is_advisable(one) and one not in by_script)
        own = [one for one in advisable if not rule_maker.has_lto(one, measured.options)]
        for one in own:
            arguments = with_flags(one.step.argv, rule_maker.compile_flags(one, measured.options))
            entries.append({"directory": one.step.directory, "file": one.sources[0], "arguments": arguments})
        weights = _weights(start, component)
        size += measured.size * sum(map(weights.__getitem__, own)) // max(sum(weights.values()), 1)
    if not entries or size < _LEAST_SHARE * size_of(chosen.best):
        return None, []
    database, workspace = services.scratch / DATABASE, Workspace(services.folder).modules
    write_json(database, entries)
    seconds = max(budget.left * size / size_of(chosen.best), 1)
    inner = {"source": str(database), "workspace": str(workspace), "budget": f"{seconds:.0f}s", **_ONLY_WITH_BUILD}
    inner["problem"] = settings.problem or Problem.EVERYTHING
    if Group.CODE_GENERATION in settings.deny and changes_code_generation(current_folder(workspace)):
        withdraw(workspace)
    inner_host = dataclasses.replace(
        host, new_progress=lambda: _Within(services.progress), started=None, read_build=read_build
    )
    try:
        rounds = optimize(settings.model_copy(update=inner), inner_host).rounds
    except UserError as error:
        services.progress.note(f"The search over single modules ended early, in its share of the budget. {error}")
        rounds = []
    return current_folder(workspace), rounds


def _weights(start: Start, component: Component) -> dict[Recorded, int]:
    """The compiles count by the size of their objects, where those were read, and otherwise alike."""
    objects = (one for program in component.programs for one in start.builder.programs[program].objects)
    sizes = {one.compile: loadable_of(Elf(one.native)) for one in objects if one.compile and one.native}
    return dict.fromkeys(component.compiles, 1) | sizes


def _is_advisable(one: Recorded) -> bool:
    return not one.step.is_link and one.compiler.default_slot is not None
