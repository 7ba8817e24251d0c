"""How one model sees its columns: as ranks or not, and each times a factor."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from annotated_types import Gt

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.estimators.preprocessing.selection import emphasise
from radnet.estimators.rows import Rows
from radnet.estimators.settings import Step, Value
from radnet.registry import parse

# The settings of a model that act on its columns, and are not its learner's.
WEIGHTING = ("emphasis", "ranks", "clinical_weight")
_INTERVALS = 10


@dataclass(frozen=True)
class WeightingSettings:
    emphasis: Value = None
    ranks: bool = False
    # Each clinical column's spread over that of all others together, which lightens its penalty.
    clinical_weight: Annotated[float, Gt(0)] | None = None

    @classmethod
    def of(cls, step: Step) -> "WeightingSettings":
        return parse(cls, {k: v for k, v in step.params.items() if k in WEIGHTING}, "model.")


@dataclass(frozen=True)
class Ranks:
    """Replaces some columns by their place among the training rows, with a variance of 1."""

    columns: IntArray
    # A row for each decile, from the smallest value to the largest.
    deciles: FloatArray

    def __call__(self, inputs: FloatArray) -> FloatArray:
        # Single precision is twice as fast, and far finer than the deciles.
        values, ranked = inputs[:, self.columns].astype(np.float32, order="C"), inputs.copy()
        places, part = np.zeros_like(values), np.empty_like(values)
        # Between equal deciles it is a step, whose middle is at that value.
        middles = ((self.deciles[:-1] + self.deciles[1:]) / 2).astype(np.float32)
        slopes = (1 / np.diff(self.deciles, axis=0).clip(min=1e-3)).astype(np.float32)
        for middle, slope in zip(middles, slopes, strict=True):
            np.multiply(np.subtract(values, middle, out=part), slope, out=part)
            places += part.clip(-0.5, 0.5, out=part)
        ranked[:, self.columns] = places * (12**0.5 / _INTERVALS)
        return ranked


def fit_weighting(
    settings: WeightingSettings, rows: Rows, clinical: BoolArray
) -> tuple[Ranks | None, FloatArray, FloatArray]:
    """The ranks of the measured columns if wanted, each column's factor, and the rows so seen."""
    ranks = None
    if settings.ranks and len(measured := np.flatnonzero(~clinical)):
        shares = np.linspace(0, 1, _INTERVALS + 1)
        ranks = Ranks(measured, np.quantile(rows.inputs[:, measured], shares, axis=0))
        rows = replace(rows, inputs=ranks(rows.inputs))
    factors = emphasise(rows, settings.emphasis)
    if settings.clinical_weight:
        spread = rows.inputs.std(axis=0)
        total = np.linalg.norm(factors * spread)
        factors[clinical] = settings.clinical_weight * total / spread[clinical].clip(min=0.5)
    return ranks, factors, rows.inputs * factors
