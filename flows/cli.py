"""The trimtab command. Prefect is imported only once the input has been found sound."""

import importlib.metadata
import json
import os
import platform
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from flows import file_commands, local, terminal
from flows.options import (
    AgentName,
    AsJson,
    Budget,
    Check,
    CompileTimeLimit,
    Jobs,
    Link,
    ObjectiveName,
    Objects,
    ProblemName,
    Rounds,
    Scheduler,
    Seed,
    Source,
    Start,
    UsesEncoder,
    WorkspaceFolder,
)
from trimtab.collect import plugin
from trimtab.corpus.extract import Build
from trimtab.demo import is_demo, prepare_demo
from trimtab.errors import UserError
from trimtab.flags.benchmarks import KNOWN, list_benchmarks
from trimtab.policy import PRETRAINED_POLICY
from trimtab.policy.encoder import Encoder
from trimtab.policy.policy import Policy
from trimtab.projects import FASTTEXT
from trimtab.results.published import WORKSPACE_FILE
from trimtab.results.report import Report
from trimtab.results.workspace import Workspace
from trimtab.settings import (
    DEFAULTS,
    DEMO,
    ENCODER_BUDGET,
    FLAG_DEFAULTS,
    HELP,
    FlagObjective,
    FlagSettings,
    SearchName,
    Settings,
    UnsafeGroup,
)
from trimtab.stages.start import named_policy
from trimtab.toolchain import survey

