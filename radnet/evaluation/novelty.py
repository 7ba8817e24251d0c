"""Detecting new cases and cohorts that are unlike a model's training cohort."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from radnet.arrays import FloatArray
from radnet.cohort.case import diameter_mm
from radnet.estimators.estimator import Estimator
from radnet.estimators.preprocessing.encoder import Encoder
from radnet.features.table import FeatureTable

Range = tuple[float, float]
# Channel to the edges of its image's voxels, in mm.
Voxels = Mapping[str, Iterable[float]]

# How far past the training cases a new one may always lie: as a share of a feature's range, as a
# multiple of the largest distance, and as a ratio of voxel sizes.
_PAST_RANGE, _PAST_DISTANCE, _PAST_VOXEL = 0.75, 1.2, 1.5
# As a ratio of diameters, about what two outlines of one lesion differ by.
_PAST_SIZE = 1.1
# Few cases and many features leave a wide space unfilled. So a new case may also lie this many
# times as far out as nine in ten training cases lie from the others.
_PAST_OTHERS = 2.0
_NAMED = 3
# A smaller shift of a feature's mean percentile is not reported, however certain it is.
SHIFTED_PERCENTILES = 10


@dataclass(frozen=True)
class FeatureRanges:
    """The training cases' extent, on the robust scale that the classifier sees."""

    ranges: dict[str, Range]
    largest_distance: float
    # How far outside a feature's range a new case may lie, as a share of that range.
    allowed: float
    cases: int

    @classmethod
    def fit(cls, table: pd.DataFrame, encoder: Encoder) -> "FeatureRanges":
        scaled = _scaled(table, encoder)
        ends = zip(scaled.min(axis=0).tolist(), scaled.max(axis=0).tolist(), strict=True)
        usual = float(np.quantile(outside_the_others(scaled), 0.9))
        return cls(
            dict(zip(encoder.numbers, ends, strict=True)),
            float(_distances(scaled).max()),
            max(_PAST_RANGE, _PAST_OTHERS * usual),
            len(table),
        )

    def unusual(self, table: pd.DataFrame, encoder: Encoder) -> Iterator[tuple[str, str]]:
        """The id and reason of each case that is an outlier in one feature, or overall."""
        scaled, names = _scaled(table, encoder), np.array(list(encoder.numbers))
        low, high = np.reshape([self.ranges[name] for name in names], (-1, 2)).T
        outside = np.maximum(low - scaled, scaled - high) / (high - low)
        distant = _distances(scaled) > _PAST_DISTANCE * self.largest_distance
        for case_id, row, is_distant in zip(table.index, outside, distant, strict=True):
            if count := int(np.sum(row > self.allowed)):
                listed = ", ".join(names[np.argsort(-row)[: min(count, _NAMED)]])
                more = f" and {count - _NAMED} more" * (count > _NAMED)
                yield case_id, f"far outside the training cases' range: {listed}{more}"
            elif is_distant:
                yield case_id, "its features together are unlike those of any training case"

    def in_own_units(self, encoder: Encoder) -> pd.DataFrame:
        """Each feature's `low`, `median` and `high` in training."""
        ends = encoder.unscaled(np.reshape([self.ranges[n] for n in encoder.numbers], (-1, 2)).T)
        medians = [median for median, _ in encoder.numbers.values()]
        return pd.DataFrame(
            {"low": ends[0], "median": medians, "high": ends[1]}, list(encoder.numbers)
        )


def outside_the_others(values: FloatArray) -> FloatArray:
    """For each row, how far it lies outside the other rows' range at most, as a share of that."""
    if len(values) < 3 or not values.shape[1]:
        return np.zeros(len(values))
    low, second, before, high = np.partition(values, (0, 1, -2, -1), axis=0)[[0, 1, -2, -1]]
    with np.errstate(divide="ignore", invalid="ignore"):
        past = np.maximum((second - values) / (high - second), (values - before) / (before - low))
    return np.where(np.isfinite(past), past, 0).max(axis=1, initial=0)


@dataclass(frozen=True)
class VoxelRanges:
    """For each channel, the range of the training images' finest and of their coarsest edge."""

    ranges: dict[str, tuple[Range, Range]]

    @classmethod
    def fit(cls, cases: Iterable[Voxels]) -> "VoxelRanges":
        edges: dict[str, list[Range]] = {}
        for case in cases:
            for channel, voxel in case.items():
                edges.setdefault(channel, []).append((min(voxel), max(voxel)))
        ranges = {}
        for channel, pairs in edges.items():
            fine, coarse = zip(*pairs, strict=True)
            ranges[channel] = (min(fine), max(fine)), (min(coarse), max(coarse))
        return cls(ranges)

    def unusual(self, case: Voxels) -> Iterator[str]:
        for channel, voxel in case.items():
            edges = {"pixels": min(voxel), "slices": max(voxel)}
            for (what, edge), (low, high) in zip(edges.items(), self.ranges[channel], strict=True):
                if not low / _PAST_VOXEL <= edge <= high * _PAST_VOXEL:
                    yield (
                        f"{channel} has {what} of {edge:.3g} mm, and the training scans had "
                        f"{low:.3g} to {high:.3g} mm"
                    )


@dataclass(frozen=True)
class LesionSizes:
    """The range of the training lesions' diameters in mm, each that of a sphere of its volume."""

    low: float
    high: float

    @classmethod
    def fit(cls, volumes_ml: Collection[float]) -> "LesionSizes | None":
        return (
            cls(diameter_mm(min(volumes_ml)), diameter_mm(max(volumes_ml))) if volumes_ml else None
        )

    def unusual(self, volume_ml: float) -> Iterator[str]:
        if not self.low / _PAST_SIZE <= (size := diameter_mm(volume_ml)) <= self.high * _PAST_SIZE:
            yield (
                f"the lesion is {size:.1f} mm across, and those in training were {self.low:.1f} "
                f"to {self.high:.1f} mm"
            )


def _scaled(table: pd.DataFrame, encoder: Encoder) -> FloatArray:
    return encoder.keep(encoder.numbers).transform(table)


def _distances(scaled: FloatArray) -> FloatArray:
    """Each row's root mean square."""
    return np.sqrt((scaled**2).sum(axis=1) / max(1, scaled.shape[1]))


def feature_shift(classifier: Estimator, samples: FeatureTable, trained_on: int) -> pd.DataFrame:
    """How each numeric predictor of new cases differs from training, the most shifted first.

    `mean_percentile` is the new cases' mean place among the training cases, which is 50 if nothing
    has changed. It is Mann and Whitney's U as a percentage, and has their test. A patient counts
    once, by the mean of their cases.
    """
    places = classifier.percentiles(samples).groupby(samples.patients).mean()
    encoder, count = classifier.preprocessor_.encoder, places.count().clip(lower=1)
    z = (places.mean() / 100 - 0.5) / np.sqrt((1 / count + 1 / trained_on) / 12)
    table = pd.DataFrame(
        {
            "training_median": {name: median for name, (median, _) in encoder.numbers.items()},
            "median": samples.table[places.columns].median(),
            "missing": samples.table[places.columns].isna().mean(),
            "mean_percentile": places.mean(),
            "q": stats.false_discovery_control(2 * stats.norm.sf(z.abs().fillna(0)))
            if len(z)
            else [],
        },
        places.columns,
    )
    distance = (table["mean_percentile"] - 50).abs()
    table["shifted"] = (table["q"] < 0.05) & (distance >= SHIFTED_PERCENTILES)
    order = distance.sort_values(ascending=False, kind="stable").index
    return table.loc[order].rename_axis("feature").reset_index()
