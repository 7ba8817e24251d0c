"""What the report of a training or an evaluation shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from radnet.cohort.outcome import Outcome
from radnet.estimators.chain import Chain
from radnet.evaluation.scored import Scored
from radnet.explain.attributions import Attributions
from radnet.features.table import FeatureTable
from radnet.report.methods import Methods

if TYPE_CHECKING:
    from radnet.estimators.formula import Formula

# In an evaluation, the split of the cases that the model was trained on.
TRAINED_ON = "training"


@dataclass(frozen=True)
class ReportData:
    # The primary model.
    chain: Chain
    synthetic: bool
    # Each is written as a CSV of that name.
    tables: Mapping[str, pd.DataFrame]
    scored: Sequence[Scored]
    dice: pd.DataFrame
    samples: FeatureTable
    # The cases that have a page of their own.
    pages: Sequence[str]
    methods: Methods
    figures: bool
    # Model to target to attributions.
    explained: Mapping[str, Mapping[str, Attributions]] = field(default_factory=dict)
    # Sentences on which columns are predictors.
    predictors: Sequence[str] = ()
    # In an evaluation, the outcomes as that cohort's table names and codes them.
    read_as: Sequence[Outcome] = ()
    # The simple models that the primary one is compared with.
    references: Sequence[Scored] = ()
    # By target, a linear model's formula, or why there is none.
    formulas: Mapping[str, "Formula | str"] = field(default_factory=dict)

    @property
    def outcome(self) -> Outcome:
        """The first. All of a study's outcomes are of one kind."""
        return self.chain.outcomes[0]

    @property
    def model(self) -> str:
        return self.chain.name

    @property
    def targets(self) -> list[str]:
        """Those that were scored, the subtype included."""
        return list(dict.fromkeys(one.target for one in self.scored))

    def headline(self, **equal: object) -> pd.DataFrame:
        """The rows of metrics.csv with each outcome's main metric."""
        rows = self.rows("metrics", **equal)
        main = {one.target: one.outcome.metric for one in self.scored}
        return rows[rows["metric"] == rows["target"].map(main)]

    def rows(self, table: str, **equal: object) -> pd.DataFrame:
        rows = self.tables.get(table, pd.DataFrame())
        for column, value in equal.items():
            rows = rows[rows[column] == value] if len(rows) else rows
        return rows

    def primary(self, target: str, part: str) -> Scored:
        """The primary model's prediction for each case of a part."""
        return next(
            one for one in self.scored if (one.target, one.part) == (target, part)
        ).per_case()

    def counts(self, target: str, part: str) -> str:
        scored = self.primary(target, part)
        return scored.outcome.counts(scored.truth)

    def parts(self, target: str) -> dict[str, list[Scored]]:
        """Each part of the cohort with every model's predictions, the primary model's first."""
        parts: dict[str, list[Scored]] = {}
        for one in self.scored:
            if one.target == target:
                parts.setdefault(one.part, []).append(one.per_case())
        return parts