app = typer.Typer(
    help="Make C and C++ programs smaller than -Oz does, with the compiler that you already have.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(file_commands.app)

_OF_COMMANDS = ("as_json", "cron", "port")


def _parameters(options: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's options that are its flow's too. One that was not given keeps the flow's default."""
    return {name: value for name, value in options.items() if value is not None and name not in _OF_COMMANDS}


def _vet(given: dict[str, Any]) -> Settings:
    """Refuse what can be refused before Prefect starts."""
    settings = Settings.of(**given | (prepare_demo() if is_demo(given["source"]) else {}))
    Build.of(settings)
    Workspace(settings.folder).verify()
    named_policy(settings)
    if settings.encoder:
        Encoder.load(Workspace(settings.folder).encoder)
    return settings


def _optimize(as_json: bool, **given: Any) -> Report:
    settings = _vet(given)
    Workspace(settings.folder).require_idle()
    with local.prefect_session():
        from flows.optimize import optimize

        report: Report = optimize(**settings.model_dump())
    print(report.model_dump_json()) if as_json else terminal.show_report(report)
    return report


@app.command()
def demo(workspace: WorkspaceFolder = DEFAULTS.workspace, budget: Budget = "5m", as_json: AsJson = False) -> None:
    """Download fastText and make it smaller."""
    report = _optimize(as_json, source=DEMO, workspace=workspace, budget=budget)
    seen = "has" if FASTTEXT.name in report.pretrained_on else "has never"
    console = terminal.errors if as_json else terminal.output
    console.print(f"\nThe shipped policy, which this workspace started from, {seen} seen {FASTTEXT.name}.")


@app.command()
def optimize(
    source: Source,
    workspace: WorkspaceFolder,
    budget: Budget = DEFAULTS.budget,
    rounds: Rounds = None,
    link: Link = None,
    check: Check = None,
    objects: Objects = None,
    problem: ProblemName = DEFAULTS.problem,
    objective: ObjectiveName = DEFAULTS.objective,
    encoder: UsesEncoder = False,
    agent: AgentName = DEFAULTS.agent,
    start: Start = DEFAULTS.start,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    seed: Seed = DEFAULTS.seed,
    compile_time_limit: CompileTimeLimit = DEFAULTS.compile_time_limit,
    as_json: AsJson = False,
) -> None:
    """Make a program smaller, and publish the result for trimtab-cc."""
    _optimize(as_json, **_parameters(locals()))


@app.command()
def serve(
    source: Source,
    workspace: WorkspaceFolder,
    cron: Annotated[str, typer.Option(help="When to run, in UTC.", metavar="EXPR")] = "0 2 * * *",
    port: Annotated[int, typer.Option(help="For the server, unless one is configured.", min=1, max=65535)] = 4200,
    budget: Budget = DEFAULTS.budget,
    rounds: Rounds = None,
    link: Link = None,
    check: Check = None,
    objects: Objects = None,
    problem: ProblemName = DEFAULTS.problem,
    objective: ObjectiveName = DEFAULTS.objective,
    encoder: UsesEncoder = False,
    agent: AgentName = DEFAULTS.agent,
    start: Start = DEFAULTS.start,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    seed: Seed = DEFAULTS.seed,
    compile_time_limit: CompileTimeLimit = DEFAULTS.compile_time_limit,
) -> None:
    """Optimize on a schedule, with Prefect's UI, until Ctrl-C."""
    given = _parameters(locals())
    local.serve(_vet(given | {"directory": str(Path.cwd())}), cron, port)


@app.command()
def flags(
    sources: Annotated[
        list[str] | None, typer.Argument(help=f"{HELP['sources']} With none, lists the known projects.")
    ] = None,
    workspace: Annotated[str | None, typer.Option(help=HELP["workspace"], metavar="DIR")] = None,
    search: Annotated[SearchName, typer.Option(help=HELP["search"])] = FLAG_DEFAULTS.search,
    candidates: Annotated[
        int, typer.Option("-n", "--candidates", help=HELP["candidates"], metavar="COUNT")
    ] = FLAG_DEFAULTS.candidates,
    link: Link = None,
    check: Check = None,
    objects: Objects = None,
    objective: Annotated[FlagObjective, typer.Option(help=HELP["measure"])] = FLAG_DEFAULTS.measure,
    allow: Annotated[list[UnsafeGroup] | None, typer.Option(help=f"{HELP['allow']} Repeat it for each.")] = None,
    compiler: Annotated[str, typer.Option(help=HELP["compiler"], metavar="CC")] = FLAG_DEFAULTS.compiler,
    budget: Budget = FLAG_DEFAULTS.budget,
    batch: Annotated[int, typer.Option(help=HELP["batch"], metavar="N")] = FLAG_DEFAULTS.batch,
    actions: Annotated[int, typer.Option(help=HELP["actions"], metavar="N")] = FLAG_DEFAULTS.actions,
    max_values: Annotated[int, typer.Option(help=HELP["max_values"], metavar="N")] = FLAG_DEFAULTS.max_values,
    population: Annotated[int, typer.Option(help=HELP["population"], metavar="N")] = FLAG_DEFAULTS.population,
    log: Annotated[str | None, typer.Option(help=HELP["log"], metavar="FILE")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    seed: Seed = DEFAULTS.seed,
    compile_time_limit: CompileTimeLimit = FLAG_DEFAULTS.compile_time_limit,
    as_json: AsJson = False,
) -> None:
    """Find one set of GCC's or clang's flags that makes a program smaller, and publish it."""
    given = _parameters(locals())
    if not sources:
        known = {name: description for name, (description, _) in KNOWN.items()}
        print(json.dumps({"benchmarks": known}) if as_json else "\n".join(f"{n:10}{text}" for n, text in known.items()))
        return
    if workspace is None:
        raise UserError("Give --workspace, a folder for the search and its result.")
    for settings in list_benchmarks(sources, FlagSettings.from_parameters(given)).values():
        Build.of(settings)
        Workspace(settings.folder).verify()
        Workspace(settings.folder).require_idle()
    with local.prefect_session():
        from flows.tune_flags import tune_flags

        report = tune_flags(**given)
    print(report.model_dump_json()) if as_json else terminal.show_flags(report)


@app.command()
def encoder(
    source: Source,
    workspace: WorkspaceFolder,
    budget: Budget = ENCODER_BUDGET,
    objects: Objects = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    seed: Seed = DEFAULTS.seed,
    compile_time_limit: CompileTimeLimit = DEFAULTS.compile_time_limit,
    as_json: AsJson = False,
) -> None:
    """Train the live-range encoder, which `optimize --encoder` gives to the eviction policy."""
    given = _parameters(locals())
    Workspace(_vet(given).folder).require_idle()
    with local.prefect_session():
        from flows.pretrain_encoder import pretrain_encoder

        report = pretrain_encoder(**given)
    print(report.model_dump_json()) if as_json else terminal.show_encoder(report)


@app.command()
def train(
    sources: Annotated[list[str], typer.Argument(help="Sources as for optimize, or workspaces that hold lessons.")],
    workspace: WorkspaceFolder,
    budget: Budget = DEFAULTS.budget,
    rounds: Rounds = None,
    start: Start = DEFAULTS.start,
    jobs: Jobs = None,
    seed: Seed = DEFAULTS.seed,
) -> None:
    """Train one workspace's policy on several corpora."""
    given = {name: value for name, value in _parameters(locals()).items() if name != "sources"}
    settings = Settings.of(source=sources[0], **given)
    for source in sources:
        if not (settings.path(source) / WORKSPACE_FILE).exists():
            Build(settings.path(source))
    named_policy(settings)
    with local.prefect_session():
        from flows.train import train as train_flow

        policy = train_flow(sources, **given)
    terminal.output.print(f"The policy is {policy}. Optimize in this workspace, or give that file to --start.")


@app.command()
def doctor() -> None:
    """Say what is installed, and what each compiler can do."""
    say = terminal.output.print
    packages = (
        f"{name} {importlib.metadata.version(name)}" for name in ("trimtab", "prefect", "tensorflow", "tf-agents")
    )
    say(f"{', '.join(packages)}, Python {platform.python_version()}, {DEFAULTS.workers} cores")
    say(f"The shipped policy was trained on {', '.join(Policy.load(PRETRAINED_POLICY).trained_on)}.")
    for family in ("clang", "gcc"):
        for compiler in survey.installed(family):
            say(f"{compiler.path}: {compiler.version}\n    {survey.describe(compiler)}")
            if compiler.default_slot:
                say(f"    plugin for register allocation: {plugin.describe(compiler)}")
    say(f"The demo will use {survey.usable_clang()}.")


def main() -> None:
    local.start_clock()
    try:
        app()
    except UserError as error:
        terminal.errors.print(f"trimtab: {error}")
        if isinstance(error, local.ServerLost):
            os._exit(2)
        sys.exit(2)
    except OSError as error:
        terminal.errors.print(f"trimtab: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        sys.exit(2)
