"""A linear model: its nomogram and its lasso's path."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from radnet.report.nomogram import Nomogram, Scale
from radnet.report.pages import COLOURS
from radnet.report.plots import DOUBLE, GUIDE, legend, style
from radnet.report.text import shortened

# A letter's width, as a share of a nomogram's axis.
_LETTER = 0.015
_NAMED = 7


@dataclass
class _Ruler:
    """One line of a nomogram. Places are shares of the width."""

    name: str
    ends: tuple[float, float]
    # Each label, its place, and -1 if it stands above the line or 1 if below.
    labels: list[tuple[str, float, int]] = field(default_factory=list)

    def add(self, label: str, at: float) -> bool:
        """Whether there was room for it."""
        for side in (-1, 1):
            if all(
                abs(at - place) > (len(label) + len(other) + 2) * _LETTER / 2
                for other, place, its_side in self.labels
                if its_side == side
            ):
                self.labels.append((label, at, side))
                return True
        return False


def _rulers(scale: Scale, low: float, high: float) -> list[_Ruler]:
    """Crowded numbers are dropped, and crowded levels go on to another line."""
    places = {label: (at - low) / (high - low) for label, at in scale.ticks.items()}
    rulers = [_Ruler(scale.name, (min(places.values()), max(places.values())))]
    for label, at in places.items():
        label = shortened(label, 18)
        if not any(ruler.add(label, at) for ruler in rulers) and scale.levels:
            rulers.append(replace(rulers[0], labels=[(label, at, -1)]))
    return rulers


def _lines(nomogram: Nomogram) -> tuple[list[_Ruler], list[_Ruler]]:
    """Those on the scale of points, and those on the scale of their total."""
    low, high = nomogram.totals
    totals = MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(low, high)
    points = Scale("Points", {str(n): n for n in range(0, 101, 10)})
    total = Scale("Total points", {f"{n:g}": n for n in totals if low <= n <= high})
    above = [line for one in (points, *nomogram.predictors) for line in _rulers(one, 0, 100)]
    below = [line for one in (total, *nomogram.results) for line in _rulers(one, low, high)]
    below[0].ends = (0, 1)
    return above, below


def nomogram(nomograms: Sequence[Nomogram], figure: Figure) -> None:
    panels = [_lines(one) for one in nomograms]
    rows = [len(above) + len(below) for above, below in panels]
    figure.set_size_inches(DOUBLE, 0.38 * sum(rows) + 0.3 * len(rows))
    grid = figure.add_gridspec(len(rows), height_ratios=rows)
    for place, (above, below) in enumerate(panels):
        axes = figure.add_subplot(grid[place], xlim=(-0.07, 1.05), xticks=[])
        for row, ruler in enumerate(rulers := [*above, *below]):
            axes.hlines(row, *ruler.ends, "black", linewidth=0.8)
            _, places, sides = zip(*ruler.labels, strict=True)
            axes.vlines(places, row, row + 0.11 * np.array(sides), "black", linewidth=0.8)
            for label, at, side in ruler.labels:
                align = "bottom" if side < 0 else "top"
                axes.text(at, row + 0.15 * side, label, ha="center", va=align, fontsize=7)
        names = [textwrap.fill(shortened(ruler.name, 76), 32) for ruler in rulers]
        axes.set_yticks(range(len(names)), names, linespacing=1)
        for row in (0, len(above)):
            axes.get_yticklabels()[row].set_fontweight("bold")
        axes.set_ylim(len(names) - 0.5, -0.6)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)


def lasso_path(rows: pd.DataFrame, figure: Figure) -> None:
    """Rows of lasso_path.csv for one step, with a `label` for each feature."""
    classes = dict(list(rows.groupby("class", sort=False)))
    across = 1 + rows["cv_loss"].notna().any()
    figure.set_size_inches(DOUBLE, 2.5 * len(classes))
    grid = figure.subplots(len(classes), across, squeeze=False)
    sizes = rows[rows["chosen"]].groupby("feature")["coefficient"].apply(np.linalg.norm)
    named = list(sizes[sizes > 0].nlargest(_NAMED).index)
    for line, (name, own) in zip(grid, classes.items(), strict=True):
        kept = own[own["chosen"] & (own["coefficient"] != 0)]
        for feature, path in own.groupby("feature", sort=False):
            look = GUIDE | {"linewidth": 0.5, "zorder": 1}
            if feature in named:
                look = style(named.index(feature)) | {"label": path["label"].iloc[0]}
            line[0].plot(path["penalty"], path["coefficient"], **look)
        line[0].set(
            ylabel="Coefficient",
            title=f"{shortened(name, 24)}: " * bool(name) + f"{len(kept)} not zero",
        )
        for axes in line[1:]:
            losses = own.drop_duplicates("penalty")
            axes.plot(losses["penalty"], losses["cv_loss"], "o", color=COLOURS[0], markersize=3)
            axes.set(ylabel="Cross-validated loss")
        for axes in line:
            chosen = own.loc[own["chosen"], "penalty"].iloc[0]
            axes.axvline(chosen, color="black", linestyle=":", linewidth=0.8, label="penalty used")
            _log_axis(axes)
    legend(figure, longest=52)


def _log_axis(axes: Axes) -> None:
    """With plain numbers, since the style turns mathematical text off."""
    axes.set(xscale="log", xlabel="Penalty")
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 2, 5) if np.ptp(np.log10(axes.get_xlim())) < 2 else (1,))
    )
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
