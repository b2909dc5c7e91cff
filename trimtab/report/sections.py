"""A part of a report, and how it looks in Markdown and in HTML."""

import base64
import dataclasses
import html
import re
from collections.abc import Sequence

from trimtab.runtime import markdown

_NUMBER = re.compile(r"[-+]?[\d,.]+%?( to [\d,]+)?")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


@dataclasses.dataclass(frozen=True)
class ReportSection:
    title: str
    text: Sequence[str] = ()
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    commands: Sequence[str] = ()
    """They stand apart from the table, where a long one can scroll."""
    charts: Sequence[bytes] = ()

    def markdown(self) -> str:
        blocks = [f"### {self.title}", *map(markdown.escaped, self.text)]
        blocks += [markdown.table(self.header, self.rows)] if self.rows else []
        blocks += [markdown.code_block("\n".join(self.commands))] if self.commands else []
        return "\n\n".join([*blocks, *(f"![{self.title}]({_data_url(chart)})" for chart in self.charts)])

    def html(self) -> str:
        blocks = [f"<h3>{self.title}</h3>", *(f"<p>{html.escape(line)}</p>" for line in self.text)]
        if self.rows:
            rows = _html_row("th", self.header), *(_html_row("td", cells) for cells in self.rows)
            blocks.append(f'<div class="scrolls"><table>{"".join(rows)}</table></div>')
        blocks += [f'<pre class="scrolls">{html.escape(command)}</pre>' for command in self.commands]
        return "\n".join([*blocks, *(f'<p><img alt="{self.title}" src="{_data_url(c)}"></p>' for c in self.charts)])


def _html_row(tag: str, cells: Sequence[str]) -> str:
    opened = (f'<{tag} class="{"number" if is_number(cell) else "words"}">{html.escape(cell)}' for cell in cells)
    return f"<tr>{''.join(f'{cell}</{tag}>' for cell in opened)}</tr>"


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
