"""From a table of numbers and categories to a finite, scaled matrix."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.cohort.reading.headers import fold
from radnet.errors import InputError

MAX_CATEGORIES = 50
_IQR_OF_NORMAL = 1.3489795003921634
# Values within about this many spreads pass unchanged. Beyond, they grow as a logarithm.
LINEAR_RANGE = 2.0


@dataclass(frozen=True)
class Encoder:
    """Imputes medians, scales robustly and codes categories one-hot. Its state is plain JSON."""

    # Name to median and spread.
    numbers: dict[str, tuple[float, float]]
    # Name to each category's share of the training rows.
    categories: dict[str, dict[str, float]]

    @classmethod
    def fit(cls, table: pd.DataFrame) -> "Encoder":
        """Learn from training rows. A column that is empty or constant there is left out."""
        numeric = table.select_dtypes("number")
        values = _finite(numeric)
        low, median, high = _quartiles(values)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            deviation = np.nanstd(values, axis=0)
        # Rounding noise must not pass for spread, or scaling would blow it up.
        noise = 1e-9 * np.abs(median) + 1e-12 * deviation + 1e-15
        spread = np.where(high - low > noise, (high - low) / _IQR_OF_NORMAL, deviation)
        numbers = {
            name: (float(median[i]), float(spread[i]))
            for i, name in enumerate(numeric)
            if spread[i] > noise[i]
        }
        categories = {}
        for name in table.select_dtypes(exclude="number"):
            shares = table[name].value_counts(normalize=True).sort_index()
            if len(shares) > MAX_CATEGORIES:
                raise InputError(
                    f"The predictor {name} has {len(shares)} categories, over the limit of "
                    f"{MAX_CATEGORIES}. Group them, or take it out of data.clinical."
                )
            if len(shares) > 1:
                categories[name] = shares.to_dict()
        return cls(numbers, categories)

    @property
    def sources(self) -> list[str]:
        """For each column of the matrix, the predictor that it comes from."""
        return [*self.numbers, *(name for name, shares in self.categories.items() for _ in shares)]

    def keep(self, names: Collection[str]) -> "Encoder":
        return Encoder(
            {name: scale for name, scale in self.numbers.items() if name in names},
            {name: shares for name, shares in self.categories.items() if name in names},
        )

    def transform(self, table: pd.DataFrame) -> FloatArray:
        """The matrix. A missing or unseen category is coded as the categories' training shares."""
        median, spread = np.reshape(list(self.numbers.values()), (-1, 2)).T
        scaled = np.nan_to_num((_finite(table[list(self.numbers)]) - median) / spread)
        blocks = [LINEAR_RANGE * np.arcsinh(scaled / LINEAR_RANGE)]
        for name, shares in self.categories.items():
            matches = _folded(table[name])[:, None] == _folded(pd.Series(list(shares)))
            known = matches.any(axis=1, keepdims=True)
            blocks.append(np.where(known, matches, list(shares.values())))
        return np.hstack(blocks)

    def unscaled(self, scaled: FloatArray) -> FloatArray:
        """The numbers that `transform` turns into these."""
        median, spread = np.reshape(list(self.numbers.values()), (-1, 2)).T
        return median + spread * LINEAR_RANGE * np.sinh(scaled / LINEAR_RANGE)

    def unseen(self, row: pd.Series) -> list[str]:
        """The predictors whose category in this row no training case had."""
        return [
            name
            for name, shares in self.categories.items()
            if pd.notna(row[name]) and fold(row[name]) not in map(fold, shares)
        ]


def _quartiles(values: FloatArray) -> FloatArray:
    """As numpy's nanpercentile, which loops over columns in Python and is 30 times slower."""
    last = np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
    position = np.array([[0.25], [0.5], [0.75]]) * last
    ordered = np.sort(values, axis=0)
    below, above = (
        np.take_along_axis(ordered, rounded(position).astype(int), axis=0)
        for rounded in (np.floor, np.ceil)
    )
    return below + (above - below) * (position % 1)


def _finite(table: pd.DataFrame) -> FloatArray:
    values = table.to_numpy(float)
    return np.where(np.isfinite(values), values, np.nan)


def _folded(column: pd.Series) -> np.ndarray:
    return np.array([fold(cell) if isinstance(cell, str) else "" for cell in column])
