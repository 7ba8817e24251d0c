"""An outcome that is a number."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.outcome.base import Outcome
from radnet.cohort.statistics import regression as statistics
from radnet.cohort.statistics.likelihoods import LeastSquares
from radnet.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

_MOST_STRATA, _CASES_PER_STRATUM = 5, 10
_PATIENTS_PER_FOLD = 2


@dataclass(frozen=True)
class Regression(Outcome):
    """The scores are the predicted value and, once they are added, the ends of its interval."""

    # How often an interval holds the true value.
    coverage: float = 0.9
    task: Literal["regression"] = "regression"

    metric: ClassVar[str] = "r2"
    chance: ClassVar[float] = 0.0
    confounded: ClassVar[float] = 0.1
    scale: ClassVar[str] = "predicted value"
    feature_test: ClassVar[str] = "the F test of a linear regression"

    @property
    def score_columns(self) -> list[str]:
        return [f"predicted_{self.name}"]

    def table(self, scores: pd.DataFrame, decided: pd.Series) -> pd.DataFrame:
        names = [*self.score_columns, f"low_{self.name}", f"high_{self.name}"]
        return scores.set_axis(names[: scores.shape[1]], axis=1)

    def encode(self, table: pd.DataFrame) -> FloatArray:
        return table[self.name].to_numpy(float)

    def groups(self, truth: FloatArray) -> IntArray:
        count = int(np.clip(len(truth) // _CASES_PER_STRATUM, 1, _MOST_STRATA))
        return np.searchsorted(np.quantile(truth, np.arange(1, count) / count), truth)

    def categories(self, table: pd.DataFrame) -> pd.Series:
        values = table[self.name]
        median = values.median()
        names = {False: f"{median:g} or less", True: f"over {median:g}"}
        return (values > median).map(names).where(values.notna())

    def require_patients(self, table: pd.DataFrame, training: pd.Series, needed: int) -> None:
        fewest = max(_PATIENTS_PER_FOLD * needed, 8)
        if training.nunique() < fewest:
            raise InputError(
                f"Regression of {self.name} in {needed} folds needs {fewest} training patients, "
                f"and there are {training.nunique()}. Add patients, or lower validation.folds."
            )

    def require_fittable(self, truth: FloatArray) -> None:
        if not np.ptp(truth):
            raise InputError(f"In a fold, {self.name} is {truth[0]:g} for every training case.")

    def most_folds(self, truth: FloatArray, patients: np.ndarray) -> int:
        if (count := len(set(patients))) < 2:
            raise InputError("A fold has one training patient. Add patients.")
        return max(2, count // _PATIENTS_PER_FOLD)

    def feature_scores(
        self, inputs: FloatArray, truth: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The F and p of each column's own linear regression."""
        from sklearn.feature_selection import f_regression

        with np.errstate(invalid="ignore", divide="ignore"):
            f, p = f_regression(inputs - inputs.mean(axis=0), truth)
        varies = np.ptp(inputs, axis=0) > 0
        # Rounding leaves the F of a perfect fit infinite or hugely negative.
        perfect = ~(np.abs(f) < 1e9)
        return np.where(perfect, 1e9, np.abs(f)) * varies, np.where(varies, p * ~perfect, 1)

    def likelihood(self, truth: FloatArray) -> LeastSquares:
        return LeastSquares(truth)

    def standardised(self, truth: FloatArray) -> FloatArray:
        return (truth - truth.mean()) / (truth.std() or 1)

    def rescaling(self, truth: FloatArray, logits: FloatArray) -> tuple[float, float]:
        """Back to the target's own unit."""
        return float(truth.std()), float(truth.mean())

    def loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None" = None) -> "Tensor":
        return (logits[:, 0].float() - truth.float()).square().mean() / 2

    def mixable(self, truth: "Tensor") -> "Tensor":
        return truth.float()

    def headline(
        self, truth: FloatArray, scores: FloatArray, weights: FloatArray, folds: IntArray
    ) -> FloatArray:
        return statistics.r2(truth, scores[:, 0], weights)

    def metrics(
        self,
        truth: FloatArray,
        decided: IntArray,
        scores: FloatArray,
        weights: FloatArray,
        folds: IntArray,
    ) -> dict[str, FloatArray]:
        found = statistics.agreement(truth, scores[:, 0], weights)
        if scores.shape[1] > 1:
            covered, width = statistics.intervals(truth, scores[:, 1], scores[:, 2], weights)
            level = f"{100 * self.coverage:g}"
            found |= {f"coverage_{level}": covered, f"interval_width_{level}": width}
        return found

    def trials(
        self, metric: str, truth: FloatArray, decided: IntArray, patients: np.ndarray
    ) -> int | None:
        return len(set(patients)) if metric.startswith("coverage") else None

    def scarcest(self, truth: FloatArray, patients: np.ndarray) -> tuple[int, str]:
        return len(set(patients)), "patients"

    def counts(self, truth: FloatArray) -> str:
        return f"{len(truth)} cases"

    def __str__(self) -> str:
        return f"{self.name} (a number)"
