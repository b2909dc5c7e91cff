"""The stages of every run, once its build has been recorded and measured."""

import functools

from trimtab.collect.budget import CLOSING_SECONDS
from trimtab.collect.progress import Stage
from trimtab.pipeline.build import Build, Verdict
from trimtab.pipeline.confirmation import Confirmation
from trimtab.pipeline.evaluate import evaluate, publish
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.learners import Learners
from trimtab.pipeline.reporting import result_in, write_report
from trimtab.pipeline.rounds import RoundLog
from trimtab.pipeline.turns import SearchPlan, Turns
from trimtab.report.models import Report, earned_by
from trimtab.results.best import name_in
from trimtab.runtime.published import POLICY_FILES
from trimtab.workspace.problem_files import ProblemFiles, keep_newest

_BOARD_RUNS_KEPT = 30


def improve(build: Build, plan: SearchPlan, learning: LearningOptions) -> Report:
    try:
        return _run_the_stages(build, plan, learning)
    except Exception as error:
        if (result := build.incumbent.result) and (fault := build.incumbent.fault):
            error.add_note(f"Do not ship with result {result.number}: on today's code, {fault}.")
        raise


def _run_the_stages(build: Build, plan: SearchPlan, learning: LearningOptions) -> Report:
    services, budget, stage = build.run.services, build.budget, build.run.services.runner.stage
    previous_result = result_in(services.folder)
    confirmation, log = Confirmation(build), RoundLog(build.plain.size, services, budget, _published_size(build))
    keep_newest(services.board.folder, "events.*", _BOARD_RUNS_KEPT)
    build.choose_options(confirmation, log)

    afterwards = build.seconds_to_confirm + max(build.seconds_afterwards, confirmation.seconds_to_bisect)
    searching, closing = budget.less(afterwards + CLOSING_SECONDS), budget.less(CLOSING_SECONDS)
    services.progress.enter(Stage.SEARCH)
    units = stage("resume", lambda: build.units(plan.problems, searching))
    learners = Learners(plan.problems, learning, services)
    loops = Turns(plan, learners, build.rejections, services, log).play(units, searching)
    learners.end_searches()
    if build.is_timed:
        learners.finish(searching)

    services.progress.enter(Stage.CHECK)
    best = stage("evaluate", functools.partial(evaluate, confirmation, *build.wanted(loops)))
    verdict = stage("publish", functools.partial(publish, build, best))
    services.progress.enter(Stage.REPORT)
    build.close(verdict)
    learners.finish(closing)
    _merge_best(build, verdict)

    report = build.report(verdict, log)
    report.earned, report.pretrained_on = earned_by(log.rounds), learners.pretrained_on
    report.previous_result, report.previous_bytes = previous_result, _published_size(build)
    report.revised = bool(build.incumbent.built) and build.incumbent.is_revised
    return stage("report", lambda: write_report(build.run, report))


def _published_size(build: Build) -> int | None:
    return build.incumbent.built.size if build.incumbent.built else None


def _merge_best(build: Build, verdict: Verdict) -> None:
    """Modules have stored theirs after each round. What the workspace has of other programs stays."""
    services, found = build.run.services, build.trajectories(verdict)
    inlining = ProblemFiles(services.folder)
    stored, names = inlining.best_trajectories(services.progress.note), {name_in(key) for key, _, _ in found}
    sources = services.scratch / "others.json", services.scratch / "found.json"
    stored.only({name_in(key) for key, _, _ in stored} - names).save(sources[0])
    found.save(sources[1])
    services.runner.merge_best(sources, inlining.best)
    for problem in POLICY_FILES:
        if (store := ProblemFiles(services.folder, problem).best).exists():
            services.runner.sink_csv(store)
