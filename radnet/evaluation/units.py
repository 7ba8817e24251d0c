"""Telling when a column of new cases is in another unit than it was in training."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import betaln

# The smallest usual change of unit is that from kilograms to pounds.
_FACTOR = 2.0
# How often a table of cases like the training ones may be marked as a whole.
_FALSE_ALARMS = 0.01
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
    unlikely = _chance_outside(outside, values.count(), cases) * 2 * len(training) < _FALSE_ALARMS
    # A ratio says nothing of a column that has both signs.
    one_sign = (low >= -rounding) | (high <= rounding)
    changed = unlikely & one_sign & (ratio > 0) & ~ratio.between(1 / _FACTOR, _FACTOR, "neither")
    # One value must lie further out where the range is wide, the cases few or the columns many.
    share = max(0.25, 25 / cases) * max(1, np.log10(len(training)))
    factor = ((high / low.where(low > rounding)) ** share).clip(lower=_FACTOR)
    marked = (values.lt(low / factor) & values.gt(0)) | values.gt(high * factor)
    marked |= values.notna() & changed
    for case_id, row in marked[marked.any(axis=1)].iterrows():
        for name in training.index[np.flatnonzero(row)[:_NAMED]]:
            found = f"is {values.at[case_id, name]:.4g}"
            if changed[name]:
                found = f"has a median of {values[name].median():.4g} in this table"
            known = f"{low[name]:.4g} to {high[name]:.4g}, median {median[name]:.4g}"
            yield case_id, f"{name} {found}, and was {known}, in training: check its unit"


def _chance_outside(outside: pd.Series, new: pd.Series, old: int) -> pd.Series:
    """That the `outside` most extreme of all the cases are new ones, if all are alike."""
    return np.exp(betaln(old, new + 1) - betaln(old, new - outside + 1))
