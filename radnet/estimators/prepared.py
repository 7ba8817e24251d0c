"""One fit's rows as a matrix, on which any number of candidates can be fitted."""

from dataclasses import replace

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.estimators.learners import new_learner
from radnet.estimators.member import Candidate, Member
from radnet.estimators.preprocessing.preprocessor import Preprocessor
from radnet.estimators.preprocessing.selection import select
from radnet.estimators.preprocessing.weighting import WeightingSettings, fit_weighting
from radnet.estimators.rows import Rows
from radnet.estimators.scoring import Platt
from radnet.estimators.settings import ModelSettings, Step
from radnet.features.table import PRESENT, FeatureTable


class PreparedRows:
    """One fit's preprocessed rows. `scores` are the CNN's out-of-fold columns."""

    def __init__(
        self,
        samples: FeatureTable,
        truth: np.ndarray,
        scores: FloatArray,
        settings: ModelSettings,
        device: str,
    ) -> None:
        self.truth, self.settings, self.device = truth, settings, device
        self.patients, self.crops = samples.patients.to_numpy(), samples.crops
        self.preprocessor = Preprocessor.fit(samples, settings)
        self.inputs = self.transform(samples, scores)
        if not self.inputs.shape[1] and self.crops is None:
            raise InputError("No predictor varies among the training cases.")
        # Selection leaves these alone: flags, the CNN's columns and, by default, clinical ones.
        clinical = set(() if settings.select_clinical else settings.layout.clinical)
        sources = self.preprocessor.encoder.sources
        table = [name in clinical or samples.features[name].measure == PRESENT for name in sources]
        self._protected = np.array(table + [True] * scores.shape[1], dtype=bool)
        # Age is prognostic nearly always, so it counts even where data.clinical omits it.
        given = [n in settings.layout.clinical or samples.features[n].is_age for n in sources]
        self._clinical = np.array(given + [True] * scores.shape[1], dtype=bool)
        self._selections: dict[str, IntArray] = {}

    def transform(self, samples: FeatureTable, scores: FloatArray) -> FloatArray:
        table = self.preprocessor.transform(samples)
        return np.hstack([table, scores]) if scores.shape[1] else table

    def fit(self, candidate: Candidate) -> Member:
        columns = np.union1d(self.selected(candidate.select), np.flatnonzero(self._protected))
        inputs = self.inputs.take(columns, axis=1)
        learner = new_learner(candidate.model, self.settings, self.device)
        how = WeightingSettings() if learner.is_network else WeightingSettings.of(candidate.model)
        ranks, factors, inputs = fit_weighting(how, self.rows(inputs), self._clinical[columns])
        learner.fit(replace(self.rows(inputs), crops=self.crops))
        member = Member(candidate, columns, factors, learner, Platt(), ranks)
        if self.crops is not None:
            added = np.arange(member.dnn.columns(self.crops[:1]).shape[1])
            columns = np.append(columns, self.inputs.shape[1] + added)
            factors = np.append(factors, np.ones(len(added)))
        outcome, scale = self.settings.outcome, Platt()
        if outcome.outputs == 1:
            if self.crops is not None:
                inputs = np.hstack([inputs, member.dnn.columns(self.crops)])
            slope, intercept = outcome.rescaling(self.truth, learner.logits(inputs))
            scale = Platt(slope, (intercept,))
        return replace(member, columns=columns, factors=factors, sigmoid=scale)

    def selected(self, steps: tuple[Step, ...]) -> IntArray:
        """The columns that some selection steps keep. Each prefix of steps is computed once."""
        if not steps:
            return np.flatnonzero(~self._protected)
        if (key := repr(steps)) not in self._selections:
            columns = self.selected(steps[:-1])
            if len(columns):
                columns = columns[select(steps[-1], self.rows(self.inputs[:, columns]))]
            self._selections[key] = columns
        return self._selections[key]

    def rows(self, inputs: FloatArray) -> Rows:
        outcome, seed = self.settings.outcome, self.settings.seed
        return Rows(inputs, outcome, outcome.standardised(self.truth), self.patients, seed)
