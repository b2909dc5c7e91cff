"""What the loop knows of a search. A search knows nothing of time, files, tasks or the kind of its unit."""

import abc
import dataclasses
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from trimtab.collect.compiled import Compiled
from trimtab.collect.program import Program
from trimtab.collect.trial import Proposal, Trial
from trimtab.results.best import Best
from trimtab.runtime.advice import Advice
from trimtab.searches.policies import DecisionModel, Policies
from trimtab.searches.space import Space

Value = TypeVar("Value")
Asking = Generator[Proposal, Sequence[Trial], Value]
"""It yields each proposal, and is sent its trials. Once time is up, all trials are cut."""
Steps = Asking[Trial]
"""They return the best."""
Allocations = dict[str, dict[str, Best]]
"""One part's best trajectories in register allocation, by problem and function."""
TRIALS_A_ROUND = 12
SEARCH = "search"


class Parts(Protocol):
    """`UnitTrials` explains these."""

    @property
    def width(self) -> int: ...

    def effort(self, parts: Sequence[str]) -> float: ...

    def working(self, parts: Sequence[str]) -> list[str]: ...


@dataclasses.dataclass(frozen=True)
class Context:
    space: Space
    parts: Parts
    seed: int = 0
    earlier: Sequence[Advice] = ()
    """What earlier runs found, the newest first."""
    memory: Callable[[str], bytes] = lambda _: b""
    """By a search's name, what its `memory` gave when the last run ended."""
    policies: Mapping[str, Policies] = dataclasses.field(default_factory=dict)
    """For each problem of this run that has a policy."""
    model: DecisionModel | None = None
    """Only a link has one."""
    default: Program | None = None
    """With the compiler's own decisions, where the launcher asks a policy about new code."""
    published: Mapping[str, Compiled] = dataclasses.field(default_factory=dict)
    allocations: dict[str, Allocations] = dataclasses.field(default_factory=dict)
    """By part. A search keeps them up to date, and the loop stores them."""


class Play(NamedTuple):
    """A round that a search could play now."""

    problem: str
    kind: str
    steps: Callable[[Trial, float], Steps]
    """It is given what `Search.round` is."""
    patience: int
    """The rounds in a row without a gain after which this kind counts as spent."""


@dataclasses.dataclass
class RoundFacts:
    """What a round has to tell, besides its best. `Round` explains the first two."""

    gain: float | None = None
    rewards: Mapping[str, float] = dataclasses.field(default_factory=dict)
    scalars: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    """For TensorBoard, by group."""
    notes: list[str] = dataclasses.field(default_factory=list)


class Reserve(NamedTuple):
    """What the other searches must leave for one, in trials that run one after another."""

    to_finish: float = 0.0
    last_word: float = 0.0
    """To catch up with what those before it have changed. It gets this only as far as the run can spare it."""
    changes_flags: bool = True
    """Otherwise its trials may be much quicker, as they need no file compiled anew."""


class Search(abc.ABC):
    """Only `NAME`, `has_ideas` and `round` have no default."""

    NAME: ClassVar[str]
    """As --problem and the report give it."""
    PATIENCE: ClassVar[int] = 4
    LEAST_TRIALS: ClassVar[float] = 1.15
    """In a row, for a round to be worth beginning."""
    WAITS: ClassVar[bool] = False
    """Whether it begins only once the others have finished, since any change of theirs would undo its work."""
    GAINS_BY_ITS_FINISH: ClassVar[bool] = False
    """Whether all that it has found is lost without `finish`, which may then take as long again as its reserve."""

    def __init__(self, context: Context) -> None:
        self.context, self.space, self.facts = context, context.space, RoundFacts()
        self.shares: dict[str, int | None] = {}
        """What comes back without each of its flags, if it has measured that."""

    @property
    def problems(self) -> set[str]:
        """It gets rounds if --problem names one of them."""
        return {self.NAME}

    @property
    def width(self) -> int:
        """How many trials run side by side."""
        return self.context.parts.width

    @property
    @abc.abstractmethod
    def has_ideas(self) -> bool:
        """False also if the unit cannot take its advice."""

    def begin(self, best: Trial) -> Steps:
        """Before its first round."""
        yield from ()
        return best

    def plays(self, room: float) -> list[Play]:
        return [Play(self.NAME, SEARCH, self.round, self.PATIENCE)] if room > self.LEAST_TRIALS else []

    @abc.abstractmethod
    def round(self, best: Trial, room: float) -> Steps:
        """`best` is the best of all searches so far. `room` is the number of trials in a row that there is time for."""

    @property
    def saved_on_top(self) -> int:
        """Bytes that it has found, but that show in the best only after `finish`."""
        return 0

    def on_top_of(self, advice: Advice) -> Advice:
        """With what earns those bytes."""
        return advice

    def reserve(self, best: Trial) -> Reserve:
        return Reserve()

    def finishing_round(self, best: Trial) -> str | None:
        """The name under which `finish` is reported. None if that has nothing to do."""
        return None

    def finish(self, best: Trial) -> Steps:
        """The searches before it have finished. It is called even if it has had no round."""
        yield from ()
        return best

    def memory(self) -> bytes:
        """What it wants to know again in the next run, besides the best advice."""
        return b""


def drive(steps: Asking[Value], measure: Callable[[Proposal], Sequence[Trial]]) -> Value:
    try:
        proposal = next(steps)
        while True:
            proposal = steps.send(measure(proposal))
    except StopIteration as stop:
        value: Value = stop.value
        return value
