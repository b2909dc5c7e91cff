"""Keep the decisions that a search has measured, and fine-tune its model on them when the run ends."""

from trimtab.errors import Damaged
from trimtab.learning import savings
from trimtab.learning.session import FineTuning
from trimtab.pipeline.background_training import BackgroundTraining
from trimtab.pipeline.learner import LearningOptions
from trimtab.pipeline.services import Services
from trimtab.runtime.inference.policy import Policy
from trimtab.searches.models import SHIPPED_MODELS
from trimtab.searches.policies import Model
from trimtab.workspace.problem_files import keep_newest, move_aside

_ROUNDS_KEPT, _ROUND_FILES = 30, "round-*.parquet"
_FEWEST_GAINS = 200
"""Among a run's decisions. Fewer teach too little to load TensorFlow for, and wait for a later run."""


class ModelLearner:
    def __init__(self, search: str, options: LearningOptions, services: Services) -> None:
        self._search, self._options, self._services = search, options, services
        folder = services.folder / "models" / search
        self._lessons, self._tuned = folder / "lessons", folder / "tuned.npz"
        self.model, self.training = Model(self._network()), BackgroundTraining(services)
        self._new_gains = 0

    def _network(self) -> Policy:
        if self._tuned.exists():
            try:
                return Policy.load(self._tuned)
            except Damaged as damage:
                aside = move_aside(self._tuned)
                self._services.progress.note(f"{damage} It is now {aside.name}, and the shipped model takes its place.")
        return Policy.load(SHIPPED_MODELS[self._search])

    def store(self, number: int) -> None:
        """After the round with this number."""
        if lessons := [lesson for lesson in self.model.lessons if len(lesson)]:
            self._services.runner.write_episodes(lessons, self._lessons / f"round-{number:06d}.parquet")
            keep_newest(self._lessons, _ROUND_FILES, _ROUNDS_KEPT)
            self._new_gains += sum(int((savings.kept(lesson) > 0).sum()) for lesson in lessons)
        self.model.lessons = []

    def train_on_the_rest(self) -> None:
        if self._new_gains >= _FEWEST_GAINS:
            lessons, options = tuple(sorted(self._lessons.glob(_ROUND_FILES))), self._options
            training = FineTuning(SHIPPED_MODELS[self._search], lessons, options.agent, options.seed, self._tuned)
            self.training.start(training, f"the model of {self._search}")
