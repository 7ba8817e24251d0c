"""Choosing columns from training rows. Each step returns the positions that it keeps."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Interval
from pydantic import InstanceOf, ValidationError, validate_call
from scipy import special

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.estimators.rows import Rows
from radnet.estimators.scoring import macro_auc
from radnet.estimators.settings import Count, Folds, Positive, Step

Share = Annotated[float, Interval(gt=0, le=1)]


def f_statistic(inputs: FloatArray, classes: IntArray) -> FloatArray:
    """One-way ANOVA of each column: variance between the classes over that within them."""
    membership = classes[:, None] == np.unique(classes)
    sizes, centred = membership.sum(axis=0), inputs - inputs.mean(axis=0)
    between = ((membership.T @ centred) ** 2 / sizes[:, None]).sum(axis=0)
    total = (centred**2).sum(axis=0)
    within = np.maximum(total - between, 1e-9 * total + 1e-300)
    return between / (len(sizes) - 1) / within * max(len(classes) - len(sizes), 1)


def anova_p(inputs: FloatArray, classes: IntArray) -> FloatArray:
    count = len(set(classes))
    return special.fdtrc(count - 1, len(classes) - count, f_statistic(inputs, classes))


def emphasise(inputs: FloatArray, classes: IntArray, power: object) -> FloatArray:
    """Factors that scale each column by its F to a power, to a total variance of 1.

    It is selection without a cut-off: a penalised model then spends its weight on the columns that
    separate the classes, and still hears the many weak ones.
    """
    if power is None or not inputs.shape[1]:
        return np.ones(inputs.shape[1])
    if not isinstance(power, int | float) or not 0 <= power <= 4:
        raise InputError(f"model.emphasis is {power!r}. Give a number from 0 to 4, or null.")
    spread = inputs.std(axis=0)
    factors = (f_statistic(inputs, classes) + 1e-12) ** power / spread.clip(min=0.3)
    return factors / (float(np.linalg.norm(factors * spread)) or 1)


def _by_relevance(rows: Rows) -> IntArray:
    return np.argsort(-f_statistic(rows.inputs, rows.classes), kind="stable")


@validate_call
def correlation(rows: InstanceOf[Rows], limit: Share) -> IntArray:
    """Of columns with |r| above the limit, keep the one that best separates the classes."""
    centred = rows.inputs - rows.inputs.mean(axis=0)
    unit = (centred / np.linalg.norm(centred, axis=0).clip(min=1e-12)).T
    kept: list[int] = []
    remaining = _by_relevance(rows)
    while len(remaining):
        # In blocks, so that the whole correlation matrix is never held.
        block, remaining = remaining[:256], remaining[256:]
        alike = np.abs(unit[block] @ unit[block].T) > limit
        chosen: list[int] = []
        for index in range(len(block)):
            if not alike[index, chosen].any():
                chosen.append(index)
        kept += block[chosen].tolist()
        remaining = remaining[
            (np.abs(unit[remaining] @ unit[block[chosen]].T) <= limit).all(axis=1)
        ]
    return np.array(kept)


@validate_call
def ttest(rows: InstanceOf[Rows], p: Share) -> IntArray:
    """Student's t-test, or ANOVA for more than two classes."""
    return np.flatnonzero(anova_p(rows.inputs, rows.classes) < p)


@validate_call
def anova(rows: InstanceOf[Rows], k: Count) -> IntArray:
    return _by_relevance(rows)[:k]


@validate_call
def lasso(rows: InstanceOf[Rows], alpha: Positive | Literal["cv"], folds: Folds) -> IntArray:
    """The columns with a weight in an L1-penalised regression on any class's indicator."""
    from sklearn.linear_model import Lasso, LassoCV

    inputs = rows.inputs / rows.inputs.std(axis=0).clip(min=1e-12)
    values = np.unique(rows.classes)
    if alpha == "cv":
        model = LassoCV(eps=0.03, alphas=30, cv=rows.splits(folds), tol=1e-3)
    else:
        model = Lasso(alpha)
    weights = [
        model.fit(inputs, rows.classes == value).coef_
        for value in (values[1:] if len(values) == 2 else values)
    ]
    return np.flatnonzero(np.any(weights, axis=0))


@validate_call
def rfe(
    rows: InstanceOf[Rows],
    ranker: Literal["xgboost", "logistic"],
    step: Share,
    folds: Folds,
    repeats: Count,
) -> IntArray:
    """Recursive elimination, down to the number of columns with the best cross-validated AUC.

    Each round drops a share of what is left, so that small sets are tried as well as large ones.
    """
    sizes = [rows.inputs.shape[1]]
    while sizes[-1] > 1:
        sizes.append(max(1, min(sizes[-1] - 1, round(sizes[-1] * (1 - step)))))

    def eliminate(fit_on: IntArray, wanted: list[int]) -> Any:
        columns = np.arange(sizes[0])
        for size in wanted:
            columns = columns[:size]
            model = _ranker(ranker, rows.seed)
            model.fit(rows.inputs[np.ix_(fit_on, columns)], rows.classes[fit_on])
            yield columns, model
            weight = model.feature_importances_ if ranker == "xgboost" else (model.coef_**2).sum(0)
            columns = columns[np.argsort(-weight, kind="stable")]

    scores = [
        [
            macro_auc(rows.classes[held], model.predict_proba(rows.inputs[np.ix_(held, columns)]))
            for columns, model in eliminate(fit_on, sizes)
        ]
        for fit_on, held in rows.splits(folds, repeats)
    ]
    # Of equally good sizes, the smallest.
    rounds = len(sizes) - int(np.nanmean(scores, axis=0).round(10)[::-1].argmax())
    *_, (columns, _) = eliminate(np.arange(len(rows.classes)), sizes[:rounds])
    return columns


def _ranker(name: str, seed: int) -> Any:
    if name == "logistic":
        from sklearn.linear_model import LogisticRegression

        return LogisticRegression(C=0.1, max_iter=1000)
    from xgboost import XGBClassifier

    return XGBClassifier(
        n_estimators=40, max_depth=3, min_child_weight=0.5, max_bin=32, n_jobs=1, random_state=seed
    )


STEPS: dict[str, Callable[..., IntArray]] = {
    step.__name__: step for step in (correlation, ttest, anova, lasso, rfe)
}


def select(step: Step, rows: Rows) -> IntArray:
    """A step that would keep nothing keeps the one column that best separates the classes."""
    try:
        kept = STEPS[step.name](rows, **step.params)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"select.{step.name}.{problem['loc'][0]}: {problem['msg']}.") from error
    return np.sort(kept if len(kept) else _by_relevance(rows)[:1])
