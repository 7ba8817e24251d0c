"""What a model keeps of its training cohort, to qualify its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from radnet.estimators.chain import Prediction
from radnet.evaluation.conformal import Conformal
from radnet.evaluation.novelty import FeatureRanges, LesionSizes, VoxelRanges
from radnet.evaluation.prediction_intervals import ConformalIntervals
from radnet.execution.cache import make_key
from radnet.pipeline.stages import MaskedScan

# With fewer measurements, two patients' rows could be equal.
_FEWEST_COLUMNS, _MOST_COLUMNS = 3, 24
# A row is also hashed in groups of columns, so that one changed or missing column hides no row.
_GROUP_SIZE = 6


@dataclass(frozen=True)
class Fingerprints:
    """Digests by which a training case is recognised: of its scans or, in a table, its values."""

    columns: tuple[str, ...] = ()
    digests: tuple[str, ...] = ()

    @classmethod
    def fit(cls, table: pd.DataFrame, masks: Mapping[str, MaskedScan]) -> "Fingerprints":
        numbers = table.select_dtypes("number")
        # Small values lose their digits when a table is rounded, so they are the last choice.
        merits = pd.DataFrame({"large": numbers.abs().median() >= 1, "values": numbers.nunique()})
        varied = merits[merits["values"] > len(table) / 2]
        if not masks and len(varied) < _FEWEST_COLUMNS:
            return cls()
        best = varied.sort_values(["large", "values"], ascending=False, kind="stable").index
        columns = () if masks else tuple(best[:_MOST_COLUMNS])
        digests = {one for case in _digests(table, columns, masks) for one in case}
        return cls(columns, tuple(sorted(digests)))

    def find(self, table: pd.DataFrame, masks: Mapping[str, MaskedScan]) -> pd.Index:
        """The cases that were trained on."""
        known = set(self.digests)
        return table.index[[not known.isdisjoint(c) for c in _digests(table, self.columns, masks)]]

    def can_tell(self, table: pd.DataFrame) -> bool:
        """Not with no digests, or where a column is empty or has fewer digits than were hashed."""
        values = table[list(self.columns)]
        rounded = ((values == values.round(2)) | values.isna()).all()
        fractions = ((values != 0) & (values.abs() < 1)).any()
        return bool(self.digests) and not (values.isna().all() | (rounded & fractions)).any()


def _digests(
    table: pd.DataFrame, columns: Sequence[str], masks: Mapping[str, MaskedScan]
) -> list[list[str]]:
    if masks:
        return [[one[:16] for one in masks[k].prepared.identifiers] for k in table.index]
    values, count = table[list(columns)].astype("float32"), len(columns)
    fine, coarse = (values.map(form.format).to_numpy() for form in ("{:.5g}", "{:.3g}"))
    digests = [[make_key(list(row))[:16]] * (_distinct(row) >= _FEWEST_COLUMNS) for row in fine]
    # Three digits survive the usual rounding, but tell patients apart only in a whole group.
    for start in range(0, count, _GROUP_SIZE // 2) if count >= _GROUP_SIZE else ():
        for own, row in zip(
            digests, coarse[:, (start + np.arange(_GROUP_SIZE)) % count], strict=True
        ):
            own += [make_key(list(row))[:16]] * (_distinct(row) >= _GROUP_SIZE - 1)
    return digests


def _distinct(cells: np.ndarray) -> int:
    """Cells that are empty, or repeat one value such as 0, may be any patient's."""
    return len(set(cells) - {"nan"})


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
    sizes: LesionSizes | None = None
    # By target, for those that are numbers.
    intervals: dict[str, ConformalIntervals] = field(default_factory=dict)

    def with_intervals(
        self, predictions: Mapping[str, Prediction], coverage: float | None = None
    ) -> dict[str, Prediction]:
        """Unless it is given, the coverage is that of training."""
        return {
            target: self.intervals[target].around(one, coverage)
            if target in self.intervals
            else one
            for target, one in predictions.items()
        }
