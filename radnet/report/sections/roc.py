"""Which ROC curves stand together in a figure."""

from collections.abc import Iterable, Iterator
from functools import partial

import pandas as pd

from radnet.cohort.outcome import Survival
from radnet.evaluation.scored import Scored
from radnet.evaluation.tables import SITE_ALONE
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.report.blocks import Plot
from radnet.report.data import ReportData
from radnet.report.plots.roc import Curve, middle_horizon, roc
from radnet.report.text import readable

# As many as there are colours.
_MOST_MODELS = 7


def roc_plots(report: ReportData, target: str) -> Iterator[Plot]:
    parts = report.parts(target)
    outcome = next(iter(parts.values()))[0].outcome
    metric, remark = "auc", ""
    if isinstance(outcome, Survival):
        metric = f"auc_at_{middle_horizon(outcome):g}"
        remark = f" Cases had an event by {middle_horizon(outcome):g}, weighted for censoring."
    elif outcome.outputs == 1:
        return
    if any(one.repeated for one in report.scored):
        remark += " A cross-validated AUC is the mean over the repeats, and not its curve's area."
    simple = report.rows("reference_models").rename(columns={outcome.metric: "value"})
    values = pd.concat([report.tables["metrics"], simple.assign(metric=outcome.metric)])
    values = values[(values["target"] == target) & values["value"].notna()]
    aucs = {
        (row.model, row.split, row.metric): (row.value, row.low, row.high)
        for row in values.itertuples()
    }

    def curve(name: str, one: Scored, of_class: str | None = None) -> list[Curve]:
        """None where it is undefined, as in a cohort of one class."""
        auc = aucs.get((one.model, one.part, f"auc_{of_class}" if of_class else metric))
        return [Curve(name, auc, one.per_case(), of_class)] if auc else []

    def by_model(models: Iterable[Scored]) -> list[Curve]:
        return [found for one in models for found in curve(one.model, one)]

    def plot(name: str, panels: dict[str, list[Curve]], caption: str) -> list[Plot]:
        drawn = {title: curves for title, curves in panels.items() if curves}
        return [Plot(f"{name}_{target}", partial(roc, drawn, metric), caption + remark)] * bool(
            drawn
        )

    if outcome.outputs > 2:
        panels = {
            part: [found for name in outcome.labels for found in curve(name, models[0], name)]
            for part, models in parts.items()
        }
        yield from plot(
            "roc", panels, f"ROC curves of {report.model}, each class against the rest."
        )
        remark += " Each curve is the mean over the classes."
    else:
        yield from plot("roc", {k: by_model(models) for k, models in parts.items()}, "ROC curves.")
    cohorts = [found for k, models in parts.items() for found in curve(readable(k), models[0])]
    if len(cohorts) > 1:
        yield from plot(
            "roc_cohorts", {"": cohorts}, f"ROC curves of {report.model} in each cohort."
        )
    others = [one for one in report.references if one.target == target and one.model != SITE_ALONE]
    panels = {
        part: by_model([*models, *(one for one in others if one.part == part)])
        for part, models in parts.items()
        if part != CROSS_VALIDATED or len(parts) == 1
    }
    if (count := max(map(len, panels.values()))) > 1:
        which = f"the first {_MOST_MODELS} of {count}" if count > _MOST_MODELS else "the"
        panels = {part: curves[:_MOST_MODELS] for part, curves in panels.items()}
        yield from plot("roc_models", panels, f"ROC curves of {which} models, on the same cases.")
