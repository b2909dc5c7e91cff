"""The report's charts, as PNG."""

import io
import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from trimtab.report.history import Night, comparable
from trimtab.report.models import Report
from trimtab.report.speed_models import Speed

_MOST_DATES = 4


def _axes(x_label: str) -> Axes:
    axes = Figure(figsize=(5.4, 2.6), layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel="bytes")
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.3)
    return axes


def _png(axes: Axes) -> bytes:
    axes.legend()
    figure, buffer = axes.get_figure(), io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def size_against_time(report: Report) -> bytes:
    axes = _axes("minutes into the run")
    axes.axhline(report.baseline_bytes, color="grey", linestyle="--", label="as built")
    if report.stock_bytes:
        axes.axhline(report.stock_bytes, color="grey", linestyle=":", label="the stock best")
    minutes, sizes = [done.ended / 60 for done in report.rounds], [done.estimated_bytes for done in report.rounds]
    axes.plot(minutes, sizes, marker=".", drawstyle="steps-post", label="best so far, estimated")
    axes.set_xlim(left=0)
    return _png(axes)


def size_against_speed(speed: Speed, optimized_bytes: int) -> bytes:
    axes = _axes("the benchmark's cost against the build as it stands, in percent")
    axes.axvline(speed.max_slowdown, color="grey", linestyle="--", label="the limit")
    for one, marker in zip(speed.stock_builds, "sov^", strict=False):
        axes.plot([one.slowdown], [one.bytes], marker, label=one.name)
    axes.plot([speed.slowdown], [optimized_bytes], "k*", markersize=12, label="trimtab")
    return _png(axes)


def size_across_nights(every: Sequence[Night]) -> bytes:
    nights = comparable(every)
    axes = _axes(f"runs with {nights[-1].measured} sizes, by date (UTC)")
    places = range(len(nights))
    axes.plot(places, [night.baseline_bytes for night in nights], ".--", color="grey", label="as built")
    axes.plot(places, [night.optimized_bytes for night in nights], ".-", label="through trimtab-cc")
    dated = places[:: -math.ceil(len(nights) / _MOST_DATES)]
    axes.set_xticks(dated, [nights[place].finished[:10] for place in dated])
    return _png(axes)
