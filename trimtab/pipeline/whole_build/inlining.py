"""Search the inlining inside each LTO link, going on from the published decisions and from the last run's."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from trimtab.build.link import Rejected
from trimtab.build.link_units import LinkUnit, link_unit
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Shipped
from trimtab.execution.budget import Budget
from trimtab.execution.builder import Built
from trimtab.execution.collector import Collector
from trimtab.execution.evidence import hung_after
from trimtab.optimizers.inlining.link_search import LinkSearch, departures
from trimtab.optimizers.link_options.search import size_of
from trimtab.optimizers.program import Program
from trimtab.optimizers.services import Services
from trimtab.pipeline.rounds import Ending, RoundLog
from trimtab.pipeline.whole_build.options import ChosenOptions
from trimtab.pipeline.whole_build.start import Start
from trimtab.runtime.builds.rules import RULES, read_rules, without_version
from trimtab.runtime.errors import CompileError, Damaged
from trimtab.runtime.files import digest, read_json, write_json
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import inlining
from trimtab.settings.choices import Problem
from trimtab.settings.models import OptimizeSettings
from trimtab.workspace.folder import Workspace

Sites = Mapping[int, int]
_NEEDS_LTOS_OWN_PIPELINE = r"-fsanitize=.*cfi.*|-fwhole-program-vtables|-fvirtual-function-elimination"


@dataclasses.dataclass(frozen=True)
class Inlined:
    folder: Path
    history: Mapping[Shipped, Sequence[Sites]]
    """For each link, the decisions that made it smaller than its options do, the best last."""

    def recipes(self, with_options: Recipe, modules: Path | None) -> Iterator[Recipe]:
        """The most wanted first. The others are to fall back on."""
        found = {program: history for program, history in self.history.items() if history}
        for share in (1.0, 0.5, 0.0) if found else ():
            sites = {program: history[math.floor(share * (len(history) - 1))] for program, history in found.items()}
            yield dataclasses.replace(with_options, sites=sites, modules=modules if share == 1 else None)
        if modules:
            yield dataclasses.replace(with_options, modules=modules)

    def keep(self, passed: Recipe) -> None:
        """The next run must not start from decisions that were rejected."""
        for program, history in self.history.items():
            if history and (sites := passed.sites.get(program, {})) is not history[-1]:
                write_json(_file(self.folder, program, ".json"), sites)


def _file(folder: Path, program: Shipped, suffix: str) -> Path:
    return folder / f"{digest(program.name)}{suffix}"


def search_inlining(
    start: Start,
    chosen: ChosenOptions,
    settings: OptimizeSettings,
    services: Services,
    log: RoundLog,
    budget: Budget,
    first_policy: Policy | None,
) -> Inlined:
    """Each link gets its share of the time by its size, and what a small one does not use goes to the larger."""
    folder = Workspace(services.folder).links
    built, units = _link_units(start, chosen, services)
    time_limit = max(settings.compile_time_limit, hung_after(built.seconds))
    collector = Collector(services.collector.workers, services.progress, time_limit, services.runner.compile_shard)
    ranking = first_policy or Policy.load(PRETRAINED_POLICY)
    rounds = (settings.rounds or math.inf) if Problem.INLINING in settings.problems else 0
    if units and settings.problem is not Problem.INLINING:
        services.progress.note("Register allocation is searched only in what is compiled without LTO.")

    sizes = {program: built.sizes[program].loadable for program in units}
    history, total = dict[Shipped, Sequence[Sites]](), size_of(chosen.best)
    for program in sorted(sizes, key=sizes.__getitem__):
        own_budget = budget.share(sizes[program] / sum(sizes[other] for other in sizes.keys() - history.keys()))
        search = LinkSearch(units[program], collector, _file(folder, program, ".npz"), ranking, settings.seed)
        turn = _Turn(program, search, sizes[program], total - sizes[program], _file(folder, program, ".json"))
        try:
            turn.play(list(_known_sites(start, program, folder)), rounds, log.counting(collector), own_budget)
        except CompileError as error:
            services.progress.note(f"The link of {program.name} cannot be advised: {error}.")
        history[program], total = turn.history, total - sizes[program] + turn.size
    return Inlined(folder, history)


@dataclasses.dataclass
class _Turn:
    program: Shipped
    search: LinkSearch
    size: int
    """The least so far. At first that is the unadvised link's."""
    others_size: int
    progress_file: Path
    history: list[Sites] = dataclasses.field(default_factory=list)

    def play(self, known: Sequence[Sites], rounds: float, log: RoundLog, budget: Budget) -> None:
        linked = log.record(inlining.NAME, "start", lambda _: self.search.start(known, budget), self._take)
        while linked and rounds and self.search.can_go_on(budget):
            play = functools.partial(self.search.round, program=linked, budget=budget)
            linked, rounds = log.record(inlining.NAME, "search", play, self._take), rounds - 1

    def _take(self, linked: Program | None) -> Ending:
        if linked:
            sites = departures(linked)
            write_json(self.progress_file, sites)
            if linked.size < self.size:
                self.history.append(sites)
                self.size = linked.size
        return Ending(self.others_size + self.size)


def _link_units(start: Start, chosen: ChosenOptions, services: Services) -> tuple[Built, dict[Shipped, LinkUnit]]:
    builder, note = start.builder, services.progress.note
    ltos = {rule.output: rule.lto for rule in builder.rule_maker.rules(chosen.recipe) if rule.lto}
    try:
        built = services.runner.stage("build", lambda: builder.build(chosen.recipe)) if ltos else builder.plain
    except Rejected as error:
        note(f"Inlining in the link is left alone, as {error}.")
        return builder.plain, {}
    units = {}
    for program in start.build.programs:
        output = program.link.step.output
        lto, replica = ltos.get(start.build.relative(output)), built.steps[output].replica
        if lto and replica and Path(replica).exists():
            if cause := _why_left_alone(program, built):
                note(f"Inlining in the link of {program.name} is left alone, as {cause}.")
            else:
                units[program] = link_unit(program, lto, Path(replica))
    return built, units


def _why_left_alone(program: Shipped, built: Built) -> str | None:
    for one in (*program.compiles, program.link):
        if flag := one.command.last(_NEEDS_LTOS_OWN_PIPELINE):
            return f"{flag} needs the linker's own passes"
        step = built.steps.get(one.step.output)
        if one.command.uses_lto and step and step.left_alone:  # which cannot be kept out of the build's own LTO
            return step.left_alone
    return None


def _known_sites(start: Start, program: Shipped, folder: Path) -> Iterator[Sites]:
    name = without_version(program.path.name)
    for path in start.earlier.folder.glob(RULES) if start.earlier else ():
        namesakes = (rule for rule in read_rules(path) if without_version(Path(rule.output).name) == name)
        yield from (rule.lto.sites for rule in namesakes if rule.lto and rule.lto.sites)
    if (saved := _file(folder, program, ".json")).exists():
        with contextlib.suppress(Damaged, AttributeError, TypeError, ValueError):  # the published ones are whole
            yield {int(site): int(bool(action)) for site, action in read_json(saved).items()}
