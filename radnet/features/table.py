"""What a classifier takes."""

from dataclasses import dataclass, replace

import pandas as pd

from radnet.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class FeatureTable:
    """One row for each case. There is no outcome in it, and patient and site are no predictors."""

    table: pd.DataFrame
    patients: pd.Series
    sites: pd.Series
    crops: FloatArray | None = None

    @classmethod
    def of(cls, data: "FeatureTable | pd.DataFrame") -> "FeatureTable":
        """A DataFrame, as scikit-learn's tools pass it, carries `patient_id` and `site` along."""
        if isinstance(data, FeatureTable):
            return data
        patients = data.get("patient_id", pd.Series(range(len(data)), data.index))
        sites = data.get("site", pd.Series(None, data.index, dtype=object))
        return cls(data.drop(columns=["patient_id", "site"], errors="ignore"), patients, sites)

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: IntArray) -> "FeatureTable":
        crops = None if self.crops is None else self.crops[rows]
        return FeatureTable(
            self.table.iloc[rows], self.patients.iloc[rows], self.sites.iloc[rows], crops
        )

    def subset(self, ids: pd.Index) -> "FeatureTable":
        return self.take(self.table.index.get_indexer(ids))

    def with_columns(self, columns: pd.DataFrame) -> "FeatureTable":
        return replace(self, table=self.table.join(columns))
