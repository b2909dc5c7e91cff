"""A turn: one problem's share of a run. The flow and the loop know a problem only through this."""

import abc
from pathlib import Path

from trimtab.collect.episode import Episode
from trimtab.policy.policy import Policy
from trimtab.settings import Agent
from trimtab.stages.run import Run


class Turn(abc.ABC):
    TRAINING_SHARE: float
    """Of the wall time, during which the trainer works beside the compiles."""

    policy: Policy
    """The one that has done best alone."""
    latest_policy: Policy

    def __init__(self, run: Run, problem: str) -> None:
        self.run, self.problem, self.shelf = run, problem, run.workspace.shelf(problem)

    @property
    def agent(self) -> Agent:
        return self.run.settings.agent

    @property
    @abc.abstractmethod
    def active(self) -> list[str]:
        """The modules that ask this problem's questions and have not been set aside."""

    @property
    @abc.abstractmethod
    def training(self) -> list[str]:
        """Those of them that are not held out."""

    @abc.abstractmethod
    def start(self) -> None:
        """Get a first policy, and take up where the last run stopped."""

    @abc.abstractmethod
    def pass_seconds(self) -> float:
        """About how long it takes to compile each active module once."""

    @abc.abstractmethod
    def can_search(self) -> bool: ...

    @abc.abstractmethod
    def search(self) -> bool:
        """One round of varying the best trajectories. Says whether there was anything left to try."""

    @abc.abstractmethod
    def explore(self) -> list[Episode]:
        """One round of sampling the latest policy behind the gate. Returns the episodes, with their rewards."""

    @abc.abstractmethod
    def try_policy(self) -> None:
        """One round of compiling everything with the latest policy, which becomes the policy if it does better."""

    @abc.abstractmethod
    def lessons(self) -> tuple[Path, ...]:
        """The files to clone from."""

    @abc.abstractmethod
    def save(self) -> None:
        """Write what the next run needs to go on from here."""
