"""Find one set of compiler flags that makes a program smaller."""

import time
from typing import cast

from prefect import flow
from prefect.states import Completed

from flows import clock
from tasks import reporting, stages, tuning
from tasks.cluster import dask_client
from tasks.shards import launch_as_task
from trimtab import settings as s
from trimtab.results.report import FlagsReport
from trimtab.stages.run import Run
from trimtab.stages.tuning.summary import combine

_D = s.FLAG_DEFAULTS


@flow(name="tune-flags", persist_result=False)
def tune_flags(
    sources: s.Sources,
    workspace: s.WorkspaceFolder,
    search: s.SearchKind = _D.search,
    candidates: s.Candidates = _D.candidates,
    link: s.Link = None,
    check: s.Check = None,
    objective: s.Measure = _D.measure,
    allow: s.Allow = (),
    compiler: s.CompilerName = _D.compiler,
    budget: s.Budget = _D.budget,
    batch: s.BatchSize = _D.batch,
    actions: s.Actions = _D.actions,
    max_values: s.MaxValues = _D.max_values,
    population: s.Population = _D.population,
    log: s.Log = None,
    jobs: s.Jobs = None,
    seed: s.Seed = _D.seed,
    compile_time_limit: s.CompileTimeLimit = _D.compile_time_limit,
    scheduler: s.Scheduler = None,
    directory: s.Directory = None,
    objects: s.Objects = (),
) -> FlagsReport:
    """Search the flags of each benchmark, and publish those that are smaller and pass its check."""
    shared = s.FlagSettings.from_parameters(locals())
    ends = (clock.started.get() or time.monotonic()) + shared.seconds
    benchmarks, reports = tuning.list_benchmarks(sources, shared), dict[str, FlagsReport]()

    with dask_client(scheduler) as cluster:
        for name, settings in benchmarks.items():
            progress = reporting.PrefectProgress(str(settings.folder))
            with Run.open(settings, time.monotonic(), progress, launch_as_task, cluster) as run:
                run.ends = run.started + (ends - run.started) / (len(benchmarks) - len(reports))
                stages.extract_corpus(run)
                stages.measure_baseline(run)
                stages.resume(run)

                state = tuning.read_options(run, settings, [tuple(one.flags) for one in reports.values()][-3:])
                while not state.is_over:
                    tuning.search_round(state)

                winner = tuning.reduce_winner(state)
                evaluation = tuning.link_and_check(state, winner)
                published = tuning.publish(run, evaluation)
                reports[name] = tuning.report(state, evaluation, published)
    report = combine(reports, shared)
    return cast(FlagsReport, Completed(message=report.verdict(), data=report))
