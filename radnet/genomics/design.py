"""The median split, the design of the linear model, and the patients' principal components."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.arrays import BoolArray, FloatArray
from radnet.errors import InputError
from radnet.genomics.notes import AnalysisNotes
from radnet.text import first_names

_SMALLEST_GROUP = 3
_FEWEST_DEGREES = 2
# Shares of the variance of the group that the covariates explain.
_CONFOUNDED, _NEARLY_CONFOUNDED = 1 - 1e-9, 0.8
_FEW_VALUES = 8
_COMPONENTS = 5


@dataclass(frozen=True)
class MedianSplit:
    median: float
    high: BoolArray
    # How many scores equal the median, and whether they are in the high group.
    ties: int
    ties_high: bool


def median_split(score: pd.Series) -> MedianSplit:
    """High is above the median. Ties are low, unless no score is above them."""
    values = score.to_numpy()
    median = float(np.median(values))
    ties_high = bool(values.max() == median)
    high = values >= median if ties_high else values > median
    if min(high.sum(), (~high).sum()) < _SMALLEST_GROUP:
        raise InputError(
            f"The median of {score.name}, {median:g}, divides the {len(values)} patients into "
            f"{(~high).sum()} low and {high.sum()} high. Each group needs {_SMALLEST_GROUP}."
        )
    return MedianSplit(median, high, int((values == median).sum()), ties_high)


def encode(column: pd.Series) -> FloatArray:
    """A number as one standardised column. Categories as an indicator for each but the first."""
    if column.dtype == float:
        return ((column - column.mean()) / column.std()).to_numpy()[:, None]
    return pd.get_dummies(column, drop_first=True).to_numpy(float)


def r_squared(values: FloatArray, *blocks: FloatArray) -> float:
    """The share of a vector's variance that a linear model on the blocks of columns explains."""
    design = np.column_stack([np.ones(len(values)), *blocks])
    residuals = values - design @ np.linalg.lstsq(design, values)[0]
    return max(0.0, float(1 - residuals.var() / values.var())) if values.var() else 0.0


def design_matrix(high: BoolArray, covariates: pd.DataFrame, notes: AnalysisNotes) -> FloatArray:
    """The intercept, the covariates and, last, the high group. A confounded design is refused."""
    group, blocks = high.astype(float), {}
    for name, column in covariates.items():
        if column.nunique() < 2:
            raise InputError(f"{name} is the same for every patient. Remove it from covariates.")
        blocks[name] = encode(column)
        if column.dtype == float and 2 < column.nunique() <= _FEW_VALUES:
            notes.warnings.append(
                f"{name} has only {column.nunique()} values, and was fitted as a straight line. "
                "If they are codes, such as batches, list it in categorical."
            )
    design = np.column_stack([np.ones(len(group)), *blocks.values(), group])
    if len(design) - design.shape[1] < _FEWEST_DEGREES:
        widest = max(blocks, key=lambda name: blocks[name].shape[1])
        raise InputError(
            f"{len(design)} patients are too few for a model of {design.shape[1]} terms, "
            f"{blocks[widest].shape[1]} of them for {widest}. Use fewer covariates or categories."
        )
    _check_confounding(group, blocks, notes)
    return design


def _check_confounding(
    group: FloatArray, blocks: dict[str, FloatArray], notes: AnalysisNotes
) -> None:
    share = r_squared(group, *blocks.values())
    if share > _CONFOUNDED:
        alone = [name for name, block in blocks.items() if r_squared(group, block) > _CONFOUNDED]
        raise InputError(
            f"The groups are confounded with {first_names(alone or blocks)}: that alone "
            "determines who is high and who is low, so no gene's difference can be attributed to "
            "the score. Removing it from covariates would only hide this."
        )
    earlier = np.ones((len(group), 1))
    for at, (name, block) in enumerate(blocks.items()):
        earlier = np.column_stack([earlier, block])
        if np.linalg.matrix_rank(earlier, rtol=1e-7) < earlier.shape[1]:
            raise InputError(
                f"The covariate {name} is confounded with {first_names(list(blocks)[:at])}: they "
                "are collinear. Remove one of them, or merge its rare categories."
            )
    if share > _NEARLY_CONFOUNDED:
        notes.warnings.append(
            f"The covariates explain {share:.0%} of who is high and who is low, so the comparison "
            "rests on few patients."
        )


@dataclass(frozen=True)
class PrincipalComponents:
    # Patients by PC1, PC2, ...
    scores: pd.DataFrame
    # Each component's share of all variance.
    shares: pd.Series

    def explained_by(self, high: BoolArray, covariates: pd.DataFrame) -> pd.DataFrame:
        """R squared of each component on the groups (the first row), and on each covariate."""
        blocks = [high.astype(float), *(encode(column) for _, column in covariates.items())]
        rows = [[r_squared(pc, block) for pc in self.scores.to_numpy().T] for block in blocks]
        return pd.DataFrame(rows, ["High or low", *covariates], self.scores.columns)


def principal_components(expression: FloatArray) -> PrincipalComponents:
    """Genes are centred and not scaled, and a missing value is its gene's mean."""
    centred = np.nan_to_num(expression - np.nanmean(expression, axis=1, keepdims=True), copy=False)
    # There are far fewer patients than genes, so this is much quicker than an SVD.
    eigenvalues, axes = np.linalg.eigh(centred.T @ centred)
    eigenvalues, axes = eigenvalues[::-1].clip(min=0), axes[:, ::-1][:, :_COMPONENTS]
    signs = np.sign(axes[abs(axes).argmax(axis=0), np.arange(_COMPONENTS)])
    names = [f"PC{number + 1}" for number in range(_COMPONENTS)]
    return PrincipalComponents(
        pd.DataFrame(axes * signs * np.sqrt(eigenvalues[:_COMPONENTS]), columns=names),
        pd.Series(eigenvalues[:_COMPONENTS] / eigenvalues.sum(), names),
    )
