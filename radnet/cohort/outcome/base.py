"""What every kind of outcome provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from torch import Tensor

    from radnet.cohort.statistics.likelihoods import Likelihood


@dataclass(frozen=True)
class Outcome(ABC):
    """A target. The defaults here are those of a model with one output.

    `table` has the outcome's `columns`, with a row for each case, and `truth` is the array that
    `encode` makes of it. A model gives `logits`, which become the `scores` that are reported.
    """

    name: str

    # The headline metric, its value for a model that knows nothing, and the value from which
    # a model of the site alone shows confounding.
    metric: ClassVar[str]
    chance: ClassVar[float]
    confounded: ClassVar[float]
    # Of the output that is explained.
    scale: ClassVar[str]
    # The test of `feature_scores`.
    feature_test: ClassVar[str]
    # Whether a model's output has no scale until it is fitted to out-of-fold predictions.
    recalibrated: ClassVar[bool] = False

    if TYPE_CHECKING:

        @property
        def task(self) -> str: ...

    @property
    def binary(self) -> bool:
        return False

    @property
    def positive(self) -> str | None:
        return None

    @property
    def output_names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def outputs(self) -> int:
        return len(self.output_names)

    @property
    def labels(self) -> tuple[str, ...]:
        """What `decide` chooses among."""
        return ("",)

    @property
    def columns(self) -> list[str]:
        return [self.name]

    @property
    def true_columns(self) -> dict[str, str]:
        """The names of `columns` in predictions.csv."""
        return {name: f"true_{name}" for name in self.columns}

    @property
    @abstractmethod
    def score_columns(self) -> list[str]:
        """The names of the first scores in predictions.csv."""

    @abstractmethod
    def table(self, scores: pd.DataFrame, decided: pd.Series) -> pd.DataFrame:
        """A prediction's columns in predictions.csv."""

    def known(self, table: pd.DataFrame) -> pd.Series:
        return table[self.columns].notna().all(axis=1)

    @abstractmethod
    def encode(self, table: pd.DataFrame) -> np.ndarray: ...

    @abstractmethod
    def groups(self, truth: np.ndarray) -> IntArray:
        """Cases of like outcome, whose shares a split keeps."""

    def strata(self, table: pd.DataFrame) -> pd.Series:
        """The `groups`, as text."""
        return pd.Series(self.groups(self.encode(table)), table.index).astype(str)

    @abstractmethod
    def categories(self, table: pd.DataFrame) -> pd.Series:
        """The groups by which a report describes the patients, named after their column."""

    @abstractmethod
    def require_patients(self, table: pd.DataFrame, training: pd.Series, needed: int) -> None:
        """Refuse too few for `needed` folds. `training` is the patient of each training case."""

    @abstractmethod
    def require_fittable(self, truth: np.ndarray) -> None:
        """Refuse the rows of a fold from which nothing can be learned."""

    @abstractmethod
    def most_folds(self, truth: np.ndarray, patients: np.ndarray) -> int:
        """How many inner folds these rows allow. It refuses those that do not allow two."""

    @abstractmethod
    def feature_scores(
        self, inputs: FloatArray, truth: np.ndarray
    ) -> tuple[FloatArray, FloatArray]:
        """Each column's test statistic and p. A constant column has a statistic of 0."""

    def likelihood(self, truth: np.ndarray) -> "Likelihood":
        """That of a linear model with one output."""
        raise NotImplementedError

    def standardised(self, truth: np.ndarray) -> np.ndarray:
        """The truth as a model learns it."""
        return truth

    def rescaling(self, truth: np.ndarray, logits: FloatArray) -> tuple[float, float]:
        """The slope and intercept that put a fit on the scale that all fits share.

        `logits` are those of its training cases, from learning the `standardised` truth.
        """
        return 1.0, 0.0

    @abstractmethod
    def loss(self, logits: "Tensor", truth: "Tensor", weights: "Tensor | None" = None) -> "Tensor":
        """What a network minimises."""

    def mixable(self, truth: "Tensor") -> "Tensor | None":
        """The truth in a form in which two cases' can be averaged, if it has one."""
        return None

    def prior(self, truth: np.ndarray) -> FloatArray:
        """The logits of a model that knows nothing of the case."""
        return np.zeros(1)

    def scores(self, logits: FloatArray) -> FloatArray:
        return logits

    def decide(self, scores: FloatArray, threshold: float) -> IntArray:
        """Positions in `labels`."""
        return np.zeros(len(scores), dtype=int)

    def explained(self, logits: FloatArray) -> IntArray:
        """The output to explain for each case."""
        return np.zeros(len(logits), dtype=int)

    def tuning_score(self, truth: np.ndarray, logits: FloatArray) -> float:
        """What a search maximises: the headline metric."""
        with np.errstate(invalid="ignore", divide="ignore"):
            ones = np.ones(len(truth), dtype=int)
            return float(self.headline(truth, logits, np.ones((1, len(truth))), ones)[0])

    @abstractmethod
    def headline(
        self, truth: np.ndarray, scores: FloatArray, weights: FloatArray, folds: IntArray
    ) -> FloatArray:
        """The headline metric, for each row of a (resample, case) matrix of weights.

        `folds` says which fit predicted each case.
        """

    @abstractmethod
    def metrics(
        self,
        truth: np.ndarray,
        decided: IntArray,
        scores: FloatArray,
        weights: FloatArray,
        folds: IntArray,
    ) -> dict[str, FloatArray]:
        """Every metric, likewise."""

    @abstractmethod
    def trials(
        self, metric: str, truth: np.ndarray, decided: IntArray, patients: np.ndarray
    ) -> int | None:
        """For a metric that is a share, how many patients it rests on."""

    @abstractmethod
    def scarcest(self, truth: np.ndarray, patients: np.ndarray) -> tuple[int, str]:
        """The count that limits the precision of every metric, and what it counts."""

    def can_compare(self, truth: np.ndarray, patients: np.ndarray, fewest: int) -> bool:
        """Whether a subgroup is large enough to have metrics of its own."""
        return self.scarcest(truth, patients)[0] >= 2 * fewest

    @abstractmethod
    def counts(self, truth: np.ndarray) -> str: ...

    def notes(self) -> list[str]:
        """How the table's cells were read, where a wrong guess would reverse the results."""
        return []
