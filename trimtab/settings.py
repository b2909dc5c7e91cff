"""The one settings model. Flow parameters, prefect.yaml and command-line options all fill it."""

import enum
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import pydantic
from pydantic import Field

from trimtab.errors import UserError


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


_IN_TURN = {
    Problem.ALLOCATION: (Problem.PRIORITY, Problem.EVICTION),
    Problem.ALL: (Problem.INLINING, Problem.PRIORITY, Problem.EVICTION),
}


DEMO = "demo"
ENCODER_BUDGET = "10m"
PRETRAINED, SCRATCH = "pretrained", "scratch"

HELP = {
    "source": f"A compile_commands.json, a folder that holds one, a corpus, also MLGO's, or '{DEMO}' for fastText.",
    "workspace": "The folder that keeps the corpus, the training state and the published result.",
    "budget": "Wall time for the whole run, evaluation included, such as 90s, 20m or 1h30m.",
    "rounds": "The most rounds for each problem. The default is as many as the budget allows.",
    "link": "A shell command that links {objects} into {output}. Without it, sizes are estimates.",
    "check": "A shell command that must succeed on {output} before a result is published.",
    "objects": "Patterns for the sources or objects that are linked, if not all are. One with ! in front leaves out.",
    "problem": "Which decisions to take over. 'allocation' is priority, then eviction; 'all' is the three in turn.",
    "objective": "What register allocation lowers: each function's size or, for speed, its allocation score.",
    "encoder": "Give the eviction policy the encodings of the encoder that `trimtab encoder` left in the workspace.",
    "agent": "What learns from whole episodes. With bc, the policy learns from the search alone.",
    "start": f"A new workspace's first policy: '{PRETRAINED}', '{SCRATCH}' (a clone of the default) or a file.",
    "directory": "Where relative paths start, and link and check run. The default is where trimtab was started.",
    "jobs": "Compiles at a time. The default is one for each core.",
    "scheduler": "The address of a Dask scheduler whose workers do the compiling, such as tcp://host:8786.",
    "seed": "Seeds sampling and training.",
    "compile_time_limit": "Seconds after which one compile is killed.",
    "sources": "Builds as for optimize, source files, known projects, or 'all' of those. Each is a benchmark.",
    "search": "How to choose the candidates.",
    "candidates": "How many sets of flags to try on each benchmark.",
    "measure": "What to lower: loadable bytes, or the length of the object or the assembly file.",
    "allow": "Groups of GCC's unsafe options to search as well.",
    "compiler": "The compiler for source files and known projects. A build names its own.",
    "batch": "Candidates measured at a time. A seed gives the same search only with the same batch.",
    "actions": "Random actions in each step of action-walk and action-climb.",
    "max_values": "The most values that one option may take.",
    "population": "Of the genetic search. It is held to a quarter of the candidates.",
    "log": "A file for the CSV log, besides the one in the workspace.",
}

