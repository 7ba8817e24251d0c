"""What the models rely on, and how far that can be trusted."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from radnet.explain.attributions import Attributions
from radnet.explain.stability import USUALLY
from radnet.explain.sums import CORRELATED
from radnet.report.blocks import Block, Heading, Note, Plot, Table, wide
from radnet.report.data import ReportData
from radnet.report.names import feature_name
from radnet.report.plots import explanations as plots
from radnet.report.text import number, p_value, readable, with_interval

_CHANGES = {
    "method": "Another method",
    "seed": "Another seed",
    "refit": "A refit",
    "contour": "Another contour",
    "classifier": "Another classifier",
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
            held_out = found.cases.index.isin(report.pages).sum()
            caption = (
                f"Over {len(found.cases)} cases, {held_out} of them held out. Correlated features "
                "share their credit."
            )
            yield Plot(f"importance_{target}_{model}", partial(plots.bars, found), caption)
            if model == report.model:
                yield from _closer_look(report, target, found)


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
        "Each dot is a case. An open one has no percentile: a category, the CNN or a missing value."
    )
    yield Plot(f"beeswarm_{target}", partial(plots.beeswarm, found, table), caption)
    if found.by_method["shap"].columns.isin(table.columns).any():
        caption = "The most important features' contributions against their values."
        yield Plot(f"dependence_{target}", partial(plots.dependence, found, table), caption)
    caption = f"One case drawn at random, {case_id}."
    yield Plot(f"waterfall_{target}", partial(plots.waterfall, found, case_id), caption)
    caption = "The same case. The numbers are the waterfall's rows."
    yield Plot(f"force_{target}", partial(plots.force, found, case_id), caption)


def stability(report: ReportData) -> Iterator[Block]:
    if not len(report.rows("stability")):
        return
    yield (
        "Some cases were explained again after changes that should not matter. A feature holds up "
        f"if its cluster (correlation above {CORRELATED}) is on top in {USUALLY:.0%} of "
        "the explanations after each kind of change, if it goes with the outcome at a false "
        "discovery rate of 5%, and if the model is clearly better than chance."
    )
    for target in report.chain.links:
        for model in report.explained:
            yield Heading(f"{target}, by {model}")
            yield from _holding_up(
                report.rows("robust_features", target=target, model=model),
                report.explained[model][target],
            )
            yield from _measures(report.rows("stability", target=target, model=model))
        refits = report.rows(
            "stability", target=target, method="shap", source="refit", measure="top_overlap"
        )
        if len(refits):
            values = report.headline(target=target, split="cv")
            rows = refits.set_index("model").join(values.set_index("model").add_suffix("_metric"))
            draw = partial(plots.metric_against_stability, metric := report.outcome.metric, rows)
            yield Plot(f"{metric}_against_stability_{target}", draw, "With 95% intervals.")
    yield Note(
        "Deleting top features: how far the score moves back to the cohort's when they take "
        "background values. Gap to the score: by how much the contributions fail to add up. "
        "Refits share most of their patients, so a new cohort would change more."
    )


def _holding_up(rows: pd.DataFrame, found: Attributions) -> Iterator[Block]:
    if not len(rows):
        yield "The model relies on no feature."
        return
    table = pd.DataFrame(
        {
            "Feature": rows["feature"].apply(feature_name, args=(found.features,)),
            "Cluster size": rows["features"],
        }
    )
    for source, change in _CHANGES.items():
        if source in rows and rows[source].notna().any():
            table[change] = rows[source].map("{:.0%}".format)
    table["q"] = rows["q"].map(p_value)
    yield Table(table[rows["holds"]]) if rows["holds"].any() else "No feature holds up."
    if not rows["holds"].all():
        yield Table(table[~rows["holds"]], "Top features that do not hold up")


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
