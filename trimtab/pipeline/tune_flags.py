"""Find the compiler flags that make each of some builds smaller."""

import functools
from collections.abc import Sequence
from pathlib import Path

from trimtab.collect.budget import Budget
from trimtab.collect.flag_journal import Flags
from trimtab.pipeline.benchmarks import list_benchmarks, shared_options
from trimtab.pipeline.host import Host, opened
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.notices import failure_on_the_page
from trimtab.pipeline.run import improve
from trimtab.pipeline.source.flag_build import FlagBuild
from trimtab.pipeline.source.flag_trials import FOLDER, LOG
from trimtab.pipeline.source.start import measure_start
from trimtab.pipeline.turns import SearchPlan
from trimtab.report.models import FlagsReport, combine
from trimtab.runtime.files import write_atomically
from trimtab.searches.flags.searches import SearchOptions
from trimtab.searches.registry import SEARCHES
from trimtab.settings.choices import Problem
from trimtab.settings.models import FlagSettings, RunOptions

_EARLIER_WINNERS = 3
"""How many of the benchmarks before it give a search their flags to start from."""


def tune_flags(settings: FlagSettings, host: Host) -> FlagsReport:
    shared = shared_options(settings)
    budget, benchmarks, reports = host.budget(shared), list_benchmarks(settings), dict[str, FlagsReport]()
    for name, options in benchmarks.items():
        winners = [tuple(report.flags) for report in reports.values()][-_EARLIER_WINNERS:]
        own_budget = budget.share(1 / (len(benchmarks) - len(reports))).from_now()
        reports[name] = _tune(options, settings.pick(SearchOptions), winners, host, own_budget)
    if settings.log:
        logs = (Path(report.workspace, FOLDER, LOG) for report in reports.values())
        write_atomically(shared.path(settings.log), b"".join(log.read_bytes() for log in logs))
    return combine(reports, str(shared.folder))


def _tune(
    options: RunOptions, search: SearchOptions, winners: Sequence[Flags], host: Host, budget: Budget
) -> FlagsReport:
    with failure_on_the_page(options.folder, host), opened(options, host) as run:
        kind = functools.partial(FlagBuild, options=search, earlier_winners=winners)
        build = measure_start(kind, run, options, budget)
        searches = [build.new_search if usual.NAME == Problem.FLAGS else usual for usual in SEARCHES]
        report = improve(build, SearchPlan(searches, [Problem.FLAGS]), LearningOptions())
        assert isinstance(report, FlagsReport)
        return report
