"""Explaining a study's models, and measuring the stability of those explanations."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.cohort.outcome import Outcome
from radnet.estimators.chain import Chain
from radnet.estimators.preprocessing.encoder import Encoder
from radnet.estimators.preprocessing.groups import kept_columns
from radnet.evaluation.tables import stacked
from radnet.evaluation.validation import CROSS_VALIDATED, ValidatedModel
from radnet.execution.console import progress
from radnet.explain import stability, sums
from radnet.explain.attributions import (
    Attributions,
    Explained,
    attribution_table,
    explain_links,
)
from radnet.explain.deletion import deletion
from radnet.explain.settings import ExplainSettings
from radnet.explain.stability import Variations
from radnet.features.table import FeatureTable
from radnet.study.contours import Contours
from radnet.study.fitting import Trained


@dataclass(frozen=True)
class StudyExplanations:
    by_model: dict[str, Explained]
    tables: dict[str, pd.DataFrame]


def explain_study(
    trained: Trained,
    contours: Contours,
    metrics: pd.DataFrame,
    settings: ExplainSettings,
    seed: int,
) -> StudyExplanations:
    by_model: dict[str, Explained] = {}
    changed: dict[str, dict[str, list[Explained]]] = {}
    models = trained.validated if settings.baselines else trained.validated[:1]
    for model in models:
        primary = by_model.get(trained.validated[0].name)
        found = _explain_model(trained, model, contours, primary, settings, seed)
        by_model[model.name], changed[model.name] = found
    cross_validated = metrics[metrics["split"] == CROSS_VALIDATED]
    lows = cross_validated.set_index(["model", "target", "metric"])["low"].to_dict()
    parts: dict[str, list[pd.DataFrame]] = {}
    for model in models:
        samples = model.chain.with_upstream(trained.samples, trained.design.truth)
        rivals = [explained for name, explained in by_model.items() if name != model.name]
        changes = changed[model.name] | {"classifier": rivals}
        for target, main in by_model[model.name].items():
            others = {source: [one[target] for one in each] for source, each in changes.items()}
            outcome = model.chain.links[target].settings.outcome
            useful = lows.get((model.name, target, outcome.metric), np.nan) > outcome.chance
            tables = _tables(
                trained,
                model,
                samples,
                target,
                Variations(main, others),
                useful,
                settings.top,
                seed,
            )
            for name, table in tables.items():
                keys = pd.DataFrame({"target": target, "model": model.name}, table.index)
                parts.setdefault(name, []).append(pd.concat([keys, table], axis=1))
    joined = {name: stacked(tables) for name, tables in parts.items()}
    return StudyExplanations(by_model, joined | {"attributions": attribution_table(by_model)})


def _explain_model(
    trained: Trained,
    model: ValidatedModel,
    contours: Contours,
    primary: Explained | None,
    settings: ExplainSettings,
    seed: int,
) -> tuple[Explained, dict[str, list[Explained]]]:
    """Explain some cases, and then a few of them again after each kind of change."""
    ids = trained.explanation_order(seed)[: settings.cases]
    few = trained.samples.subset(ids[: settings.stability_cases])
    jobs = {
        "seed": [(model.chain, few, seed + 1)],
        "refit": [(refit, few, seed) for refit in model.refits[: settings.refits]],
    }
    if contours:
        # The second reader's contour, or a perturbed one.
        moved = next(iter(contours.values()))[-1]
        if len(common := few.table.index.intersection(moved.table.index)):
            jobs["contour"] = [(model.chain, moved.subset(common), seed)]
    count = len(ids) + sum(len(cases) for group in jobs.values() for _, cases, _ in group)
    outcomes = trained.design.truth
    with progress(f"Explaining {model.name}", count * len(model.chain.links)) as advance:

        def run(
            chain: Chain, cases: FeatureTable, own_seed: int, like: Explained | None
        ) -> Explained:
            given = chain.with_upstream(cases, outcomes)
            return explain_links(chain, given, settings, own_seed, advance, like)

        main = run(model.chain, trained.samples.subset(ids), seed, primary)
        return main, {source: [run(*job, main) for job in group] for source, group in jobs.items()}


def _tables(
    trained: Trained,
    model: ValidatedModel,
    samples: FeatureTable,
    target: str,
    variations: Variations,
    beats_chance: bool,
    top: int,
    seed: int,
) -> dict[str, pd.DataFrame]:
    link, main = model.chain.links[target], variations.main
    training = samples.table.loc[trained.split.training]
    by_case = [
        variations.by_case(top),
        deletion(link, samples.subset(main.cases.index), main, top, seed).assign(
            source="faithfulness"
        ),
    ]
    summary = [stability.summarise(pd.concat(by_case), samples.patients, seed)]
    # Columns that the link was never offered would make any selection look stable.
    offered = kept_columns(samples.columns, link.settings.groups)
    candidates = len(offered) + link.uses_cnn
    summary += [
        stability.set_stability(
            method, "nogueira_top", variations.top_sets(method, top), candidates
        )
        for method in main.by_method
    ]
    if link.settings.select:
        chosen = [_selected(refit, target) for refit in model.refits]
        summary.append(
            stability.set_stability("selection", "nogueira_selected", chosen, candidates)
        )
    explained = _every_feature([main, *(a for group in variations.others.values() for a in group)])
    importance = main.by_method["shap"].abs().mean().reindex(explained, fill_value=0.0)
    clusters = sums.correlated_clusters(training, importance)
    truth = trained.design.truth.loc[training.index].dropna(subset=target)
    truth = truth.loc[samples.patients[truth.index].drop_duplicates().index]
    return {
        "stability": stacked(summary),
        "importance": sums.feature_summary(main),
        "importance_groups": sums.group_summary(main, clusters[main.by_method["shap"].columns]),
        "robust_features": variations.holding_up(
            clusters, _p_values(training, truth, link.settings.outcome), beats_chance, top
        ),
    }


def _selected(chain: Chain, target: str) -> set[str]:
    link = chain.links[target]
    return set(link.preprocessor_.encoder.sources) - set(link.settings.layout.clinical)


def _every_feature(attributions: Iterable[Attributions]) -> list[str]:
    return list(dict.fromkeys(name for one in attributions for name in one.by_method["shap"]))


def _p_values(table: pd.DataFrame, truth: pd.DataFrame, outcome: Outcome) -> pd.Series:
    """Of each predictor against the outcome. A categorical one has its best category's."""
    encoder = Encoder.fit(table.loc[truth.index])
    _, p = outcome.feature_scores(encoder.transform(table.loc[truth.index]), outcome.encode(truth))
    return pd.Series(p, encoder.sources).groupby(level=0).min()
