"""The report as people read it: parts that each become a Prefect artifact, and together one HTML file."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from trimtab.report.build_models import BuildReport
from trimtab.report.history import Night
from trimtab.report.models import Report
from trimtab.report.sections import ReportSection
from trimtab.report.summary import run_label, summary_sections
from trimtab.report.training import training_sections

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px system-ui, sans-serif; max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
h1, p { overflow-wrap: anywhere }
img { max-width: 100% }
table { border-collapse: collapse }
td, th { border-bottom: 1px solid #ccc; padding: .3rem .5rem; text-align: left }
td.words { overflow-wrap: anywhere; min-width: 6rem }
.number { white-space: nowrap; text-align: right }
.scrolls { overflow-x: auto }
</style>"""


class Part(NamedTuple):
    key: str
    title: str
    sections: Sequence[ReportSection]

    def markdown(self) -> str:
        return "\n\n".join(section.markdown() for section in self.sections)


def parts(report: Report, nights: Sequence[Night]) -> list[Part]:
    """Those that have something to show."""
    from trimtab.report import charts, treemap  # Matplotlib takes a second to load, which most commands are spared

    both_charts = [charts.size_against_time(report), charts.size_across_nights(nights)]
    summary = [*summary_sections(report), ReportSection("Size over this run, and across runs", charts=both_charts)]
    if isinstance(report, BuildReport) and report.speed:
        trade = charts.size_against_speed(report.speed, report.optimized_bytes)
        summary.append(ReportSection("Size against speed, plotted", charts=[trade]))
    for program in (program for program in report.programs if program.bytes_by_library):
        text = [f"{program.path} as built, with a colour for each library. trimtab-size --by file gives every row."]
        summary.append(ReportSection("Where the bytes are", text, charts=[treemap.treemap(program.bytes_by_library)]))
    found = Part("summary", "Summary", summary), Part("training", "Training", training_sections(report))
    return [part for part in found if part.sections]


def failure_part(run: str | None, ended: str, cause: str) -> Part:
    text = [
        f"{run_label(run, ended)} failed.",
        *cause.splitlines(),
        "Nothing is known about today's code. report.json in the workspace is of the last run that finished.",
    ]
    return Part("summary", "Summary", [ReportSection("The last run failed", text)])


def html_page(title: str, shown: Sequence[Part]) -> str:
    blocks = [_HEAD, f"<title>{html.escape(title)}</title>", f"<h1>{html.escape(title)}</h1>"]
    for part in shown:
        blocks += [f"<h2>{part.title}</h2>", *(section.html() for section in part.sections)]
    return "\n".join(blocks)
