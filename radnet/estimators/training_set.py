"""Training rows and their inner folds, each prepared once for all candidates and classifiers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.estimators.learners import new_learner
from radnet.estimators.member import Candidate, Member
from radnet.estimators.prepared import PreparedRows
from radnet.estimators.rows import patient_splits
from radnet.estimators.scoring import Platt, fit_calibration
from radnet.estimators.settings import ModelSettings
from radnet.features.table import FeatureTable

# The rows to fit on, and the positions and prepared inputs of the others.
InnerFold = tuple[PreparedRows, IntArray, FloatArray]
# From an inner fold's rows to fit on and its held-out rows, to the CNN's columns for each.
InnerScores = Callable[[IntArray, IntArray], tuple[FloatArray, FloatArray]]


class TrainingSet:
    """The rows of one fit, shared by models that differ only after the selection steps."""

    def __init__(
        self,
        samples: FeatureTable,
        truth: np.ndarray,
        scores: FloatArray,
        inner_scores: InnerScores | None,
        settings: ModelSettings,
        device: str,
    ) -> None:
        self.samples, self.truth, self.scores = samples, truth, scores
        self.inner_scores, self.settings, self.device = inner_scores, settings, device
        self.whole = PreparedRows(samples, truth, scores, settings, device)
        self._folds: dict[tuple[int, bool], list[InnerFold]] = {}
        # Whether inner folds train CNNs of their own.
        self._nested = inner_scores is not None
        self._members: dict[str, Member] = {}
        self._out_of_fold: dict[tuple[str, int, bool], FloatArray] = {}

    def fit(self, candidate: Candidate) -> Member:
        """A member whose logits are on the outcome's scale, whatever its learner's scores are."""
        member = self._uncalibrated(candidate)
        return replace(member, sigmoid=self._sigmoid(candidate).after(member.sigmoid))

    def for_calibration(self, candidate: Candidate) -> FloatArray:
        """As `out_of_fold`, but with no more networks than were trained already."""
        return self._sigmoid(candidate)(self._unnested(candidate))

    def out_of_fold(self, candidate: Candidate) -> FloatArray:
        """Each row's logits from a fit, preprocessing included, that did not see its patient."""
        return self._sigmoid(candidate)(self._raw_out_of_fold(candidate, 0, self._nested))

    def score(self, candidate: Candidate) -> float:
        """The mean headline metric of the inner folds, over every repeat."""
        found = []
        for repeat in range(self.settings.inner_repeats):
            logits = self._raw_out_of_fold(candidate, repeat, self._nested)
            folds = self._inner(repeat, self._nested)
            found += [
                self.settings.outcome.tuning_score(self.truth[held], logits[held])
                for _, held, _ in folds
            ]
        return float(np.nanmean(found))

    def with_embeddings(self, member: Member, inputs: FloatArray, rows: IntArray) -> FloatArray:
        if self.samples.crops is None:
            return inputs
        return np.hstack([inputs, member.dnn.columns(self.samples.crops[rows])])

    def _inner(self, repeat: int, nested: bool) -> list[InnerFold]:
        if (key := (repeat, nested)) not in self._folds:
            count, seed = self.settings.inner_folds, self.settings.seed + repeat
            splits = patient_splits(
                self.settings.outcome, self.whole.patients, self.truth, count, seed
            )
            self._folds[key] = [self._fold(*split, nested) for split in splits]
        return self._folds[key]

    def _fold(self, fit_on: IntArray, held: IntArray, nested: bool) -> InnerFold:
        if nested and self.inner_scores:
            scores, held_scores = self.inner_scores(fit_on, held)
        else:
            scores, held_scores = self.scores[fit_on], self.scores[held]
        samples, truth = self.samples, self.truth
        rows = PreparedRows(samples.take(fit_on), truth[fit_on], scores, self.settings, self.device)
        return rows, held, rows.transform(samples.take(held), held_scores)

    def _raw_out_of_fold(self, candidate: Candidate, repeat: int, nested: bool) -> FloatArray:
        if (key := (repr(candidate), repeat, nested)) not in self._out_of_fold:
            logits = np.empty((len(self.truth), self.settings.outcome.outputs))
            for rows, held, inputs in self._inner(repeat, nested):
                member = rows.fit(candidate.unrepeated())
                logits[held] = member.logits(self.with_embeddings(member, inputs, held))
            self._out_of_fold[key] = logits
        return self._out_of_fold[key]

    def _uncalibrated(self, candidate: Candidate) -> Member:
        if (key := repr(candidate)) not in self._members:
            self._members[key] = self.whole.fit(candidate)
        return self._members[key]

    def _unnested(self, candidate: Candidate) -> FloatArray:
        """A learner's own held-out logits will do, unless a selection has seen those rows."""
        if new_learner(candidate.model, self.settings).is_network and not candidate.select:
            member = self._uncalibrated(candidate)
            return member.sigmoid(member.dnn.held_out_logits)
        # Nesting a sigmoid takes six times the CNNs, and gains nothing in benchmarks/cnn_folds.py.
        return self._raw_out_of_fold(candidate, 0, nested=False)

    def _sigmoid(self, candidate: Candidate) -> Platt:
        outcome = self.settings.outcome
        if not (outcome.recalibrated or new_learner(candidate.model, self.settings).needs_sigmoid):
            return Platt()
        return fit_calibration(outcome, self._unnested(candidate), self.truth)
