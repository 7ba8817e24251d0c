"""The flow of patients, as boxes and arrows."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from radnet.report.plots import DOUBLE, SINGLE
from radnet.report.text import shortened

# In inches, which are the axes' units. Heights count from the top.
_LINE, _PAD, _GAP, _LETTER = 0.14, 0.06, 0.26, 0.064
_MOST_ACROSS = 4
_PEN: dict[str, Any] = {"color": "black", "linewidth": 0.7}

# A title, and then its lines.
Box = Sequence[str]


def flow(start: Box, excluded: Box, used: Box, parts: Sequence[Box], figure: Figure) -> None:
    width = SINGLE if len(parts) <= 2 else DOUBLE
    axes = figure.add_subplot(xlim=(-0.02, width + 0.02))
    axes.set_axis_off()
    middle, half = width / 2, SINGLE / 2
    y = top = _box(axes, start, middle, 0, 1.2 * half)
    if excluded:
        y = _box(axes, excluded, middle + 0.55 * half, top + _GAP / 2, 0.9 * half)
        level = (y + top + _GAP / 2) / 2
        _arrow(axes, (middle, level), (middle + 0.1 * half, level))
        y -= _GAP / 2
    _arrow(axes, (middle, top), (middle, y + _GAP))
    y = top = _box(axes, used, middle, y + _GAP, 1.2 * half)
    each = width / max(2, min(len(parts), _MOST_ACROSS))
    for first in range(0, len(parts), _MOST_ACROSS):
        row, level = parts[first : first + _MOST_ACROSS], y + _GAP / 2
        axes.plot((middle, middle), (top, level), **_PEN)
        for place, part in enumerate(row):
            x = middle + each * (place - (len(row) - 1) / 2)
            axes.plot((middle, x), (level, level), **_PEN)
            _arrow(axes, (x, level), (x, level + _GAP * 0.7))
            y = max(y, _box(axes, part, x, level + _GAP * 0.7, each - 0.1))
    axes.set_ylim(y + 0.02, -0.02)
    figure.set_size_inches(width, y + 0.25)


def _box(axes: Axes, box: Box, middle: float, top: float, width: float) -> float:
    """Draw it, and return its lower edge."""
    lines = [
        (line, "normal" if place else "bold")
        for place, text in enumerate(box)
        for line in textwrap.wrap(shortened(text, 80), int(width / _LETTER), break_on_hyphens=False)
    ]
    height = len(lines) * _LINE + 2 * _PAD
    axes.add_patch(Rectangle((middle - width / 2, top), width, height, fill=False, lw=0.7))
    for number, (line, weight) in enumerate(lines):
        y = top + _PAD + (number + 0.55) * _LINE
        axes.text(middle, y, line, ha="center", va="center", weight=weight, in_layout=False)
    return top + height


def _arrow(axes: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    look = {"arrowstyle": "-|>", "shrinkA": 0, "shrinkB": 0, "mutation_scale": 7} | _PEN
    axes.annotate("", end, start, arrowprops=look)
