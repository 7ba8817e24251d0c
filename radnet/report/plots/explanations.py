"""What a model relies on."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from radnet.explain.attributions import Attributions
from radnet.report.names import feature_name, word
from radnet.report.pages import COLOURS
from radnet.report.patient import waterfall as waterfall_steps
from radnet.report.plots import legend, marker, name_rows, panels
from radnet.report.text import decimals, readable, shortened

_SHOWN = 12
_PALE = "#cfe6f5"
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\")


def _largest(found: Attributions, count: int) -> pd.Index:
    return found.by_method["shap"].abs().mean().nlargest(count).index


def _labels(found: Attributions, names: pd.Index) -> list[str]:
    return [feature_name(name, found.features) for name in names]


def bars(sizes: pd.DataFrame, scale: str, figure: Figure) -> None:
    """A row for each feature, by its label, and a column for each method."""
    figure.set_size_inches(9, 0.9 + len(sizes) * max(0.3, 0.14 + 0.07 * sizes.shape[1]))
    axes = figure.add_subplot(xlabel=f"Mean absolute contribution to the {scale}")
    _side_by_side(axes, sizes)
    _name_in_two_lines(axes, sizes.index)
    legend(figure)


def holding_up(sizes: pd.Series, passed: pd.DataFrame, holds: pd.Series, figure: Figure) -> None:
    """Each feature's importance, beside the checks that it passed (1) and failed (0)."""
    figure.set_size_inches(9, 1.9 + 0.3 * len(sizes))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=(3.5, passed.shape[1]))
    rows, held = np.arange(len(sizes)), holds.to_numpy(bool)
    for own, label, colour in ((held, "Holds up", COLOURS[0]), (~held, "Does not hold up", "#ccc")):
        if own.any():
            left.barh(rows[own], sizes[own], 0.65, color=colour, label=label)
    left.set(xlabel="Importance", xticks=[])
    _name_in_two_lines(left, sizes.index)
    for label, own in zip(left.get_yticklabels(), held, strict=True):
        label.set_color("black" if own else "#666666")
    for value, symbol, colour in ((1, "o", COLOURS[0]), (0, "x", COLOURS[1])):
        right.scatter(*np.nonzero(passed.to_numpy() == value)[::-1], 28, colour, marker=symbol)
    right.tick_params(length=0, labeltop=True, labelbottom=False)
    names = list(passed)
    right.set_xticks(range(len(names)), names, rotation=45, ha="left", rotation_mode="anchor")
    right.set_xlim(-0.5, len(names) - 0.5)
    right.spines[:].set_visible(False)
    legend(figure)


def _name_in_two_lines(axes: Axes, labels: pd.Index) -> None:
    name_rows(axes, labels)
    axes.set_yticks(range(len(labels)), [textwrap.fill(shortened(one, 84), 48) for one in labels])


def _side_by_side(axes: Axes, table: pd.DataFrame) -> None:
    """For each row, a bar for each method."""
    height = 0.8 / table.shape[1]
    for number, (method, values) in enumerate(table.items()):
        rows = np.arange(len(table)) - 0.4 + (number + 0.5) * height
        look: dict[str, Any] = {"color": COLOURS[number], "hatch": _HATCHES[number]}
        axes.barh(rows, values, height, label=readable(method), edgecolor="white", lw=0, **look)


