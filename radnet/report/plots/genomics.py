"""The figures of `radnet genomics`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from radnet.genomics.analysis import Enrichment, GroupComparison
from radnet.genomics.enrichment import running_sum
from radnet.report.pages import COLOURS
from radnet.report.plots import legend, marker, name_rows, panels
from radnet.report.text import shortened

_LOW, _HIGH, _GREY = COLOURS[0], COLOURS[1], "#999999"
_NAMED_GENES = 6
_LARGEST_Z = 2.5


def set_name(name: str) -> str:
    return name.removeprefix("HALLMARK_").replace("_", " ")


def split(found: GroupComparison, figure: Figure) -> None:
    score, high = found.patients.score, found.split.high
    figure.set_size_inches(6.6, 2.4)
    axes = figure.add_subplot(xlabel=shortened(str(score.name), 80), ylabel="Patients")
    bins = min(30, max(8, len(score) // 4))
    groups = [score[~high], score[high]]
    axes.hist(groups, bins, stacked=True, color=[_LOW, _HIGH], label=["Low", "High"], rwidth=0.92)
    axes.axvline(found.split.median, color="black", linestyle="--", linewidth=1, label="Median")
    axes.locator_params("y", integer=True)
    legend(figure)


def components(found: GroupComparison, figure: Figure) -> None:
    scores, shares, high = found.components.scores, found.components.shares, found.split.high
    for axes, pair in zip(panels(figure, ["", ""]), (["PC1", "PC2"], ["PC3", "PC4"]), strict=True):
        for number, (label, rows) in enumerate({"Low": ~high, "High": high}.items()):
            x, y = (scores[name][rows] for name in pair)
            axes.scatter(x, y, 14, label=label, **marker(number))
        across, up = (f"{name} ({shares[name]:.1%} of the variance)" for name in pair)
        axes.set(xlabel=across, ylabel=up)
    legend(figure)


def volcano(found: GroupComparison, level: float, figure: Figure) -> None:
    genes = found.genes[found.ranked]
    height = -np.log10(genes["p"].clip(lower=np.finfo(float).tiny))
    figure.set_size_inches(6.6, 4.2)
    axes = figure.add_subplot(xlabel="Difference, high minus low", ylabel="-log10 p")
    significant, up = genes["fdr"] < level, genes["t"] > 0
    for label, rows, look in (
        (f"FDR of {level:g} or more", ~significant, {"color": _GREY}),
        ("Higher in the low group", significant & ~up, marker(0)),
        ("Higher in the high group", significant & up, marker(1)),
    ):
        if rows.any():
            dots = genes["difference"][rows], height[rows]
            axes.scatter(*dots, 9, label=label, linewidths=0, rasterized=True, **look)
    reach = 1.45 * genes["difference"].abs().max()
    axes.set(xlim=(-reach, reach), ylim=(0, 1.06 * height.max()))
    for side, rows in ((-1, ~up), (1, up)):
        _name_genes(axes, genes["difference"], height[rows].nlargest(_NAMED_GENES), side)
    legend(figure)


def _name_genes(axes: Axes, differences: pd.Series, heights: pd.Series, side: int) -> None:
    """Label genes in a column at the edge, where the labels cannot overlap."""
    for row, (gene, height) in enumerate(heights.items()):
        axes.annotate(
            shortened(gene, 16),
            (differences[gene], height),
            (0.5 + 0.37 * side, 0.96 - 0.055 * row),
            textcoords="axes fraction",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=8,
            arrowprops={
                "arrowstyle": "-",
                "color": "#bbbbbb",
                "linewidth": 0.5,
                "relpos": (side < 0, 0.5),
            },
        )


def heat_map(found: GroupComparison, genes: pd.Index, figure: Figure) -> None:
    order = np.argsort(found.patients.score.to_numpy(), kind="stable")
    values = found.expression.loc[genes].iloc[:, order]
    z = values.sub(values.mean(axis=1), axis=0).div(values.std(axis=1), axis=0)
    figure.set_size_inches(9, 1.2 + 0.135 * len(genes))
    strip, axes = figure.subplots(2, sharex=True, height_ratios=[1.5, max(len(genes), 6)])
    high = found.split.high[order]
    strip.pcolormesh([high], cmap=ListedColormap([_LOW, _HIGH]), rasterized=True)
    lows = int((~high).sum())
    for label, middle in (("Low", lows / 2), ("High", (lows + len(high)) / 2)):
        strip.text(middle, 0.45, label, color="white", weight="bold", ha="center", va="center")
    strip.set_axis_off()
    axes.set_facecolor("#555555")
    extent = (0, len(high), len(genes) - 0.5, -0.5)
    cells = axes.imshow(z, "RdBu_r", aspect="auto", interpolation="none", extent=extent)
    cells.set_clim(-_LARGEST_Z, _LARGEST_Z)
    axes.axvline(lows, color="black", linewidth=1)
    name_rows(axes, (shortened(gene, 24) for gene in genes))
    axes.tick_params(labelsize=7.5, length=0)
    axes.spines[:].set_visible(False)
    axes.set(xticks=[], xlabel="Patients, by rising score", ylim=extent[2:])
    figure.colorbar(cells, label="z-score", pad=0.01, shrink=0.5, extend="both")


def normalised_scores(sets: pd.DataFrame, level: float, figure: Figure) -> None:
    sets = sets.sort_values("nes", ascending=False)
    figure.set_size_inches(8, 0.9 + 0.2 * len(sets))
    axes = figure.add_subplot(xlabel="NES (above 0: enriched in the high group)")
    colours = np.where(sets["fdr"] < level, np.where(sets["nes"] > 0, _HIGH, _LOW), "#cccccc")
    axes.barh(range(len(sets)), sets["nes"], color=colours)
    axes.axvline(0, color="black", linewidth=0.8)
    name_rows(axes, map(set_name, sets.index))
    reach = 1.05 * np.fmax(sets["nes"].abs().max(), 1)
    axes.set_xlim(-reach, reach)


def running_sums(found: Enrichment, captions: dict[str, str], figure: Figure) -> None:
    """A panel for each named set, with its caption."""
    titles = map(set_name, captions)
    for axes, (name, caption) in zip(panels(figure, titles, 2.5), captions.items(), strict=True):
        hits = found.hits[name]
        running = np.r_[0, running_sum(found.ranking.to_numpy(), hits)]
        # The line is straight between these.
        corners = np.unique(np.r_[0, hits, hits + 1, len(running) - 1])
        axes.plot(corners, running[corners], color=_HIGH if found.sets["es"][name] > 0 else _LOW)
        axes.axhline(0, color=_GREY, linewidth=0.8)
        low, span = running.min(), np.ptp(running)
        axes.vlines(hits, low - 0.2 * span, low - 0.06 * span, "black", linewidth=0.4)
        axes.set_title(f"{axes.get_title()}\n{caption}", fontsize=8.5)
        axes.set(xlabel="Gene rank (high group first)", ylabel="Running score")
        axes.locator_params("x", nbins=4)
