"""How well the models predict."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import precision_recall_curve

from radnet.arrays import BoolArray, FloatArray
from radnet.cohort.outcome import Outcome
from radnet.evaluation.calibration import net_benefit, risk_groups
from radnet.evaluation.scored import Scored
from radnet.report.pages import COLOURS
from radnet.report.plots import DOUBLE, GUIDE, UNIT, legend, marker, name_rows, panels, style
from radnet.report.text import readable, shortened

Parts = Mapping[str, Sequence[Scored]]
_PARALLEL = ("auc", "pr_auc", "accuracy", "sensitivity", "specificity", "ppv", "npv", "f1")


def _lines(models: Sequence[Scored]) -> Iterator[tuple[int, str, BoolArray, FloatArray]]:
    """Of two classes, a line for each model. Of more, the primary model's for each class."""
    binary = models[0].binary
    for number, model in enumerate(models if binary else models[:1]):
        for name, (positive, risk) in model.against_rest().items():
            key = (number, model.model) if binary else (model.names.index(name), name)
            yield *key, positive, risk


def _slanted(classes: int) -> dict[str, Any]:
    return {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if classes > 2 else {}


def precision_recall(parts: Parts, figure: Figure) -> None:
    for axes, models in zip(panels(figure, parts), parts.values(), strict=True):
        for number, label, positive, risk in _lines(models):
            precision, recall, _ = precision_recall_curve(positive, risk)
            axes.step(recall, precision, where="post", label=label, **style(number))
        if models[0].binary:
            axes.axhline(float(np.mean(models[0].truth)), **GUIDE)
        axes.set(xlabel="Sensitivity", ylabel="PPV", xlim=UNIT, ylim=UNIT, aspect="equal")
    legend(figure)


def calibration(parts: Parts, figure: Figure) -> None:
    for axes, models in zip(panels(figure, parts), parts.values(), strict=True):
        axes.plot((0, 1), (0, 1), **GUIDE)
        for number, label, positive, risk in _lines(models):
            cases, expected, observed = risk_groups(positive, risk).to_numpy(float).T
            look = style(number) | marker(number)
            axes.plot(expected / cases, observed / cases, label=label, markersize=4, **look)
            if number == 0 and models[0].binary:
                low, high = stats.beta.ppf(
                    [[0.025], [0.975]], observed + 0.5, cases - observed + 0.5
                )
                axes.vlines(expected / cases, low, high, look["color"], alpha=0.3)
        axes.set(xlabel="Predicted", ylabel="Observed", xlim=UNIT, ylim=UNIT, aspect="equal")
    legend(figure)


def decision_curves(parts: Parts, figure: Figure) -> None:
    thresholds = np.linspace(0.01, 0.95, 95)
    for axes, models in zip(panels(figure, parts), parts.values(), strict=True):
        highest = 0.05
        for number, label, positive, risk in _lines(models):
            axes.plot(
                thresholds, net_benefit(positive, risk, thresholds), label=label, **style(number)
            )
            highest = max(highest, positive.mean())
        if models[0].binary:
            everyone = net_benefit(models[0].truth == 1, np.ones(len(models[0].truth)), thresholds)
            axes.plot(thresholds, everyone, label="treat all", **GUIDE)
        axes.axhline(0, color="black", linewidth=0.8, label="treat none")
        axes.set(xlabel="Threshold", ylabel="Net benefit", ylim=(-0.15 * highest, 1.1 * highest))
    legend(figure)


def confusion(rows: pd.DataFrame, figure: Figure) -> None:
    parts = dict(list(rows.groupby("split", sort=False)))
    names = list(rows["true"].unique())
    labels = [shortened(name, 22) for name in names]
    height = 2.4 if len(names) == 2 else 3.3
    for axes, part in zip(panels(figure, parts, height), parts.values(), strict=True):
        counts = part["cases"].to_numpy().reshape(len(names), -1)
        shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        axes.pcolormesh(range(len(names)), range(len(names)), shares, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.55 else "black"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
        name_rows(axes, labels)
        axes.set_xticks(range(len(names)), labels, **_slanted(len(names)))
        axes.set(xlabel="Predicted", ylabel="True")


def parallel_coordinates(metrics: pd.DataFrame, figure: Figure) -> None:
    parts = dict(list(metrics.groupby("split", sort=False)))
    for axes, part in zip(panels(figure, parts, 3), parts.values(), strict=True):
        for number, (model, rows) in enumerate(part.groupby("model", sort=False)):
            values = rows.set_index("metric")["value"][list(_PARALLEL)].to_numpy()
            axes.plot(values, label=model, markersize=4, **style(number) | marker(number))
        axes.set_xticks(range(len(_PARALLEL)), map(readable, _PARALLEL), rotation=45, ha="right")
        axes.grid(axis="x", color="#dddddd")
        axes.set_ylim(min(0.5, axes.get_ylim()[0]), 1.02)
    legend(figure)


def patient_heat_map(parts: Parts, figure: Figure) -> None:
    """A column for each case, by true class and then by the primary model's probability."""
    count = len(next(iter(parts.values())))
    labels_height = 0.85 if next(iter(parts.values()))[0].binary else 1.9
    figure.set_size_inches(DOUBLE, len(parts) * (labels_height + 0.22 * count) + 0.5)
    for index, (name, models) in enumerate(parts.items(), start=1):
        axes = figure.add_subplot(len(parts), 1, index, title=readable(name))
        first = models[0]
        shown = np.ones_like(first.truth) if first.binary else first.truth
        values = np.array([m.scores[np.arange(len(shown)), shown] for m in models])
        order = np.lexsort((values[0], first.truth))
        image = axes.imshow(
            values[:, order], "cividis", vmin=0, vmax=1, aspect="auto", interpolation="none"
        )
        sizes = np.bincount(first.truth, minlength=len(first.names))
        ends = sizes.cumsum() - 0.5
        axes.vlines(ends[:-1], -0.5, count - 0.5, "white", linewidth=3)
        named = sizes > 0
        labels = [shortened(f"truly {text}", 26) for text in np.array(first.names)[named]]
        axes.set_xticks((ends - sizes / 2)[named], labels, fontsize=8, **_slanted(len(sizes)))
        axes.set_yticks(range(count), [model.model for model in models])
    label = shortened(first.names[1], 16) if first.binary else "true class"
    figure.colorbar(image, ax=figure.axes, label=f"P({label})", pad=0.01, aspect=6 * len(parts))


def forest(outcome: Outcome, rows: pd.DataFrame, figure: Figure) -> None:
    """Columns label, split, the headline metric, low and high."""
    labels, parts = list(rows["label"].unique()), dict(list(rows.groupby("split", sort=False)))
    figure.set_size_inches(DOUBLE, 0.9 + len(labels) * (0.14 + 0.09 * len(parts)))
    axes = figure.add_subplot(xlabel=f"{readable(outcome.metric)} with its 95% interval")
    axes.axvline(outcome.chance, **GUIDE)
    for number, (name, part) in enumerate(parts.items()):
        places = part["label"].map(labels.index) + ((number + 0.5) / len(parts) - 0.5) * 0.6
        axes.hlines(places, part["low"], part["high"], COLOURS[number % len(COLOURS)])
        values = part[outcome.metric]
        axes.plot(values, places, ls="", markersize=4, label=readable(name), **marker(number))
    name_rows(axes, labels)
    # A poor model's R2 has no lower bound.
    axes.set_xlim(max(axes.get_xlim()[0], -1), 1.01)
    legend(figure)


def strips(columns: Mapping[str, pd.Series], label: str, figure: Figure) -> None:
    """A dot for each value from 0 to 1, in a row for each series."""
    figure.set_size_inches(DOUBLE, 0.9 + 0.4 * len(columns))
    axes = figure.add_subplot(xlabel=f"{label} (line: median)", xlim=UNIT)
    random = np.random.default_rng(0)
    for row, values in enumerate(series.dropna() for series in columns.values()):
        jitter = random.uniform(-0.25, 0.25, len(values))
        axes.scatter(values.clip(lower=0), row + jitter, 10, COLOURS[0], alpha=0.45, linewidths=0)
        axes.vlines(max(values.median(), 0), row - 0.38, row + 0.38, "black")
    name_rows(axes, columns)


def shift(rows: pd.DataFrame, figure: Figure) -> None:
    """Columns label, mean_percentile and shifted."""
    figure.set_size_inches(DOUBLE, 1 + 0.24 * len(rows))
    axes = figure.add_subplot(xlabel="Mean percentile among the training cases", xlim=(0, 100))
    colours = np.where(rows["shifted"], COLOURS[1], "#bbbbbb")
    axes.barh(range(len(rows)), rows["mean_percentile"] - 50, 0.7, 50, color=colours)
    axes.axvline(50, **GUIDE)
    name_rows(axes, rows["label"])
