"""What a model keeps of its training cohort, to qualify its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from radnet.evaluation.conformal import Conformal
from radnet.evaluation.novelty import FeatureRanges, VoxelRanges
from radnet.execution.cache import make_key
from radnet.pipeline.stages import MaskedScan

# With fewer measurements, two patients' rows could be equal.
_FEWEST_COLUMNS, _MOST_COLUMNS = 3, 8


@dataclass(frozen=True)
class Fingerprints:
    """Digests by which a training case is recognised: of its scans or, in a table, its values."""

    columns: tuple[str, ...] = ()
    digests: tuple[str, ...] = ()

    @classmethod
    def fit(cls, table: pd.DataFrame, masks: Mapping[str, MaskedScan]) -> "Fingerprints":
        counts = table.select_dtypes("number").nunique()
        varied = counts[counts > len(table) / 2].nlargest(_MOST_COLUMNS).index
        if not masks and len(varied) < _FEWEST_COLUMNS:
            return cls()
        columns = () if masks else tuple(varied)
        digests = {one for case in _digests(table, columns, masks) for one in case}
        return cls(columns, tuple(sorted(digests)))

    def find(self, table: pd.DataFrame, masks: Mapping[str, MaskedScan]) -> pd.Index:
        """The cases that were trained on."""
        known = set(self.digests)
        return table.index[[not known.isdisjoint(c) for c in _digests(table, self.columns, masks)]]


def _digests(
    table: pd.DataFrame, columns: Sequence[str], masks: Mapping[str, MaskedScan]
) -> list[list[str]]:
    if masks:
        return [[one[:16] for one in masks[k].prepared.identifiers] for k in table.index]
    # Five digits, also as single precision has them, survive a spreadsheet.
    rows = table[list(columns)].astype("float32").map("{:.5g}".format).to_numpy().tolist()
    return [[make_key(row)[:16]] if row.count("nan") <= len(row) / 2 else [] for row in rows]


@dataclass(frozen=True)
class TrainingSummary:
    # Both by target.
    conformal: dict[str, Conformal]
    features: dict[str, FeatureRanges]
    voxels: VoxelRanges
    # By target, a sentence on how well it did in cross-validation.
    performance: dict[str, str] = field(default_factory=dict)
    # The target, metric, value, low and high of each cross-validated row of metrics.csv.
    metrics: tuple[tuple[str, str, float, float, float], ...] = ()
    fingerprints: Fingerprints = field(default_factory=Fingerprints)
