"""One classifier for each target, each of which also sees those before it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.outcome import Classes, Outcome
from radnet.estimators.estimator import Estimator
from radnet.estimators.settings import ModelSettings, Upstream
from radnet.features.table import FeatureTable

SUBTYPE = "subtype"
# Subtype to the class of each target.
Subtypes = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Prediction:
    """For one target: the outcome's scores, and the class or risk group that follows from them."""

    outcome: Outcome
    scores: pd.DataFrame
    decided: pd.Series

    def table(self) -> pd.DataFrame:
        return self.outcome.table(self.scores, self.decided)


def prediction_table(predictions: Mapping[str, Prediction]) -> pd.DataFrame:
    return pd.concat([one.table() for one in predictions.values()], axis=1).rename_axis("case_id")


@dataclass(frozen=True)
class Plan:
    """The settings of a chain of classifiers, with one link for each target."""

    name: str
    models: Mapping[str, ModelSettings]
    upstream: Upstream
    subtypes: Subtypes

    @property
    def trains_cnn(self) -> bool:
        return any(settings.cnn for settings in self.models.values())

    def fit(
        self,
        samples: FeatureTable,
        truth: pd.DataFrame,
        device: str,
        shared: dict[str, Any],
        final: bool = False,
    ) -> "Chain":
        """A link learns from the rows that have its outcome, and passes on out-of-fold results."""
        links: dict[str, Estimator] = {}
        upstream: tuple[str, ...] = ()
        for target, settings in self.models.items():
            layout = replace(settings.layout, clinical=(*settings.layout.clinical, *upstream))
            link = links[target] = Estimator(replace(settings, layout=layout), device, final)
            known = np.flatnonzero(settings.outcome.known(truth.loc[samples.ids]))
            y = settings.outcome.encode(truth.loc[samples.ids[known]])
            if self.upstream == "none" or len(links) == len(self.models):
                link.fit(samples.take(known), y, shared)
                continue
            out_of_fold = link.fit_out_of_fold(samples.take(known), y, shared)
            probabilities = link.predict_proba(samples)
            probabilities[known] = out_of_fold
            labels = truth if self.upstream == "labels" else None
            columns = _upstream_columns(settings.outcome, probabilities, samples.ids, labels)
            samples, upstream = samples.with_columns(columns, "chain"), (*upstream, *columns)
        return Chain(self.name, links, self.upstream, self.subtypes)


@dataclass(frozen=True)
class Chain:
    name: str
    links: Mapping[str, Estimator]
    upstream: Upstream
    subtypes: Subtypes

    @property
    def outcomes(self) -> list[Outcome]:
        return [link.settings.outcome for link in self.links.values()]

    @property
    def needed(self) -> set[str]:
        """The columns that any link reads."""
        return {name for link in self.links.values() for name in link.preprocessor_.needed}

    def predict(
        self, samples: FeatureTable, truth: pd.DataFrame | None = None
    ) -> tuple[dict[str, Prediction], FeatureTable]:
        """Each target's prediction, and the samples with every column that a link was given.

        Only the ablation with upstream labels looks at `truth`.
        """
        labels = truth if self.upstream == "labels" else None
        predictions, ids = {}, samples.table.index
        for target, link in self.links.items():
            outcome = link.settings.outcome
            nothing = np.empty((0, outcome.outputs))
            found = link.predict_proba(samples) if len(ids) else link.scores(nothing)
            scores = pd.DataFrame(found, ids).rename(columns=dict(enumerate(outcome.output_names)))
            decided = pd.Series(pd.Index(outcome.labels)[link.decide(found)], ids)
            predictions[target] = Prediction(outcome, scores, decided)
            if self.upstream != "none" and len(predictions) < len(self.links):
                columns = _upstream_columns(outcome, found, ids, labels)
                samples = samples.with_columns(columns, "chain")
        if self.subtypes:
            predictions[SUBTYPE] = decode(predictions, self.subtypes)
        return predictions, samples

    def with_upstream(self, samples: FeatureTable, truth: pd.DataFrame) -> FeatureTable:
        """The samples with the columns that each link passes to those after it."""
        if self.upstream == "none" or len(self.links) == 1:
            return samples
        return self.predict(samples, truth)[1]


def _upstream_columns(
    outcome: Outcome, found: FloatArray, ids: pd.Index, labels: pd.DataFrame | None
) -> pd.DataFrame:
    """The columns that a link passes on: its probabilities or, given `labels`, the true class."""
    if labels is not None:
        known = labels.loc[ids, [outcome.name]].to_numpy() == outcome.labels
        found = np.where(known.any(axis=1, keepdims=True), known, found)
    return pd.DataFrame(found, ids, outcome.score_columns).iloc[:, 1:]


def decode(predictions: Mapping[str, Prediction], subtypes: Subtypes) -> Prediction:
    """Each subtype's probability: the product of its classes' probabilities, normalised.

    So a combination that does not exist, such as a codeleted wild type, is never predicted.
    """
    products = pd.DataFrame(
        {
            name: pd.concat(
                [predictions[target].scores[value] for target, value in classes.items()],
                axis=1,
            ).prod(axis=1)
            for name, classes in subtypes.items()
        }
    ).clip(lower=1e-300)
    probabilities = products.div(products.sum(axis=1), axis=0)
    return Prediction(
        Classes(SUBTYPE, tuple(subtypes)), probabilities, probabilities.idxmax(axis=1)
    )


def true_subtypes(truth: pd.DataFrame, subtypes: Subtypes) -> pd.Series:
    """The one subtype that a case's known outcomes allow, or NaN."""
    allowed = pd.DataFrame(
        {
            name: (truth[list(classes)].isna() | truth[list(classes)].eq(classes)).all(axis=1)
            for name, classes in subtypes.items()
        }
    )
    return allowed.idxmax(axis=1).where(allowed.sum(axis=1) == 1)
