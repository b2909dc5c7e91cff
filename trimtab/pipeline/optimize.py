"""The main job: make a build's programs smaller, going on from where its workspace stands."""

from trimtab.pipeline.host import Host
from trimtab.pipeline.inputs import named_policy, run_options, with_demo_build
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.notices import failure_on_the_page
from trimtab.pipeline.run import improve
from trimtab.pipeline.source.build import source_build
from trimtab.pipeline.turns import SearchPlan
from trimtab.pipeline.whole_build.build import command_build
from trimtab.report.models import Report
from trimtab.runtime.inference.encoder import Encoder
from trimtab.searches.registry import SEARCHES
from trimtab.settings.choices import Problem
from trimtab.settings.fields import SCRATCH
from trimtab.settings.models import RunOptions
from trimtab.settings.optimize import OptimizeSettings


def optimize(settings: OptimizeSettings, host: Host) -> Report:
    with failure_on_the_page(settings.pick(RunOptions).folder, host):
        settings = with_demo_build(settings)
        options = settings.pick(RunOptions) if settings.build else run_options(settings)
        budget, first_policy = host.budget(options), named_policy(settings.start, options)
        with (command_build if settings.build else source_build)(settings, options, host, budget) as build:
            encoder = Encoder.load(build.run.workspace.encoder) if settings.encoder else None
            problems = [problem for problem in _problems(settings) if problem not in build.denied_problems]
            plan = SearchPlan(SEARCHES, problems, settings.seed, settings.rounds)
            learning = LearningOptions(settings.agent, settings.seed, first_policy, encoder, settings.start != SCRATCH)
            return improve(build, plan, learning)


def _problems(settings: OptimizeSettings) -> list[str]:
    """A search that --problem has no name for plays where that stands for everything."""
    unnamed = [search.NAME for search in SEARCHES if search.NAME not in set(Problem)]
    is_everything = (settings.problem or (settings.build and Problem.EVERYTHING)) == Problem.EVERYTHING
    return [*settings.problems, *(unnamed if is_everything else ())]
