"""The learners of one run: one for each of its problems that has a policy, and one for the model."""

from collections.abc import Collection

from trimtab.collect.budget import Budget
from trimtab.pipeline.learner import Learner, LearningOptions
from trimtab.pipeline.model_learner import ModelLearner
from trimtab.pipeline.services import Services
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import POLICY_FILES
from trimtab.searches.policies import DecisionModel, Policies
from trimtab.settings.choices import Problem
from trimtab.workspace.problem_files import ProblemFiles


class Learners:
    def __init__(self, problems: Collection[str], options: LearningOptions, services: Services) -> None:
        self._options, self._services = options, services
        self.by_problem = {one: Learner(one, options, services) for one in POLICY_FILES if one in problems}
        self._has_model = options.has_model and Problem.INLINING in problems
        self._of_the_model: ModelLearner | None = None

    def model(self) -> DecisionModel | None:
        """The first to ask for it starts its fine-tuning."""
        if self._has_model and not self._of_the_model:
            self._of_the_model = ModelLearner(self._options, self._services)
        return self._of_the_model.model if self._of_the_model else None

    def end_searches(self) -> None:
        """The policies go on training beside the builds that end the run. Nothing would use the model any more."""
        if self._of_the_model:
            self._of_the_model.training.stop()
        for learner in self.by_problem.values():
            learner.train_on_the_rest()

    @property
    def policies(self) -> dict[str, Policies]:
        return {problem: learner.policies for problem, learner in self.by_problem.items()}

    @property
    def pretrained_on(self) -> list[str]:
        files = ProblemFiles(self._services.folder)
        has_policy = files.has_policy(self._services.progress.note)
        networks = (
            [self._of_the_model.model.network] if self._of_the_model and self._of_the_model.has_been_asked else []
        )
        networks += [Policy.load(files.first_policy)] if has_policy else []
        return list(dict.fromkeys(project for network in networks for project in network.trained_on))

    def store(self, number: int) -> None:
        for learner in self.by_problem.values():
            learner.store(number)
        if self._of_the_model:
            self._of_the_model.store(number)

    def refresh(self) -> None:
        """Tell the searches which of them are free to train."""
        for learner in self.by_problem.values():
            learner.policies.can_train = learner.training.is_ready

    def train_if_due(self, problem: str, *, may_clone: bool) -> None:
        if problem in self.by_problem:
            self.by_problem[problem].train_if_due(may_clone=may_clone)

    def wait(self, problems: Collection[str], budget: Budget) -> bool:
        """Says whether a training has ended."""
        return any(one.training.wait(budget) for problem, one in self.by_problem.items() if problem in problems)

    def finish(self, budget: Budget) -> None:
        def finish() -> None:
            for learner in self.by_problem.values():
                learner.training.finish(budget)
            if self._of_the_model:
                self._of_the_model.training.finish(budget)

        is_busy = any(learner.training.is_busy for learner in self.by_problem.values())
        self._services.runner.stage("train", finish, "to its end" if is_busy else "has nothing left to learn from")
