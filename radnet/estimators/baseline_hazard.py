"""From a risk to a survival curve."""

from dataclasses import dataclass

import numpy as np

from radnet.arrays import FloatArray
from radnet.cohort.statistics.likelihoods import PartialLikelihood


@dataclass(frozen=True)
class BaselineHazard:
    """Breslow's cumulative hazard of a case with a risk of 0, after each time with an event."""

    times: list[float]
    cumulative: list[float]

    @classmethod
    def fit(cls, truth: FloatArray, risk: FloatArray) -> "BaselineHazard":
        likelihood = PartialLikelihood(truth, "breslow")
        return cls(likelihood.times.tolist(), likelihood.cumulative_hazard(risk).tolist())

    def survival(self, risk: FloatArray, times: FloatArray) -> FloatArray:
        """For each risk and time, the probability of no event until and including that time."""
        hazards = np.append(0, self.cumulative)[np.searchsorted(self.times, times, side="right")]
        return np.exp(-np.exp(risk)[:, None] * hazards)
