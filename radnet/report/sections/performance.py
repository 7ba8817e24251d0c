"""How well the models predict, against each other, against simple models, and for whom."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.cohort.outcome import Outcome, Survival
from radnet.evaluation.subgroups import FEWEST_PER_CLASS, OTHER_METRICS
from radnet.evaluation.tables import ALL_FEATURES
from radnet.report.blocks import Block, Heading, Note, Plot, Table, wide
from radnet.report.data import ReportData
from radnet.report.plots import performance as plots
from radnet.report.plots import regression, survival
from radnet.report.sections.roc import roc_plots
from radnet.report.text import decimals, number, p_value, readable, scaled_interval, with_interval

# By task: each plot's name, its function and its caption.
_CURVES = {
    "classification": (
        (
            "precision_recall",
            plots.precision_recall,
            "Precision (PPV) against recall (sensitivity).",
        ),
        ("calibration", plots.calibration, "Calibration in up to ten groups of equal size."),
        ("decision_curves", plots.decision_curves, "Decision curves."),
        (
            "patient_heat_map",
            plots.patient_heat_map,
            "Predicted probabilities. Each case is a column.",
        ),
    ),
    "regression": (
        ("scatter", regression.scatter, "Predicted against true values. Each dot is a case."),
        ("bland_altman", regression.bland_altman, "Bland-Altman plot."),
    ),
    "survival": (
        (
            "kaplan_meier",
            survival.kaplan_meier_curves,
            "Kaplan-Meier curves by risk group, with 95% intervals. A tick is a censored patient.",
        ),
        ("auc_over_time", survival.auc_over_time, "The cumulative/dynamic AUC."),
        ("calibration", survival.calibration, "Calibration in up to five groups of equal size."),
        ("decision_curves", survival.decision_curves, "Decision curves."),
    ),
}


def performance(report: ReportData) -> Iterator[Block]:
    for target in report.targets:
        parts, metrics = report.parts(target), report.rows("metrics", target=target)
        yield Heading(target)
        yield _introduction(report, target, next(iter(parts.values()))[0].outcome)
        yield from _metric_tables(metrics, report.model)
        yield from roc_plots(report, target)
        for name, draw, caption in _CURVES[report.outcome.task]:
            yield Plot(f"{name}_{target}", partial(draw, parts), caption)
        if len(counts := report.rows("confusion", target=target, model=report.model)):
            caption = f"Confusion matrix of {report.model}, in cases."
            yield Plot(f"confusion_{target}", partial(plots.confusion, counts), caption)
            draw_metrics = partial(plots.parallel_coordinates, metrics)
            yield Plot(f"parallel_coordinates_{target}", draw_metrics, "The metrics side by side.")
    if report.targets:
        repeated = any(one.repeated for one in report.scored)
        averaged = f"{'Plots, c' if report.figures else 'C'}alibration and subgroups"
        yield Note(
            "Intervals come from resampling patients, and leave out how a model changes with its "
            "training cases." + f" {averaged} use each case's mean over the repeats." * repeated
        )


def _introduction(report: ReportData, target: str, outcome: Outcome) -> str:
    link, trained = report.chain.links.get(target), report.methods.validation is not None
    own = " In cross-validation, each fit chose its own." * trained
    if link and isinstance(outcome, Survival):
        return (
            f"The risk is a log hazard ratio, and high above {link.threshold_:.2f}, the median of "
            f"the training patients.{own} Uno's C and the integrated Brier score reach up to "
            f"{outcome.horizons[-1]:g}. The last four rows and the Kaplan-Meier estimates take one "
            "case of each patient."
        )
    if outcome.outputs == 1:
        return f"Errors are in the unit of {target}, and a positive bias is a prediction too high."
    if not (link and outcome.positive):
        return "A metric is the mean over the classes, each against the rest."
    return (
        f"{outcome.positive} is positive, and predicted above a probability of "
        f"{link.threshold_:.2f}.{own * (not isinstance(link.settings.threshold, float))}"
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
    return scaled_interval(row.value, row.low, row.high)


def comparison(report: ReportData) -> Iterator[Block]:
    metric = report.outcome.metric
    if len(rows := report.rows("comparisons")):
        yield f"{report.model} against each baseline, on the same cases."
        yield Table(_differences(rows, metric))
        # Classes have their ROC curves.
        for target in report.targets * (report.outcome.outputs == 1):
            values = report.headline(target=target).rename(
                columns={"value": metric, "model": "label"}
            )
            draw = partial(plots.forest, report.outcome, values)
            yield Plot(f"models_{target}", draw, "Each model in each cohort.")
    if len(board := report.rows("leaderboard")):
        yield (
            "Each model's best settings in the final fit, by inner cross-validation. The best "
            "of many scores flatters its model, so report the figures under Performance. "
            "tables/leaderboard.csv has all that was tried."
        )
        best = board.drop_duplicates(["target", "member"])
        columns = {
            "Target": best["target"],
            "Model": best["member"],
            f"Inner {readable(metric)}": best[f"inner_{metric}"].map(number),
            "Settings": best["settings"],
        }
        yield Table(pd.DataFrame(columns), words=True)


def incremental(report: ReportData) -> Iterator[Block]:
    if not len(report.rows("incremental")):
        return
    shown, metric = [report.model], report.outcome.metric
    if len(refitted := report.tables["part_metrics"]):
        yield ("The model's own steps were fitted again on parts of the data, in the same folds.")
        if ALL_FEATURES in set(refitted["model"]):
            shown.append(ALL_FEATURES)
            yield Note(
                "These all use the model that the final fit chose, so compare them with "
                "each other. That choice flatters them in cross-validation, but not when held out."
            )
    else:
        yield (
            "One simple model was fitted on each part of the data and on all features "
            "(without the CNN), in the same folds as the model."
        )
    for target in report.targets:
        own = report.headline(target=target, model=report.model)
        values = pd.concat(
            [own.rename(columns={"value": metric}), report.rows("reference_models", target=target)]
        )
        draw = partial(plots.forest, report.outcome, values.rename(columns={"model": "label"}))
        yield Plot(
            f"incremental_{target}", draw, f"The model and the simple models, predicting {target}."
        )
        if len(rows := report.rows("part_metrics", target=target)):
            yield from _metric_tables(rows, report.model)
    for model, rows in report.rows("incremental").groupby("model", sort=False):
        folded = None if model in shown else f"The gain of {model}"
        yield Table(_differences(rows, metric), folded)


def _differences(rows: pd.DataFrame, metric: str) -> pd.DataFrame:
    tests = {"delong_p": "DeLong p", "delong_p_holm": "Holm", "mcnemar_p": "McNemar p"}
    tests |= {"bootstrap_p": "Bootstrap p", "bootstrap_p_holm": "Holm"}
    table = pd.DataFrame(
        {
            "Target": row.target,
            "Part": readable(row.split),
            "Against": row.against,
            f"Its {readable(metric)}": number(getattr(row, f"{metric}_against")),
            f"Gain of {row.model}": with_interval(row.difference, row.low, row.high),
            **{name: p_value(getattr(row, test)) for test, name in tests.items() if test in rows},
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
                partial(plots.forest, report.outcome, large),
                "Subgroups that are large enough.",
            )
        for part, group in rows.groupby("split", sort=False):
            table = pd.DataFrame(
                _subgroup(row, readable(part), report.outcome) for _, row in group.iterrows()
            )
            yield Table(
                table, None if group["note"].isna().any() else f"{readable(part)}: all too small"
            )
    if len(report.rows("subgroups")):
        needed = {
            "classification": f"two classes have {FEWEST_PER_CLASS} patients in it",
            "regression": f"it has {2 * FEWEST_PER_CLASS} patients",
            "survival": f"it has {2 * FEWEST_PER_CLASS} patients with an event",
        }
        yield Note(
            f"A subgroup is too small unless {needed[report.outcome.task]}. "
            "Each p compares a level with the other levels, after Holm's correction."
        )


def _subgroup(row: pd.Series, part: str, outcome: Outcome) -> dict[str, object]:
    cells, main = {part: row["label"], "Cases": row["cases"]}, outcome.metric
    if pd.notna(row["note"]):
        return cells | {readable(main): row["note"]}
    cells[readable(main)] = with_interval(row[main], row["low"], row["high"], 2)
    binary = pd.notna(row.get("predicted_positive"))
    of_classes = ("sensitivity", "specificity") if binary else ("accuracy",)
    for metric in (main, *(of_classes if outcome.outputs > 1 else OTHER_METRICS[outcome.task])):
        cells.setdefault(readable(metric), number(row[metric], decimals([row[metric]], 2)))
        if f"{metric}_p" in row and (binary or metric != "auc"):
            short = readable(metric)[: 7 if metric == "c_index" else 4].rstrip()
            cells[f"p ({short})"] = p_value(row[f"{metric}_p_holm"])
    return cells
