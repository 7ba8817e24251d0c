"""What a study predicts, and all that depends on which kind of outcome that is."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.cohort import metrics
from radnet.cohort.classes import class_counts
from radnet.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class Outcome:
    """A target and its classes. Of two classes, the second is the positive one.

    `values` are the table's cells, and `truth` is their positions in `classes`. A model gives one
    logit for each class.
    """

    name: str
    classes: tuple[str, ...]

    # The headline metric, and its value for a model that knows nothing.
    metric: ClassVar[str] = "auc"
    chance: ClassVar[float] = 0.5

    @property
    def binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def positive(self) -> str | None:
        return self.classes[1] if self.binary else None

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def predicted_column(self) -> str:
        return f"predicted_{self.name}"

    @property
    def true_column(self) -> str:
        return f"true_{self.name}"

    @property
    def score_columns(self) -> list[str]:
        return [f"prob_{self.name}_{name}" for name in self.classes]

    def encode(self, values: pd.Series) -> IntArray:
        """The position of each value's class, and -1 where it is missing."""
        return pd.Index(self.classes).get_indexer(values)

    def strata(self, values: pd.Series) -> pd.Series:
        """The groups whose shares a split keeps."""
        return values.fillna("")

    def require_patients(self, values: pd.Series, training: pd.Series, needed: int) -> None:
        """Refuse a class with too few patients. `training` is the patient of each training case."""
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

    def metrics(
        self, truth: IntArray, decided: IntArray, scores: FloatArray, weights: FloatArray
    ) -> dict[str, FloatArray]:
        """Each metric, for each row of a (resample, case) matrix of weights."""
        return metrics.class_metrics(self.classes, truth, decided, scores, weights)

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

    def __str__(self) -> str:
        positive = f"; {self.positive} is positive" if self.binary else ""
        return f"{self.name} ({', '.join(self.classes)}{positive})"
