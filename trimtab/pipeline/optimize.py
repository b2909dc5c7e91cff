"""The main job: make one program smaller, going on from where its workspace stands."""

from trimtab.optimizers.allocation.optimizer import AllocationOptimizer
from trimtab.optimizers.inlining.optimizer import InliningOptimizer
from trimtab.optimizers.learning_turn import LearningOptions
from trimtab.pipeline.baseline import measure_start
from trimtab.pipeline.host import Host, opened
from trimtab.pipeline.improve import Plan, improve
from trimtab.pipeline.inputs import named_policy, require_plugin, run_options, with_demo_build
from trimtab.pipeline.summary import summarise, write_report
from trimtab.pipeline.whole_build.run import optimize_build
from trimtab.report.models import Report
from trimtab.runtime.inference.encoder import Encoder
from trimtab.settings.choices import Objective, Problem
from trimtab.settings.models import OptimizeSettings


def optimize(settings: OptimizeSettings, host: Host) -> Report:
    settings = with_demo_build(settings)
    if settings.build:
        return optimize_build(settings, host, optimize_modules=optimize)
    options = run_options(settings)
    budget, first_policy = host.budget(options), named_policy(settings.start, options)
    with opened(options, host) as run:
        services, encoder = run.services, Encoder.load(run.workspace.encoder) if settings.encoder else None
        if encoder:
            services.runner.stage("build plugin", lambda: require_plugin(run))
        starting = measure_start(run, options, budget, needs_inlining=settings.problem is Problem.INLINING)

        learning = settings.pick(LearningOptions)
        inlining = InliningOptimizer(starting.baseline, services, learning, first_policy)
        allocation = AllocationOptimizer(starting.baseline, services, learning, settings.objective, encoder)
        plan = Plan([inlining, allocation], settings.problems, is_for_speed=settings.objective is Objective.SCORE)
        improvement = improve(run, starting, plan, budget)

        report = summarise(run, starting, plan, improvement, budget)
        report = report.model_copy(update={"score_ratio": allocation.score_ratio(improvement.evaluation.best.program)})
        return services.runner.stage("report", lambda: write_report(run, report))
