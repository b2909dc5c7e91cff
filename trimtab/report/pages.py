"""The report as people read it: parts that each become a Prefect artifact, and together one HTML file."""

import html
from collections.abc import Sequence
from typing import NamedTuple

from trimtab.report.build_models import BuildReport
from trimtab.report.history import Night, minute_of
from trimtab.report.models import Report
from trimtab.report.sections import ReportSection
from trimtab.report.summary import summary_sections, usage_section
from trimtab.report.training import training_sections

_NIGHTS_SHOWN = 10
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>
body { font: 15px system-ui, sans-serif; max-width: 52rem; margin: 1rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.3rem }
h2 + h3 + p { font-size: 1.2rem; font-weight: 600 }
img { max-width: 100% }
pre { white-space: pre-wrap; background: #f4f4f4; padding: .5rem }
table { border-collapse: collapse }
td, th { border-bottom: 1px solid #ccc; padding: .3rem .5rem; text-align: left }
.words { min-width: 5rem }
.number { white-space: nowrap; text-align: right }
/* On a phone, each row of a table with many columns becomes a card. */
@media (max-width: 44rem) {
  .wide, .wide tbody, .wide tr { display: block }
  .wide thead, .wide td:empty { display: none }
  .wide tr { border-bottom: 1px solid #ccc; padding: .4rem 0 }
  .wide td { display: flex; justify-content: space-between; gap: 1rem; border: 0; padding: .1rem 0; text-align: right }
  .wide td::before { content: attr(data-label); color: #555; text-align: left; white-space: normal; flex: 0 0 40% }
  .wide td:first-child { font-weight: 600; text-align: left }
  .wide td:first-child::before { content: none }
}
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

    result, *details = summary_sections(report)
    summary = [result, *filter(None, [usage_section(report)]), *details, history_section(nights)]
    summary.append(ReportSection("Size over this run", charts=[charts.size_against_time(report)]))
    if isinstance(report, BuildReport) and report.speed:
        trade = charts.size_against_speed(report.speed, report.optimized_bytes)
        summary.append(ReportSection("Size against speed, plotted", charts=[trade]))
    for program in (program for program in report.programs if program.bytes_by_library):
        text = [f"{program.path} as built, with a colour for each library. trimtab-size --by file gives every row."]
        summary.append(ReportSection("Where the bytes are", text, charts=[treemap.treemap(program.bytes_by_library)]))
    found = Part("summary", "Summary", summary), Part("training", "Training", training_sections(report))
    return [part for part in found if part.sections]


def history_section(nights: Sequence[Night]) -> ReportSection:
    from trimtab.report import charts

    rows = [
        (
            minute_of(night.finished),
            night.headline,
            str(night.result or ""),
            f"{night.baseline_bytes:,}",
            f"{night.optimized_bytes:,}",
        )
        for night in reversed(nights[-_NIGHTS_SHOWN:])
    ]
    header = "ended, UTC", "what it changed", "result in force", "as built", "through trimtab-cc"
    return ReportSection("The last runs that finished", (), header, rows, charts=[charts.size_across_nights(nights)])


def notice_part(text: Sequence[str], nights: Sequence[Night]) -> Part:
    """It stands in the place of a summary."""
    notice = ReportSection("Result", [*text, "report.json in the workspace is of the last run that finished."])
    return Part("summary", "Summary", [notice, *([history_section(nights)] if nights else [])])


def html_page(title: str, shown: Sequence[Part]) -> str:
    blocks = [_HEAD, f"<title>{html.escape(title)}</title>", f"<h1>{html.escape(title)}</h1>"]
    for part in shown:
        blocks += [f"<h2>{part.title}</h2>", *(section.html() for section in part.sections)]
    return "\n".join(blocks)
