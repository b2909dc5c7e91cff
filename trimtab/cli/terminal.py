"""What the command line shows. All of it goes to standard error, except a closing table or JSON."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import rich.progress
from rich.console import Console
from rich.table import Column, Table

from trimtab.collect.progress import Progress
from trimtab.report.models import EncoderReport, FlagsReport, Report
from trimtab.report.sections import is_number
from trimtab.report.summary import summary_sections, usage_section
from trimtab.runtime.published import CURRENT

_SKIPPED_SHOWN = 10

errors = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
output = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


class TerminalProgress(Progress):
    def say(self, message: str) -> None:
        errors.print(message)

    @contextlib.contextmanager
    def bar(self, name: str, total: int) -> Iterator[Callable[[], None]]:
        if not errors.is_terminal:
            if "round" not in name:
                self.say(f"{name.capitalize()}: {total} to compile")
            yield lambda: None
            return
        columns = ("{task.description}", rich.progress.BarColumn(), rich.progress.MofNCompleteColumn())
        with rich.progress.Progress(*columns, console=errors, transient=True, refresh_per_second=4) as bars:
            task = bars.add_task(name, total=total)
            yield lambda: bars.advance(task)


def show_skipped(skipped: list[tuple[str, str]]) -> None:
    for module, reason in skipped[:_SKIPPED_SHOWN]:
        output.print(f"Skipped {module}: {reason}")
    if len(skipped) > _SKIPPED_SHOWN:
        output.print(f"Skipped {len(skipped) - _SKIPPED_SHOWN} more; --json lists them all.")


def _show_rows(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """A number is never broken."""
    are_numbers = (all(is_number(row[place]) or not row[place] for row in rows) for place in range(len(header)))
    columns = (
        Column(title, justify="right", min_width=max(len(row[place]) for row in rows))
        if numbers
        else Column(title, overflow="fold")
        for place, (title, numbers) in enumerate(zip(header, are_numbers, strict=True))
    )
    if rows:
        table = Table(*columns)
        for row in rows:
            table.add_row(*row)
        output.print(table)


def show_encoder(report: EncoderReport) -> None:
    _show_rows(report.HEADER, report.rows())
    show_skipped([(skipped.module, skipped.reason) for skipped in report.skipped])
    output.print(f"{report.verdict()}\nTo use it, optimize in this workspace with --problem eviction --encoder.")


def show_flags(report: FlagsReport) -> None:
    for name, own in (report.benchmarks or {"": report}).items():
        output.print(f"\n{name}: {own.search_summary()}" if name else own.search_summary())
        show_report(own)
        if own.flags:
            output.print(f"Or take the flags from flags.rsp or flags.cmake in {Path(own.workspace) / CURRENT}.")


def show_report(report: Report) -> None:
    result, *details = summary_sections(report)
    for section in filter(None, (*details, result, usage_section(report))):  # in a terminal, the end is what is read
        output.print(f"\n{section.title}", style="bold")
        for sentence in section.text:
            output.print(sentence)
        _show_rows(section.header, section.rows)
        for command in section.commands:
            output.print(f"  {command}")


def show_policy(policy: Path) -> None:
    output.print(f"The policy is {policy}. Optimize in this workspace, or give that file to --start.")
