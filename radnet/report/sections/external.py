"""How a new cohort, and the model's results on it, differ from training."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.evaluation.novelty import SHIFTED_PERCENTILES
from radnet.report.blocks import Block, Note, Plot, Table
from radnet.report.data import ReportData
from radnet.report.names import feature_name
from radnet.report.plots import performance as plots
from radnet.report.text import measurement, number, p_value, readable, scaled_interval

_SHOWN = 15


def against_cross_validation(report: ReportData) -> Iterator[Block]:
    if "against_cross_validation" not in report.tables:
        return
    if not len(rows := report.tables["against_cross_validation"]):
        yield "There is no comparison: it needs new cases, and a model that records its metrics."
        return
    table = pd.DataFrame(
        {
            "Target": row.target,
            "Part": readable(row.split),
            "Metric": readable(row.metric),
            "Here": scaled_interval(row.value, row.low, row.high),
            "In training": scaled_interval(row.cv, row.cv_low, row.cv_high),
            "Difference": scaled_interval(row.difference, row.difference_low, row.difference_high),
        }
        for row in rows.itertuples()
    )
    yield Table(
        table.drop(columns=[name for name in ("Target", "Part") if table[name].nunique() == 1])
    )
    yield Note("In training is the model's own cross-validation. The intervals are 95%.")


def shift(report: ReportData) -> Iterator[Block]:
    if not len(rows := report.rows("shift")):
        return
    yield (
        f"{rows['shifted'].sum()} of the model's {len(rows)} numeric predictors have shifted: the "
        f"new cases lie on average {SHIFTED_PERCENTILES} percentiles or more from the median "
        "training case, at a false discovery rate of 5%. Another mix of outcomes shifts features "
        "too. tables/shift.csv has them all."
    )
    distance = (rows["mean_percentile"] - 50).abs()
    rows = rows.loc[distance.nlargest(_SHOWN).index]
    names = [feature_name(name, report.samples.features) for name in rows["feature"]]
    yield Plot(
        "shift",
        partial(plots.shift, rows.assign(label=names)),
        "The largest shifts. Those in grey are small, or may be chance.",
    )
    columns = {
        "Feature": names,
        "Training median": rows["training_median"].map(measurement),
        "Median here": rows["median"].map(measurement),
        "Mean percentile": rows["mean_percentile"].map(partial(number, digits=0)),
        "q": rows["q"].map(p_value),
    }
    yield Table(pd.DataFrame(columns))
