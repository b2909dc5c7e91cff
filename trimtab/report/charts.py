"""The report's charts, as PNG."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from trimtab.report.history import Night
from trimtab.report.models import Report


def _axes(x_label: str) -> Axes:
    axes = Figure(figsize=(7, 2.8), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel="bytes")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    return axes


def _png(axes: Axes) -> bytes:
    axes.legend()
    figure, buffer = axes.get_figure(), io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def size_against_time(report: Report) -> bytes:
    axes = _axes("minutes into the run")
    axes.axhline(report.baseline_bytes, color="grey", linestyle="--", label="the build as it stands")
    if report.stock_bytes:
        axes.axhline(report.stock_bytes, color="grey", linestyle=":", label="the stock best")
    minutes, sizes = [done.ended / 60 for done in report.rounds], [done.estimated_bytes for done in report.rounds]
    axes.plot(minutes, sizes, marker=".", drawstyle="steps-post", label="best so far, estimated")
    axes.set_xlim(left=0)
    return _png(axes)


def size_across_nights(nights: Sequence[Night]) -> bytes:
    axes = _axes(f"runs since {nights[0].finished[:10]}")
    numbers = range(1, len(nights) + 1)
    axes.plot(numbers, [night.baseline_bytes for night in nights], ".--", color="grey", label="the build as it stands")
    axes.plot(numbers, [night.optimized_bytes for night in nights], ".-", label="through trimtab-cc")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _png(axes)
