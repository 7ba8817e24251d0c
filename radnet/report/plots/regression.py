"""How well a number is predicted by the primary model."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from radnet.cohort.statistics.regression import agreement
from radnet.report.pages import COLOURS
from radnet.report.plots import GUIDE, legend, panels
from radnet.report.plots.performance import Parts
from radnet.report.text import shortened

_DOTS: dict[str, Any] = {"s": 10, "color": COLOURS[0], "alpha": 0.5, "linewidths": 0}


def scatter(parts: Parts, figure: Figure) -> None:
    for axes, (model, *_) in zip(panels(figure, parts), parts.values(), strict=True):
        true, predicted, name = model.truth, model.scores[:, 0], shortened(model.target, 28)
        ends = min(true.min(), predicted.min()), max(true.max(), predicted.max())
        axes.plot(ends, ends, **GUIDE)
        axes.scatter(true, predicted, **_DOTS)
        axes.set(xlabel=f"True {name}", ylabel=f"Predicted {name}", aspect="equal")


def bland_altman(parts: Parts, figure: Figure) -> None:
    for axes, (model, *_) in zip(panels(figure, parts, 3), parts.values(), strict=True):
        true, predicted = model.truth, model.scores[:, 0]
        with np.errstate(invalid="ignore", divide="ignore"):
            found = agreement(true, predicted, np.ones((1, len(true))))
        axes.axhline(0, **GUIDE)
        axes.scatter((true + predicted) / 2, predicted - true, **_DOTS)
        axes.axhline(found["bias"][0], color=COLOURS[1], label="bias")
        for end in ("lower", "upper"):
            limit = found[f"{end}_limit_of_agreement"][0]
            axes.axhline(limit, color=COLOURS[1], linestyle="--", label="95% limits of agreement")
        axes.set(xlabel="Mean of predicted and true", ylabel="Predicted less true")
    legend(figure)
