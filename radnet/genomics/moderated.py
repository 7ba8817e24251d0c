"""The moderated t of limma (Smyth 2004): a linear model for each gene, with shared variance."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from radnet.arrays import BoolArray, FloatArray

_GENES_AT_ONCE = 1000
_ZERO = 1e-10


@dataclass(frozen=True)
class Fit:
    """Least squares for each gene on its own samples. `effect` is the design's last coefficient."""

    # NaN where the gene's samples do not determine it.
    effect: FloatArray
    # The effect's standard error if the residual variance were 1.
    unscaled_error: FloatArray
    # Genes by samples, and 0 where a value is missing.
    residuals: FloatArray
    degrees: FloatArray


@dataclass(frozen=True)
class Moderated:
    t: FloatArray
    p: FloatArray
    error: FloatArray
    degrees: FloatArray
    prior_degrees: float
    prior_variance: float


def fit_genes(expression: FloatArray, design: FloatArray) -> Fit:
    """Expression is genes by samples. The design has full rank, and its first column is ones."""
    basis, triangle = np.linalg.qr(design)
    parts = [
        _fit(expression[start : start + _GENES_AT_ONCE], basis)
        for start in range(0, len(expression), _GENES_AT_ONCE)
    ]
    effect, error, residuals, degrees = map(np.concatenate, zip(*parts, strict=True))
    return Fit(effect / triangle[-1, -1], error / abs(triangle[-1, -1]), residuals, degrees)


def _fit(values: FloatArray, basis: FloatArray) -> tuple[FloatArray, ...]:
    seen = np.isfinite(values)
    # The intercept absorbs any shift, and this one makes a constant gene exactly zero.
    first = values[np.arange(len(values)), seen.argmax(axis=1)]
    values = np.where(seen, values - first[:, None], 0)
    coefficients = values @ basis
    error, rank = np.ones(len(values)), np.full(len(values), float(basis.shape[1]))
    gaps = ~seen.all(axis=1)
    inverse, rank[gaps], determined = _inverses(seen[gaps], basis)
    coefficients[gaps] = np.einsum("gij,gj->gi", inverse, coefficients[gaps])
    error[gaps] = np.where(determined, np.sqrt(inverse[:, -1, -1]), np.nan)
    residuals = (values - coefficients @ basis.T) * seen
    effect = np.where(np.isnan(error), np.nan, coefficients[:, -1])
    return effect, error, residuals, seen.sum(axis=1) - rank


def _inverses(seen: BoolArray, basis: FloatArray) -> tuple[FloatArray, FloatArray, BoolArray]:
    """For each gene's samples: X'X's pseudo-inverse, its rank, and if it fixes the last term."""
    size = basis.shape[1]
    products = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    scales, axes = np.linalg.eigh((seen @ products).reshape(-1, size, size))
    kept = scales > _ZERO
    weights = np.divide(1, scales, out=np.zeros_like(scales), where=kept)
    inverse = (axes * weights[:, None, :]) @ axes.transpose(0, 2, 1)
    return inverse, kept.sum(axis=1), (axes[:, -1] ** 2 * ~kept).sum(axis=1) < _ZERO


def moderate(fit: Fit) -> Moderated:
    """t with each variance s2 replaced by (d0 s0^2 + d s2) / (d0 + d), on d0 + d degrees."""
    squares, free = np.einsum("gs,gs->g", fit.residuals, fit.residuals), fit.degrees > 0
    prior_degrees, prior = _prior(squares[free] / fit.degrees[free], fit.degrees[free])
    if np.isinf(prior_degrees):
        variance = np.full(len(squares), prior)
    else:
        variance = (prior_degrees * prior + squares * free) / (prior_degrees + fit.degrees)
    degrees = np.minimum(fit.degrees + prior_degrees, fit.degrees.sum())
    error = fit.unscaled_error * np.sqrt(variance)
    t = fit.effect / error
    return Moderated(t, 2 * special.stdtr(degrees, -abs(t)), error, degrees, prior_degrees, prior)


def _prior(variances: FloatArray, degrees: FloatArray) -> tuple[float, float]:
    """The d0 and s0^2 of the scaled F distribution that has the log variances' two moments."""
    # limma's floor, which gives a constant gene a logarithm.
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
