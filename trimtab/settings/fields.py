"""How an option is declared, and those that several flows have."""

import re
from typing import Annotated, Any, NamedTuple

from pydantic import Field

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
    name: str | None = None
    """Without the dashes."""


def option(description: str, example: str | None = None, **limits: Any) -> Any:
    """The example is what a person would type into Prefect's form."""
    return Field(description=description, examples=[example] if example else None, **limits)


def refusal(expected: str) -> dict[str, Any]:
    """JSON Schema with which Prefect's form and server refuse a value, in the words "'...' was expected".

    No other keyword lets a schema word the message.
    """
    return {"const": expected}


def shaped(expected: str, pattern: str) -> dict[str, Any]:
    """JSON Schema that refuses other text before there is a run."""
    return {"if": {"pattern": pattern}, "else": refusal(expected)}


NUMBER, COMMAND = OnCommandLine("N"), OnCommandLine("CMD")
ARGUMENT = OnCommandLine(is_argument=True)
SOURCE_HELP = f"A compile_commands.json, a folder that holds one, a corpus, also MLGO's, or '{DEMO}' for fastText."

Source = Annotated[str, option(SOURCE_HELP, min_length=1), ARGUMENT]
WorkspaceFolder = Annotated[
    str,
    option(
        "The folder that keeps what runs have found, and the published result. Use the same one each time.",
        "~/size/myapp",
        min_length=1,
    ),
    OnCommandLine("DIR"),
]
Duration = Annotated[
    str,
    option(
        "Wall time for the whole run, such as 90s, 20m or 1h30m. Allow the time of twenty builds or more.",
        coerce_numbers_to_str=True,
        json_schema_extra=shaped("A time such as 90s, 20m or 1h30m", rf"^(?=.*[1-9])\s*(?i:{_AMOUNT})+\s*$"),
    ),
    OnCommandLine("TIME"),
]
Rounds = Annotated[
    int | None,
    option("The most rounds for each problem. The default is as many as the budget allows.", "3", ge=1),
    NUMBER,
]
Link = Annotated[
    str | None,
    option(
        "With a SOURCE, a shell command that links {objects} into {output}. Without it, sizes are estimates.",
        "clang++ {objects} -o {output}",
        json_schema_extra=shaped(
            "A command with {objects} and {output}", r"^$|^(?=[\s\S]*\{objects\})[\s\S]*\{output\}"
        ),
    ),
    COMMAND,
]
NOTHING_TO_CHECK = "Bad --check: there is no program to check without --link"
Check = Annotated[
    str | None,
    option(
        "A shell command that tests the program, and must succeed before a result is published. If it has {output},"
        " that is the program's path.",
        "ctest --test-dir build",
    ),
    COMMAND,
]
Objects = Annotated[
    tuple[str, ...],
    option(
        "Patterns for the sources or objects that are linked, if not all are. One with ! in front leaves out.", "!tests"
    ),
    OnCommandLine("PATTERN"),
]
Keep = Annotated[
    tuple[str, ...],
    option(
        "Sources to compile to the very bytes of the plain build, by path or base name, with wildcards."
        " Later runs remember them, until one gives an empty pattern.",
        "drivers/*_isr.c",
    ),
    OnCommandLine("PATTERN"),
]
Start = Annotated[
    str,
    option(f"A new workspace's first policy: '{PRETRAINED}', '{SCRATCH}' (a clone of the default) or a file."),
    OnCommandLine("POLICY"),
]
Jobs = Annotated[
    int | None, option("Compiles at a time. The default is one for each core.", "4", ge=1, le=1024), NUMBER
]
Scheduler = Annotated[
    str | None,
    option("The address of a Dask scheduler whose workers do the compiling, such as tcp://host:8786."),
    OnCommandLine("ADDRESS"),
]
Directory = Annotated[
    str | None,
    option(
        "Where relative paths start, and the commands run. The default is where trimtab was started.", "~/src/myapp"
    ),
    OnCommandLine(is_offered=False),
]
Seed = Annotated[int, option("A whole number that seeds sampling and training.", ge=0), NUMBER]
CompileTimeLimit = Annotated[
    float, option("Seconds after which one compile is killed.", gt=0, le=86400), OnCommandLine("SECONDS")
]
