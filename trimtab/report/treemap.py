"""A treemap of a program's bytes, by library and by file, as PNG."""

import io
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import NamedTuple

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

_WIDTH, _HEIGHT = 700, 380
"""In pixels."""
_LETTER_WIDTH, _LINE_HEIGHT = 6.2, 13
_MOST_PARTS = 24


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


def boxes(sizes: Mapping[str, int], box: Box) -> Iterator[tuple[str, Box]]:
    """Each gets its share of the area. The larger and the smaller half part the longer side between them."""
    ordered = sorted(sizes.items(), key=lambda pair: -pair[1])
    if len(ordered) <= 1:
        yield from ((name, box) for name in sizes)
        return
    whole, larger = sum(sizes.values()), dict(ordered[:1])
    for name, size in ordered[1:-1]:
        if 2 * sum(larger.values()) + size > whole:
            break
        larger[name] = size
    share = sum(larger.values()) / whole
    if box.width >= box.height:
        first = box._replace(width=box.width * share)
        second = box._replace(left=box.left + first.width, width=box.width - first.width)
    else:
        first = box._replace(height=box.height * share)
        second = box._replace(top=box.top + first.height, height=box.height - first.height)
    yield from boxes(larger, first)
    yield from boxes(dict(ordered[len(larger) :]), second)


def _largest(sizes: Mapping[str, int]) -> dict[str, int]:
    ordered = sorted(sizes.items(), key=lambda pair: -pair[1])
    rest = [size for _, size in ordered[_MOST_PARTS:]]
    return dict(ordered[:_MOST_PARTS]) | ({f"{len(rest)} more": sum(rest)} if rest else {})


def treemap(by_library: Mapping[str, Mapping[str, int]]) -> bytes:
    figure = Figure(figsize=(_WIDTH / 100, _HEIGHT / 100))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, _WIDTH), ylim=(_HEIGHT, 0))
    axes.set_axis_off()
    libraries = _largest({library: sum(files.values()) for library, files in by_library.items()})
    for number, (library, area) in enumerate(boxes(libraries, Box(0, 0, _WIDTH, _HEIGHT))):
        files, colour = (
            _largest(by_library.get(library, {library: libraries[library]})),
            colormaps["Pastel1"](number % 9),
        )
        for file, box in boxes(files, area):
            axes.add_patch(Rectangle(box[:2], box.width, box.height, facecolor=colour, edgecolor="white"))
            _label(axes, box, PurePath(file).name, files[file])
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def _label(axes: Axes, box: Box, name: str, size: int) -> None:
    """As much of it as fits. The font has no glyph for much of what a name may hold."""
    letters, lines = int((box.width - 4) / _LETTER_WIDTH), int(box.height / _LINE_HEIGHT)
    name = name.encode("ascii", "replace").decode()
    parts = [part[:letters] for part in (*name.replace(".a(", ".a\n(").split("\n"), f"{size:,}")]
    if letters >= len(f"{size:,}") and lines >= len(parts):
        axes.text(box.left + 3, box.top + 3, "\n".join(parts), va="top", fontsize=7.5, parse_math=False)
