"""All that a training run has found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radnet.estimators.chain import Chain
from radnet.evaluation.scored import Scored
from radnet.explain.attributions import Attributions
from radnet.features.table import FeatureTable
from radnet.report.methods import Methods

# Some of the reference models.
ALL_FEATURES = "all features"
NO_ITH = "the model without ITH"
SITE_ALONE = "site alone"


@dataclass(frozen=True)
class Results:
    # The primary model.
    chain: Chain
    synthetic: bool
    warnings: Sequence[str]
    # Each is written as a CSV of that name.
    tables: Mapping[str, pd.DataFrame]
    scored: Sequence[Scored]
    dice: pd.DataFrame
    # Model to target to attributions.
    explained: Mapping[str, Mapping[str, Attributions]]
    samples: FeatureTable
    # The cases that have a page of their own.
    pages: Sequence[str]
    methods: Methods
    # What the terminal said of the predictors.
    predictors: Sequence[str]

    @property
    def model(self) -> str:
        return self.chain.name

    @property
    def targets(self) -> list[str]:
        """Those that were scored, the subtype included."""
        return list(dict.fromkeys(one.target for one in self.scored))

    def rows(self, table: str, **equal: object) -> pd.DataFrame:
        rows = self.tables.get(table, pd.DataFrame())
        for column, value in equal.items():
            rows = rows[rows[column] == value] if len(rows) else rows
        return rows

    def class_sizes(self, target: str, part: str) -> pd.Series:
        """How many cases of each class were scored."""
        scored = self.parts(target)[part][0]
        return pd.Series(np.bincount(scored.truth, minlength=len(scored.names)), scored.names)

    def counts(self, target: str, part: str) -> str:
        sizes = self.class_sizes(target, part)
        if len(sizes) == 2:
            return f"{sizes.sum()} cases, {sizes.iloc[1]} positive"
        return f"{sizes.sum()} cases, {sizes.min()} in the smallest class"

    def parts(self, target: str) -> dict[str, list[Scored]]:
        """Each part of the cohort with every model's predictions, the primary model's first."""
        parts: dict[str, list[Scored]] = {}
        for one in self.scored:
            if one.target == target:
                parts.setdefault(one.part, []).append(one.per_case())
        return parts
