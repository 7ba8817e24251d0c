"""The rows that one fit sees, and folds within them."""

from dataclasses import dataclass

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.outcome import Outcome
from radnet.cohort.split import patient_folds


@dataclass(frozen=True)
class Rows:
    inputs: FloatArray
    outcome: Outcome
    truth: np.ndarray
    patients: np.ndarray
    seed: int
    crops: FloatArray | None = None

    def take(self, rows: IntArray) -> "Rows":
        """Some of the rows, without their crops."""
        return Rows(
            self.inputs[rows], self.outcome, self.truth[rows], self.patients[rows], self.seed
        )

    def feature_scores(self) -> tuple[FloatArray, FloatArray]:
        return self.outcome.feature_scores(self.inputs, self.truth)

    def centred_truth(self) -> FloatArray:
        """What a plain regressor learns: numbers less their mean, or times' log-rank scores."""
        return self.outcome.likelihood(self.truth).residuals(np.zeros(len(self.truth)))

    def splits(self, count: int, repeats: int = 1) -> list[tuple[IntArray, IntArray]]:
        return [
            pair
            for seed in range(self.seed, self.seed + repeats)
            for pair in patient_splits(self.outcome, self.patients, self.truth, count, seed)
        ]


def patient_splits(
    outcome: Outcome, patients: np.ndarray, truth: np.ndarray, count: int, seed: int
) -> list[tuple[IntArray, IntArray]]:
    """Rows to fit on and rows to predict. There are fewer folds where a class or events are few."""
    count = min(count, outcome.most_folds(truth, patients))
    folds = patient_folds(patients, outcome.groups(truth), count, seed)
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
