"""The tables of a study's results."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, product

import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Outcome
from radnet.evaluation import metrics
from radnet.evaluation.baseline import baseline_table
from radnet.evaluation.bootstrap import patient_weights
from radnet.evaluation.comparison import compare, holm
from radnet.evaluation.scored import Scored
from radnet.evaluation.subgroups import subgroup_table
from radnet.evaluation.survival import survival_tables

# Some of the reference models.
ALL_FEATURES = "all features"
NO_ITH = "the model without ITH"
SITE_ALONE = "site alone"


def stacked(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


def performance_tables(
    models: Sequence[Scored],
    groups: pd.DataFrame,
    seed: int,
    references: Sequence[Scored] = (),
    refits: Collection[str] = (),
) -> dict[str, pd.DataFrame]:
    """Metrics, comparisons and subgroups.

    The primary model comes first in `models`. `refits` names those of the `references` that are
    the primary model on a part of the data.
    """
    refitted = [one for one in references if one.model in refits]
    resampled = {id(one): metrics.resampled_metrics(one, seed) for one in (*models, *refitted)}
    for one in (one for one in references if one.model not in refits):
        values = metrics.resampled_headline(one, patient_weights(one.patients, seed))
        resampled[id(one)] = {one.outcome.metric: values}
    primary = [one for one in models if one.model == models[0].model]

    def headline(one: Scored) -> FloatArray:
        return resampled[id(one)][one.outcome.metric]

    def comparisons(pairs: Iterable[tuple[Scored, Scored]]) -> pd.DataFrame:
        table = pd.DataFrame(
            compare(a, b, headline(a), headline(b))
            for a, b in pairs
            if (a.target, a.part) == (b.target, b.part) and a.model != b.model
        )
        for test in table.columns.intersection(["delong_p", "bootstrap_p"]):
            table[f"{test}_holm"] = table.groupby(["target", "split"])[test].transform(holm)
        return table

    def measured(scored: Sequence[Scored]) -> pd.DataFrame:
        table = stacked(metrics.metric_table(one, resampled[id(one)]) for one in scored)
        return table.reindex(columns=metrics.COLUMNS)

    together = [one for one in references if one.model == ALL_FEATURES]
    parts = [one for one in references if one.model != SITE_ALONE]
    # model=best chooses anew in each fold, so only its choice on all features is like the parts.
    unlike = refits if ALL_FEATURES in refits else ()
    pairs = [
        *product(primary, [one for one in parts if one.model not in unlike]),
        *product(together, parts),
        *combinations([one for one in refitted if one.model != ALL_FEATURES], 2),
    ]
    return {
        "metrics": measured(models),
        "comparisons": comparisons(product(primary, models)),
        "reference_models": pd.DataFrame(
            one.keys
            | {(metric := one.outcome.metric): headline(one)[0]}
            | dict(zip(("low", "high"), metrics.interval(metric, headline(one), one), strict=True))
            for one in references
        ),
        "part_metrics": measured(refitted),
        "incremental": comparisons(pairs),
        "subgroups": stacked(subgroup_table(one, groups, seed) for one in primary),
        "confusion": stacked(
            _confusion(one.per_case()) for one in models if one.outcome.outputs > 1
        ),
        **survival_tables(primary),
    }


def cohort_tables(
    outcomes: Sequence[Outcome],
    truth: pd.DataFrame,
    described: pd.DataFrame,
    parts: pd.Series,
    patients: pd.Series,
    seed: int,
) -> dict[str, pd.DataFrame]:
    """How many patients each part has, and the `described` columns by outcome and by part."""
    flow = patients.groupby(parts).agg(patients="nunique", cases="size")
    groups = pd.concat([outcome.categories(truth) for outcome in outcomes], axis=1)
    for name, group in groups.loc[parts.index].items():
        flow = flow.join(pd.crosstab(parts, group.fillna("missing")).add_prefix(f"{name}: "))
    # Tests need independent rows, so a patient counts once, with the first case.
    first = patients.drop_duplicates().index
    groupings = {name: (described, group) for name, group in groups.items()}
    if parts.nunique() > 1:
        own = truth[[name for outcome in outcomes for name in outcome.columns]]
        own = own.drop(columns=described.columns, errors="ignore")
        groupings["split"] = described.join(own), parts
    baseline = stacked(
        baseline_table(variables.drop(columns=name, errors="ignore"), group[first], seed).assign(
            by=name
        )
        for name, (variables, group) in groupings.items()
    )
    flow = flow.sort_index(key=lambda names: names != "train", kind="stable")
    return {"flow": flow.rename_axis("split").reset_index(), "baseline": baseline}


def _confusion(scored: Scored) -> pd.DataFrame:
    return pd.DataFrame(
        scored.keys
        | {"true": true, "predicted": called}
        | {"cases": int(((scored.truth == row) & (scored.decided == column)).sum())}
        for row, true in enumerate(scored.names)
        for column, called in enumerate(scored.names)
    )
