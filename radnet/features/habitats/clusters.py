"""Clustering many patients' supervoxels into habitats. No outcome is given to anything here."""

import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray, IntArray
from radnet.errors import InputError
from radnet.text import listed

MOST_HABITATS = 12
# The numbers of habitats that `auto` chooses from.
CHOICES = range(2, 7)
SEEDS = 5
_STARTS = 10
_TAILS = 0.02
_SILHOUETTE_ROWS = 2000
# Centres that differ by less than this, in scaled units, count as alike.
_ALIKE = 0.1
# A centre that is further than this from the average is called high or low.
_APART = 0.25

Rows = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Centres:
    """Habitats in the units of `Supervoxels.values`, and the scale on which distance is taken."""

    values: Rows
    scale: tuple[float, ...]

    @classmethod
    def fit(cls, rows: FloatArray, weights: FloatArray, count: int, seed: int = 0) -> Self:
        """By k-means. Habitats are numbered by rising first column, and if alike by the next."""
        from sklearn.cluster import KMeans
        from sklearn.exceptions import ConvergenceWarning
        from threadpoolctl import threadpool_limits

        # Otherwise a speck of bone in one patient's mask takes a whole habitat.
        limits = np.quantile(rows, [_TAILS, 1 - _TAILS], 0, weights=weights, method="inverted_cdf")
        rows = rows.clip(*limits)
        scale = _scale(rows, weights)
        model = KMeans(count, n_init=_STARTS, random_state=seed)
        # With several threads, the rounding of k-means' sums differs from run to run.
        with (
            threadpool_limits(1),
            warnings.catch_warnings(category=ConvergenceWarning, action="ignore"),
        ):
            if (
                len(rows) < count
                or len(set(model.fit_predict(rows / scale, None, weights))) < count
            ):
                raise InputError(
                    f"The lesions are too few, small or even for {count} habitats. Ask for fewer "
                    "with features.habitats, or give more cases."
                )
        centres = model.cluster_centers_
        order = np.lexsort([centres[:, 0], *map(_ranks, centres.T[::-1])])
        return cls(_as_rows(centres[order] * scale), tuple(scale.tolist()))

    def assign(self, rows: FloatArray) -> IntArray:
        """Each row's nearest centre, from 0."""
        return (((rows[:, None] - np.array(self.values)) / self.scale) ** 2).sum(axis=2).argmin(1)

    def numbered_as(self, other: "Centres") -> Self:
        """The same centres, each under the number of its counterpart."""
        from scipy.optimize import linear_sum_assignment

        values = np.array(self.values)
        costs = (((np.array(other.values)[:, None] - values) / other.scale) ** 2).sum(axis=2)
        return replace(self, values=_as_rows(values[linear_sum_assignment(costs)[1]]))


@dataclass(frozen=True)
class TrainingCase:
    # Of its reference image.
    digest: str
    patient: str
    fold: int | None
    # Equally many of each case's supervoxels.
    sample: FloatArray


@dataclass(frozen=True)
class HabitatFold:
    centres: Centres
    # Digests of the reference images of the training cases that these centres were fitted without.
    held_out: tuple[str, ...]


