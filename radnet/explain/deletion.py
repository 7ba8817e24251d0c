"""Faithfulness: does taking away the features that an explanation names undo the prediction?"""

import numpy as np
import pandas as pd

from radnet.estimators.estimator import Estimator
from radnet.explain.agreement import top_count
from radnet.explain.attributions import Attributions
from radnet.explain.score import ExplainedScore
from radnet.features.table import FeatureTable

_RANDOM_DELETIONS = 20


def deletion(
    classifier: Estimator, samples: FeatureTable, attributions: Attributions, top: int, seed: int
) -> pd.DataFrame:
    """How far a case's score moves back towards the base when features take background values.

    `value` is for the top features that pushed it away, and `chance` for as many random ones.
    """
    random, background, rows = np.random.default_rng(seed), classifier.background_, []
    features = attributions.by_method["shap"].columns
    owner = features.get_indexer(classifier.sources)
    count = top_count(top, len(features))
    for case_id, case in zip(samples.table.index, classifier.inputs(samples), strict=True):
        totals = attributions.cases.loc[case_id]
        output = ExplainedScore(
            classifier, classifier.settings.outcome.output_names.index(totals["class"])
        )
        away = np.sign(totals["score"] - totals["base"])
        orders = [
            np.argsort(-away * t.loc[case_id].to_numpy()) for t in attributions.by_method.values()
        ]
        orders += [random.permutation(len(features)) for _ in range(_RANDOM_DELETIONS)]
        deleted = np.array([np.isin(owner, order[:count]) for order in orders])
        changed = np.where(deleted[:, None], background, case).reshape(-1, len(case))
        drops = away * (
            totals["score"] - output.score(changed).reshape(len(orders), -1).mean(axis=1)
        )
        chance = drops[-_RANDOM_DELETIONS:].mean()
        rows += [
            {
                "case_id": case_id,
                "method": method,
                "measure": "deletion",
                "value": drop,
                "chance": chance,
            }
            for method, drop in zip(attributions.by_method, drops, strict=False)
        ]
    return pd.DataFrame(rows)