def beeswarm(found: Attributions, table: pd.DataFrame, figure: Figure) -> None:
    features, shap = _largest(found, _SHOWN), found.by_method["shap"]
    figure.set_size_inches(9, 0.9 + 0.3 * len(features))
    axes = figure.add_subplot(xlabel=f"SHAP value ({found.scale})")
    axes.axvline(0, color="#999999", linewidth=0.8)
    numeric = table.select_dtypes("number")
    ranks = numeric[features.intersection(numeric.columns)].rank(pct=True) * 100
    ranks = ranks.reindex(index=shap.index, columns=features)
    width = max(float(np.ptp(shap[features].to_numpy())), 1e-12) / 60
    for row, feature in enumerate(features):
        values, known = shap[feature], ranks[feature].notna()
        # Dots that would cover each other move out, alternately up and down.
        place = values.groupby((values // width).to_numpy()).cumcount()
        offset = (place + 1) // 2 * (-1) ** place
        rows = row + offset * 0.38 / max(offset.abs().max(), 2)
        axes.scatter(
            values[~known], rows[~known], 14, "white", edgecolors="#555555", linewidths=0.7
        )
        dots = axes.scatter(
            values[known], rows[known], 14, ranks[feature][known], cmap="cividis", vmin=0, vmax=100
        )
    name_rows(axes, _labels(found, features))
    figure.colorbar(dots, label="Percentile", pad=0.01, aspect=max(4, 2.5 * len(features)))


def dependence(found: Attributions, table: pd.DataFrame, figure: Figure) -> None:
    shap = found.by_method["shap"]
    features = [name for name in _largest(found, 4) if name in table][:3]
    for axes, feature in zip(panels(figure, [""] * len(features), 2.5), features, strict=True):
        values = table.loc[shap.index, feature].dropna()
        axes.axhline(0, color="#999999", linewidth=0.8)
        axes.scatter(values.tolist(), shap.loc[values.index, feature], 14, COLOURS[0])
        label = "\n".join(
            shortened(part, 40) for part in feature_name(feature, found.features).split(": ", 1)
        )
        axes.set(xlabel=label, ylabel="SHAP value")
        if pd.api.types.is_numeric_dtype(values):
            axes.locator_params("x", nbins=4)
            axes.ticklabel_format(axis="x", scilimits=(-3, 5))


def _steps(found: Attributions, case_id: str) -> pd.DataFrame:
    values = found.by_method["shap"].loc[case_id].to_frame("shap")
    return waterfall_steps(values, found.cases.loc[case_id, "base"])


def waterfall(found: Attributions, case_id: str, figure: Figure) -> None:
    steps, facts = _steps(found, case_id), found.cases.loc[case_id]
    figure.set_size_inches(9, 1 + 0.26 * len(steps))
    axes = figure.add_subplot(xlabel=f"{found.scale.capitalize()} of {facts['class']}")
    colours = np.where(steps["shap"] > 0, COLOURS[1], COLOURS[0])
    drawn = axes.barh(range(len(steps)), steps["shap"], 0.7, steps["start"], color=colours)
    axes.bar_label(
        drawn,
        [f"{value:+.{decimals(steps['shap'], 2)}f}" for value in steps["shap"]],
        padding=3,
        fontsize=8,
        bbox={"color": "white", "pad": 0.5},
    )
    axes.axvline(facts["base"], color="#999999", linewidth=0.8, label="training cohort")
    axes.axvline(facts["score"], color="#999999", linewidth=0.8, linestyle="--", label="this case")
    axes.use_sticky_edges = False
    axes.margins(x=0.12)
    name_rows(axes, _labels(found, steps.index))
    legend(figure)


def force(found: Attributions, case_id: str, figure: Figure) -> None:
    """Contributions push on the score from both sides. Numbers are rows of the waterfall."""
    values, facts = _steps(found, case_id)["shap"].to_numpy(), found.cases.loc[case_id]
    figure.set_size_inches(9, 1.35)
    axes = figure.add_subplot(xlabel=f"{found.scale.capitalize()} of {facts['class']}", yticks=[])
    # One side is dark and the other pale, so that they differ in grey too.
    sides = (
        (1, "raises it", COLOURS[1], "white", "white"),
        (-1, "lowers it", _PALE, COLOURS[0], "black"),
    )
    for sign, label, colour, edge, ink in sides:
        if not len(rows := np.flatnonzero(sign * values > 0)):
            continue
        starts = facts["score"] - values[rows].cumsum()
        drawn = axes.barh(0, values[rows], 1, starts, color=colour, edgecolor=edge, label=label)
        wide = np.abs(values[rows]) > np.abs(values).sum() / 45
        axes.bar_label(
            drawn, np.where(wide, (rows + 1).astype(str), ""), label_type="center", color=ink
        )
    axes.axvline(facts["score"], color="black", label="this case")
    axes.spines["left"].set_visible(False)
    legend(figure)


def shares(groups: pd.DataFrame, figure: Figure) -> None:
    """Rows of importance_groups for SHAP and LIME."""
    kinds = dict(list(groups.groupby("kind", sort=False)))
    titles = [f"By {'feature class' if kind == 'family' else kind}" for kind in kinds]
    for axes, rows in zip(panels(figure, titles, 1.9), kinds.values(), strict=True):
        table = rows.pivot(index="group", columns="method", values="share")[["shap", "lime"]]
        table = 100 * table.fillna(0).nlargest(7, "shap")
        _side_by_side(axes, table)
        name_rows(axes, (shortened(word(name), 18) for name in table.index))
        axes.set(xlim=(0, 100), xlabel="Share, %")
    legend(figure)


def metric_against_stability(metric: str, rows: pd.DataFrame, figure: Figure) -> None:
    """Indexed by model, with the headline metric and the stability and their intervals."""
    figure.set_size_inches(5.2, 3.6)
    axes = figure.add_subplot(ylabel=f"Cross-validated {readable(metric)}", xlim=(-0.02, 1.02))
    axes.set_xlabel("Share of a case's top SHAP features that a refit keeps")
    for number, (model, row) in enumerate(rows.iterrows()):
        look = marker(number)
        axes.hlines(row["value_metric"], row["low"], row["high"], look["color"], alpha=0.5)
        axes.vlines(row["value"], row["low_metric"], row["high_metric"], look["color"], alpha=0.5)
        axes.plot(row["value"], row["value_metric"], ls="", label=model, **look)
    legend(figure)
