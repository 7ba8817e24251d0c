"""ROC curves. Their legends give the AUCs and intervals of the report's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import roc_curve

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Survival
from radnet.cohort.statistics.survival import CensoredSample
from radnet.evaluation.scored import Scored
from radnet.report.plots import DOUBLE, GUIDE, SINGLE, UNIT, style
from radnet.report.text import readable, shortened, with_interval

# More lines than this would hide the curves, so their legend goes under the axes.
_MOST_INSIDE = 3


@dataclass(frozen=True)
class Curve:
    name: str
    # The AUC, and the ends of its interval.
    auc: tuple[float, float, float]
    scored: Scored
    # Of several classes, the one that stands against the rest. None is the mean of their curves.
    of_class: str | None = None

    def points(self) -> tuple[FloatArray, FloatArray]:
        scored = self.scored
        if isinstance(scored.outcome, Survival):
            horizon = middle_horizon(scored.outcome)
            sample = CensoredSample(scored.truth, np.ones((1, len(scored.ids))))
            cases, weights = sample.status_at(horizon)
            return roc_curve(cases, scored.scores[:, 0], sample_weight=weights[0])[:2]
        each = scored.against_rest()
        names = [self.of_class] if self.of_class else list(each)
        return _mean_curve([roc_curve(*each[name])[:2] for name in names])


def middle_horizon(outcome: Survival) -> float:
    return outcome.horizons[(len(outcome.horizons) - 1) // 2]


def _mean_curve(curves: Sequence[tuple[FloatArray, FloatArray]]) -> tuple[FloatArray, FloatArray]:
    """The mean sensitivity just before and after each step. Its area is the mean of their areas."""
    if len(curves) == 1:
        return curves[0]
    steps = np.unique(np.concatenate([alarms for alarms, _ in curves]))
    around = np.column_stack([steps - 1e-12, steps + 1e-12]).ravel()
    return around.clip(0, 1), np.mean([np.interp(around, *curve) for curve in curves], axis=0)


def roc(panels: Mapping[str, Sequence[Curve]], metric: str, figure: Figure) -> None:
    """Two panels across, each a column wide, so that its legend can be read."""
    across, most = min(len(panels), 2), max(map(len, panels.values()))
    down, inside = -(-len(panels) // across), most <= _MOST_INSIDE
    names = list(dict.fromkeys(curve.name for curves in panels.values() for curve in curves))
    height = 3.2 + (0 if inside else 0.15 * (most + 1.5))
    figure.set_size_inches(SINGLE if across == 1 else DOUBLE, down * height)
    for index, (title, curves) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(down, across, index, title=shortened(readable(title), 36))
        axes.plot((0, 1), (0, 1), **GUIDE)
        for curve in curves:
            label = f"{shortened(curve.name, 22)}: {with_interval(*curve.auc)}"
            number = names.index(curve.name)
            axes.plot(*curve.points(), label=label, zorder=3 - number / 100, **style(number))
        axes.set(xlabel="1 - specificity", ylabel="Sensitivity", xlim=UNIT, ylim=UNIT)
        where = (
            {"loc": "lower right"}
            if inside
            else {"loc": "upper right", "bbox_to_anchor": (1, -0.15)}
        )
        axes.legend(
            title=f"{readable(metric)} (95% interval)",
            fontsize=7,
            title_fontsize=7,
            alignment="right",
            frameon=True,
            edgecolor="none",
            borderaxespad=0.2,
            **where,
        )
