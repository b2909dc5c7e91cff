"""What a run needs of the user's build, whichever way that is recorded and evaluated."""

import abc
import dataclasses
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import NamedTuple, Protocol

from trimtab.build.recipe import Recipe
from trimtab.collect.budget import Budget
from trimtab.collect.built import Built
from trimtab.collect.evidence import Checks
from trimtab.pipeline.host import Held
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.publication import Publication
from trimtab.pipeline.rounds import RoundLog
from trimtab.pipeline.turns import UnitToOpen
from trimtab.report.models import Report
from trimtab.results.best import BestTrajectories
from trimtab.runtime.published import Published
from trimtab.workspace.rejections import Rejections

THE_INCUMBENT = "the published result on today's code"


class Judged(NamedTuple):
    recipe: Recipe
    built: Built
    """It was checked only if it fits."""
    cause: str | None = None
    """Why it is rejected."""
    is_too_slow: bool = False

    @property
    def is_over_a_limit(self) -> bool:
        return self.is_too_slow or bool(self.built.violation)


@dataclasses.dataclass(frozen=True)
class Incumbent:
    """What the launcher makes of today's code with the result that is published now."""

    result: Published | None = None
    """It counts as withdrawn, unless it stays or a better one takes its place."""
    built: Built | None = None
    """None unless it may stay."""
    fault: str | None = None
    """Why it must not stay."""
    is_revised: bool = False
    """Whether what was built differs from what is published, so that it stays only by being published anew."""
    dropped: Sequence[str] = ()
    """A sentence for each part of it that had to go."""
    denial: str | None = None
    """Which result was never built, since it uses what the run must leave out."""


class Confirming(Protocol):
    """`Confirmation` explains these."""

    passed: list[Judged]

    def best_of(self, wanted: Recipe, what: str) -> Judged: ...

    def has_time_for(self, seconds: float) -> bool: ...


class Verdict(NamedTuple):
    """Where the evaluation leaves a run."""

    best: Judged
    publication: Publication
    in_use: Built
    """What the user's build now makes."""


@dataclasses.dataclass(kw_only=True)
class Build(abc.ABC):
    """Its baseline and the published result have been measured. A run calls the methods in this order."""

    run: Held
    budget: Budget
    plain: Built
    incumbent: Incumbent
    rejections: Rejections
    checks: Checks
    holds_back: bool
    """Whether it must publish nothing, as it lacks a check or a benchmark that the published result had."""
    wanted_name: str = "the run's best"
    denied_problems: Collection[str] = ()
    """By a --deny that the workspace remembers."""
    is_timed: bool = False
    """Whether nothing else may run while it judges."""

    @property
    @abc.abstractmethod
    def seconds_to_confirm(self) -> float:
        """To build one candidate, and to check it."""

    def choose_options(self, confirmation: Confirming, log: RoundLog) -> None:  # noqa: B027
        """They decide what the units are."""

    @property
    @abc.abstractmethod
    def seconds_afterwards(self) -> float:
        """What it needs once the searches are over, besides the time to confirm their best."""

    @abc.abstractmethod
    def units(self, problems: Collection[str], budget: Budget) -> Sequence[UnitToOpen]: ...

    @abc.abstractmethod
    def wanted(self, loops: Mapping[Hashable, Loop]) -> tuple[Recipe, int | None]:
        """All that the units' searches found, and its size if that is known."""

    @abc.abstractmethod
    def judge(self, recipe: Recipe, *, is_quick: bool = False) -> Judged:
        """Build and check it. Unless it `is_quick`, a failure counts only if the plain build passes beside it."""

    @abc.abstractmethod
    def why_it_fails(self, built: Built, *, is_published: bool = False) -> str | None:
        """It costs nothing for what has passed, unless the check has since turned out to fail only at times."""

    @abc.abstractmethod
    def complete(self, confirmation: Confirming, wanted: Recipe, best: Judged) -> Judged:
        """Judge what else goes into a result, or could beat this best."""

    def rank(self, built: Built) -> tuple[int, int]:
        """The lower is the one to publish."""
        return built.rank

    def wins(self, best: Judged) -> bool:
        """Nothing is published that does not fit."""
        rivals = filter(None, (self.plain, self.incumbent.built))
        return best.built.fits and not self.holds_back and self.rank(best.built) < min(map(self.rank, rivals))

    @abc.abstractmethod
    def publish(self, best: Judged) -> int:
        """Gives the result's number, and notes what the earlier one had that it lacks."""

    @abc.abstractmethod
    def publish_revised(self, revised: Built) -> int: ...

    @abc.abstractmethod
    def withdraw(self) -> None: ...

    @abc.abstractmethod
    def close(self, verdict: Verdict) -> None:
        """Leave no candidate in the user's tree, or on their board."""

    def trajectories(self, verdict: Verdict) -> BestTrajectories:
        """Those of its programs, which take the place of any that the workspace has of them."""
        return BestTrajectories()

    @abc.abstractmethod
    def report(self, verdict: Verdict, log: RoundLog) -> Report: ...
