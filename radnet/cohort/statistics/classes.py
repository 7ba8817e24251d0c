"""How well classes are predicted.

`weights` is a (resample, case) matrix, so that one call gives a metric for a whole bootstrap.
"""

from collections.abc import Sequence

import numpy as np

from radnet.arrays import BoolArray, FloatArray, IntArray


def macro_auc(classes: IntArray, probabilities: FloatArray) -> float:
    """The mean over the classes that are present, each against the rest.

    A search calls it for every candidate and fold, and with scikit-learn's, which mostly checks
    its input, takes a fifth longer: see benchmarks/search.py.
    """
    from scipy.stats import rankdata

    truth = classes[:, None] == np.arange(probabilities.shape[1])
    if truth.shape[1] == 2:
        truth, probabilities = truth[:, 1:], probabilities[:, 1:]
    hits = truth.sum(axis=0)
    pairs = hits * (len(classes) - hits)
    wins = (rankdata(probabilities, axis=0) * truth).sum(axis=0) - hits * (hits + 1) / 2
    return float((wins[pairs > 0] / pairs[pairs > 0]).mean()) if pairs.any() else float("nan")


def ranking_metrics(
    positive: BoolArray, score: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """AUC, the chance that a positive case scores above a negative one with a tie counting half,
    and average precision, the mean over positive cases of the precision at their score.

    scikit-learn's would take a call for each of 1,000 resamples: see benchmarks/intervals.py.
    """
    order = np.argsort(-score, kind="stable")
    ends = np.flatnonzero(np.append(np.diff(score[order]) != 0, True))
    ordered = weights[:, order]
    found = (ordered * positive[order]).cumsum(axis=1)[:, ends]
    alarms = ordered.cumsum(axis=1)[:, ends] - found
    hits, others = np.diff(found, prepend=0), np.diff(alarms, prepend=0)
    above = (others * (found - hits / 2)).sum(axis=1)
    precise = (hits * found / np.maximum(found + alarms, 1e-12)).sum(axis=1)
    return above / (found[:, -1] * alarms[:, -1]), precise / found[:, -1]


def class_metrics(
    names: Sequence[str],
    true: IntArray,
    decided: IntArray,
    probabilities: FloatArray,
    weights: FloatArray,
) -> dict[str, FloatArray]:
    """Of more than two classes, the mean over those that occur, each against the rest."""
    classes, binary = np.arange(len(names)), len(names) == 2
    truth, called = true[:, None] == classes, decided[:, None] == classes
    hits, actual, calls = weights @ (truth & called), weights @ truth, weights @ called
    total = weights.sum(axis=1, keepdims=True)
    rejections = total - actual - calls + hits
    present = np.flatnonzero(truth.any(axis=0))
    counted = np.array([1]) if binary else present
    ranked = [ranking_metrics(truth[:, k], probabilities[:, k], weights) for k in counted]
    aucs, precisions = np.stack(ranked, axis=2)
    errors = (probabilities - truth)[:, 1 if binary else 0 :] ** 2
    # Among several classes, one that is never predicted has a precision of 0.
    precision = hits / calls if binary else hits / np.maximum(calls, 1e-12)
    metrics = {
        "auc": aucs.mean(axis=1),
        "pr_auc": precisions.mean(axis=1),
        "accuracy": hits.sum(axis=1) / total[:, 0],
        "balanced_accuracy": (hits / actual)[:, classes if binary else present].mean(axis=1),
        "sensitivity": (hits / actual)[:, counted].mean(axis=1),
        "specificity": (rejections / (total - actual))[:, counted].mean(axis=1),
        "ppv": precision[:, counted].mean(axis=1),
        "npv": (rejections / (total - calls))[:, counted].mean(axis=1),
        "f1": (2 * hits / (actual + calls))[:, counted].mean(axis=1),
        "brier": weights @ errors.sum(axis=1) / total[:, 0],
    }
    if not binary:
        each = {names[k]: aucs[:, column] for column, k in enumerate(counted.tolist())}
        metrics |= {f"auc_{name}": each.get(name, total[:, 0] * np.nan) for name in names}
    return metrics
