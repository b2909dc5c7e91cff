"""The main job: make one program smaller, going on from where its workspace stands."""

import time
from typing import cast

from prefect import flow
from prefect.states import Completed

from flows import clock
from tasks import reporting, stages
from tasks.cluster import dask_client
from tasks.shards import launch_as_task
from trimtab import settings as s
from trimtab.demo import is_demo
from trimtab.results.report import Report
from trimtab.stages.loop import Loop
from trimtab.stages.run import Run
from trimtab.stages.turns import turns


@flow(name="optimize", persist_result=False)
def optimize(
    source: s.Source,
    workspace: s.WorkspaceFolder,
    budget: s.Budget = s.DEFAULTS.budget,
    link: s.Link = None,
    check: s.Check = None,
    problem: s.ProblemName = s.DEFAULTS.problem,
    agent: s.AgentName = s.DEFAULTS.agent,
    start: s.Start = s.DEFAULTS.start,
    jobs: s.Jobs = None,
    seed: s.Seed = s.DEFAULTS.seed,
    compile_time_limit: s.CompileTimeLimit = s.DEFAULTS.compile_time_limit,
    scheduler: s.Scheduler = None,
    directory: s.Directory = None,
    objective: s.ObjectiveName = s.DEFAULTS.objective,
    encoder: s.UsesEncoder = False,
    objects: s.Objects = (),
    rounds: s.Rounds = None,
) -> Report:
    """Search and learn the compiler's decisions for one build, and publish the result if it is smaller."""
    given = dict(locals())
    started = clock.started.get() or time.monotonic()
    settings = s.Settings.of(**given | (stages.prepare_demo() if is_demo(source) else {}))
    progress = reporting.PrefectProgress(str(settings.folder))

    with dask_client(scheduler) as cluster, Run.open(settings, started, progress, launch_as_task, cluster) as run:
        if encoder:
            stages.require_encoder(run)
        stages.extract_corpus(run)
        stages.measure_baseline(run)
        stages.resume(run)

        for turn in turns(run):
            stages.warm_start(turn)
            loop, trainings = Loop(turn), []
            for stage in loop.stages():
                stages.rounds[stage](loop, stage)
                if courses := loop.courses(after=stage):
                    trainings.append(stages.train.submit(loop, courses, run.next_round - 1))  # beside the next rounds
            for training in trainings:
                training.result()

        if run.allocations.problems:
            stages.follow_inlining(run)
        evaluation = stages.link_and_check(run)
        published = stages.publish(run, evaluation)
        stages.sink_best(run)
        report = reporting.report(run, evaluation, published)
    return cast(Report, Completed(message=report.verdict(), data=report))  # a caller is handed the data
