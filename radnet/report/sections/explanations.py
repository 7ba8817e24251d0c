"""What the models rely on, and how far that can be trusted."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.explain.attributions import Attributions
from radnet.explain.stability import FALSE_DISCOVERIES, USUALLY
from radnet.explain.sums import CORRELATED
from radnet.report.blocks import Block, Details, Heading, Note, Plot, Table, wide
from radnet.report.data import ReportData
from radnet.report.names import feature_name
from radnet.report.plots import explanations as plots
from radnet.report.text import measurement, number, p_value, readable, with_interval
from radnet.text import counted, listed

_SHOWN = 10
_CHANGES = {
    "method": "Another method",
    "seed": "Another random seed",
    "refit": "Other training patients",
    "contour": "Another contour",
    "classifier": "Another model",
}
_CHECKS = {
    "deletion": "Deleting top features",
    "additivity_gap": "Gap to the score",
    "surrogate_r2": "Surrogate's R\u00b2",
    "nogueira_top": "Nogueira's index",
    "nogueira_selected": "Nogueira's index",
}


def explanations(report: ReportData) -> Iterator[Block]:
    for model, by_target in report.explained.items():
        for target, found in by_target.items():
            yield Heading(f"{target}, by {model}")
            sizes = _importance(report, target, model)
            held_out = found.cases.index.isin(report.pages).sum()
            caption = f"Over {len(found.cases)} cases, {held_out} of them held out. " + (
                f"Features that correlate above {CORRELATED} are summed as one."
                if len(report.rows("importance_groups"))
                else "Correlated features share their credit."
            )
            if report.figures:
                draw = partial(plots.bars, sizes, found.scale)
                yield Plot(f"importance_{target}_{model}", draw, caption)
            else:
                yield f"Each feature's mean absolute contribution to the {found.scale}. {caption}"
                shown = sizes.map(measurement, digits=3).rename(columns=readable)
                yield Table(shown.reset_index(names="Feature"))
            if model == report.model:
                yield from _closer_look(report, target, found)


def _importance(report: ReportData, target: str, model: str) -> pd.DataFrame:
    """The main features as a reader sees them named, with each method's mean absolute value.

    In training they are the clusters whose stability is measured, in the same order.
    """
    found, keys = report.explained[model][target], {"target": target, "model": model}
    if not len(clusters := report.rows("importance_groups", kind="cluster", **keys)):
        sizes = pd.DataFrame({name: table.abs().mean() for name, table in found.by_method.items()})
        sizes = sizes.nlargest(_SHOWN, "shap")
        return sizes.rename(index=lambda name: feature_name(name, found.features))
    sizes = clusters.pivot(index="group", columns="method", values="mean_abs")
    checked = list(report.rows("robust_features", **keys).get("feature", ()))
    order = list(dict.fromkeys([*checked, *sizes.nlargest(_SHOWN, "shap").index]))
    sizes = sizes.loc[order[: max(_SHOWN, len(checked))], list(found.by_method)]
    similar = clusters.groupby("group")["features"].first() - 1
    return sizes.rename(
        index=lambda name: (
            feature_name(name, found.features)
            + f" (+{similar[name]}\xa0similar)" * bool(similar[name])
        )
    )


def _closer_look(report: ReportData, target: str, found: Attributions) -> Iterator[Block]:
    table, case_id = report.samples.table, found.cases.index[0]
    groups = report.rows("importance_groups", target=target, model=report.model)
    if len(groups):
        groups = groups[groups["method"].isin(["shap", "lime"]) & (groups["kind"] != "cluster")]
        groups = groups[groups.duplicated(["method", "kind"], keep=False)]
    if len(groups):
        yield Plot(
            f"groups_{target}", partial(plots.shares, groups), "Contributions summed within groups."
        )
    caption = (
        "Single features. Each dot is a case, and an open one has no percentile: a category, the "
        "CNN or a missing value."
    )
    yield Plot(f"beeswarm_{target}", partial(plots.beeswarm, found, table), caption)
    if found.by_method["shap"].columns.isin(table.columns).any():
        caption = "The most important features' contributions against their values."
        yield Plot(f"dependence_{target}", partial(plots.dependence, found, table), caption)
    caption = f"One case drawn at random, {case_id}."
    yield Plot(f"waterfall_{target}", partial(plots.waterfall, found, case_id), caption)
    caption = "The same case. The numbers are the waterfall's rows."
    yield Plot(f"force_{target}", partial(plots.force, found, case_id), caption)


def stability_sentence(report: ReportData, target: str, model: str) -> str:
    """Which of the main features to believe. It is empty if stability was not measured."""
    if not len(report.rows("stability", target=target, model=model)):
        return ""
    if not len(rows := report.rows("robust_features", target=target, model=model)):
        return "The model relies on no feature."
    features = report.explained[model][target].features
    holding = rows.loc[rows["holds"], "feature"]
    names = [f"\u201c{feature_name(name, features)}\u201d" for name in holding]
    main = f"the model's {counted(len(rows), 'main feature')}"
    if names:
        stay, are = ("stays", "is") if len(names) == 1 else ("stay", "are")
        more = [f"{len(names) - 3} more"] * (len(names) > 3)
        return (
            f"Of {main}, {len(names)} usually {stay} important when the analysis is repeated with "
            f"small changes, and {are} worth interpreting: {listed(names[:3] + more)}."
        )
    reason = "none both stays important when the analysis is repeated and is linked to the outcome"
    if not _beats_chance(report, target, model):
        reason = "cross-validation does not show that the model is better than chance"
    return f"Do not interpret {main}: {reason}."


def _beats_chance(report: ReportData, target: str, model: str) -> bool:
    rows = report.headline(target=target, model=model, split=CROSS_VALIDATED)
    return bool((rows["low"] > report.outcome.chance).any())


def stability(report: ReportData) -> Iterator[Block]:
    if not len(report.rows("stability")):
        return
    several = len(report.chain.links) > 1
    for target in report.chain.links:
        yield from [Heading(target)] * several
        yield stability_sentence(report, target, report.model)
        if len(rows := report.rows("robust_features", target=target, model=report.model)):
            sizes = _importance(report, target, report.model)["shap"][: len(rows)]
            yield Plot(
                f"stability_{target}",
                partial(plots.holding_up, sizes, _passed(report, target, rows), rows["holds"]),
                "The features and bars of the importance plot. A dot is a check that the feature "
                "passed, and a cross one that it failed. It holds up if it passed them all.",
            )
    yield Details("How this was checked, and the numbers")
    yield (
        "Some cases were explained again after changes that should not matter. A feature holds up "
        f"if its cluster (correlation above {CORRELATED}) is on top in {USUALLY:.0%} of the "
        "explanations after each kind of change, if it goes with the outcome at a false discovery "
        f"rate (q) of {FALSE_DISCOVERIES:.0%}, and if the model is clearly better than chance."
    )
    for target in report.chain.links:
        for model in report.explained:
            yield Heading(f"{target}, by {model}")
            if len(rows := report.rows("robust_features", target=target, model=model)):
                yield "How often each feature stayed on top:"
                yield _holding_up(rows, _importance(report, target, model).index)
            yield "How far a case's explanation stayed the same, from 0 to 1:"
            yield from _measures(report.rows("stability", target=target, model=model))
        refits = report.rows(
            "stability", target=target, method="shap", source="refit", measure="top_overlap"
        )
        if len(refits):
            values = report.headline(target=target, split=CROSS_VALIDATED)
            rows = refits.set_index("model").join(values.set_index("model").add_suffix("_metric"))
            draw = partial(plots.metric_against_stability, metric := report.outcome.metric, rows)
            yield Plot(f"{metric}_against_stability_{target}", draw, "With 95% intervals.")
    yield Note(
        "Deleting top features: how far the score moves back to the cohort's when they take "
        "background values. Gap to the score: by how much the contributions fail to add up. "
        "Refits share most of their patients, so a new cohort would change more."
    )


def _changes(rows: pd.DataFrame) -> pd.DataFrame:
    """Of robust_features, the share on top after each kind of change that was tried."""
    return rows.reindex(columns=list(_CHANGES)).dropna(axis=1, how="all").rename(columns=_CHANGES)


def _passed(report: ReportData, target: str, rows: pd.DataFrame) -> pd.DataFrame:
    """1 or 0 for each feature and check, and missing where the check does not apply."""
    passed = (_changes(rows) >= USUALLY).astype(float)
    passed["Linked to the outcome"] = (rows["q"] <= FALSE_DISCOVERIES).where(rows["q"].notna())
    if not _beats_chance(report, target, report.model):
        passed["Model beats chance"] = 0.0
    return passed.astype(float)


def _holding_up(rows: pd.DataFrame, names: pd.Index) -> Table:
    table = _changes(rows).map("{:.0%}".format).assign(q=rows["q"].map(p_value))
    table.insert(0, "Holds up", rows["holds"].map({True: "yes", False: "no"}))
    table.insert(0, "Feature", list(names[: len(rows)]))
    return Table(table)


def _measures(rows: pd.DataFrame) -> Iterator[Block]:
    checks = rows["measure"].isin(list(_CHECKS))
    main = rows["method"].str.fullmatch("shap|lime|shap vs .*")
    for part, folded in (
        (rows[~checks & main], None),
        (rows[~checks & ~main], "The other methods"),
    ):
        if len(part):
            cells = [
                (
                    {"Change": _CHANGES[row.source], "Method": readable(row.method)},
                    readable(row.measure),
                    _value(row),
                )
                for row in part.itertuples()
            ]
            levels = part.drop_duplicates("measure").itertuples()
            cells += [
                ({"Change": "By chance", "Method": ""}, readable(r.measure), number(r.chance, 2))
                for r in levels
            ]
            yield Table(wide(cells), folded)
    cells = [
        ({"Method": readable(row.method)}, _CHECKS[row.measure], _value(row))
        for row in rows[checks].itertuples()
    ]
    random = rows.loc[rows["measure"] == "deletion", "chance"].mean()
    yield Table(
        wide([*cells, ({"Method": "Random features"}, _CHECKS["deletion"], number(random, 2))])
    )


def _value(row: pd.Series) -> str:
    return with_interval(row.value, row.low, row.high, 2)
