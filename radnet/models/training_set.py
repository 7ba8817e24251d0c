"""Training rows and their inner folds, each prepared once for all candidates and classifiers."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from radnet.arrays import FloatArray, IntArray
from radnet.models.learners import needs_sigmoid
from radnet.models.member import Candidate, Member
from radnet.models.prepared import PreparedRows
from radnet.models.rows import patient_splits
from radnet.models.samples import Samples
from radnet.models.scoring import Platt, macro_auc
from radnet.models.settings import Recipe

# The rows to fit on, and the positions and prepared inputs of the others.
Fold = tuple[PreparedRows, IntArray, FloatArray]


class TrainingSet:
    """It takes no notice of the recipe's model, search, calibration or threshold."""

    def __init__(
        self, samples: Samples, classes: IntArray, scores: FloatArray, recipe: Recipe, device: str
    ) -> None:
        self.samples, self.classes, self.scores = samples, classes, scores
        self.recipe, self.device = recipe, device
        self.whole = PreparedRows(samples, classes, scores, recipe, device)
        self._folds: dict[int, list[Fold]] = {}
        self._members: dict[str, Member] = {}
        self._out_of_fold: dict[tuple[str, int], FloatArray] = {}

    def fit(self, candidate: Candidate) -> Member:
        """A member whose logits are log-odds, whatever its learner's scores are."""
        if (key := repr(candidate)) not in self._members:
            member = self.whole.fit(candidate)
            self._members[key] = replace(member, sigmoid=self._sigmoid(candidate))
        return self._members[key]

    def out_of_fold(self, candidate: Candidate) -> FloatArray:
        """Each row's logits from a fit, preprocessing included, that did not see its patient."""
        return self._sigmoid(candidate)(self._raw_out_of_fold(candidate))

    def score(self, candidate: Candidate) -> float:
        """The mean AUC of the inner folds, over every repeat."""
        aucs = []
        for repeat in range(self.recipe.inner_repeats):
            logits = self._raw_out_of_fold(candidate, repeat)
            # The difference ranks as the probability does, without rounding to 0 or 1.
            ranked = logits - logits[:, :1] if logits.shape[1] == 2 else softmax(logits, axis=1)
            aucs += [macro_auc(self.classes[r], ranked[r]) for _, r, _ in self._inner(repeat)]
        return float(np.nanmean(aucs))

    def with_embeddings(self, member: Member, inputs: FloatArray, rows: IntArray) -> FloatArray:
        if self.samples.crops is None:
            return inputs
        return np.hstack([inputs, member.dnn.columns(self.samples.crops[rows])])

    def _inner(self, repeat: int) -> list[Fold]:
        if repeat not in self._folds:
            count, seed = self.recipe.inner_folds, self.recipe.seed + repeat
            splits = patient_splits(self.whole.patients, self.classes, count, seed)
            self._folds[repeat] = [self._fold(*split) for split in splits]
        return self._folds[repeat]

    def _fold(self, fit_on: IntArray, held: IntArray) -> Fold:
        samples, classes, scores = self.samples, self.classes, self.scores
        rows = PreparedRows(
            samples.take(fit_on), classes[fit_on], scores[fit_on], self.recipe, self.device
        )
        return rows, held, rows.transform(samples.take(held), scores[held])

    def _raw_out_of_fold(self, candidate: Candidate, repeat: int = 0) -> FloatArray:
        if (key := (repr(candidate), repeat)) not in self._out_of_fold:
            logits = np.empty((len(self.classes), len(self.recipe.classes)))
            for rows, held, inputs in self._inner(repeat):
                member = rows.fit(candidate.unrepeated())
                logits[held] = member.logits(self.with_embeddings(member, inputs, held))
            self._out_of_fold[key] = logits
        return self._out_of_fold[key]

    def _sigmoid(self, candidate: Candidate) -> Platt:
        if not needs_sigmoid(candidate.model):
            return Platt()
        return Platt.fit(self._raw_out_of_fold(candidate), self.classes)
