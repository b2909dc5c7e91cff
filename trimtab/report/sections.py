"""A part of a report, and how it looks in Markdown and in HTML."""

import base64
import dataclasses
import html
import re
from collections.abc import Sequence

from trimtab.runtime import markdown

_COLUMNS_ON_A_PHONE = 2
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
    charts: Sequence[bytes] = ()

    def markdown(self) -> str:
        blocks = [f"### {self.title}", *map(markdown.paragraph, self.text)]
        blocks += [markdown.table(self.header, self.rows)] if self.rows else []
        blocks += [markdown.code_block("\n".join(self.commands))] if self.commands else []
        return "\n\n".join([*blocks, *(f"![{self.title}]({_data_url(chart)})" for chart in self.charts)])

    def html(self) -> str:
        blocks = [f"<h3>{self.title}</h3>", *(f"<p>{html.escape(line)}</p>" for line in self.text)]
        if self.rows:
            blocks.append(_html_table(self.header, self.rows))
        blocks += [f"<pre>{html.escape(command)}</pre>" for command in self.commands]
        return "\n".join([*blocks, *(f'<p><img alt="{self.title}" src="{_data_url(c)}"></p>' for c in self.charts)])


def _html_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Each cell names its column, for screens that are too narrow for the header."""

    def cell(title: str, text: str) -> str:
        kind = "number" if is_number(text) else "words"
        return f'<td class="{kind}" data-label="{html.escape(title)}">{html.escape(text)}</td>'

    head = "".join(f"<th>{html.escape(title)}</th>" for title in header)
    body = "".join(f"<tr>{''.join(map(cell, header, row))}</tr>" for row in rows)
    width = "wide" if len(header) > _COLUMNS_ON_A_PHONE else "narrow"
    return f'<table class="{width}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
