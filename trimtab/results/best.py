"""The best trajectory known for each module."""

from trimtab.data import best
from trimtab.data.best import Best

__all__ = ["Best", "BestTrajectories"]


class BestTrajectories(best.BestTrajectories):
    def update_from_example(
        self, module: str, identifier: str, reward: float, example: bytes, action_name: str
    ) -> bool:
        """Like `update`, with the actions of a serialised SequenceExample. This loads TensorFlow."""
        from trimtab.learning.records import read_steps

        return self.update(module, identifier, reward, read_steps(example)[action_name].ravel().tolist())
