"""The commands that start flows. Prefect is imported only once the input has been found sound."""

import functools
import importlib
import importlib.metadata
import json
import os
import platform
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from trimtab.build import survey
from trimtab.build.demo import prepare_demo_build
from trimtab.build.projects import FASTTEXT
from trimtab.build.source import Source
from trimtab.cli import file_commands, terminal
from trimtab.cli.options import AsJson, stated, typed, with_options, workspace_in
from trimtab.cli.session import ServerLost, prefect_session
from trimtab.errors import UserError
from trimtab.pipeline.benchmarks import KNOWN, list_benchmarks
from trimtab.pipeline.host import Host, read_source
from trimtab.pipeline.inputs import named_policy, run_options, with_demo_build
from trimtab.report.models import Report, Withdrawn
from trimtab.runtime import plugin
from trimtab.runtime.inference import PRETRAINED_POLICY
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import WORKSPACE_FILE
from trimtab.settings.models import EncoderSettings, FlagSettings, RunOptions, Settings, TrainSettings, cores
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.folder import Workspace
from trimtab.workspace.results import refuse_result_of_build, sound_current

app = typer.Typer(
    help="Make C and C++ programs smaller than -Oz and -flto do, with the compiler that you already have.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(file_commands.app)

_STARTED = time.monotonic()
"""Starting Prefect counts against the budget."""
_WITHDRAWN_STATUS = 1
_read_source_once = functools.cache(read_source)


def _vet(runs: Iterable[RunOptions]) -> None:
    """Refuse what can be refused before Prefect starts."""
    for options in runs:
        if options.source:
            _read_source_once(options)
        Workspace(options.folder).verify()
        Workspace(options.folder).require_idle()


def _vet_optimize(settings: OptimizeSettings) -> RunOptions:
    options = run_options(with_demo_build(settings))
    if options.source:
        _read_source_once(options)
    Workspace(options.folder).verify()
    result = sound_current(options.folder)
    if options.source:
        refuse_result_of_build(result)
    named_policy(settings.start, options)
    if settings.encoder:
        Encoder.load(Workspace(options.folder).encoder)
    return options


def call_flow(name: str, settings: Settings, host: Host) -> Any:
    with prefect_session(host):
        return getattr(importlib.import_module(f"flows.{name}"), name)(**settings.model_dump())


def _run_flow(name: str, settings: Settings, show: Callable[[Any], None], *, as_json: bool = False) -> Any:
    """Run a flow of that name, and show what it gives. A run that withdrew a result is shown too, and then fails."""
    host = Host(new_progress=terminal.TerminalProgress, started=_STARTED, read_source=_read_source_once)
    try:
        result = call_flow(name, settings, host)
    except Withdrawn as withdrawn:
        result = withdrawn.report
    print(result.model_dump_json()) if as_json else show(result)
    if isinstance(result, Report) and result.withdrawal:
        terminal.errors.print(f"trimtab: {result.withdrawal}")
        raise typer.Exit(_WITHDRAWN_STATUS)
    return result


def _optimize(settings: OptimizeSettings, as_json: bool) -> Any:
    _vet([_vet_optimize(settings)])
    return _run_flow("optimize", settings, terminal.show_report, as_json=as_json)


@app.command()
@with_options(OptimizeSettings, only=["workspace", "budget"], workspace="trimtab-demo", budget="5m")
def demo(as_json: AsJson = False, **given: Any) -> None:
    """Download fastText and make it smaller."""
    commands = prepare_demo_build(workspace_in(given).folder)
    report = _optimize(OptimizeSettings.of(**commands, **given), as_json)
    seen = "has" if FASTTEXT.name in report.pretrained_on else "has never"
    console = terminal.errors if as_json else terminal.output
    console.print(f"\nThe shipped policy, which this workspace started from, {seen} seen {FASTTEXT.name}.")


@app.command()
@with_options(OptimizeSettings)
def optimize(as_json: AsJson = False, **given: Any) -> None:
    """Make a program smaller, and publish the result for trimtab-cc."""
    _optimize(OptimizeSettings.of(**stated(given)), as_json)


@app.command()
@with_options(OptimizeSettings)
def serve(
    context: typer.Context,
    cron: Annotated[str, typer.Option(help="When to run, in UTC.", metavar="EXPR")] = "0 2 * * *",
    port: Annotated[int, typer.Option(help="For the server, unless one is configured.", min=1, max=65535)] = 4200,
    **given: Any,
) -> None:
    """Optimize on a schedule, with Prefect's UI, until Ctrl-C."""
    from trimtab.cli.serve import serve_nightly

    settings = OptimizeSettings.of(**stated(given), directory=str(Path.cwd()))
    _vet_optimize(settings)
    serve_nightly(settings.model_dump(mode="json", include={"directory", *typed(context, given)}), cron, port)


@app.command()
@with_options(FlagSettings, optional=["sources", "workspace"])
def flags(as_json: AsJson = False, **given: Any) -> None:
    """Find GCC's or clang's flags that make a program smaller, and publish them. With no source, list projects."""
    if not given["sources"]:
        known = {name: description for name, (description, _) in KNOWN.items()}
        print(json.dumps({"benchmarks": known}) if as_json else "\n".join(f"{n:10}{text}" for n, text in known.items()))
        return
    if given["workspace"] is None:
        raise UserError("Give --workspace, a folder for the search and its result.")
    settings = FlagSettings.of(**stated(given))
    _vet(list_benchmarks(settings).values())
    _run_flow("tune_flags", settings, terminal.show_flags, as_json=as_json)


@app.command()
@with_options(EncoderSettings)
def encoder(as_json: AsJson = False, **given: Any) -> None:
    """Train the live-range encoder, which `optimize --encoder` gives to the eviction policy."""
    settings = EncoderSettings.of(**stated(given))
    _vet([run_options(settings)])
    _run_flow("pretrain_encoder", settings, terminal.show_encoder, as_json=as_json)


@app.command()
@with_options(TrainSettings)
def train(**given: Any) -> None:
    """Train one workspace's policy on several corpora."""
    settings = TrainSettings.of(**stated(given))
    options = settings.pick(RunOptions, source=settings.sources[0])
    for source in map(options.path, settings.sources):
        if not (source / WORKSPACE_FILE).exists():
            Source(source)
    named_policy(settings.start, options)
    _run_flow("train", settings, terminal.show_policy)


@app.command()
def doctor() -> None:
    """Say what is installed, and what each compiler can do."""
    say = terminal.output.print
    packages = (
        f"{name} {importlib.metadata.version(name)}" for name in ("trimtab", "prefect", "tensorflow", "tf-agents")
    )
    say(f"{', '.join(packages)}, Python {platform.python_version()}, {cores()} cores")
    say(f"The shipped policy was trained on {', '.join(Policy.load(PRETRAINED_POLICY).trained_on)}.")
    for compiler in (*survey.installed("clang"), *survey.installed("gcc"), *survey.installed_for_other_targets()):
        say(f"{compiler.path}: {compiler.version}\n    {survey.describe(compiler)}")
        if compiler.default_slot:
            say(f"    plugin for register allocation: {plugin.describe(compiler)}")
    say(f"The demo will use {survey.usable_clang()}.")


def main() -> None:
    try:
        app()
    except UserError as error:
        terminal.errors.print(f"trimtab: {error}")
        if isinstance(error, ServerLost):
            os._exit(2)
        sys.exit(2)
    except OSError as error:
        terminal.errors.print(f"trimtab: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        sys.exit(2)
