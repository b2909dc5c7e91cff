"""Every option, declared once. Flow parameters, prefect.yaml and the command line are all made from these models.

A model's fields are its flow's parameters, in order, so a new one goes last.
"""

import dataclasses
import enum
import os
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import pydantic
from pydantic import Field

from trimtab.runtime.errors import UserError

Part = TypeVar("Part")


class Agent(enum.StrEnum):
    PPO = "ppo"
    DQN = "dqn"
    BC = "bc"


class Problem(enum.StrEnum):
    INLINING = "inlining"
    EVICTION = "eviction"
    PRIORITY = "priority"
    ALLOCATION = "allocation"
    ALL = "all"


class Objective(enum.StrEnum):
    SIZE = "size"
    SCORE = "score"


class SearchName(enum.StrEnum):
    AUTO = "auto"
    RANDOM = "random"
    ACTION_WALK = "action-walk"
    ACTION_CLIMB = "action-climb"
    GENETIC = "genetic"


class FlagObjective(enum.StrEnum):
    SIZE = "size"
    OBJ_SIZE = "obj_size"
    ASM_SIZE = "asm_size"


class UnsafeGroup(enum.StrEnum):
    ABI = "abi"
    FLOATING_POINT = "floating-point"
    LANGUAGE = "language"
    UNWINDING = "unwinding"
    LINKAGE = "linkage"
    DIAGNOSTICS = "diagnostics"


_IN_TURN = {
    Problem.ALLOCATION: (Problem.PRIORITY, Problem.EVICTION),
    Problem.ALL: (Problem.INLINING, Problem.PRIORITY, Problem.EVICTION),
}
DEMO = "demo"
PRETRAINED, SCRATCH = "pretrained", "scratch"
_AMOUNT = r"(\d+(?:\.\d+)?) *(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) *"
_LONGEST_BUDGET = 14 * 86400


def parse_duration(text: str) -> float:
    spelt = text.strip().lower()
    if not re.fullmatch(f"(?:{_AMOUNT})+", spelt):
        raise ValueError(f"{text!r} is not a duration. Give a number and a unit, such as 90s, 20m or 1h30m")
    seconds = sum(float(n) * {"h": 3600, "m": 60, "s": 1}[unit[0]] for n, unit in re.findall(_AMOUNT, spelt))
    if not 0 < seconds <= _LONGEST_BUDGET:
        raise ValueError(f"{text!r} is out of range. Give more than 0s and at most 14 days")
    return seconds


class OnCommandLine(NamedTuple):
    """How an option is typed, where its name and type do not say it all."""

    metavar: str | None = None
    short: str | None = None
    is_argument: bool = False
    is_offered: bool = True


def _option(description: str, **limits: Any) -> Any:
    return Field(description=description, **limits)


_NUMBER, _COMMAND = OnCommandLine("N"), OnCommandLine("CMD")

# The options that several flows have.
Source = Annotated[
    str,
    _option(
        f"A compile_commands.json, a folder that holds one, a corpus, also MLGO's, or '{DEMO}' for fastText.",
        min_length=1,
    ),
    OnCommandLine(is_argument=True),
]
WorkspaceFolder = Annotated[
    str,
    _option("The folder that keeps the corpus, the training state and the published result.", min_length=1),
    OnCommandLine("DIR"),
]
Duration = Annotated[
    str,
    _option("Wall time for the whole run, evaluation included, such as 90s, 20m or 1h30m.", coerce_numbers_to_str=True),
    OnCommandLine("TIME"),
]
Rounds = Annotated[
    int | None, _option("The most rounds for each problem. The default is as many as the budget allows.", ge=1), _NUMBER
]
Link = Annotated[
    str | None,
    _option("A shell command that links {objects} into {output}. Without it, sizes are estimates."),
    _COMMAND,
]
Check = Annotated[
    str | None, _option("A shell command that must succeed on {output} before a result is published."), _COMMAND
]
Objects = Annotated[
    tuple[str, ...],
    _option("Patterns for the sources or objects that are linked, if not all are. One with ! in front leaves out."),
    OnCommandLine("PATTERN"),
]
Start = Annotated[
    str,
    _option(f"A new workspace's first policy: '{PRETRAINED}', '{SCRATCH}' (a clone of the default) or a file."),
    OnCommandLine("POLICY"),
]
Jobs = Annotated[int | None, _option("Compiles at a time. The default is one for each core.", ge=1, le=1024), _NUMBER]
Scheduler = Annotated[
    str | None,
    _option("The address of a Dask scheduler whose workers do the compiling, such as tcp://host:8786."),
    OnCommandLine("ADDRESS"),
]
Directory = Annotated[
    str | None,
    _option("Where relative paths start, and link and check run. The default is where trimtab was started."),
    OnCommandLine(is_offered=False),
]
Seed = Annotated[int, _option("Seeds sampling and training.", ge=0), _NUMBER]
CompileTimeLimit = Annotated[
    float, _option("Seconds after which one compile is killed.", gt=0, le=86400), OnCommandLine("SECONDS")
]


