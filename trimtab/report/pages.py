"""The report as people read it: sections that become Prefect artifacts and one HTML file."""

import base64
import dataclasses
import html
import re
from collections.abc import Sequence

from trimtab.report.build_models import BuildReport
from trimtab.report.history import Night
from trimtab.report.models import FlagsReport, Report

_ROWS = 50
_QUANTILES = ("p_5", "p_20", "p_50", "p_80", "p_95", "mean")
_STYLE = (
    "body{font:15px system-ui,sans-serif;max-width:52rem;margin:2rem auto;padding:0 1rem}img{max-width:100%}"
    "table{border-collapse:collapse}td,th{border-bottom:1px solid #ccc;padding:.3rem .8rem;text-align:left;"
    "overflow-wrap:anywhere}"
)


@dataclasses.dataclass(frozen=True)
class Section:
    key: str
    title: str
    text: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    charts: Sequence[bytes] = ()

    def markdown(self) -> str:
        blocks = list(map(_markdown_text, self.text))
        if self.rows:
            lines = [self.header, ["---"] * len(self.header), *(map(_markdown_text, row) for row in self.rows)]
            blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        return "\n\n".join([*blocks, *(f"![{self.title}]({_data_url(chart)})" for chart in self.charts)])

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

        blocks = [f"<h2>{self.title}</h2>", *(f"<p>{html.escape(line)}</p>" for line in self.text)]
        if self.rows:
            blocks.append(f"<table>{row('th', self.header)}{''.join(row('td', cells) for cells in self.rows)}</table>")
        return "\n".join([*blocks, *(f'<p><img alt="{self.title}" src="{_data_url(c)}"></p>' for c in self.charts)])


def _markdown_text(text: str) -> str:
    """One line, with a backslash before whatever Markdown could act on. Prefect shows `&#95;` unconverted."""
    return re.sub(r"[\\`*_\[\]<>|&~#@]|:(?=/)|(?<=www)\.", r"\\\g<0>", " ".join(text.splitlines()))


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def sections(report: Report, nights: Sequence[Night]) -> list[Section]:
    """Those that have something to show."""
    from trimtab.report import charts  # Matplotlib takes a second to load, which most commands are spared

    sampled = [done for done in report.rounds if done.gate][-_ROWS:]
    more = len(report.skipped) - _ROWS
    found = [
        Section(
            "summary",
            "Summary",
            [report.verdict(), *report.notes[:_ROWS]],
            (f"{report.modules} modules", f"{report.measured} bytes", "change"),
            report.rows(),
        ),
        Section(
            "size",
            "Size over this run, and across runs",
            charts=[charts.size_against_time(report), charts.size_across_nights(nights)],
        ),
        Section(
            "winners",
            "Biggest winners",
            header=("module", "estimated bytes saved"),
            rows=[(name, f"{saved:,}") for name, saved in report.winners.items()],
        ),
        Section(
            "rewards",
            "Reward quantiles",
            ["A sampled episode's reward is the share of bytes that it saves on its module's moving average."],
            ("round", *(name.removeprefix("p_") + "%" if name != "mean" else name for name in _QUANTILES)),
            [(str(done.number), *(f"{done.rewards[q]:+.1%}" for q in _QUANTILES)) for done in sampled if done.rewards],
        ),
        Section(
            "gate",
            "The gate's waits and cuts",
            header=("round", "seconds waited", "modules finished", "modules cut"),
            rows=[
                (str(d.number), f"{d.gate['waited_seconds']:.1f}", f"{d.gate['finished']:.0f}", f"{d.gate['cut']:.0f}")
                for d in sampled
            ],
        ),
        Section(
            "skipped",
            "Skipped modules",
            [f"report.json in the workspace lists {more} more."] if more > 0 else [],
            ("module", "reason", "to reproduce"),
            [(one.module, one.reason, report.reproduce.get(one.module, "")) for one in report.skipped[:_ROWS]],
        ),
    ]
    if isinstance(report, FlagsReport):
        found.insert(1, Section("flags", "Flags", [report.search_summary()], ("flag", "bytes"), report.flag_rows()))
    if isinstance(report, BuildReport):
        found[1:1] = [Section(one.key, one.title, one.text, one.header, one.rows) for one in report.tables()]
    return [section for section in found if section.rows or section.charts]


def html_page(title: str, parts: Sequence[Section]) -> str:
    head = f'<!doctype html><meta charset="utf-8"><title>{html.escape(title)}</title><style>{_STYLE}</style>'
    return "\n".join([head, f"<h1>{html.escape(title)}</h1>", *(part.html() for part in parts)])
