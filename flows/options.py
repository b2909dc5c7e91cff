"""The command-line options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from trimtab.results.workspace import Workspace
from trimtab.settings import HELP, Agent, Objective, Problem

Source = Annotated[str, typer.Argument(help=HELP["source"])]
WorkspaceFolder = Annotated[str, typer.Option(help=HELP["workspace"], metavar="DIR")]
Budget = Annotated[str, typer.Option(help=HELP["budget"], metavar="TIME")]
Rounds = Annotated[int | None, typer.Option(help=HELP["rounds"], metavar="N")]
Link = Annotated[str | None, typer.Option(help=HELP["link"], metavar="CMD")]
Check = Annotated[str | None, typer.Option(help=HELP["check"], metavar="CMD")]
Objects = Annotated[list[str] | None, typer.Option(help=f"{HELP['objects']} Repeat it for each.", metavar="PATTERN")]
ProblemName = Annotated[Problem, typer.Option(help=HELP["problem"])]
ObjectiveName = Annotated[Objective, typer.Option(help=HELP["objective"])]
UsesEncoder = Annotated[bool, typer.Option("--encoder", help=HELP["encoder"])]
AgentName = Annotated[Agent, typer.Option(help=HELP["agent"])]
Scheduler = Annotated[str | None, typer.Option(help=HELP["scheduler"], metavar="ADDRESS")]
CompileTimeLimit = Annotated[float, typer.Option(help=HELP["compile_time_limit"], metavar="SECONDS")]
Start = Annotated[str, typer.Option(help=HELP["start"], metavar="POLICY")]
Jobs = Annotated[int | None, typer.Option(help=HELP["jobs"], metavar="N")]
Seed = Annotated[int, typer.Option(help=HELP["seed"], metavar="N")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]


def workspace_at(folder: str) -> Workspace:
    return Workspace(Path(folder).expanduser().absolute())
