"""Who was studied, how good the masks are, and what each fit saw."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.evaluation.tables import SITE_ALONE
from radnet.report.blocks import Block, Heading, Note, Plot, Table, wide
from radnet.report.data import ReportData
from radnet.report.names import feature_name, word
from radnet.report.plots import performance as plots
from radnet.report.sections.flow import flow_diagram
from radnet.report.text import number, p_value, readable, with_article, with_interval
from radnet.text import counted

_STATUSES = {
    "left out": "Left out",
    "failed": "Failed, and in none of the classifier's results",
    "review": "Marked for review",
}
_GOOD_ICC = 0.75


def cohort(report: ReportData) -> Iterator[Block]:
    cases, flow = report.tables["cases"], report.tables["flow"]
    if report.methods.delta:
        yield f"The table has {len(cases)} scans, and {flow['cases'].sum()} pairs were used."
    else:
        yield f"The table has {len(cases)} cases, of which {flow['cases'].sum()} were used."
    yield flow_diagram(report)
    for status, meaning in _STATUSES.items():
        if len(rows := report.rows("cases", status=status)):
            reasons = rows[["case_id", "message"]].set_axis(["Case", "Reason"], axis=1)
            yield Table(reasons, f"{meaning}: {counted(len(rows), 'case')}", words=True)
    names = {"split": "Part", "patients": "Patients", "cases": "Cases"}
    yield Table(flow.assign(split=flow["split"].map(readable)).rename(columns=names))
    yield from report.predictors
    if not len(baseline := report.rows("baseline")):
        return
    for by, rows in baseline.groupby("by", sort=False):
        yield Heading(f"Patients by {by}")
        table = wide(
            ({"Variable": row.variable, " ": row.level}, readable(row.group), row.summary)
            for row in rows.itertuples()
        )
        tests, first = rows.groupby("variable").first(), ~table["Variable"].duplicated()
        table["p"] = table["Variable"].map(tests["p"].map(p_value)).where(first)
        table["Test"] = table["Variable"].map(tests["test"]).where(first)
        yield Table(table.assign(Variable=table["Variable"].where(first)))
    yield Note(
        "A patient with several cases counts once, with the first. These p are not adjusted."
    )


def segmentation(report: ReportData) -> Iterator[Block]:
    if report.methods.protocol:
        yield report.methods.segmenter
    if not len(dice := report.dice):
        return
    cases = report.tables["cases"].set_index("case_id").loc[dice.index]
    measures = {"dice": ("Dice", 2), "surface_dice": ("Surface Dice", 2), "hd95": ("HD95, mm", 1)}
    yield Table(
        wide(
            (
                {"Part": f"{readable(part)}, {len(rows)} cases", "Mean": name},
                word(region),
                number(rows[f"{measure}_{region}"].mean(), digits),
            )
            for part, rows in cases.groupby("split")
            for measure, (name, digits) in measures.items()
            for region in dice
        )
    )
    yield Plot(
        "dice",
        partial(plots.strips, {word(region): dice[region] for region in dice}, "Dice"),
        "Automatic against given masks. A case in which no tumour was found counts as 0, and a "
        "region that neither mask has is not counted. HD95 leaves out a region that either lacks.",
    )


def reproducibility(report: ReportData) -> Iterator[Block]:
    if not len(table := report.rows("icc")):
        return
    yield (
        "The same cases were measured under other contours. ICC(2,1) is 1 where the contour makes "
        "no difference."
    )
    described = report.samples.features
    measured = [name for name, feature in described.items() if feature.branch != "chain"]
    is_probability = ~table["feature"].isin(measured)
    features = {name: rows["icc"] for name, rows in table[~is_probability].groupby("contours")}
    cells = [
        ({"ICC (95% interval)": what}, name, text)
        for name, values in features.items()
        for what, text in {
            "Cases": str(table.loc[values.index, "cases"].max()),
            "Median over features": number(values.median(), 2),
            f"Features above {_GOOD_ICC}": f"{(values > _GOOD_ICC).sum()} of {values.count()}",
        }.items()
    ]
    lesion = report.methods.protocol.lesion if report.methods.protocol else ""
    scores = [k for k, one in described.items() if (one.branch, one.region) == ("ith", lesion)]
    shown = table[is_probability | table["feature"].isin(scores)]
    cells += [
        (
            {"ICC (95% interval)": feature_name(row.feature, described)},
            row.contours,
            with_interval(row.icc, row.low, row.high, 2),
        )
        for row in shown.itertuples()
    ]
    yield Table(wide(cells))
    yield Plot(
        "icc",
        partial(plots.strips, features, "ICC"),
        "Each dot is a feature. Below 0 is drawn at 0.",
    )


def audit(report: ReportData) -> Iterator[Block]:
    if not len(rows := report.rows("audit")):
        return
    yield (
        "The classifier's fit covers imputation, scaling, harmonisation, selection, balancing, "
        "the CNN, tuning, calibration and the threshold. tables/audit_cases.csv names the cases."
    )
    columns = ["Step", "Fit", "Patients fitted on", "Patients predicted", "In both"]
    yield Table(rows.set_axis(columns, axis=1), f"{len(rows)} fits" if len(rows) > 12 else None)
    yield f"Patients who were on both sides of a fit: {rows['patients_in_both'].sum()}."
    for row in report.rows("reference_models", model=SITE_ALONE, split="cv").itertuples():
        metric = report.outcome.metric
        value = with_interval(getattr(row, metric), row.low, row.high)
        yield f"Site alone predicts {row.target} with {with_article(metric)} of {value}."


def files(report: ReportData) -> Iterator[Block]:
    contents = {
        "model/": "All that prediction needs, with a model card",
        "manuscript.docx": "The Methods, results and checklists, for Word",
        "run.json": "Every setting and library version of this run",
        "predictions.csv, metrics.csv, cases.csv": "The main results",
        "tables/predictors.csv": "Each column of the cohort table, and why it was used or not",
        "tables/": "Every other table, as CSV",
    }
    if report.figures:
        contents["figures/"] = "Every figure, as SVG, PDF and PNG at 300 dpi"
    if report.methods.protocol:
        contents["masks/"] = "Each case's mask, on the grid of its own image"
    if report.methods.validation is None:
        del contents["model/"], contents["tables/predictors.csv"]
    yield Table(pd.DataFrame(contents.items(), columns=["Beside this page", "Content"]), words=True)
