"""Each flow's settings. A model's fields are its flow's parameters, in order, so a new one goes last."""

import dataclasses
import os
import shlex
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import pydantic

from trimtab.errors import UserError
from trimtab.settings.choices import (
    WITH_A_SOURCE_TOO,
    Agent,
    FlagObjective,
    Group,
    Objective,
    Problem,
    SearchName,
    UnsafeGroup,
)
from trimtab.settings.fields import (
    ARGUMENT,
    COMMAND,
    NUMBER,
    PRETRAINED,
    SOURCE_HELP,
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
IMAGE_STACK_GROWTH = 16
"""In bytes. With none at all, one more saved register anywhere on the deepest chain would cost all that -Oz gains."""
USUAL_SLOWDOWN = 5.0

_IN_TURN = {
    Problem.ALLOCATION: (Problem.PRIORITY, Problem.EVICTION),
    Problem.ALL: (Problem.INLINING, Problem.PRIORITY, Problem.EVICTION),
    Problem.EVERYTHING: (Problem.INLINING, Problem.FLAGS, Problem.PASSES, Problem.PRIORITY, Problem.EVICTION),
}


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

    @pydantic.field_validator("check", "build", "benchmark", check_fields=False)
    @classmethod
    def _blank_is_none(cls, command: str | None) -> str | None:
        return command if command and command.strip() else None

    @pydantic.model_validator(mode="after")
    def _has_program(self) -> Self:
        given = dict(self)
        if given.get("check") and not (given.get("link") or given.get("build")):
            raise ValueError("Bad --check: there is no program to check without --link")
        return self

    @classmethod
    def of(cls, **values: Any) -> Self:
        """Validate, with a message fit for the user."""
        try:
            return cls(**values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            option = f"Bad --{str(first['loc'][0]).replace('_', '-')}: " if first["loc"] else ""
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

    def path(self, given: str = ".") -> Path:
        return Path(self.directory or ".").expanduser().absolute() / Path(given).expanduser()

    @property
    def folder(self) -> Path:
        return self.path(self.workspace)


def cores() -> int:
    return len(os.sched_getaffinity(0))


class OptimizeSettings(Settings):
    source: Annotated[str | None, option(f"{SOURCE_HELP} Not with --build.", min_length=1), ARGUMENT] = None
    workspace: WorkspaceFolder
    budget: Duration = RunOptions.budget
    link: Link = None
    check: Check = None
    problem: Annotated[
        Problem | None,
        option(
            "What to search. 'allocation' is priority and eviction, 'all' adds inlining, and 'everything' adds flags"
            " and passes. The default is everything with --build, and inlining with a SOURCE."
        ),
    ] = None
    agent: Annotated[
        Agent, option("What learns beside the search; es only for inlining. With bc, what the search measures teaches.")
    ] = Agent.BC
    start: Start = PRETRAINED
    jobs: Jobs = None
    seed: Seed = 0
    compile_time_limit: CompileTimeLimit = RunOptions.compile_time_limit
    scheduler: Scheduler = None
    directory: Directory = None
    objective: Annotated[
        Objective, option("What register allocation lowers: each function's size or, for speed, its allocation score.")
    ] = Objective.SIZE
    encoder: Annotated[
        bool,
        option("Give the eviction policy the encodings of the encoder that `trimtab encoder` left in the workspace."),
    ] = False
    objects: Objects = ()
    rounds: Rounds = None
    build: Annotated[
        str | None,
        option("A shell command that rebuilds everything, with trimtab-cc in front of the compiler for links too."),
        COMMAND,
    ] = None
    program: Annotated[
        tuple[str, ...],
        option("With --build, a file that is shipped. The default is all that is linked and stays."),
        OnCommandLine("PATH"),
    ] = ()
    allow: Annotated[tuple[Group, ...], option("A group of changes that has a price. Most need --build.")] = ()
    deny: Annotated[tuple[Group, ...], option("With --build, a group of options to leave as the build has it.")] = ()
    max_stack_growth: Annotated[
        int | None,
        option(
            "With --build, how many bytes the stack may grow by."
            f" The default is {IMAGE_STACK_GROWTH} under a linker script, and otherwise no limit.",
            ge=0,
        ),
        OnCommandLine("BYTES"),
    ] = None
    keep: Keep = ()
    try_flags: Annotated[
        tuple[str, ...],
        option("With --build, flags of your own to price and never to publish, such as -DNDEBUG."),
        OnCommandLine("FLAGS", name="try"),
    ] = ()
    benchmark: Annotated[
        str | None,
        option(
            "With --build, a shell command whose CPU time must not grow too much. If it has {cost}, the number that it"
            " writes to that file counts instead."
        ),
        COMMAND,
    ] = None
    max_slowdown: Annotated[
        float | None,
        option(
            f"By what percent the benchmark's cost may grow. The default is the last given, or {USUAL_SLOWDOWN:g}.",
            ge=0,
            allow_inf_nan=False,
        ),
        OnCommandLine("PERCENT"),
    ] = None

    @pydantic.model_validator(mode="after")
    def _can_be_timed(self) -> Self:
        if self.max_slowdown is not None and not self.benchmark:
            raise ValueError("Bad --max-slowdown: it needs --benchmark, a command to time")
        if self.benchmark and Group.SLOWDOWN in self.allow:
            raise ValueError("--allow slowdown lifts the limit that --benchmark sets. Leave one of them out")
        return self

    @pydantic.model_validator(mode="after")
    def _tries_flags(self) -> Self:
        for text in self.try_flags:
            try:
                words = shlex.split(text)
            except ValueError as error:
                raise ValueError(f"Bad --try: {text!r} has a quote or a backslash that does not end") from error
            if not (words and words[0].startswith("-")):
                raise ValueError(f"Bad --try: {text!r} is no flag. Give it as the compiler takes it, such as -DNDEBUG")
        return self

    @pydantic.model_validator(mode="after")
    def _has_one_form(self) -> Self:
        with_source = [name for name in ("source", "link", "objects") if getattr(self, name)]
        with_build = [name for name in ("program", "deny") if getattr(self, name)]
        with_build += [f"allow {group}" for group in self.allow if group not in WITH_A_SOURCE_TOO]
        with_build += ["max-stack-growth"] if self.max_stack_growth is not None else []
        with_build += ["try"] if self.try_flags else []
        with_build += ["benchmark"] if self.benchmark else []
        if self.build and with_source:
            named = "SOURCE" if self.source else f"--{with_source[0]}"
            raise ValueError(f"--build sees every compile and link for itself, so it takes no {named}")
        if not (self.build or self.source):
            raise ValueError("Give --build, a command that rebuilds your programs through trimtab-cc, or a SOURCE")
        if with_build and not self.build:
            raise ValueError(f"Bad --{with_build[0]}: it needs --build")
        if both := sorted(set(self.allow) & set(self.deny)):
            raise ValueError(f"--allow and --deny both name {both[0]}")
        return self

    @pydantic.model_validator(mode="after")
    def _suits_its_problems(self) -> Self:
        if self.agent is Agent.DQN and self.problem is Problem.PRIORITY:
            raise ValueError("Bad --agent: dqn needs a choice of actions, and a priority is a number. Use ppo or bc")
        if self.agent is Agent.ES and Problem.INLINING not in self.problems:
            raise ValueError("Bad --agent: es evolves only the inlining policy. Use ppo, dqn or bc")
        if self.objective is Objective.SCORE and not {Problem.PRIORITY, Problem.EVICTION} & set(self.problems):
            raise ValueError("Bad --objective: only register allocation has a score. Add --problem allocation")
        if self.objective is Objective.SCORE and self.build:
            raise ValueError("Bad --objective: a run with --build publishes only what is smaller. Give score a SOURCE")
        if not self.problems:
            raise ValueError(f"Bad --problem: --deny code-generation turns {self.problem} off")
        if self.encoder and Problem.EVICTION not in self.problems:
            raise ValueError("Bad --encoder: only the eviction policy reads encodings. Add --problem eviction")
        return self

    @property
    def problems(self) -> tuple[Problem, ...]:
        """In the order of their turns."""
        named = self.problem or (Problem.EVERYTHING if self.build else Problem.INLINING)
        denied = (Problem.FLAGS, Problem.PASSES) if Group.CODE_GENERATION in self.deny else ()
        return tuple(problem for problem in _IN_TURN.get(named, (named,)) if problem not in denied)


class FlagSettings(Settings):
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
