"""One classifier for each target, each of which also sees those before it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.estimators.classifier import Classifier
from radnet.estimators.settings import ModelSettings, Upstream
from radnet.features.table import FeatureTable
from radnet.files import read_json, write_json

SUBTYPE = "subtype"
# Subtype to the class of each target.
Subtypes = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Prediction:
    """For one target: each class's probability, and the predicted class."""

    probabilities: pd.DataFrame
    classes: pd.Series


def prediction_table(predictions: Mapping[str, Prediction]) -> pd.DataFrame:
    """For each target `predicted_<target>`, then `prob_<target>_<class>`."""
    columns = {}
    for target, found in predictions.items():
        columns[f"predicted_{target}"] = found.classes.to_numpy()
        columns |= {f"prob_{target}_{k}": v.to_numpy() for k, v in found.probabilities.items()}
    return pd.DataFrame(columns, found.classes.index).rename_axis("case_id")


@dataclass(frozen=True)
class Plan:
    """What to fit. With one target, a chain is just its classifier."""

    name: str
    recipes: Mapping[str, ModelSettings]
    upstream: Upstream
    subtypes: Subtypes

    @property
    def trains_networks(self) -> bool:
        return any(
            recipe.cnn or any(step.name == "dnn" for step in recipe.model.members.values())
            for recipe in self.recipes.values()
        )

    def fit(
        self, samples: FeatureTable, outcomes: pd.DataFrame, device: str, shared: dict[str, Any]
    ) -> "Chain":
        """A link learns from the rows that have its outcome, and hands on out-of-fold results."""
        links: dict[str, Classifier] = {}
        upstream: tuple[str, ...] = ()
        for target, recipe in self.recipes.items():
            layout = replace(recipe.layout, clinical=(*recipe.layout.clinical, *upstream))
            link = links[target] = Classifier(replace(recipe, layout=layout), device)
            outcome = outcomes.loc[samples.table.index, target]
            known = np.flatnonzero(outcome.notna())
            classes = outcome.iloc[known].map(recipe.classes.index).to_numpy(int)
            if self.upstream == "none" or len(links) == len(self.recipes):
                link.fit(samples.take(known), classes, shared)
                continue
            out_of_fold = link.fit_out_of_fold(samples.take(known), classes, shared)
            probabilities = link.predict_proba(samples)
            probabilities[known] = out_of_fold
            labels = outcomes if self.upstream == "labels" else None
            columns = _handed_on(target, link, probabilities, samples, labels)
            samples, upstream = samples.with_columns(columns), (*upstream, *columns)
        return Chain(self.name, links, self.upstream, self.subtypes)


@dataclass(frozen=True)
class Chain:
    name: str
    links: Mapping[str, Classifier]
    upstream: Upstream
    subtypes: Subtypes

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """By target. Of two classes, the second is the positive one."""
        return {target: link.recipe.classes for target, link in self.links.items()}

    def predict(
        self, samples: FeatureTable, outcomes: pd.DataFrame | None = None
    ) -> tuple[dict[str, Prediction], FeatureTable]:
        """Each target's prediction, and the samples with every column that a link was given.

        Only the ablation with upstream labels looks at `outcomes`.
        """
        labels = outcomes if self.upstream == "labels" else None
        predictions, ids = {}, samples.table.index
        for target, link in self.links.items():
            names = pd.Index(link.recipe.classes)
            found = link.predict_proba(samples) if len(ids) else np.empty((0, len(names)))
            decided = pd.Series(names[link.decide(found)], ids)
            predictions[target] = Prediction(pd.DataFrame(found, ids, names), decided)
            if self.upstream != "none" and len(predictions) < len(self.links):
                samples = samples.with_columns(_handed_on(target, link, found, samples, labels))
        if self.subtypes:
            predictions[SUBTYPE] = decode(predictions, self.subtypes)
        return predictions, samples

    def hand_on(self, samples: FeatureTable, outcomes: pd.DataFrame) -> FeatureTable:
        """The samples as `predict` returns them. The last link hands nothing on."""
        if self.upstream == "none" or len(self.links) == 1:
            return samples
        return self.predict(samples, outcomes)[1]

    def save(self, folder: Path) -> None:
        for index, link in enumerate(self.links.values()):
            link.save(folder / f"link{index}")
        content = {"name": self.name, "upstream": self.upstream, "subtypes": self.subtypes}
        write_json(folder / "chain.json", content | {"targets": list(self.links)})

    @classmethod
    def load(cls, folder: Path) -> "Chain":
        content = read_json(folder / "chain.json")
        links = {
            target: Classifier.load(folder / f"link{index}")
            for index, target in enumerate(content["targets"])
        }
        return cls(content["name"], links, content["upstream"], content["subtypes"])


def _handed_on(
    target: str,
    link: Classifier,
    found: FloatArray,
    samples: FeatureTable,
    labels: pd.DataFrame | None,
) -> pd.DataFrame:
    if labels is not None:
        truth = labels.loc[samples.table.index, [target]].to_numpy() == link.recipe.classes
        found = np.where(truth.any(axis=1, keepdims=True), truth, found)
    names = [f"prob_{target}_{name}" for name in link.recipe.classes]
    return pd.DataFrame(found, samples.table.index, names).iloc[:, 1:]


def decode(predictions: Mapping[str, Prediction], subtypes: Subtypes) -> Prediction:
    """A subtype's probability is the product of its classes', shared out among the subtypes.

    So a combination that does not exist, such as a codeleted wild type, is never predicted.
    """
    products = pd.DataFrame(
        {
            name: pd.concat(
                [predictions[target].probabilities[value] for target, value in classes.items()],
                axis=1,
            ).prod(axis=1)
            for name, classes in subtypes.items()
        }
    ).clip(lower=1e-300)
    probabilities = products.div(products.sum(axis=1), axis=0)
    return Prediction(probabilities, probabilities.idxmax(axis=1))


def true_subtypes(outcomes: pd.DataFrame, subtypes: Subtypes) -> pd.Series:
    """The one subtype that a case's known outcomes allow, or NaN."""
    allowed = pd.DataFrame(
        {
            name: (outcomes[list(classes)].isna() | outcomes[list(classes)].eq(classes)).all(axis=1)
            for name, classes in subtypes.items()
        }
    )
    return allowed.idxmax(axis=1).where(allowed.sum(axis=1) == 1)
