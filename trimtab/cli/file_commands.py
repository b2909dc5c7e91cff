"""The commands that work on files alone, and start no flow."""

import enum
import json
import shlex
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from trimtab.build import mlgo
from trimtab.cli import terminal
from trimtab.cli.options import AsJson, stated, with_options, with_workspace, workspace_in
from trimtab.errors import CompileError, UserError
from trimtab.exchange.bundle import write_bundle
from trimtab.exchange.from_mlgo import import_from_mlgo
from trimtab.exchange.to_mlgo import export_for_mlgo
from trimtab.pipeline.failures import failed_compile
from trimtab.pipeline.host import read_source
from trimtab.pipeline.inputs import run_options
from trimtab.pipeline.notices import rollback_on_the_page
from trimtab.results.best import BestTrajectories, merge_files
from trimtab.settings.models import cores
from trimtab.settings.optimize import OptimizeSettings
from trimtab.workspace.rollback import lacks_the_limit, roll_back

app = typer.Typer()
best_app = typer.Typer(help="Work with best-trajectory files.", no_args_is_help=True)
app.add_typer(best_app, name="best")


class Format(enum.StrEnum):
    TRIMTAB = "trimtab"
    MLGO = "mlgo"


@app.command()
@with_workspace
def rollback(
    to: Annotated[
        int | None, typer.Option(help="A result's number. The default is the one before.", metavar="N")
    ] = None,
    **given: Any,
) -> None:
    """Return to an earlier published result."""
    workspace = workspace_in(given)
    result, damage = roll_back(workspace, to)
    if damage:
        terminal.output.print(f"{damage} The best trajectories are whole, and the next run publishes them again.")
    if result:
        size = result.facts["optimized_bytes"]
        terminal.output.print(
            f"Result {result.number} is current. It was {size:,} bytes when published. Rebuild from clean,"
            " and export again if you have a bundle."
        )
        if lacks_the_limit(result):
            terminal.output.print("It was never timed against the limit on slowdown that a later result had.")
    else:
        terminal.output.print("No sound result came before it, so trimtab-cc compiles plainly until then.")
    rollback_on_the_page(workspace.folder)


@app.command()
@with_workspace
def reproduce(module: Annotated[str, typer.Argument(help="Its name in the report.")], **given: Any) -> None:
    """Repeat a compile that the last run set aside, with the same advice."""
    request, time_limit = failed_compile(workspace_in(given), module)
    terminal.output.print(f"{shlex.join([request.unit.compiler.path, *request.unit.arguments(), '-c'])}, advised")
    try:
        request.run(time_limit)
    except CompileError as error:
        terminal.output.print(f"It fails: {error}")
        raise typer.Exit(1) from error
    terminal.output.print("It compiles now.")


@app.command()
@with_options(OptimizeSettings, only=["source", "objects", "jobs"])
def extract(
    out: Annotated[Path, typer.Option(help="The folder for the corpus.", metavar="DIR")],
    form: Annotated[Format, typer.Option("--format", help="Whose kind of corpus to write.")] = Format.TRIMTAB,
    as_json: AsJson = False,
    **given: Any,
) -> None:
    """Turn a build into a corpus that needs neither its sources nor its build tree."""
    if not given["source"]:
        raise UserError("Give a SOURCE: a compile_commands.json, or a folder that holds one.")
    options = run_options(OptimizeSettings.of(**stated(given), workspace=str(out)))
    build, limit = read_source(options), options.compile_time_limit
    with tempfile.TemporaryDirectory() as scratch, terminal.TerminalProgress().bar("extract", len(build)) as advance:
        folder = Path(scratch) if form is Format.MLGO else options.folder
        corpus = build.extract(folder, jobs=options.workers, time_limit=limit, on_module=advance)
        mlgo.write_corpus(corpus, options.folder, options.workers) if form is Format.MLGO else corpus.save()
    skipped = [(module.name, module.skipped) for module in corpus.modules if module.skipped]
    if as_json:
        reasons = [{"module": name, "reason": reason} for name, reason in skipped]
        print(json.dumps({"modules": len(corpus.usable), "skipped": reasons}))
    else:
        terminal.show_skipped(skipped)
        terminal.output.print(f"Extracted {len(corpus.usable)} modules to {out}.")


@app.command()
@with_workspace
def export(
    out: Annotated[Path, typer.Option(help="A new folder, or that of an earlier export.", metavar="DIR")],
    form: Annotated[
        Format,
        typer.Option("--format", help="A bundle for trimtab-cc, or a policy, corpus, traces and more for MLGO."),
    ] = Format.TRIMTAB,
    **given: Any,
) -> None:
    """Write the published result as a bundle, with its own trimtab-cc and trimtab-size, to commit and use in CI."""
    folder = out.expanduser().absolute()
    if form is Format.MLGO:
        agreement = export_for_mlgo(workspace_in(given), folder, cores())
        terminal.output.print(
            f"Wrote {out}. Its policy has only the features that an embedded model gets, and agrees with the"
            f" workspace's on {agreement:.1%} of the corpus's decisions."
        )
    else:
        size = write_bundle(workspace_in(given), folder)
        terminal.output.print(
            f"The bundle {out} is up to date, and has {size:,} bytes. Commit all of it, and put this in front of the"
            " very same compiler:\n"
            f"  {shlex.quote(str(folder / 'trimtab-cc'))}"
        )


@app.command("import")
@with_workspace
def import_(
    traces: Annotated[
        list[Path] | None, typer.Option(help="TFRecords for the first policy to clone. Repeatable.", metavar="FILE")
    ] = None,
    buckets: Annotated[
        Path | None, typer.Option(help="A folder of .buckets files, for the first policy's quantiles.", metavar="DIR")
    ] = None,
    best: Annotated[
        list[Path] | None, typer.Option(help="Best trajectories for the next run to try. Repeatable.", metavar="FILE")
    ] = None,
    **given: Any,
) -> None:
    """Bring MLGO's inlining traces, vocabulary or best trajectories into a workspace."""
    if not (traces or buckets or best):
        raise UserError("Give --traces, --buckets or --best.")
    terminal.output.print("\n".join(import_from_mlgo(workspace_in(given), traces or [], buckets, best or [])))


@best_app.command()
def merge(
    files: Annotated[list[Path], typer.Argument(help="Best-trajectory JSON files. The earlier wins a tie.")],
    out: Annotated[Path, typer.Option(help="The merged JSON file.", metavar="FILE")],
    csv: Annotated[Path | None, typer.Option(help="Also write it as CSV.", metavar="FILE")] = None,
) -> None:
    """Keep the cheapest trajectory of each module from several files."""
    merged = BestTrajectories.load(merge_files(files, out))
    if csv:
        merged.write_csv(csv)
    terminal.errors.print(f"Wrote {len(merged)} trajectories to {out}.")
