"""LIME, as contributions that can stand beside Shapley values."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve
from sklearn.preprocessing import StandardScaler

from radnet.arrays import FloatArray
from radnet.explain.score import ExplainedScore

# A regression's cost is the cube of its width.
_MOST_INPUTS = 2000
_ROWS_AT_ONCE = 500


def lime_values(
    question: ExplainedScore, cases: FloatArray, samples: int, seed: int
) -> Iterator[tuple[FloatArray, float]]:
    """For each case, the surrogate's slopes times its distance from the mean, and their R2.

    This is the `lime` package's method for tables, without discretising. The rows that it draws
    around the background are the same for every case, so they are drawn and scored only once.
    """
    scaler, width = StandardScaler().fit(question.background), cases.shape[1]
    # A regression needs several samples for each of its slopes.
    count = max(samples, 3 * min(width, _MOST_INPUTS))
    random, drawn = np.random.RandomState(seed), np.empty((count, width), np.float32)
    scores = []
    for block in np.array_split(drawn, 1 + count // _ROWS_AT_ONCE):
        block[:] = random.standard_normal(block.shape)
        scores.append(question.score(scaler.inverse_transform(block)))
    outputs = np.concatenate(scores)
    # Of more inputs than fit, the surrogate takes those that go most with the score.
    alike = np.abs((outputs - outputs.mean()).astype(np.float32) @ drawn)
    taken = np.sort(np.argsort(-alike)[:_MOST_INPUTS])
    rows, lengths = drawn.take(taken, axis=1), np.einsum("ij,ij->i", drawn, drawn)
    for case, score in zip(scaler.transform(cases), question.score(cases), strict=True):
        distances = lengths - 2 * (drawn @ case.astype(np.float32)) + case @ case
        rows[0], outputs[0], distances[0] = case[taken], score, 0
        slopes = np.zeros(width)
        slopes[taken], fit = _ridge(rows, outputs, np.exp(-distances / (2 * 0.75**2 * width)))
        yield slopes * case, fit


def _ridge(rows: FloatArray, outputs: FloatArray, weights: FloatArray) -> tuple[FloatArray, float]:
    """Weighted least squares with a penalty of 1 and a free intercept: the slopes, and R2."""
    shares, roots = (weights / weights.sum()).astype(np.float32), np.sqrt(weights, dtype=np.float32)
    x = rows - shares @ rows
    x *= roots[:, None]
    y = ((outputs - np.average(outputs, weights=weights)) * roots).astype(np.float32)
    gram = blas.ssyrk(1.0, x.T)
    gram[np.diag_indices_from(gram)] += 1
    slopes = cho_solve(cho_factor(gram, overwrite_a=True, check_finite=False), y @ x)
    return slopes, 1 - float(np.square(y - x @ slopes).sum() / (y @ y or 1))
