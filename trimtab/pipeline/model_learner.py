"""Keep the moves that the search of a link has measured, and fine-tune the model on those of earlier runs.

Each run starts from the shipped model again, so nothing drifts, and no stored weights can hide newer ones.
"""

from trimtab.learning.session import FineTuning, Trained
from trimtab.pipeline.background_training import BackgroundTraining
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.services import Services
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.inlining import MODEL
from trimtab.searches.policies import DecisionModel
from trimtab.workspace.problem_files import keep_newest

_ROUNDS_KEPT, _ROUND_FILES = 30, "round-*.parquet"


class ModelLearner:
    def __init__(self, options: LearningOptions, services: Services) -> None:
        """The search has the shipped model until the fine-tuning that this starts has ended."""
        self._services, self._folder = services, services.folder / "moves"
        self.model, self.training = DecisionModel(Policy.load(MODEL)), BackgroundTraining(services)
        self.has_been_asked = False
        if lessons := tuple(sorted(self._folder.glob(_ROUND_FILES))):
            tuning = FineTuning(MODEL, lessons, options.agent, options.seed, services.scratch / MODEL.name)
            self.training.start(tuning, "the model", self._take)

    def _take(self, trained: Trained, _: float) -> None:
        self.model.network = Policy.load(trained.policy)

    def store(self, number: int) -> None:
        """After the round with this number."""
        if lessons := [lesson for lesson in self.model.lessons if len(lesson)]:
            self._services.runner.write_episodes(lessons, self._folder / f"round-{number:06d}.parquet")
            self.has_been_asked = True
            if not self.training.is_busy:  # or it may be reading them
                keep_newest(self._folder, _ROUND_FILES, _ROUNDS_KEPT)
        self.model.lessons = []
