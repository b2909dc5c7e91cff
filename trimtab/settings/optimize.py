"""The settings of `optimize`. The fields are the flow's parameters, in order, so a new one goes last."""

import shlex
from typing import Annotated, Self

import pydantic

from trimtab.settings.choices import Agent, Group, Objective, Problem
from trimtab.settings.fields import (
    ARGUMENT,
    COMMAND,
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
    Start,
    WorkspaceFolder,
    option,
    shaped,
)
from trimtab.settings.models import RunOptions, Settings
from trimtab.settings.optimize_conflicts import CONFLICTS, NOT_WITH_BUILD

IMAGE_STACK_GROWTH = 16
"""In bytes. With none at all, one more saved register anywhere on the deepest chain would cost all that -Oz gains."""
USUAL_SLOWDOWN = 5.0


class OptimizeSettings(Settings):
    FIRST_IN_THE_FORM = (
        *("build", "check", "workspace", "budget", "directory", "program", "keep", "benchmark", "max_slowdown"),
        *("allow", "deny", "max_stack_growth", "try_flags", "jobs", *NOT_WITH_BUILD),
    )
    CONFLICTS = CONFLICTS

    source: Annotated[
        str | None,
        option(f"{SOURCE_HELP} Not with --build.", "build/compile_commands.json"),
        ARGUMENT,
    ] = None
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
        option(
            "A shell command that rebuilds everything, with trimtab-cc in front of the compiler for links too.",
            "cmake --build build --clean-first",
        ),
        COMMAND,
    ] = None
    program: Annotated[
        tuple[str, ...],
        option("With --build, a file that is shipped. The default is all that is linked and stays.", "build/myapp"),
        OnCommandLine("PATH"),
    ] = ()
    allow: Annotated[
        tuple[Group, ...],
        option("A group of changes that gives something up. The report prices each. Most need --build.", "relocations"),
    ] = ()
    deny: Annotated[
        tuple[Group, ...], option("With --build, a group of options to leave as the build has it.", "lto")
    ] = ()
    max_stack_growth: Annotated[
        int | None,
        option(
            "With --build, how many bytes the stack may grow by."
            f" The default is {IMAGE_STACK_GROWTH} under a linker script, and otherwise no limit.",
            "64",
            ge=0,
        ),
        OnCommandLine("BYTES"),
    ] = None
    keep: Keep = ()
    try_flags: Annotated[
        tuple[str, ...],
        option(
            "With --build, flags of your own to price and never to publish, such as -DNDEBUG.",
            json_schema_extra={"items": {"type": "string", **shaped("A flag such as -DNDEBUG", r"""^\s*['"]?-""")}},
        ),
        OnCommandLine("FLAGS", name="try"),
    ] = ()
    benchmark: Annotated[
        str | None,
        option(
            "With --build, a shell command whose CPU time must not grow too much. If it has {cost}, the number that it"
            " writes to that file counts instead.",
            "build/myapp sample.dat",
        ),
        COMMAND,
    ] = None
    max_slowdown: Annotated[
        float | None,
        option(
            f"By what percent the benchmark's cost may grow. The default is the last given, or {USUAL_SLOWDOWN:g}.",
            "2.5",
            ge=0,
            allow_inf_nan=False,
        ),
        OnCommandLine("PERCENT"),
    ] = None

    @pydantic.field_validator("source")
    @classmethod
    def _no_source_is_none(cls, source: str | None) -> str | None:
        return source if source and source.strip() else None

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

    @property
    def problems(self) -> tuple[Problem, ...]:
        """In the order of their turns."""
        named = self.problem or (Problem.EVERYTHING if self.build else Problem.INLINING)
        denied = (Problem.FLAGS, Problem.PASSES) if Group.CODE_GENERATION in self.deny else ()
        return tuple(problem for problem in named.in_turn if problem not in denied)
