"""How well the models predict, against each other, against simple models, and for whom."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.evaluation.subgroups import FEWEST_PER_CLASS
from radnet.evaluation.tables import ALL_FEATURES
from radnet.report.blocks import Block, Heading, Note, Plot, Table, wide
from radnet.report.data import ReportData
from radnet.report.plots import performance as plots
from radnet.report.text import number, p_value, readable, with_interval

_CURVES = (
    (plots.roc, "ROC curves."),
    (plots.precision_recall, "Precision against recall."),
    (plots.calibration, "Calibration in up to ten groups of equal size."),
    (plots.decision_curves, "Decision curves."),
    (plots.patient_heat_map, "Each case is a column."),
)


def performance(report: ReportData) -> Iterator[Block]:
    for target in report.targets:
        parts, metrics = report.parts(target), report.rows("metrics", target=target)
        positive = next(iter(parts.values()))[0].outcome.positive
        yield Heading(target)
        if positive and (link := report.chain.links.get(target)):
            fixed = isinstance(link.settings.threshold, float) or not report.methods.validation
            own = "" if fixed else " In cross-validation, each fit chose its own."
            cut = f"{link.threshold_:.2f}"
            yield f"{positive} is positive, and predicted above a probability of {cut}.{own}"
        else:
            yield "A metric is the mean over the classes, each against the rest."
        yield from _metric_tables(metrics, report.model)
        for draw, caption in _CURVES:
            yield Plot(f"{draw.__name__}_{target}", partial(draw, parts), caption)
        counts = report.rows("confusion", target=target, model=report.model)
        yield Plot(
            f"confusion_{target}", partial(plots.confusion, counts), f"Cases, for {report.model}."
        )
        draw_metrics = partial(plots.parallel_coordinates, metrics)
        yield Plot(f"parallel_coordinates_{target}", draw_metrics, "The metrics side by side.")
    if report.targets:
        repeated = any(one.repeated for one in report.scored)
        yield Note(
            "Intervals come from resampling patients, and leave out how a model changes with its "
            "training cases."
            + " Plots, calibration and subgroups use each case's mean over the repeats."
            * repeated
        )


def _metric_tables(metrics: pd.DataFrame, unfolded: str) -> Iterator[Table]:
    for model, rows in metrics.groupby("model", sort=False):
        table = wide(
            (
                {f"{model} (95% interval)": readable(row.metric)},
                f"{readable(row.split)}, {row.cases} cases",
                _metric(row),
            )
            for row in rows.itertuples()
        )
        yield Table(table, None if model == unfolded else f"Every metric of {model}")


def _metric(row: pd.Series) -> str:
    if row.metric.endswith("_p"):
        return p_value(row.value)
    return with_interval(row.value, row.low, row.high)


def comparison(report: ReportData) -> Iterator[Block]:
    if len(rows := report.rows("comparisons")):
        yield f"{report.model} against each baseline, on the same cases."
        yield Table(_differences(rows))
    if len(board := report.rows("leaderboard")):
        yield (
            "Each classifier's best settings in the final fit, by inner cross-validation. The best "
            "of many scores flatters its model, so report the figures under Performance. "
            "tables/leaderboard.csv has all that was tried."
        )
        best = board.drop_duplicates(["target", "member"])
        columns = {
            "Target": best["target"],
            "Classifier": best["member"],
            "Inner AUC": best["inner_auc"].map(number),
            "Settings": best["settings"],
        }
        yield Table(pd.DataFrame(columns), words=True)


def incremental(report: ReportData) -> Iterator[Block]:
    if not len(report.rows("incremental")):
        return
    shown = [report.model]
    if len(refitted := report.tables["part_metrics"]):
        yield (
            "The model's own steps and classifier were fitted again on parts of the data, in the "
            "same folds."
        )
        if ALL_FEATURES in set(refitted["model"]):
            shown.append(ALL_FEATURES)
            yield Note(
                "These all use the classifier that the final fit chose, so compare them with "
                "each other. That choice flatters them in cross-validation, but not when held out."
            )
    else:
        yield (
            "One simple classifier was fitted on each part of the data and on all features "
            "(without the CNN), in the same folds as the model."
        )
    for target in report.targets:
        own = report.headline(target=target, model=report.model)
        aucs = pd.concat(
            [own.rename(columns={"value": "auc"}), report.rows("reference_models", target=target)]
        )
        draw = partial(plots.forest, aucs.rename(columns={"model": "label"}))
        yield Plot(f"incremental_{target}", draw, f"Predicting {target}.")
        if len(rows := report.rows("part_metrics", target=target)):
            yield from _metric_tables(rows, report.model)
    for model, rows in report.rows("incremental").groupby("model", sort=False):
        folded = None if model in shown else f"The gain of {model}"
        yield Table(_differences(rows), folded)


def _differences(rows: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame(
        {
            "Target": row.target,
            "Part": readable(row.split),
            "Against": row.against,
            "Its AUC": number(row.auc_against),
            f"Gain of {row.model}": with_interval(row.difference, row.low, row.high),
            "DeLong p": p_value(row.delong_p),
            "Holm": p_value(row.delong_p_holm),
            "McNemar p": p_value(row.mcnemar_p),
        }
        for row in rows.itertuples()
    )
    table = table.loc[:, (table != "").any()]
    return table if rows["target"].nunique() > 1 else table.drop(columns="Target")


def subgroups(report: ReportData) -> Iterator[Block]:
    for target in report.targets:
        if not len(rows := report.rows("subgroups", target=target)):
            continue
        rows = rows.assign(label=rows["variable"] + ": " + rows["level"])
        yield Heading(target)
        if len(large := rows[rows["note"].isna()]):
            yield Plot(
                f"subgroups_{target}",
                partial(plots.forest, large),
                "Subgroups that are large enough.",
            )
        for part, group in rows.groupby("split", sort=False):
            table = pd.DataFrame(_subgroup(row, readable(part)) for _, row in group.iterrows())
            yield Table(
                table, None if group["note"].isna().any() else f"{readable(part)}: all too small"
            )
    if len(report.rows("subgroups")):
        yield Note(
            f"A subgroup is too small unless two classes have {FEWEST_PER_CLASS} patients in it. "
            "Each p compares a level with the other levels, after Holm's correction."
        )


def _subgroup(row: pd.Series, part: str) -> dict[str, object]:
    cells = {part: row["label"], "Cases": row["cases"]}
    if pd.notna(row["note"]):
        return cells | {"AUC": row["note"]}
    cells["AUC"] = with_interval(row["auc"], row["low"], row["high"], 2)
    binary = pd.notna(row["predicted_positive"])
    for metric in ("auc", "sensitivity", "specificity") if binary else ("accuracy",):
        cells.setdefault(readable(metric), number(row[metric], 2))
        cells[f"p ({readable(metric)[:4].rstrip()})"] = p_value(row[f"{metric}_p_holm"])
    return cells
