"""The commands that work on files alone, and start no flow."""

import enum
import json
import shlex
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from flows import terminal
from flows.options import AsJson, Jobs, Objects, Source, WorkspaceFolder, workspace_at
from trimtab.collect.job import compile_module
from trimtab.corpus import mlgo
from trimtab.corpus.extract import Build
from trimtab.demo import is_demo, prepare_demo
from trimtab.errors import CompileError, UserError
from trimtab.exchange.bundle import write_bundle
from trimtab.exchange.from_mlgo import import_from_mlgo
from trimtab.exchange.to_mlgo import export_for_mlgo
from trimtab.results.best import BestTrajectories
from trimtab.results.failures import failed_job
from trimtab.results.rollback import roll_back
from trimtab.settings import DEFAULTS, Settings

app = typer.Typer()
best_app = typer.Typer(help="Work with best-trajectory files.", no_args_is_help=True)
app.add_typer(best_app, name="best")


class Format(enum.StrEnum):
    TRIMTAB = "trimtab"
    MLGO = "mlgo"


@app.command()
def rollback(
    workspace: WorkspaceFolder,
    to: Annotated[
        int | None, typer.Option(help="A result's number. The default is the one before.", metavar="N")
    ] = None,
) -> None:
    """Return to an earlier published result."""
    result = roll_back(workspace_at(workspace), to)
    size = result.facts["optimized_bytes"]
    terminal.output.print(
        f"Result {result.number} is current. It was {size:,} bytes when published. Rebuild from clean."
    )


@app.command()
def reproduce(
    module: Annotated[str, typer.Argument(help="Its name in the report.")], workspace: WorkspaceFolder
) -> None:
    """Repeat a compile that the last run set aside, with the same advice."""
    job = failed_job(workspace_at(workspace), module)
    terminal.output.print(f"{shlex.join(job.argv('module.o'))}, advised")
    try:
        compile_module(job)
    except CompileError as error:
        terminal.output.print(f"It fails: {error}")
        raise typer.Exit(1) from error
    terminal.output.print("It compiles now.")


@app.command()
def extract(
    source: Source,
    out: Annotated[Path, typer.Option(help="The folder for the corpus.", metavar="DIR")],
    objects: Objects = None,
    form: Annotated[Format, typer.Option("--format", help="Whose kind of corpus to write.")] = Format.TRIMTAB,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Turn a build into a corpus that needs neither its sources nor its build tree."""
    source = prepare_demo()["source"] if is_demo(source) else source
    settings = Settings.of(source=source, workspace=str(out), objects=objects or (), jobs=jobs)
    build, limit = Build.of(settings), settings.compile_time_limit
    with tempfile.TemporaryDirectory() as scratch, terminal.TerminalProgress().bar("extract", len(build)) as advance:
        folder = Path(scratch) if form is Format.MLGO else settings.folder
        corpus = build.extract(folder, jobs=settings.workers, time_limit=limit, on_module=advance)
        mlgo.write_corpus(corpus, settings.folder, settings.workers) if form is Format.MLGO else corpus.save()
    skipped = [(module.name, module.skipped) for module in corpus.modules if module.skipped]
    if as_json:
        reasons = [{"module": name, "reason": reason} for name, reason in skipped]
        print(json.dumps({"modules": len(corpus.usable), "skipped": reasons}))
    else:
        terminal.show_skipped(skipped)
        terminal.output.print(f"Extracted {len(corpus.usable)} modules to {out}.")


@app.command()
def export(
    workspace: WorkspaceFolder,
    out: Annotated[Path, typer.Option(help="A new folder, or that of an earlier export.", metavar="DIR")],
    form: Annotated[
        Format,
        typer.Option("--format", help="A bundle for trimtab-cc, or a policy, corpus, traces and more for MLGO."),
    ] = Format.TRIMTAB,
) -> None:
    """Write the published result as a small bundle, with no corpus or source, to commit and use in CI."""
    folder = out.expanduser().absolute()
    if form is Format.MLGO:
        agreement = export_for_mlgo(workspace_at(workspace), folder, DEFAULTS.workers)
        terminal.output.print(
            f"Wrote {out}. Its policy has only the features that an embedded model gets, and agrees with the"
            f" workspace's on {agreement:.1%} of the corpus's decisions."
        )
    else:
        size = write_bundle(workspace_at(workspace), folder)
        terminal.output.print(
            f"Wrote {size:,} bytes to {out}. To use them, build through trimtab-cc with the very same compiler:\n"
            f"  export TRIMTAB_WORKSPACE={shlex.quote(str(folder))}"
        )


@app.command("import")
def import_(
    workspace: WorkspaceFolder,
    traces: Annotated[
        list[Path] | None, typer.Option(help="TFRecords for the first policy to clone. Repeatable.", metavar="FILE")
    ] = None,
    buckets: Annotated[
        Path | None, typer.Option(help="A folder of .buckets files, for the first policy's quantiles.", metavar="DIR")
    ] = None,
    best: Annotated[
        list[Path] | None, typer.Option(help="Best trajectories for the next run to try. Repeatable.", metavar="FILE")
    ] = None,
) -> None:
    """Bring MLGO's inlining traces, vocabulary or best trajectories into a workspace."""
    if not (traces or buckets or best):
        raise UserError("Give --traces, --buckets or --best.")
    terminal.output.print("\n".join(import_from_mlgo(workspace_at(workspace), traces or [], buckets, best or [])))


@best_app.command()
def merge(
    files: Annotated[list[Path], typer.Argument(help="Best-trajectory JSON files. The earlier wins a tie.")],
    out: Annotated[Path, typer.Option(help="The merged JSON file.", metavar="FILE")],
    csv: Annotated[Path | None, typer.Option(help="Also write it as CSV.", metavar="FILE")] = None,
) -> None:
    """Keep the cheapest trajectory of each module from several files."""
    merged = BestTrajectories()
    for path in files:
        merged.merge(BestTrajectories.load(path))
    merged.save(out)
    if csv:
        merged.write_csv(csv)
    terminal.errors.print(f"Wrote {len(merged)} trajectories to {out}.")
