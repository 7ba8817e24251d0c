"""A model's score at each step of a walk, which changes one row into another input by input.

Successive rows differ in one input, so linear models and RBF kernels are updated by running sums,
and trees skip the inputs that they never split on. That is why permutation SHAP is quick here.
"""

from collections.abc import Callable

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.estimators.learners import SklearnLearner
from radnet.estimators.learners.arrays import LinearLearner, SvmLearner
from radnet.estimators.member import Member
from radnet.explain.score import ExplainedScore

_CELLS_AT_ONCE = 2_000_000


def scores_along(
    output: ExplainedScore, start: FloatArray, end: FloatArray, turn: IntArray
) -> FloatArray:
    """The score before the first step and after each. Input i changes in step `turn[i]`."""
    if output.scale == "probability":
        return _row_by_row(output.score, start, end, np.argsort(turn))
    head = output.classifier.head_
    each = [_logits_along(member, start, end, turn) for member in head.members.values()]
    # The blend may take the CNN's columns, which are the last, and no more than the outputs.
    last = slice(-len(output.contrast), None)
    inputs = np.where(turn[last] < np.arange(len(turn) + 1)[:, None], end[last], start[last])
    return head.blend(each, inputs) @ output.contrast


def _logits_along(member: Member, start: FloatArray, end: FloatArray, turn: IntArray) -> FloatArray:
    """One member's logits, computed only at the steps that can change them."""
    learner, own_turn = member.learner, turn[member.columns]
    start, end = member.view(np.stack([start, end]))
    matters = start != end
    if isinstance(learner, SklearnLearner):
        matters &= learner.used(len(start))
    order = np.flatnonzero(matters)[np.argsort(own_turn[matters])]
    if isinstance(learner, LinearLearner):
        scores = _products(learner.model["weights"], start, end, order) + learner.model["bias"]
        logits = learner.as_logits(scores)
    elif isinstance(learner, SvmLearner) and learner.model["kernel"] == "rbf":
        logits = learner.as_logits(_rbf_scores(learner.model, start, end, order))
    else:
        logits = _row_by_row(learner.logits, start, end, order)
    return member.sigmoid(logits)[np.searchsorted(own_turn[order], np.arange(len(turn) + 1))]


def _products(
    matrix: FloatArray, start: FloatArray, end: FloatArray, order: IntArray
) -> FloatArray:
    """Each row of the walk times the matrix, as a running sum."""
    steps = np.empty((len(order) + 1, matrix.shape[1]))
    steps[0] = start @ matrix
    np.multiply(matrix[order], (end - start)[order, None], out=steps[1:])
    return np.cumsum(steps, axis=0, out=steps)


def _rbf_scores(
    model: dict[str, FloatArray], start: FloatArray, end: FloatArray, order: IntArray
) -> FloatArray:
    """Squared distances to the support vectors are |x|^2 - 2 x.v + |v|^2."""
    lengths = np.append(start @ start, (end**2 - start**2)[order]).cumsum()
    scores = np.tile(model["bias"], (len(lengths), 1))
    blocks = 1 + model["vectors"].size // _CELLS_AT_ONCE
    for vectors, weights in zip(
        *(np.array_split(model[name], blocks) for name in ("vectors", "weights")), strict=True
    ):
        kernel = _products(vectors.T, start, end, order)
        kernel -= (lengths[:, None] + np.einsum("ij,ij->i", vectors, vectors)) / 2
        kernel *= 2 * model["gamma"]
        scores += np.exp(kernel, out=kernel) @ weights
    return scores


def _row_by_row(
    function: Callable[[FloatArray], FloatArray],
    start: FloatArray,
    end: FloatArray,
    order: IntArray,
) -> FloatArray:
    turn = np.full(len(start), len(order))
    turn[order] = np.arange(len(order))
    count, start, end = len(order) + 1, start.astype(np.float32), end.astype(np.float32)
    batches = np.array_split(np.arange(count), min(count, 1 + count * len(start) // _CELLS_AT_ONCE))
    return np.concatenate(
        [function(np.where(turn < steps[:, None], end, start)) for steps in batches]
    )
