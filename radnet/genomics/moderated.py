"""The moderated t of limma (Smyth 2004): a linear model for each gene, with shrunken variances."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from radnet.arrays import BoolArray, FloatArray, IntArray

_GENES_AT_ONCE = 1000
_ZERO = 1e-10


@dataclass(frozen=True)
class GeneFits:
    """Least squares for each gene on its own samples. `effect` is the design's last coefficient."""

    # NaN where it is not estimable from the gene's samples.
    effect: FloatArray
    # The effect's standard error if the residual variance were 1.
    unscaled_error: FloatArray
    # Genes by samples, and 0 where a value is missing.
    residuals: FloatArray
    degrees: FloatArray


@dataclass(frozen=True)
class ModeratedT:
    t: FloatArray
    p: FloatArray
    error: FloatArray
    degrees: FloatArray
    prior_degrees: float


def fit_genes(expression: FloatArray, design: FloatArray) -> GeneFits:
    """Expression is genes by samples. The design has full rank, and its first column is ones."""
    basis, triangle = np.linalg.qr(design)
    parts = [
        _fit(expression[start : start + _GENES_AT_ONCE], basis)
        for start in range(0, len(expression), _GENES_AT_ONCE)
    ]
    effect, error, residuals, degrees = map(np.concatenate, zip(*parts, strict=True))
    return GeneFits(effect / triangle[-1, -1], error / abs(triangle[-1, -1]), residuals, degrees)


def _fit(values: FloatArray, basis: FloatArray) -> tuple[FloatArray, ...]:
    observed = np.isfinite(values)
    # The intercept absorbs any shift, and this one makes a constant gene exactly zero.
    first = values[np.arange(len(values)), observed.argmax(axis=1)]
    values = np.where(observed, values - first[:, None], 0)
    coefficients = values @ basis
    error, rank = np.ones(len(values)), np.full(len(values), float(basis.shape[1]))
    gaps = ~observed.all(axis=1)
    inverse, rank[gaps], estimable = _inverses(observed[gaps], basis)
    coefficients[gaps] = np.einsum("gij,gj->gi", inverse, coefficients[gaps])
    error[gaps] = np.where(estimable, np.sqrt(inverse[:, -1, -1]), np.nan)
    residuals = (values - coefficients @ basis.T) * observed
    effect = np.where(np.isnan(error), np.nan, coefficients[:, -1])
    return effect, error, residuals, observed.sum(axis=1) - rank


def _inverses(observed: BoolArray, basis: FloatArray) -> tuple[FloatArray, IntArray, BoolArray]:
    """For each gene's samples: X'X's pseudo-inverse, its rank, and if the effect is estimable."""
    size = basis.shape[1]
    products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    scales, axes = np.linalg.eigh((observed @ products).reshape(-1, size, size))
    kept = scales > _ZERO
    weights = np.divide(1, scales, out=np.zeros_like(scales), where=kept)
    inverse = (axes * weights[:, None, :]) @ axes.transpose(0, 2, 1)
    return inverse, kept.sum(axis=1), (axes[:, -1] ** 2 * ~kept).sum(axis=1) < _ZERO


def moderate(fit: GeneFits) -> ModeratedT:
    """A t test with each variance s2 shrunk to (d0 s0^2 + d s2) / (d0 + d), on d0 + d df."""
    squares, free = np.einsum("gs,gs->g", fit.residuals, fit.residuals), fit.degrees > 0
    prior_degrees, prior = _prior(squares[free] / fit.degrees[free], fit.degrees[free])
    if np.isinf(prior_degrees):
        variance = np.full(len(squares), prior)
    else:
        variance = (prior_degrees * prior + squares * free) / (prior_degrees + fit.degrees)
    degrees = np.minimum(fit.degrees + prior_degrees, fit.degrees.sum())
    error = fit.unscaled_error * np.sqrt(variance)
    t = fit.effect / error
    return ModeratedT(t, 2 * special.stdtr(degrees, -abs(t)), error, degrees, prior_degrees)


def _prior(variances: FloatArray, degrees: FloatArray) -> tuple[float, float]:
    """The d0 and s0^2 of the scaled F distribution that has the log variances' two moments."""
    # limma's floor, so that a constant gene's variance has a logarithm.
    variances = np.maximum(variances, 1e-5 * (np.median(variances) or 1))
    logs = np.log(variances) - special.digamma(degrees / 2) + np.log(degrees / 2)
    excess = logs.var(ddof=1) - special.polygamma(1, degrees / 2).mean()
    if excess <= 0:
        return np.inf, float(variances.mean())
    # Since 1/x < trigamma(x) < 1/x + 1/x^2, the root lies between these.
    half = optimize.brentq(
        lambda x: special.polygamma(1, x) - excess, 0.5 / excess, 2 / excess + 1, rtol=1e-14
    )
    return 2 * half, float(np.exp(logs.mean() + special.digamma(half) - np.log(half)))
