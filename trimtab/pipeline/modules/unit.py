"""Open the unit of modules for its turn, and make a part of a recipe of what the turn gives."""

import dataclasses
from collections.abc import Callable, Collection, Mapping

from trimtab.build.changes import Change
from trimtab.build.vetting import Vetter
from trimtab.collect.budget import Budget
from trimtab.collect.compiled import Compiled
from trimtab.collect.module_advisor import ModuleAdvisor
from trimtab.collect.module_trials import ModuleTrials
from trimtab.collect.program import Program
from trimtab.collect.trial import Trial
from trimtab.pipeline.learners import Learners
from trimtab.pipeline.modules.baseline import Baseline
from trimtab.pipeline.modules.resume import resume
from trimtab.pipeline.modules.space import module_space, settings_for, tweaks_by_module
from trimtab.pipeline.modules.store import ModuleStore
from trimtab.pipeline.services import Services
from trimtab.pipeline.turns import OpenUnit
from trimtab.runtime.advisors import Default, Greedy
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import inlining
from trimtab.searches.inlining import lessons
from trimtab.searches.policies import Policies
from trimtab.searches.search import Context
from trimtab.searches.space import Space
from trimtab.settings.choices import Problem


class Modules:
    def __init__(self, baseline: Baseline, services: Services, *, is_scored: bool = False) -> None:
        self.baseline, self.services, self.is_scored = baseline, services, is_scored
        policy = baseline.earlier.policies.get(inlining.NAME)
        self.advisor = ModuleAdvisor(
            baseline.units, Vetter(baseline.terms.allowed), Greedy(policy) if policy else Default()
        )
        self.policies: Mapping[str, Policies] = {}
        self.sound: Mapping[str, Compiled] = {}
        """The published compiles, if they pass. A module whose new inlining is rejected keeps that one."""

    def open(
        self,
        learners: Learners,
        rejected: Collection[Change],
        budget: Budget,
        *,
        problems: Collection[str],
        keeps_code_generation: bool = True,
        is_alone: bool = True,
    ) -> OpenUnit:
        """Unless it `keeps_code_generation`, the stored flags and tweaks are forgotten."""
        baseline, services, self.policies = self.baseline, self.services, learners.policies
        store = ModuleStore(baseline, self.advisor, services, is_alone=is_alone)
        if not keeps_code_generation:
            store.chosen.flags, store.chosen.modules = {}, {}
        stored_tweaks = CodeGeneration.of_all(
            store.chosen.modules.get(name, CodeGeneration()) for name in baseline.units
        )
        tweaks = tweaks_by_module(baseline) if stored_tweaks or Problem.PASSES in problems else {}
        if Problem.PASSES in problems and baseline.advised_units and not tweaks:
            services.progress.note("No module's passes can be chosen by function. That needs clang 22 or later.")
        self.advisor.tweaks.update((name, {tweak.text for tweak in own}) for name, own in tweaks.items())

        store.inlined = resumed = resume(baseline, self.advisor, store, rejected, self.sound, services, budget)
        settings = (
            settings_for(baseline, self.advisor.vetter, services.progress) if Problem.FLAGS in problems else Space()
        )
        space = module_space(baseline, resumed, settings, [tweak for own in tweaks.values() for tweak in own])
        training = [name for name in baseline.asking if name not in space.held_out]
        if (learner := learners.by_problem.get(inlining.NAME)) and training:
            learner.clone([baseline.default[name].episode for name in training], budget)
            learner.policies.compiles = store.policy_compiles(learner.policies)
            learner.best_lessons = lambda: lessons.from_best(store.inlined, training)
        else:
            store.policy_compiles(None)

        trials = ModuleTrials(self.advisor, services.collector, services.cache, services.scratch)
        context = Context(
            dataclasses.replace(space, is_scored=self.is_scored),
            trials,
            earlier=[dataclasses.replace(resumed.shared_advice(), generation=stored_tweaks)],
            default=baseline.default,
            published=baseline.published.compiles,
            allocations=store.allocations,
        )
        return OpenUnit(trials, context, store, baseline.plain.program.size, Trial.of(resumed))

    def policies_to_publish(
        self, published: Mapping[str, Policy], is_no_larger: Callable[[str, Program], bool | None]
    ) -> dict[str, Policy]:
        """New code is better off with the compiler's default than with a policy that loses to it or fails the check.

        `is_no_larger` is asked about a problem's own program, and gives None if there is no time to find out.
        """
        policies = dict(published)
        for problem, own in self.policies.items():
            verdict = is_no_larger(problem, own.tried.program) if own.tried and own.tried.program else False
            if own.tried and verdict is not None:
                policies.pop(problem, None)
                policies |= {problem: own.tried.policy} if verdict else {}
        return policies
