"""What all flows' settings share, and those of each but `optimize`.

A model's fields are its flow's parameters, in order, so a new one goes last.
"""

import dataclasses
import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar

import pydantic

from trimtab.errors import UserError
from trimtab.settings.choices import (
    FlagObjective,
    SearchName,
    UnsafeGroup,
)
from trimtab.settings.conflicts import Conflict, absent, given
from trimtab.settings.fields import (
    NOTHING_TO_CHECK,
    NUMBER,
    PRETRAINED,
    Check,
    CompileTimeLimit,
    Directory,
    Duration,
    Jobs,
    Keep,
    Link,
    Objects,
    OnCommandLine,
    Rounds,
    Scheduler,
    Seed,
    Source,
    Start,
    WorkspaceFolder,
    option,
    parse_duration,
)

Part = TypeVar("Part")


class Settings(pydantic.BaseModel):
    """What all the flows' settings can do. Each declares its own fields, since their order is its flow's."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")
    FIRST_IN_THE_FORM: ClassVar[tuple[str, ...]] = ()
    """The fields that most people need. The others follow in their own order."""
    CONFLICTS: ClassVar[tuple[Conflict, ...]] = ()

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

    @pydantic.field_validator("check", "build", "benchmark", "scheduler", "directory", check_fields=False)
    @classmethod
    def _blank_is_none(cls, command: str | None) -> str | None:
        return command if command and command.strip() else None

    @pydantic.model_validator(mode="after")
    def _has_no_conflict(self) -> Self:
        values = dict(self)
        for conflict in self.CONFLICTS:
            if conflict.is_in(values):
                raise ValueError(conflict.message)
        return self

    @classmethod
    def on_command_line(cls, name: str) -> OnCommandLine:
        metadata = cls.model_fields[name].metadata if name in cls.model_fields else []
        return next((item for item in metadata if isinstance(item, OnCommandLine)), OnCommandLine())

    @classmethod
    def flag_of(cls, name: str) -> str:
        """How a field is named on the command line."""
        return f"--{cls.on_command_line(name).name or name.replace('_', '-')}"

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate, with a message fit for the user."""
        try:
            return cls(**values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            option = f"Bad {cls.flag_of(str(first['loc'][0]))}: " if first["loc"] else ""
            raise UserError(f"{option}{cause}.") from error

    def pick(self, part: type[Part], **others: Any) -> Part:
        """Fill a lower package's dataclass with the options of the same names."""
        names = {field.name for field in dataclasses.fields(part)}  # type: ignore[arg-type]
        return part(**{name: value for name, value in self if name in names} | others)


@dataclasses.dataclass(frozen=True)
class RunOptions:
    """What any run on one build needs."""

    source: str | None
    """None in a run with --build."""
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
    allow: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return parse_duration(self.budget)

    @property
    def workers(self) -> int:
        return self.jobs or cores()

    def path(self, typed: str = ".") -> Path:
        return Path(self.directory or ".").expanduser().absolute() / Path(typed).expanduser()

    @property
    def folder(self) -> Path:
        return self.path(self.workspace)


def cores() -> int:
    return len(os.sched_getaffinity(0))


class FlagSettings(Settings):
    CONFLICTS = (Conflict(NOTHING_TO_CHECK, given("check"), absent("link")),)

    sources: Annotated[
        list[str],
        option(
            "Builds as for optimize, source files, known projects, or 'all' of those. Each is a benchmark.",
            min_length=1,
        ),
        OnCommandLine(is_argument=True),
    ]
    workspace: WorkspaceFolder
    search: Annotated[SearchName, option("How to choose the candidates.")] = SearchName.AUTO
    candidates: Annotated[
        int, option("How many sets of flags to try on each benchmark.", ge=1, le=20_000), OnCommandLine("COUNT", "-n")
    ] = 100
    link: Link = None
    check: Check = None
    objective: Annotated[
        FlagObjective, option("What to lower: loadable bytes, or the length of the object or the assembly file.")
    ] = FlagObjective.SIZE
    allow: Annotated[tuple[UnsafeGroup, ...], option("Groups of unsafe options to search as well.")] = ()
    compiler: Annotated[
        str,
        option("The compiler for source files and known projects. A build names its own.", min_length=1),
        OnCommandLine("CC"),
    ] = "gcc"
    budget: Duration = "12h"
    batch: Annotated[
        int,
        option("Candidates measured at a time. A seed gives the same search only with the same batch.", ge=1, le=1024),
        NUMBER,
    ] = 4
    actions: Annotated[
        int, option("Random actions in each step of action-walk and action-climb.", ge=1, le=10_000), NUMBER
    ] = 10
    max_values: Annotated[int, option("The most values that one option may take.", ge=2, le=10_000), NUMBER] = 256
    population: Annotated[
        int, option("Of the genetic search. It is held to a quarter of the candidates.", ge=1), NUMBER
    ] = 100
    log: Annotated[
        str | None, option("A file for the CSV log, besides the one in the workspace."), OnCommandLine("FILE")
    ] = None
    jobs: Jobs = None
    seed: Seed = 0
    compile_time_limit: CompileTimeLimit = 20.0
    scheduler: Scheduler = None
    directory: Directory = None
    objects: Objects = ()
    by_unit: Annotated[
        bool, option("Let each module depart from the best flags. Only trimtab-cc then gives the whole result.")
    ] = False
    keep: Keep = ()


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
        option("Sources as for optimize, or workspaces that hold lessons.", min_length=1),
        OnCommandLine(is_argument=True),
    ]
    workspace: WorkspaceFolder
    budget: Duration = RunOptions.budget
    start: Start = PRETRAINED
    jobs: Jobs = None
    seed: Seed = 0
    rounds: Rounds = None
