"""Detecting that a column of new cases is in another unit than it was in training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import betaln

# The smallest usual change of unit is that from kilograms to pounds.
_FACTOR = 2.0
# How often a table of cases like the training ones may be marked as a whole.
_FALSE_ALARMS = 0.01
# So many values above 0, all this many times under the largest in training, are in another unit.
_FEWEST_ABOVE_0, _SHRUNK = 8, 300
_FEW_COLUMNS = 30
_NAMED = 3


def changed_units(
    table: pd.DataFrame, training: pd.DataFrame, cases: int
) -> Iterator[tuple[str, str]]:
    """Case id and reason. `training` has each column's `low`, `median` and `high` in `cases` cases.

    A change from mm to cm leaves a value close to the training range on a linear scale, so
    this compares ratios: of each value to that range, and of the table's median to training's.
    """
    if training.empty:
        return
    values = table[training.index].astype(float)
    low, median, high = (training[name] for name in ("low", "median", "high"))
    rounding = 1e-9 * (high - low)
    ratio = values.median() / median.where(median != 0)
    below, above = values.lt(low - rounding).sum(), values.gt(high + rounding).sum()
    outside = below.where(values.median() < median, above)
    unlikely = (
        _probability_outside(outside, values.count(), cases) * 2 * len(training) < _FALSE_ALARMS
    )
    # A ratio says nothing of a column that has both signs.
    one_sign = (low >= -rounding) | (high <= rounding)
    changed = unlikely & one_sign & (ratio > 0) & ~ratio.between(1 / _FACTOR, _FACTOR, "neither")
    # An offset, such as CT values that were stored without their -1024, changes no ratio.
    changed |= unlikely & (outside > values.count() / 2)
    # A column that is mostly 0 has no median to compare, and shrinks inside its own range.
    shrunk = (values.gt(0).sum() >= _FEWEST_ABOVE_0) & (values.max() < high / _SHRUNK)
    changed |= shrunk & (low.abs() <= rounding)
    # One value must lie further out where the range is wide, the cases few or the columns many.
    share = max(0.25, 25 / cases) * max(1, np.log10(len(training)))
    factor = ((high / low.where(low > rounding)) ** share).clip(lower=_FACTOR)
    # 0 and -1 stand for a missing value where no training case came near them. In a wide table of
    # image features, some column of an ordinary case is 0.
    coded = (low > high / 50) & (len(training) <= _FEW_COLUMNS)
    small = values.lt(low / factor) & (values.gt(0) | coded)
    marked = small | values.gt(high * factor)
    marked |= values.notna() & changed
    for case_id, row in marked[marked.any(axis=1)].iterrows():
        for name in training.index[np.flatnonzero(row)[:_NAMED]]:
            found = f"is {values.at[case_id, name]:.4g}"
            if changed[name]:
                found = f"has a median of {values[name].median():.4g} in this table"
            known = f"{low[name]:.4g} to {high[name]:.4g}, median {median[name]:.4g}"
            yield case_id, f"{name} {found}, and was {known}, in training: check its unit"


def _probability_outside(outside: pd.Series, new: pd.Series, old: int) -> pd.Series:
    """The probability, if all cases are alike, that the `outside` most extreme are new ones."""
    return np.exp(betaln(old, new + 1) - betaln(old, new - outside + 1))
