"""An outcome that is one of some classes."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pandas as pd

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.cohort.classes import class_counts
from radnet.cohort.outcome.base import Outcome
from radnet.cohort.statistics import classes as metrics
from radnet.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Classes(Outcome):
    """Of two classes, the second is the positive one.

    `truth` is positions in `classes`. A model gives a logit for each, and the scores are their
    probabilities.
    """

    classes: tuple[str, ...]
    task: Literal["classification"] = "classification"

    metric: ClassVar[str] = "auc"
    chance: ClassVar[float] = 0.5
    confounded: ClassVar[float] = 0.6
    scale: ClassVar[str] = "log-odds"
    feature_test: ClassVar[str] = "ANOVA"

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def positive(self) -> str | None:
        return self.classes[1] if self.binary else None

    @property
    def output_names(self) -> tuple[str, ...]:
        return self.classes

    @property
    def labels(self) -> tuple[str, ...]:
        return self.classes

    @property
    def score_columns(self) -> list[str]:
        return [f"prob_{self.name}_{name}" for name in self.classes]

    def table(self, scores: pd.DataFrame, decided: pd.Series) -> pd.DataFrame:
        table = scores.set_axis(self.score_columns, axis=1)
        table.insert(0, f"predicted_{self.name}", decided.to_numpy())
        return table

    def encode(self, table: pd.DataFrame) -> IntArray:
        """The position of each case's class, and -1 where it is missing."""
        return pd.Index(self.classes).get_indexer(table[self.name])

    def groups(self, truth: IntArray) -> IntArray:
        return truth

    def strata(self, table: pd.DataFrame) -> pd.Series:
        return table[self.name].fillna("")

    def categories(self, table: pd.DataFrame) -> pd.Series:
        return table[self.name]

    def require_patients(self, table: pd.DataFrame, training: pd.Series, needed: int) -> None:
        values = table[self.name]
        counts = training.groupby(values[training.index]).nunique()
        counts = counts.reindex(values.dropna().unique(), fill_value=0)
        if counts.min() < needed:
            found = ", ".join(f"{name}: {count}" for name, count in counts.items())
            raise InputError(
                f"Each class of {self.name} needs {needed} training patients, and there are "
                f"{found} (cases in all: {class_counts(values)}). Add patients, merge rare "
                "classes, or lower validation.folds."
            )

    def require_fittable(self, truth: IntArray) -> None:
        if absent := [name for k, name in enumerate(self.classes) if k not in truth]:
            raise InputError(
                f"A fold has no training case of {', '.join(absent)}. Add patients of that "
                "class, or merge it with another."
            )

    def most_folds(self, truth: IntArray, patients: np.ndarray) -> int:
        if (fewest := min(len(set(patients[truth == value])) for value in set(truth))) < 2:
            raise InputError(
                "A class has one training patient in some fold, and this model needs two for its "
                "inner cross-validation. Add patients of that class, or merge it with another."
            )
        return fewest

    def feature_scores(self, inputs: FloatArray, truth: IntArray) -> tuple[FloatArray, FloatArray]:
        """Each column's ANOVA F and p. A constant column has an F of 0."""
        from sklearn.feature_selection import f_classif

        # Centring keeps the sums of squares from cancelling.
        with warnings.catch_warnings(action="ignore"):
            f, p = f_classif(inputs - inputs.mean(axis=0), truth)
        varies = np.ptp(inputs, axis=0) > 0
        # With no variance within the classes, rounding leaves F infinite or hugely negative.
        perfect = ~(np.abs(f) < 1e9)
        f, p = np.where(perfect, 1e9, np.abs(f)), np.where(perfect, 0, np.nan_to_num(p, nan=1))
        return f * varies, np.where(varies, p, 1)

    def loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None" = None) -> "Tensor":
        from torch.nn.functional import cross_entropy

        return cross_entropy(logits, truth, weights)

    def mixable(self, truth: "Tensor") -> "Tensor":
        import torch

        return torch.eye(self.outputs, device=truth.device)[truth]

    def prior(self, truth: IntArray) -> FloatArray:
        return np.log(np.bincount(truth) / len(truth))

    def scores(self, logits: FloatArray) -> FloatArray:
        """Each class's probability."""
        from scipy.special import softmax

        return softmax(logits, axis=1)

    def decide(self, scores: FloatArray, threshold: float) -> IntArray:
        """The positive class above the threshold or, of more than two, the most probable."""
        return (scores[:, 1] > threshold).astype(int) if self.binary else scores.argmax(axis=1)

    def tuning_score(self, truth: IntArray, logits: FloatArray) -> float:
        """What a search maximises: the AUC."""
        # The difference ranks as the probability does, without rounding to 0 or 1.
        ranked = logits - logits[:, :1] if self.binary else self.scores(logits)
        return metrics.macro_auc(truth, ranked)

    def headline(
        self, truth: IntArray, scores: FloatArray, weights: FloatArray, folds: IntArray
    ) -> FloatArray:
        """The mean AUC of the classes, each against the rest."""
        each = self.against_rest(truth, scores).values()
        aucs = [metrics.ranking_metrics(*one, weights)[0] for one in each]
        return np.mean(aucs, axis=0) if aucs else np.full(len(weights), np.nan)

    def metrics(
        self,
        truth: IntArray,
        decided: IntArray,
        scores: FloatArray,
        weights: FloatArray,
        folds: IntArray,
    ) -> dict[str, FloatArray]:
        return metrics.class_metrics(self.classes, truth, decided, scores, weights)

    def trials(
        self, metric: str, truth: IntArray, decided: IntArray, patients: np.ndarray
    ) -> int | None:
        actual, called = truth == 1, decided == 1
        among = {"sensitivity": actual, "specificity": ~actual, "ppv": called, "npv": ~called}
        if self.binary and metric in among:
            return len(set(patients[among[metric]]))
        if metric == "accuracy":
            return len(set(patients))
        return None if metric == "brier" else int(_patient_counts(truth, patients).min())

    def scarcest(self, truth: IntArray, patients: np.ndarray) -> tuple[int, str]:
        sizes = self.sizes(truth)
        return sizes.min(), f"cases of {sizes.idxmin()}"

    def can_compare(self, truth: IntArray, patients: np.ndarray, fewest: int) -> bool:
        return int((_patient_counts(truth, patients) >= fewest).sum()) >= 2

    def against_rest(
        self, truth: IntArray, scores: FloatArray
    ) -> dict[str, tuple[BoolArray, FloatArray]]:
        """Who is in a class and their scores: the positive class of two, or each that occurs."""
        return {
            self.classes[k]: (truth == k, scores[:, k])
            for k in ([1] if self.binary else range(self.outputs))
            if 0 < (truth == k).sum() < len(truth)
        }

    def explained(self, logits: FloatArray) -> IntArray:
        """The output to explain: the positive class of two, or else the predicted one."""
        return np.ones(len(logits), dtype=int) if self.binary else logits.argmax(axis=1)

    def sizes(self, truth: IntArray) -> pd.Series:
        return pd.Series(np.bincount(truth, minlength=self.outputs), self.classes)

    def counts(self, truth: IntArray) -> str:
        sizes = self.sizes(truth)
        if self.binary:
            return f"{sizes.sum()} cases, {sizes.iloc[1]} positive"
        return f"{sizes.sum()} cases, {sizes.min()} in the smallest class"

    def notes(self) -> list[str]:
        text = f"The positive class of {self.name} is {self.positive}, against {self.classes[0]}."
        return [text] * self.binary

    def __str__(self) -> str:
        positive = f"; {self.positive} is positive" if self.binary else ""
        return f"{self.name} ({', '.join(self.classes)}{positive})"


def _patient_counts(truth: IntArray, patients: np.ndarray) -> pd.Series:
    return pd.Series(patients).groupby(truth).nunique()
