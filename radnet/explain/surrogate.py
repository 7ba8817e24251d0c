"""Tabular LIME, as contributions on the same scale as Shapley values."""

from collections.abc import Iterator

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from radnet.arrays import FloatArray
from radnet.explain.score import ExplainedScore

# A regression's cost is the cube of its width.
_MOST_INPUTS = 2000
_ROWS_AT_ONCE = 500


def lime_values(
    output: ExplainedScore, cases: FloatArray, samples: int, seed: int
) -> Iterator[tuple[FloatArray, float]]:
    """For each case, the surrogate's slopes times its distance from the mean, and their R2.

    These are the values of lime's LimeTabularExplainer, without discretising. That class draws and
    scores its samples again for each case, though they are the same for all. Doing so once takes
    under a third of the time (benchmarks/explainers.py).
    """
    scaler, width = StandardScaler().fit(output.background), cases.shape[1]
    # A regression needs several samples for each of its slopes.
    count = max(samples, 3 * min(width, _MOST_INPUTS))
    random, drawn = np.random.RandomState(seed), np.empty((count, width), np.float32)
    scores = []
    for block in np.array_split(drawn, 1 + count // _ROWS_AT_ONCE):
        block[:] = random.standard_normal(block.shape)
        scores.append(output.score(scaler.inverse_transform(block)))
    outputs = np.concatenate(scores)
    # Beyond the limit, the surrogate takes the inputs that correlate most with the score.
    covariances = np.abs((outputs - outputs.mean()).astype(np.float32) @ drawn)
    taken = np.sort(np.argsort(-covariances)[:_MOST_INPUTS])
    rows, lengths = drawn.take(taken, axis=1), np.einsum("ij,ij->i", drawn, drawn)
    for case, score in zip(scaler.transform(cases), output.score(cases), strict=True):
        distances = lengths - 2 * (drawn @ case.astype(np.float32)) + case @ case
        rows[0], outputs[0], distances[0] = case[taken], score, 0
        weights, slopes = np.exp(-distances / (2 * 0.75**2 * width)), np.zeros(width)
        ridge = Ridge().fit(rows, outputs, weights)
        slopes[taken] = ridge.coef_
        yield slopes * case, ridge.score(rows, outputs, weights)