class Settings(pydantic.BaseModel):
    """What all the flows' settings can do. Each declares its own fields, since their order is its flow's."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")

    @pydantic.field_validator("budget", check_fields=False)
    @classmethod
    def _is_duration(cls, budget: str) -> str:
        parse_duration(budget)
        return budget

    @pydantic.field_validator("link", check_fields=False)
    @classmethod
    def _has_placeholders(cls, link: str | None) -> str | None:
        if link and not ("{objects}" in link and "{output}" in link):
            raise ValueError("it needs both {objects} and {output}, as in 'clang++ {objects} -o {output}'")
        return link or None

    @pydantic.field_validator("check", check_fields=False)
    @classmethod
    def _has_program(cls, check: str | None, info: pydantic.ValidationInfo) -> str | None:
        if check and not info.data.get("link"):
            raise ValueError("there is no program to check without --link")
        return check or None

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate, with a message fit for the user."""
        try:
            return cls(**values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            option, cause = str(first["loc"][0]).replace("_", "-"), first["msg"].removeprefix("Value error, ")
            raise UserError(f"Bad --{option}: {cause}.") from error

    def pick(self, part: type[Part], **others: Any) -> Part:
        """Fill a lower package's dataclass with the options of the same names."""
        names = {field.name for field in dataclasses.fields(part)}  # type: ignore[arg-type]
        return part(**{name: value for name, value in self if name in names} | others)


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """What any run on one build needs."""

    source: str
    workspace: str
    budget: str = "20m"
    objects: tuple[str, ...] = ()
    link: str | None = None
    check: str | None = None
    jobs: int | None = None
    scheduler: str | None = None
    compile_time_limit: float = 60.0
    directory: str | None = None
    with_gcc: bool = False
    """Whether the run can do something for GCC's modules."""

    @property
    def seconds(self) -> float:
        return parse_duration(self.budget)

    @property
    def workers(self) -> int:
        return self.jobs or cores()

    def path(self, given: str = ".") -> Path:
        return Path(self.directory or ".").expanduser().absolute() / Path(given).expanduser()

    @property
    def folder(self) -> Path:
        return self.path(self.workspace)


def cores() -> int:
    return len(os.sched_getaffinity(0))


class OptimizeSettings(Settings):
    source: Source
    workspace: WorkspaceFolder
    budget: Duration = RunOptions.budget
    link: Link = None
    check: Check = None
    problem: Annotated[
        Problem,
        _option("Which decisions to take over. 'allocation' is priority, then eviction; 'all' is the three in turn."),
    ] = Problem.INLINING
    agent: Annotated[
        Agent, _option("What learns from whole episodes. With bc, the policy learns from the search alone.")
    ] = Agent.PPO
    start: Start = PRETRAINED
    jobs: Jobs = None
    seed: Seed = 0
    compile_time_limit: CompileTimeLimit = RunOptions.compile_time_limit
    scheduler: Scheduler = None
    directory: Directory = None
    objective: Annotated[
        Objective, _option("What register allocation lowers: each function's size or, for speed, its allocation score.")
    ] = Objective.SIZE
    encoder: Annotated[
        bool,
        _option("Give the eviction policy the encodings of the encoder that `trimtab encoder` left in the workspace."),
    ] = False
    objects: Objects = ()
    rounds: Rounds = None

    @pydantic.field_validator("agent")
    @classmethod
    def _suits_action(cls, agent: Agent, info: pydantic.ValidationInfo) -> Agent:
        if agent is Agent.DQN and info.data.get("problem") is Problem.PRIORITY:
            raise ValueError("dqn needs a choice of actions, and a priority is a number. Use ppo or bc")
        return agent

    @pydantic.field_validator("objective")
    @classmethod
    def _has_allocation(cls, objective: Objective, info: pydantic.ValidationInfo) -> Objective:
        if objective is Objective.SCORE and info.data.get("problem") is Problem.INLINING:
            raise ValueError("only register allocation has a score. Add --problem allocation")
        return objective

    @pydantic.field_validator("encoder")
    @classmethod
    def _has_eviction(cls, encoder: bool, info: pydantic.ValidationInfo) -> bool:
        if encoder and info.data.get("problem") in (Problem.INLINING, Problem.PRIORITY):
            raise ValueError("only the eviction policy reads encodings. Add --problem eviction")
        return encoder

    @property
    def problems(self) -> tuple[Problem, ...]:
        """In the order of their turns."""
        return _IN_TURN.get(self.problem, (self.problem,))


class FlagSettings(Settings):
    sources: Annotated[
        list[str],
        _option(
            "Builds as for optimize, source files, known projects, or 'all' of those. Each is a benchmark.",
            min_length=1,
        ),
        OnCommandLine(is_argument=True),
    ]
    workspace: WorkspaceFolder
    search: Annotated[SearchName, _option("How to choose the candidates.")] = SearchName.AUTO
    candidates: Annotated[
        int, _option("How many sets of flags to try on each benchmark.", ge=1, le=20_000), OnCommandLine("COUNT", "-n")
    ] = 100
    link: Link = None
    check: Check = None
    objective: Annotated[
        FlagObjective, _option("What to lower: loadable bytes, or the length of the object or the assembly file.")
    ] = FlagObjective.SIZE
    allow: Annotated[tuple[UnsafeGroup, ...], _option("Groups of unsafe options to search as well.")] = ()
    compiler: Annotated[
        str,
        _option("The compiler for source files and known projects. A build names its own.", min_length=1),
        OnCommandLine("CC"),
    ] = "gcc"
    budget: Duration = "12h"
    batch: Annotated[
        int,
        _option("Candidates measured at a time. A seed gives the same search only with the same batch.", ge=1, le=1024),
        _NUMBER,
    ] = 4
    actions: Annotated[
        int, _option("Random actions in each step of action-walk and action-climb.", ge=1, le=10_000), _NUMBER
    ] = 10
    max_values: Annotated[int, _option("The most values that one option may take.", ge=2, le=10_000), _NUMBER] = 256
    population: Annotated[
        int, _option("Of the genetic search. It is held to a quarter of the candidates.", ge=1), _NUMBER
    ] = 100
    log: Annotated[
        str | None, _option("A file for the CSV log, besides the one in the workspace."), OnCommandLine("FILE")
    ] = None
    jobs: Jobs = None
    seed: Seed = 0
    compile_time_limit: CompileTimeLimit = 20.0
    scheduler: Scheduler = None
    directory: Directory = None
    objects: Objects = ()


class EncoderSettings(Settings):
    source: Source
    workspace: WorkspaceFolder
    budget: Duration = "10m"
    jobs: Jobs = None
    seed: Seed = 0
    compile_time_limit: CompileTimeLimit = RunOptions.compile_time_limit
    scheduler: Scheduler = None
    directory: Directory = None
    objects: Objects = ()


class TrainSettings(Settings):
    sources: Annotated[
        list[str],
        _option("Sources as for optimize, or workspaces that hold lessons.", min_length=1),
        OnCommandLine(is_argument=True),
    ]
    workspace: WorkspaceFolder
    budget: Duration = RunOptions.budget
    start: Start = PRETRAINED
    jobs: Jobs = None
    seed: Seed = 0
    rounds: Rounds = None
