"""A trained study's tables of results."""

from collections.abc import Iterable, Sequence
from itertools import combinations, product

import pandas as pd

from radnet.evaluation import metrics
from radnet.evaluation.baseline import baseline_table
from radnet.evaluation.comparison import compare, holm
from radnet.evaluation.scored import Scored
from radnet.evaluation.subgroups import subgroup_table
from radnet.evaluation.validation import ValidatedModel
from radnet.report.results import ALL_FEATURES, SITE_ALONE
from radnet.study.training import Trained


def stacked(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    filled = [table for table in tables if len(table)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame()


def scored_parts(trained: Trained, models: Sequence[ValidatedModel]) -> list[Scored]:
    truth, patients = trained.design.truth, trained.samples.patients
    return [scored for model in models for scored in model.scored(truth, patients)]


def performance_tables(trained: Trained, seed: int) -> dict[str, pd.DataFrame]:
    models, references = (scored_parts(trained, of) for of in (trained.models, trained.references))
    resampled = {id(one): metrics.resampled_metrics(one, seed) for one in (*models, *references)}
    primary = [one for one in models if one.model == trained.models[0].name]

    def comparisons(pairs: Iterable[tuple[Scored, Scored]]) -> pd.DataFrame:
        table = pd.DataFrame(
            compare(a, b, resampled[id(a)]["auc"], resampled[id(b)]["auc"])
            for a, b in pairs
            if (a.target, a.part) == (b.target, b.part) and a.model != b.model
        )
        if len(table):
            table["delong_p_holm"] = table.groupby(["target", "split"])["delong_p"].transform(holm)
        return table

    def measured(scored: Sequence[Scored]) -> pd.DataFrame:
        table = stacked(metrics.metric_table(one, resampled[id(one)]) for one in scored)
        return table.reindex(columns=metrics.COLUMNS)

    together = [one for one in references if one.model == ALL_FEATURES]
    parts = [one for one in references if one.model != SITE_ALONE]
    refitted = [one for one in references if one.model in trained.refitted]
    # model=best chooses anew in each round, so only its choice on all features is like the parts.
    unlike = trained.refitted if ALL_FEATURES in trained.refitted else ()
    pairs = [
        *product(primary, [one for one in parts if one.model not in unlike]),
        *product(together, parts),
        *combinations([one for one in refitted if one.model != ALL_FEATURES], 2),
    ]
    groups = trained.design.subgroups
    return {
        "metrics": measured(models),
        "comparisons": comparisons(product(primary, models)),
        "reference_models": pd.DataFrame(
            one.keys
            | {"auc": (aucs := resampled[id(one)]["auc"])[0]}
            | dict(zip(("low", "high"), metrics.interval("auc", aucs, one), strict=True))
            for one in references
        ),
        "part_metrics": measured(refitted),
        "incremental": comparisons(pairs),
        "subgroups": stacked(subgroup_table(one, groups, seed) for one in primary),
        "confusion": stacked(_confusion(one.per_case()) for one in models),
    }


def cohort_tables(trained: Trained, seed: int) -> dict[str, pd.DataFrame]:
    design, parts = trained.design, trained.split.parts
    patients = trained.samples.patients
    flow = patients.groupby(parts).agg(patients="nunique", cases="size")
    for target, outcome in design.outcomes.loc[parts.index].items():
        flow = flow.join(pd.crosstab(parts, outcome.fillna("missing")).add_prefix(f"{target}: "))
    # Tests need independent rows, so a patient counts once, with the first case.
    first = patients.drop_duplicates().index
    groupings = {name: (design.described, outcome) for name, outcome in design.outcomes.items()}
    if parts.nunique() > 1:
        outcomes = design.outcomes.drop(columns=design.described.columns, errors="ignore")
        groupings["split"] = design.described.join(outcomes), parts
    baseline = stacked(
        baseline_table(variables.drop(columns=name, errors="ignore"), groups[first], seed).assign(
            by=name
        )
        for name, (variables, groups) in groupings.items()
    )
    flow = flow.sort_index(key=lambda names: names != "train", kind="stable")
    return {"flow": flow.rename_axis("split").reset_index(), "baseline": baseline}


def leaderboard(trained: Trained) -> pd.DataFrame:
    """What the final fit's search tried. The scores chose the winner, so they flatter it."""
    return pd.DataFrame(
        {"target": target, "model": model.name} | row
        for model in trained.models
        for target, link in model.chain.links.items()
        for row in link.leaderboard_
    )


def audit_tables(trained: Trained) -> dict[str, pd.DataFrame]:
    """Which cases each fit saw and predicted. A segmenter's are those its own files record."""
    fits = {
        ("classifier", f"round {number}" if number else "final"): (one.fitted_on, one.predicted)
        for number, one in enumerate(trained.models[0].rounds)
    }
    masks, protocol = trained.masks, trained.design.protocol
    used = {segmenter.key: segmenter for segmenter in masks.segmented_by.values()}.values()
    for number, segmenter in enumerate(sorted(used, key=lambda one: one is masks.segmenter)):
        assert protocol is not None
        prints = {k: m.prepared.fingerprints[protocol.reference] for k, m in masks.masks.items()}
        name = "all networks" if segmenter is masks.segmenter else f"network {number + 1}"
        fits["segmenter", name] = (
            pd.Index([k for k, digest in prints.items() if segmenter.has_seen(digest)]),
            pd.Index([k for k in prints if masks.segmented_by[k].key == segmenter.key]),
        )
    patients, rows, summary = trained.design.cohort.patients, [], []
    for (step, fit), (seen, predicted) in fits.items():
        for role, ids in (("fitted on", seen), ("predicted", predicted)):
            rows.append(pd.DataFrame({"case_id": ids, "step": step, "fit": fit, "role": role}))
        before, after = set(patients[seen]), set(patients[predicted])
        summary.append((step, fit, len(before), len(after), len(before & after)))
    columns = ["step", "fit", "patients_fitted_on", "patients_predicted", "patients_in_both"]
    return {"audit": pd.DataFrame(summary, columns=columns), "audit_cases": stacked(rows)}


def _confusion(scored: Scored) -> pd.DataFrame:
    return pd.DataFrame(
        scored.keys
        | {"true": true, "predicted": called}
        | {"cases": int(((scored.truth == row) & (scored.decided == column)).sum())}
        for row, true in enumerate(scored.names)
        for column, called in enumerate(scored.names)
    )
