"""Principal components of the patients."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.arrays import BoolArray, FloatArray
from radnet.genomics.design import encode, explained

_KEPT = 5


@dataclass(frozen=True)
class Components:
    # Patients by PC1, PC2, ...
    scores: pd.DataFrame
    # Each component's share of all variance.
    shares: pd.Series

    def explained_by(self, high: BoolArray, covariates: pd.DataFrame) -> pd.DataFrame:
        """R squared of each component on the groups (the first row), and on each covariate."""
        blocks = [high.astype(float), *(encode(column) for _, column in covariates.items())]
        rows = [[explained(pc, block) for pc in self.scores.to_numpy().T] for block in blocks]
        return pd.DataFrame(rows, ["High or low", *covariates], self.scores.columns)


def principal_components(expression: FloatArray) -> Components:
    """Genes are centred and not scaled, and a missing value is its gene's mean."""
    centred = np.nan_to_num(expression - np.nanmean(expression, axis=1, keepdims=True), copy=False)
    # There are far fewer patients than genes, so this is much quicker than an SVD.
    sizes, axes = np.linalg.eigh(centred.T @ centred)
    sizes, axes = sizes[::-1].clip(min=0), axes[:, ::-1][:, :_KEPT]
    signs = np.sign(axes[abs(axes).argmax(axis=0), np.arange(_KEPT)])
    names = [f"PC{number + 1}" for number in range(_KEPT)]
    return Components(
        pd.DataFrame(axes * signs * np.sqrt(sizes[:_KEPT]), columns=names),
        pd.Series(sizes[:_KEPT] / sizes.sum(), names),
    )