Source = Annotated[str, Field(description=HELP["source"], min_length=1)]
WorkspaceFolder = Annotated[str, Field(description=HELP["workspace"], min_length=1)]
Budget = Annotated[str, Field(description=HELP["budget"], coerce_numbers_to_str=True)]
Rounds = Annotated[int | None, Field(description=HELP["rounds"], ge=1)]
Link = Annotated[str | None, Field(description=HELP["link"])]
Check = Annotated[str | None, Field(description=HELP["check"])]
Objects = Annotated[tuple[str, ...], Field(description=HELP["objects"])]
ProblemName = Annotated[Problem, Field(description=HELP["problem"])]
ObjectiveName = Annotated[Objective, Field(description=HELP["objective"])]
UsesEncoder = Annotated[bool, Field(description=HELP["encoder"])]
AgentName = Annotated[Agent, Field(description=HELP["agent"])]
Start = Annotated[str, Field(description=HELP["start"])]
Jobs = Annotated[int | None, Field(description=HELP["jobs"], ge=1, le=1024)]
Scheduler = Annotated[str | None, Field(description=HELP["scheduler"])]
Directory = Annotated[str | None, Field(description=HELP["directory"])]
Seed = Annotated[int, Field(description=HELP["seed"], ge=0)]
CompileTimeLimit = Annotated[float, Field(description=HELP["compile_time_limit"], gt=0, le=86400)]
Sources = Annotated[list[str], Field(description=HELP["sources"], min_length=1)]
SearchKind = Annotated[SearchName, Field(description=HELP["search"])]
Candidates = Annotated[int, Field(description=HELP["candidates"], ge=1, le=20_000)]
Measure = Annotated[FlagObjective, Field(description=HELP["measure"])]
Allow = Annotated[tuple[UnsafeGroup, ...], Field(description=HELP["allow"])]
CompilerName = Annotated[str, Field(description=HELP["compiler"], min_length=1)]
BatchSize = Annotated[int, Field(description=HELP["batch"], ge=1, le=1024)]
Actions = Annotated[int, Field(description=HELP["actions"], ge=1, le=10_000)]
MaxValues = Annotated[int, Field(description=HELP["max_values"], ge=2, le=10_000)]
Population = Annotated[int, Field(description=HELP["population"], ge=1)]
Log = Annotated[str | None, Field(description=HELP["log"])]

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


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")

    source: Source
    workspace: WorkspaceFolder
    budget: Budget = "20m"
    link: Link = None
    check: Check = None
    problem: ProblemName = Problem.INLINING
    agent: AgentName = Agent.PPO
    start: Start = PRETRAINED
    jobs: Jobs = None
    scheduler: Scheduler = None
    directory: Directory = None
    seed: Seed = 0
    compile_time_limit: CompileTimeLimit = 60.0
    objective: ObjectiveName = Objective.SIZE
    encoder: UsesEncoder = False
    objects: Objects = ()
    rounds: Rounds = None

    @pydantic.field_validator("budget")
    @classmethod
    def _is_duration(cls, budget: str) -> str:
        parse_duration(budget)
        return budget

    @pydantic.field_validator("link")
    @classmethod
    def _has_placeholders(cls, link: str | None) -> str | None:
        if link and not ("{objects}" in link and "{output}" in link):
            raise ValueError("it needs both {objects} and {output}, as in 'clang++ {objects} -o {output}'")
        return link or None

    @pydantic.field_validator("check")
    @classmethod
    def _has_program(cls, check: str | None, info: pydantic.ValidationInfo) -> str | None:
        if check and not info.data.get("link"):
            raise ValueError("there is no program to check without --link")
        return check or None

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

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate, with a message fit for the user."""
        try:
            return cls(**values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            option, cause = str(first["loc"][0]).replace("_", "-"), first["msg"].removeprefix("Value error, ")
            raise UserError(f"Bad --{option}: {cause}.") from error

    @property
    def seconds(self) -> float:
        return parse_duration(self.budget)

    @property
    def problems(self) -> tuple[Problem, ...]:
        """In the order of their turns."""
        return _IN_TURN.get(self.problem, (self.problem,))

    @property
    def workers(self) -> int:
        return self.jobs or len(os.sched_getaffinity(0))

    def path(self, given: str = ".") -> Path:
        return Path(self.directory or ".").expanduser().absolute() / Path(given).expanduser()

    @property
    def folder(self) -> Path:
        return self.path(self.workspace)


class FlagSettings(Settings):
    """What a flag search adds. `source` is one benchmark's."""

    budget: Budget = "12h"
    compile_time_limit: CompileTimeLimit = 20.0
    search: SearchKind = SearchName.AUTO
    candidates: Candidates = 100
    measure: Measure = FlagObjective.SIZE
    allow: Allow = ()
    compiler: CompilerName = "gcc"
    batch: BatchSize = 4
    actions: Actions = 10
    max_values: MaxValues = 256
    population: Population = 100
    log: Log = None

    @classmethod
    def from_parameters(cls, given: Mapping[str, Any]) -> Self:
        values = {name: value for name, value in given.items() if name in cls.model_fields and name != "objective"}
        return cls.of(**values, source=given["sources"][0], measure=given["objective"])


DEFAULTS = Settings(source=DEMO, workspace="trimtab-demo")
FLAG_DEFAULTS = FlagSettings(source=DEMO, workspace="trimtab-flags")
