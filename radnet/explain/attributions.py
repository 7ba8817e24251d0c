"""Every method's attributions for a set of cases, under the input's feature names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from radnet.arrays import FloatArray
from radnet.estimators.chain import Chain
from radnet.estimators.estimator import Estimator
from radnet.explain.score import ExplainedScore
from radnet.explain.settings import ExplainSettings
from radnet.explain.shapley import shapley_values
from radnet.explain.surrogate import lime_values
from radnet.features.table import CNN, Feature, FeatureTable


@dataclass(frozen=True)
class Attributions:
    # Method to a table of cases by features.
    by_method: dict[str, pd.DataFrame]
    scale: str
    # For each case: `class`, the one that is explained; its `score`; the cohort's `base`;
    # and `lime_r2`, how well LIME's surrogate fits.
    cases: pd.DataFrame
    features: Mapping[str, Feature]

    def long(self) -> pd.DataFrame:
        """One row for each case, method and feature."""
        tables = pd.concat(self.by_method, names=["method", "case_id"])
        rows = tables.rename_axis(columns="feature").stack().rename("value").reset_index()
        rows["class"] = rows["case_id"].map(self.cases["class"])
        return rows[["case_id", "method", "feature", "value", "class"]].assign(scale=self.scale)

    def gap(self, method: str) -> pd.Series:
        """By how much each case's contributions miss its distance from the base."""
        distance = self.cases["score"] - self.cases["base"]
        return (self.by_method[method].sum(axis=1) - distance).abs()


def explain(
    classifier: Estimator,
    samples: FeatureTable,
    settings: ExplainSettings,
    seed: int,
    classes: pd.Series | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Attributions:
    """Unless `classes` are given, explain the positive one of two, or else the predicted one.

    A category's one-hot columns, and the CNN's columns, are each summed into one feature.
    """
    outcome, ids, inputs = classifier.settings.outcome, samples.ids, classifier.inputs(samples)
    if classes is None:
        explained = outcome.explained(classifier.head_.logits(inputs))
    else:
        explained = pd.Index(outcome.output_names).get_indexer(classes[ids])
    values: dict[str, FloatArray] = {}
    totals = np.empty((len(ids), 3))
    for position in np.unique(explained):
        output, rows = ExplainedScore(classifier, int(position)), explained == position
        # numpy's idle threads would spin against torch's.
        with threadpool_limits(
            1 if output.member and output.member.learner.is_network else None, "blas"
        ):
            found, fits = _attribute(output, inputs[rows], settings, seed, advance)
        for method, contributions in found.items():
            values.setdefault(method, np.zeros(inputs.shape))[rows] = contributions
        totals[rows] = np.c_[output.score(inputs[rows]), np.full(len(fits), output.base), fits]
    by_method = {
        method: pd.DataFrame(table.T, classifier.sources, ids).groupby(level=0, sort=False).sum().T
        for method, table in values.items()
    }
    cases = pd.DataFrame(totals, ids, ["score", "base", "lime_r2"])
    return Attributions(
        by_method,
        output.scale,
        cases.assign(**{"class": np.array(outcome.output_names)[explained]}),
        {**samples.features, CNN.name: CNN},
    )


def _attribute(
    output: ExplainedScore,
    cases: FloatArray,
    settings: ExplainSettings,
    seed: int,
    advance: Callable[[], None],
) -> tuple[dict[str, FloatArray], FloatArray]:
    results = []
    for shapley, (surrogate, fit) in zip(
        shapley_values(output, cases, settings.shap_permutations, seed),
        lime_values(output, cases, settings.lime_samples, seed),
        strict=True,
    ):
        results.append((shapley, surrogate, fit))
        advance()
    shap, lime, fits = map(np.array, zip(*results, strict=True))
    found = {"shap": shap, "lime": lime}
    if output.member and output.member.learner.as_module() is not None:
        from radnet.explain.gradients import gradient_values

        found |= gradient_values(output, cases, settings.gradient_steps, seed)
    return found, fits


# Target to attributions.
Explained = Mapping[str, Attributions]


def explain_links(
    chain: Chain,
    samples: FeatureTable,
    settings: ExplainSettings,
    seed: int,
    advance: Callable[[], None],
    like: Explained | None = None,
) -> Explained:
    """Explain each link, for the classes of `like` if given. `samples` have upstream columns."""
    return {
        target: explain(
            link, samples, settings, seed, like[target].cases["class"] if like else None, advance
        )
        for target, link in chain.links.items()
    }


def attribution_table(by_model: Mapping[str, Explained]) -> pd.DataFrame:
    rows = pd.concat(
        found.long().assign(target=target, model=model)
        for model, explained in by_model.items()
        for target, found in explained.items()
    )
    return rows[["case_id", "target", "model", "method", "feature", "value", "class", "scale"]]
