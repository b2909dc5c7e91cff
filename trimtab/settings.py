"""The one settings model. Flow parameters, prefect.yaml and command-line options all fill it."""

import enum
import os
import re
from pathlib import Path
from typing import Annotated, Any

import pydantic
from pydantic import Field

from trimtab.errors import UserError


class Agent(enum.StrEnum):
    PPO = "ppo"
    DQN = "dqn"
    BC = "bc"


class Problem(enum.StrEnum):
    INLINING = "inlining"


DEMO = "demo"
PRETRAINED, SCRATCH = "pretrained", "scratch"

HELP = {
    "source": f"A compile_commands.json, a folder that holds one, an extracted corpus, or '{DEMO}' for fastText.",
    "workspace": "The folder that keeps the corpus, the training state and the published result.",
    "budget": "Wall time for the whole run, evaluation included, such as 90s, 20m or 1h30m.",
    "link": "A shell command that links {objects} into {output}. Without it, sizes are estimates.",
    "check": "A shell command that must succeed on {output} before a result is published.",
    "problem": "Which of the compiler's decisions to take over.",
    "agent": "What learns from whole episodes. With bc, the policy learns from the search alone.",
    "start": f"A new workspace's first policy: '{PRETRAINED}', '{SCRATCH}' (a clone of the default) or a file.",
    "directory": "Where relative paths start, and link and check run. The default is where trimtab was started.",
    "jobs": "Compiles at a time. The default is one for each core.",
    "scheduler": "The address of a Dask scheduler whose workers do the compiling, such as tcp://host:8786.",
    "seed": "Seeds sampling and training.",
    "compile_time_limit": "Seconds after which one compile is killed.",
}

Source = Annotated[str, Field(description=HELP["source"], min_length=1)]
WorkspaceFolder = Annotated[str, Field(description=HELP["workspace"], min_length=1)]
Budget = Annotated[str, Field(description=HELP["budget"], coerce_numbers_to_str=True)]
Link = Annotated[str | None, Field(description=HELP["link"])]
Check = Annotated[str | None, Field(description=HELP["check"])]
ProblemName = Annotated[Problem, Field(description=HELP["problem"])]
AgentName = Annotated[Agent, Field(description=HELP["agent"])]
Start = Annotated[str, Field(description=HELP["start"])]
Jobs = Annotated[int | None, Field(description=HELP["jobs"], ge=1, le=1024)]
Scheduler = Annotated[str | None, Field(description=HELP["scheduler"])]
Directory = Annotated[str | None, Field(description=HELP["directory"])]
Seed = Annotated[int, Field(description=HELP["seed"], ge=0)]
CompileTimeLimit = Annotated[float, Field(description=HELP["compile_time_limit"], gt=0, le=86400)]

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

    @classmethod
    def of(cls, **values: Any) -> "Settings":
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
    def workers(self) -> int:
        return self.jobs or len(os.sched_getaffinity(0))

    def path(self, given: str = ".") -> Path:
        return Path(self.directory or ".").expanduser().absolute() / Path(given).expanduser()

    @property
    def folder(self) -> Path:
        return self.path(self.workspace)


DEFAULTS = Settings(source=DEMO, workspace="trimtab-demo")
