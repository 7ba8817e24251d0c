"""Predictions with their true outcomes, which every statistic takes."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.cohort.outcome import Classes, Outcome


@dataclass(frozen=True)
class Scored:
    """One model's predictions of one target in one part of the cohort.

    With repeated splits a case has a row for each repeat in which it was predicted.
    """

    model: str
    outcome: Outcome
    part: str
    ids: np.ndarray
    patients: np.ndarray
    repeats: IntArray
    # As the outcome encodes, decides and scores.
    truth: np.ndarray
    decided: IntArray
    scores: FloatArray
    # The fit that predicted each row.
    folds: IntArray

    @property
    def binary(self) -> bool:
        return self.outcome.binary

    @property
    def target(self) -> str:
        return self.outcome.name

    @property
    def names(self) -> tuple[str, ...]:
        return self.outcome.labels

    @property
    def repeated(self) -> bool:
        return len(set(self.repeats)) > 1

    @property
    def keys(self) -> dict[str, str]:
        return {"target": self.target, "model": self.model, "split": self.part}

    def against_rest(self) -> dict[str, tuple[BoolArray, FloatArray]]:
        assert isinstance(self.outcome, Classes)
        return self.outcome.against_rest(self.truth, self.scores)

    def headline(self, weights: FloatArray) -> FloatArray:
        return self.outcome.headline(self.truth, self.scores, weights, self.folds)

    def metrics(self, weights: FloatArray) -> dict[str, FloatArray]:
        return self.outcome.metrics(self.truth, self.decided, self.scores, weights, self.folds)

    def take(self, rows: BoolArray | IntArray) -> "Scored":
        fields = ("ids", "patients", "repeats", "truth", "decided", "scores", "folds")
        return replace(self, **{name: getattr(self, name)[rows] for name in fields})

    def per_patient(self) -> "Scored":
        """Each patient's first case, for the tests that need independent rows."""
        cases = self.per_case()
        return cases.take(np.sort(np.unique(cases.patients, return_index=True)[1]))

    def per_case(self) -> "Scored":
        """One row for each case: its mean scores and its commonest predicted class."""
        if not self.repeated:
            return self
        first = self.take(np.unique(self.ids, return_index=True)[1])
        votes = self.decided[:, None] == np.arange(len(self.names))
        means, shares = (
            pd.DataFrame(values).groupby(self.ids).mean().loc[first.ids].to_numpy()
            for values in (self.scores, votes)
        )
        if self.outcome.outputs > 1:
            # Of classes with equal votes, the likelier wins.
            shares = shares + 1e-9 * means
        decided = shares.argmax(axis=1)
        return replace(
            first, repeats=0 * first.repeats, decided=decided, scores=means, folds=0 * first.folds
        )
