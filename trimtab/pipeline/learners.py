"""The learners of one run: one for each of its problems that has a policy."""

from collections.abc import Collection

from trimtab.collect.budget import Budget
from trimtab.pipeline.learner import Learner, LearningOptions
from trimtab.pipeline.services import Services
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import POLICY_FILES
from trimtab.searches.policies import Policies
from trimtab.workspace.problem_files import ProblemFiles


class Learners:
    def __init__(self, problems: Collection[str], options: LearningOptions, services: Services) -> None:
        self._services = services
        self.by_problem = {one: Learner(one, options, services) for one in POLICY_FILES if one in problems}

    @property
    def policies(self) -> dict[str, Policies]:
        return {problem: learner.policies for problem, learner in self.by_problem.items()}

    @property
    def pretrained_on(self) -> list[str]:
        files = ProblemFiles(self._services.folder)
        has_policy = files.has_policy(self._services.progress.note)
        return list(Policy.load(files.first_policy).trained_on) if has_policy else []

    def store(self, number: int) -> None:
        for learner in self.by_problem.values():
            learner.store(number)

    def refresh(self) -> None:
        """Tell the searches which of them are free to train."""
        for learner in self.by_problem.values():
            learner.policies.can_train = learner.is_ready

    def train_if_due(self, problem: str, *, may_clone: bool) -> None:
        if problem in self.by_problem:
            self.by_problem[problem].train_if_due(may_clone=may_clone)

    def wait(self, problems: Collection[str], budget: Budget) -> bool:
        """Says whether a training has ended."""
        return any(learner.wait(budget) for problem, learner in self.by_problem.items() if problem in problems)

    def train_on_the_rest(self) -> None:
        """It goes on beside the builds that end the run."""
        for learner in self.by_problem.values():
            learner.train_on_the_rest()

    def finish(self, budget: Budget) -> None:
        def finish() -> None:
            for learner in self.by_problem.values():
                learner.finish(budget)

        is_busy = any(learner.is_busy for learner in self.by_problem.values())
        self._services.runner.stage("train", finish, "to its end" if is_busy else "has nothing left to learn from")
