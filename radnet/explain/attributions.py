"""Every method's attributions for a set of cases, under the input's feature names."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from radnet.arrays import FloatArray
from radnet.estimators.classifier import Classifier
from radnet.explain.score import ExplainedScore
from radnet.explain.settings import ExplainSettings
from radnet.explain.shapley import shapley_values
from radnet.explain.surrogate import lime_values
from radnet.features.table import FeatureTable


@dataclass(frozen=True)
class Attributions:
    # Method to a table of cases by features.
    by_method: dict[str, pd.DataFrame]
    scale: str
    # For each case: `class`, the one that is explained; its `score`; the cohort's `base`;
    # and `lime_r2`, how well LIME's surrogate fits.
    cases: pd.DataFrame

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
    classifier: Classifier,
    samples: FeatureTable,
    settings: ExplainSettings,
    seed: int,
    classes: pd.Series | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Attributions:
    """Unless `classes` are given, explain the positive one of two, or else the predicted one.

    A category's one-hot columns, and the CNN's columns, are each summed into one feature.
    """
    names, ids = classifier.recipe.classes, samples.table.index
    inputs = classifier.inputs(samples)
    if classes is not None:
        explained = classes[ids].map(names.index).to_numpy()
    elif len(names) == 2:
        explained = np.ones(len(ids), dtype=int)
    else:
        explained = classifier.head_.logits(inputs).argmax(axis=1)
    values: dict[str, FloatArray] = {}
    facts = np.empty((len(ids), 3))
    for position in np.unique(explained):
        question, rows = ExplainedScore(classifier, int(position)), explained == position
        # numpy's idle threads would spin against torch's.
        with threadpool_limits(1 if question.kind == "dnn" else None, "blas"):
            found, fits = _ask(question, inputs[rows], settings, seed, advance)
        for method, contributions in found.items():
            values.setdefault(method, np.zeros(inputs.shape))[rows] = contributions
        facts[rows] = np.c_[question.score(inputs[rows]), np.full(len(fits), question.base), fits]
    by_method = {
        method: pd.DataFrame(table.T, classifier.sources, ids).groupby(level=0, sort=False).sum().T
        for method, table in values.items()
    }
    cases = pd.DataFrame(facts, ids, ["score", "base", "lime_r2"])
    return Attributions(
        by_method, question.scale, cases.assign(**{"class": np.array(names)[explained]})
    )


def _ask(
    question: ExplainedScore,
    cases: FloatArray,
    settings: ExplainSettings,
    seed: int,
    advance: Callable[[], None],
) -> tuple[dict[str, FloatArray], FloatArray]:
    answers = []
    for shapley, (surrogate, fit) in zip(
        shapley_values(question, cases, settings.shap_permutations, seed),
        lime_values(question, cases, settings.lime_samples, seed),
        strict=True,
    ):
        answers.append((shapley, surrogate, fit))
        advance()
    shap, lime, fits = map(np.array, zip(*answers, strict=True))
    found = {"shap": shap, "lime": lime}
    if question.kind in ("dnn", "mlp"):
        from radnet.explain.gradients import gradient_values

        found |= gradient_values(question, cases, settings.gradient_steps, seed)
    return found, fits