@dataclass(frozen=True)
class Habitats:
    """What a model keeps of its habitats."""

    # The reference first.
    channels: tuple[str, ...]
    centres: Centres
    # For each habitat: its mean share of the training lesions, and its lowest Dice against the
    # centres of other seeds and against those of the folds.
    shares: tuple[float, ...]
    dice_seeds: tuple[float, ...]
    dice_folds: tuple[float, ...]
    folds: tuple[HabitatFold, ...]

    @classmethod
    def fit(
        cls,
        channels: Sequence[str],
        cases: Sequence[TrainingCase],
        count: int | Literal["auto"],
    ) -> Self:
        """Cluster all the cases, and again without each fold's."""
        rows, weights = _pooled(cases)
        count = _best_count(rows, weights) if count == "auto" else count
        centres = Centres.fit(rows, weights, count)
        labels = centres.assign(rows)

        def lowest_dice(others: Sequence[Centres]) -> tuple[float, ...]:
            dice = [_dice(labels, one.assign(rows), weights, count) for one in others]
            return tuple(np.min(dice, axis=0).tolist()) if dice else ()

        seeded = [Centres.fit(rows, weights, count, seed) for seed in range(1, SEEDS + 1)]
        folds = tuple(
            HabitatFold(
                Centres.fit(
                    *_pooled([one for one in cases if one.fold != fold]), count
                ).numbered_as(centres),
                tuple(sorted({one.digest for one in cases if one.fold == fold})),
            )
            for fold in sorted({one.fold for one in cases if one.fold is not None})
        )
        return cls(
            tuple(channels),
            centres,
            tuple((np.bincount(labels, weights, count) / weights.sum()).tolist()),
            lowest_dice([one.numbered_as(centres) for one in seeded]),
            lowest_dice([one.centres for one in folds]),
            folds,
        )

    @property
    def lowest_dice(self) -> float:
        return min(*self.dice_seeds, *self.dice_folds)

    def centres_for(self, digest: str) -> Centres:
        """For a training case, the centres that were fitted without its patient."""
        return next((one.centres for one in self.folds if digest in one.held_out), self.centres)

    def table(self) -> pd.DataFrame:
        """habitats.csv. Centres are z-scores for MRI, HU for CT and SUV for PET."""
        columns = [f"{name}_{what}" for what in ("mean", "texture") for name in self.channels]
        facts = {"habitat": habitat_names(len(self.shares)), "traits": self.traits()}
        dice = {"dice_seeds": self.dice_seeds, "dice_folds": self.dice_folds or np.nan}
        centres = pd.DataFrame(self.centres.values, columns=columns)
        return pd.DataFrame(facts | {"mean_share": self.shares}).join(centres).assign(**dice)

    def traits(self) -> list[str]:
        """What sets each habitat apart from the average lesion, the largest difference first."""
        values = np.array(self.centres.values)
        differences = (values - np.average(values, 0, self.shares)) / self.centres.scale
        names = [name.upper() for name in self.channels]
        words = [
            *((f"low {name}", f"high {name}") for name in names),
            *((f"even {name}", f"uneven {name}") for name in names),
        ]
        return [
            listed(
                words[n][int(row[n] > 0)] for n in np.argsort(-abs(row))[:3] if abs(row[n]) > _APART
            )
            or "near the average"
            for row in differences
        ]


def habitat_names(count: int) -> tuple[str, ...]:
    return tuple(f"habitat{number}" for number in range(1, count + 1))


def _pooled(cases: Sequence[TrainingCase]) -> tuple[FloatArray, FloatArray]:
    """Rows and weights in which each patient counts once, whatever the order of the cases."""
    counts = Counter(one.patient for one in cases)
    rows = np.vstack([one.sample for one in cases])
    weights = np.concatenate([np.full(len(one.sample), 1 / counts[one.patient]) for one in cases])
    rows, index = np.unique(rows, axis=0, return_inverse=True)
    return rows, np.bincount(index, weights)


def _scale(rows: FloatArray, weights: FloatArray) -> FloatArray:
    """For a channel and its texture alike, about the standard deviation of its voxels.

    Scaling each column by its own spread would let a texture or a channel that is only noise
    count as much as one that tells tissues apart.
    """
    means, textures = np.hsplit(rows, 2)
    centred = means - np.average(means, 0, weights)
    spread = np.sqrt(np.average(centred**2 + textures**2, 0, weights))
    return np.tile(np.where(spread > 0, spread, 1), 2)


def _best_count(rows: FloatArray, weights: FloatArray) -> int:
    """The number of habitats with the highest mean silhouette."""
    from sklearn.metrics import silhouette_score

    drawn = np.random.default_rng(0).choice(rows, _SILHOUETTE_ROWS, p=weights / weights.sum())
    scores = {}
    for count in CHOICES[: max(len(rows) - 1, 1)]:
        centres = Centres.fit(rows, weights, count)
        scores[count] = silhouette_score(drawn / centres.scale, centres.assign(drawn))
    return max(scores, key=scores.__getitem__)


def _dice(first: IntArray, second: IntArray, weights: FloatArray, count: int) -> FloatArray:
    both = np.bincount(first, weights * (first == second), count)
    return 2 * both / (np.bincount(first, weights, count) + np.bincount(second, weights, count))


def _ranks(values: FloatArray) -> IntArray:
    """In rising order, with the same rank for values that are alike."""
    order = np.argsort(values)
    return np.cumsum(np.diff(values[order], prepend=-np.inf) > _ALIKE)[np.argsort(order)]


def _as_rows(values: FloatArray) -> Rows:
    return tuple(map(tuple, values.tolist()))
