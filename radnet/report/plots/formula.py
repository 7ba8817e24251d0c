"""A linear model: its nomogram and its lasso's path."""

import textwrap
from collections.abc import Sequence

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
_LETTER = 0.0135
_NAMED = 7


def nomogram(nomograms: Sequence[Nomogram], figure: Figure) -> None:
    rows = [2 + len(one.predictors) + len(one.results) for one in nomograms]
    figure.set_size_inches(DOUBLE, 0.36 * sum(rows) + 0.3 * len(rows))
    grid = figure.add_gridspec(len(rows), height_ratios=rows)
    for place, one in enumerate(nomograms):
        axes = figure.add_subplot(grid[place], xlim=(-0.1, 1.05), xticks=[])
        totals = MaxNLocator(10, steps=[1, 2, 5, 10]).tick_values(*one.totals)
        totals = [total for total in totals if one.totals[0] <= total <= one.totals[1]]
        above = [Scale("Points", {str(n): n for n in range(0, 101, 10)}), *one.predictors]
        below = [Scale("Total points", {f"{n:g}": n for n in totals}), *one.results]
        for row, scale in enumerate([*above, *below]):
            _ruler(axes, row, scale, (0, 100) if row < len(above) else one.totals)
        axes.hlines(len(above), 0, 1, "black", linewidth=0.8)
        names = [textwrap.fill(shortened(scale.name, 56), 30) for scale in (*above, *below)]
        axes.set_yticks(range(len(names)), names)
        for row in (0, len(above)):
            axes.get_yticklabels()[row].set_fontweight("bold")
        axes.set_ylim(len(names) - 0.5, -0.6)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)


def _ruler(axes: Axes, row: int, scale: Scale, ends: tuple[float, float]) -> None:
    """A label stands above its tick or, with no room there, below it."""
    places = {k: (at - ends[0]) / (ends[1] - ends[0]) for k, at in scale.ticks.items()}
    axes.hlines(row, min(places.values()), max(places.values()), "black", linewidth=0.8)
    taken: dict[int, list[tuple[float, float]]] = {-1: [], 1: []}
    for label, at in places.items():
        half = (len(label := shortened(label, 18)) + 1) * _LETTER / 2
        for side, others in taken.items():
            if all(abs(at - other) > half + room for other, room in others):
                others.append((at, half))
                axes.vlines(at, row, row + 0.11 * side, "black", linewidth=0.8)
                align = "bottom" if side < 0 else "top"
                axes.text(at, row + 0.15 * side, label, ha="center", va=align, fontsize=7)
                break


def lasso_path(rows: pd.DataFrame, figure: Figure) -> None:
    """Rows of lasso_path.csv for one step, with a `label` for each feature."""
    classes = dict(list(rows.groupby("class", sort=False)))
    across = 1 + rows["cv_loss"].notna().any()
    figure.set_size_inches(DOUBLE, 2.5 * len(classes))
    grid = figure.subplots(len(classes), across, squeeze=False)
    sizes = rows[rows["chosen"]].groupby("label")["coefficient"].apply(np.linalg.norm)
    named = list(sizes[sizes > 0].nlargest(_NAMED).index)
    for line, (name, own) in zip(grid, classes.items(), strict=True):
        kept = own[own["chosen"] & (own["coefficient"] != 0)]
        for label, path in own.groupby("label", sort=False):
            look = GUIDE | {"linewidth": 0.5, "zorder": 1}
            if label in named:
                look = style(named.index(label)) | {"label": label}
            line[0].plot(path["penalty"], path["coefficient"], **look)
        line[0].set(
            ylabel="Coefficient",
            title=f"{shortened(name, 24)}: " * bool(name) + f"{len(kept)} kept",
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
