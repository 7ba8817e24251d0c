"""ComBat (Johnson, Li and Rabinovic 2007), fitted on training rows and applied to any row."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import softmax

from radnet.arrays import FloatArray
from radnet.cohort.reading.headers import fold
from radnet.estimators.settings import CombatSettings

_TOLERANCE = 1e-6
_FEATURES_AT_ONCE = 500


@dataclass(frozen=True)
class Combat:
    """A value is intercept + covariates' effect + scale x (site's shift + site's stretch x noise).

    Harmonising takes out the shift and the stretch. A row from a site that had too few training
    patients, or none, is left as it is: nothing is known about that site's effect.
    """

    sites: tuple[str, ...]
    # A row for the intercept, then one for each covariate.
    effects: FloatArray
    scale: FloatArray
    # A row for each site.
    shifts: FloatArray
    stretches: FloatArray

    @classmethod
    def fit(
        cls,
        values: FloatArray,
        covariates: FloatArray,
        sites: pd.Series,
        patients: pd.Series,
        settings: CombatSettings,
    ) -> "Combat | None":
        """None where fewer than two sites are large enough, which leaves nothing to align."""
        names = _folded(sites)
        sizes = pd.Series(patients.to_numpy()).groupby(names).nunique()
        large = [name for name, size in sizes.items() if name and size >= settings.smallest_site]
        if len(large) < 2 or not values.shape[1]:
            return None
        rows = np.isin(names, large)
        values, covariates = values[rows], covariates[rows]
        membership = names[rows, None] == np.array(large)
        design = np.hstack([membership, covariates])
        solved = np.linalg.lstsq(design, values)[0]
        effects = np.vstack([membership.mean(axis=0) @ solved[: len(large)], solved[len(large) :]])
        scale = np.sqrt(((values - design @ solved) ** 2).mean(axis=0)).clip(min=1e-6)
        noise = (values - _expected(effects, covariates)) / scale
        estimate = _ESTIMATES[settings.name if values.shape[1] > 2 else "combat_no_eb"]
        shifts, variances = np.stack([estimate(noise[site]) for site in membership.T], axis=1)
        return cls(tuple(large), effects, scale, shifts, np.sqrt(variances))

    def transform(self, values: FloatArray, covariates: FloatArray, sites: pd.Series) -> FloatArray:
        site = pd.Index(self.sites).get_indexer(_folded(sites))
        expected = _expected(self.effects, covariates)
        adjusted = (values - expected - self.scale * self.shifts[site]) / self.stretches[site]
        return np.where(site[:, None] >= 0, expected + adjusted, values)

    def keep(self, columns: np.ndarray) -> "Combat":
        effects, shifts, stretches = (
            rows[:, columns] for rows in (self.effects, self.shifts, self.stretches)
        )
        return Combat(self.sites, effects, self.scale[columns], shifts, stretches)


def _folded(sites: pd.Series) -> np.ndarray:
    return np.array([fold(site) if isinstance(site, str) else "" for site in sites], dtype=str)


def _expected(effects: FloatArray, covariates: FloatArray) -> FloatArray:
    return effects[0] + covariates @ effects[1:]


def _observed(noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """A site's own mean and variance of each feature. A constant feature is not stretched."""
    variance = noise.var(axis=0, ddof=1)
    return noise.mean(axis=0), np.where(variance > 1e-12, variance, 1)


def _parametric(noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Posterior means under a normal prior for shifts and an inverse gamma one for variances."""
    count, (mean, variance) = len(noise), _observed(noise)
    prior_mean, prior_spread = mean.mean(), mean.var(ddof=1)
    precision = variance.mean() ** 2 / np.maximum(variance.var(ddof=1), 1e-12)
    shape, rate = precision + 2, variance.mean() * (precision + 1)
    shift = mean
    for _ in range(1000):
        weight = count * prior_spread / (count * prior_spread + variance)
        previous, shift = (shift, variance), weight * mean + (1 - weight) * prior_mean
        variance = (((noise - shift) ** 2).sum(axis=0) / 2 + rate) / (count / 2 + shape - 1)
        if np.allclose(previous, (shift, variance), rtol=0, atol=_TOLERANCE):
            break
    return shift, variance


def _nonparametric(noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The other features' estimates, weighted by how well each explains this feature's values."""
    count, (mean, variance) = len(noise), _observed(noise)
    squares = count * noise.var(axis=0)
    estimates = []
    for start in range(0, len(mean), _FEATURES_AT_ONCE):
        own = np.arange(start, min(start + _FEATURES_AT_ONCE, len(mean)))
        errors = squares[own, None] + count * (mean[own, None] - mean) ** 2
        log_likelihood = -(count * np.log(variance) + errors / variance) / 2
        log_likelihood[own - start, own] = -np.inf
        estimates.append(softmax(log_likelihood, axis=1) @ np.column_stack([mean, variance]))
    shifts, variances = np.vstack(estimates).T
    return shifts, variances


_ESTIMATES = {
    "combat": _parametric,
    "combat_nonparametric": _nonparametric,
    "combat_no_eb": _observed,
}
