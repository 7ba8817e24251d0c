"""The rows that one fit sees, and folds within them."""

from dataclasses import dataclass

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.cohort.outcome import Outcome
from radnet.cohort.split import patient_folds
from radnet.errors import InputError


@dataclass(frozen=True)
class Rows:
    inputs: FloatArray
    outcome: Outcome
    truth: IntArray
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

    def splits(self, count: int, repeats: int = 1) -> list[tuple[IntArray, IntArray]]:
        return [
            pair
            for repeat in range(repeats)
            for pair in patient_splits(self.patients, self.truth, count, self.seed + repeat)
        ]


def patient_splits(
    patients: np.ndarray, classes: IntArray, count: int, seed: int
) -> list[tuple[IntArray, IntArray]]:
    """Rows to fit on and rows to predict. There are fewer folds where a class is small."""
    fewest = min(len(set(patients[classes == value])) for value in set(classes))
    if fewest < 2:
        raise InputError(
            "A class has one training patient in some fold, and this model needs two for its "
            "inner cross-validation. Add patients of that class, or merge it with another."
        )
    folds = patient_folds(patients, classes, min(count, fewest), seed)
    return [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in np.unique(folds)]
