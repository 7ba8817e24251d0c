"""Prediction sets: the classes that cannot be ruled out at a chosen coverage."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.estimators.chain import Prediction
from radnet.evaluation.scored import Scored

_BETWEEN_CLASSES = " | "


@dataclass(frozen=True)
class Conformal:
    """Conformal prediction for each class on its own, so that a rare class is covered too."""

    # For each class: the cross-validated probabilities that its own patients got for it, sorted.
    own_probabilities: dict[str, list[float]]

    @classmethod
    def fit(cls, scored: Scored) -> "Conformal":
        """Calibrate on one case of each patient, as a patient's cases are not independent."""
        own = scored.scores[np.arange(len(scored.truth)), scored.truth]
        rows = pd.DataFrame({"patient": scored.patients, "truth": scored.truth, "own": own})
        rows = rows.sample(frac=1, random_state=0).drop_duplicates(["patient", "truth"])
        groups = rows.groupby("truth")["own"]
        return cls({scored.names[truth]: sorted(values) for truth, values in groups})

    def sets(self, prediction: Prediction, coverage: float) -> pd.Series:
        """The predicted class, and each whose p-value, (1 + rank) / (1 + n), is over 1 - coverage.

        The rank is how many of the class's n patients got at most this probability.
        """
        kept = {}
        for name, probabilities in prediction.scores.items():
            own = self.own_probabilities.get(str(name), [])
            p_values = (1 + np.searchsorted(own, probabilities, side="right")) / (1 + len(own))
            kept[name] = (p_values > 1 - coverage + 1e-12) | (prediction.decided == name)
        table = pd.DataFrame(kept)
        sets = [_BETWEEN_CLASSES.join(table.columns[row]) for row in table.to_numpy()]
        return pd.Series(sets, table.index, dtype=object)
