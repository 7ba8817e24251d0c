"""How well a time to an event is predicted."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from radnet.cohort.outcome import Survival
from radnet.cohort.statistics.survival import CensoredSample
from radnet.evaluation.scored import Scored
from radnet.evaluation.survival import calibration_groups, kaplan_meier, net_benefit
from radnet.report.plots import GUIDE, UNIT, legend, marker, panels, style
from radnet.report.plots.performance import Parts
from radnet.report.plots.roc import middle_horizon
from radnet.report.text import shortened

_AUC_TIMES = 40


def kaplan_meier_curves(parts: Parts, figure: Figure) -> None:
    """The primary model's risk groups, with the numbers at risk under the axis."""
    for axes, (model, *_) in zip(panels(figure, parts, 3.9), parts.values(), strict=True):
        patients = model.per_patient()
        end = patients.truth[:, 0].max() or 1
        ticks = [t for t in MaxNLocator(5).tick_values(0, end) if 0 <= t <= end]
        _below(axes, -0.04 * end, 0, "At risk", ha="left")
        for group in np.unique(patients.decided):
            truth, look = patients.truth[patients.decided == group], style(group)
            _draw_curve(axes, kaplan_meier(truth), f"{model.names[group]} risk", look)
            for time in ticks:
                count = np.sum(truth[:, 0] >= time)
                _below(axes, time, 1 + group, str(count), ha="center", color=look["color"])
        axes.set(xlabel=shortened(model.target, 36), ylabel="Without an event", ylim=UNIT)
        axes.set(xticks=ticks, xlim=(-0.04 * end, 1.03 * end))
    legend(figure)


def _draw_curve(axes: Axes, curve: pd.DataFrame, label: str, look: dict) -> None:
    axes.step("time", "survival", data=curve, where="post", label=label, **look)
    band = {"step": "post", "color": look["color"], "alpha": 0.15, "linewidth": 0}
    axes.fill_between(curve["time"], curve["low"], curve["high"], **band)
    censored = curve[curve["censored"] > 0]
    axes.plot(censored["time"], censored["survival"], "|", color=look["color"], markersize=5)


def _below(axes: Axes, time: float, line: int, text: str, **look: Any) -> None:
    place: dict[str, Any] = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points"}
    axes.annotate(text, (time, 0), (0, -38 - 10 * line), annotation_clip=False, **place | look)


def auc_over_time(parts: Parts, figure: Figure) -> None:
    for axes, models in zip(panels(figure, parts, 2.9), parts.values(), strict=True):
        axes.axhline(0.5, **GUIDE)
        for number, model in enumerate(models):
            times = np.linspace(0, _outcome(model).horizons[-1], _AUC_TIMES + 1)[1:]
            sample = CensoredSample(model.truth, np.ones((1, len(model.ids))))
            with np.errstate(invalid="ignore"):
                aucs = [sample.auc(model.scores[:, 0], time)[0] for time in times]
            axes.plot(times, aucs, label=model.model, **style(number))
        axes.set(xlabel=shortened(model.target, 36), ylabel="AUC", xlim=(0, times[-1]), ylim=UNIT)
    legend(figure)


def calibration(parts: Parts, figure: Figure) -> None:
    """The primary model's, at each horizon."""
    for axes, (model, *_) in zip(panels(figure, parts), parts.values(), strict=True):
        axes.plot((0, 1), (0, 1), **GUIDE)
        patients = model.per_patient()
        for number, (horizon, predicted) in enumerate(_at_horizons(patients)):
            groups = calibration_groups(patients.truth, predicted, horizon)
            look = style(number) | marker(number)
            axes.plot("predicted", "observed", data=groups, label=f"by {horizon:g}", ms=4, **look)
            axes.vlines(
                groups["predicted"], groups["low"], groups["high"], look["color"], alpha=0.3
            )
        axes.set(xlabel="Predicted share with an event", ylabel="Observed (Kaplan-Meier)")
        axes.set(xlim=UNIT, ylim=UNIT, aspect="equal")
    legend(figure)


def decision_curves(parts: Parts, figure: Figure) -> None:
    """At the middle horizon."""
    thresholds = np.linspace(0.01, 0.95, 95)
    for axes, models in zip(panels(figure, parts), parts.values(), strict=True):
        truth = models[0].truth
        for number, model in enumerate(models):
            horizon = middle_horizon(_outcome(model))
            predicted = dict(_at_horizons(model))[horizon]
            benefit = net_benefit(model.truth, predicted, horizon, thresholds)
            axes.plot(thresholds, benefit, label=model.model, **style(number))
        everyone = net_benefit(truth, np.ones(len(truth)), horizon, thresholds)
        axes.plot(thresholds, everyone, label="treat all", **GUIDE)
        axes.axhline(0, color="black", linewidth=0.8, label="treat none")
        highest = max(0.05, np.nan_to_num(everyone[0]))
        axes.set(xlabel=f"Threshold on the risk by {horizon:g}", ylabel="Net benefit")
        axes.set(xlim=UNIT, ylim=(-0.15 * highest, 1.15 * highest))
    legend(figure)


def _outcome(model: Scored) -> Survival:
    assert isinstance(model.outcome, Survival)
    return model.outcome


def _at_horizons(model: Scored) -> Iterator[tuple[float, np.ndarray]]:
    """Each horizon, with the predicted probabilities of an event by then."""
    return zip(_outcome(model).horizons, 1 - model.scores[:, 1:].T, strict=False)
