"""The features of one grey level co-occurrence matrix."""

import math

import numpy as np

from radnet.arrays import FloatArray, IntArray
from radnet.features.radiomics.kernels.jit import helper
from radnet.features.radiomics.kernels.mcc import maximal_correlation
from radnet.features.radiomics.kernels.sizes import margins


@helper()
def _entropy(shares: FloatArray) -> float:
    total = 0.0
    for share in shares:
        if share:
            total -= share * math.log2(share)
    return total


@helper()
def _mean_and_variance(counts: FloatArray, total: float, grey: IntArray) -> tuple[float, float]:
    """The grey level's mean and variance. Normalises `counts` in place."""
    mean = variance = 0.0
    for rank in range(counts.size):
        counts[rank] /= total
        mean += counts[rank] * grey[rank + 1]
    for rank in range(counts.size):
        variance += counts[rank] * (grey[rank + 1] - mean) ** 2
    return mean, variance


@helper()
def add_glcm_features(
    p: FloatArray, grey: IntArray, highest: int, symmetric: bool, mcc: bool, out: FloatArray
) -> bool:
    """Add the features of a matrix of counts, which is overwritten. False if it is empty.

    With probabilities p(i, j), marginals px and py, their means mx, my and entropies HX, HY, the
    highest level Ng, d = |i - j| and s = i + j, and E the mean under p:

    Autocorrelation = E ij                ClusterTendency, Shade, Prominence = E (s - E s)^2, 3, 4
    Contrast = E d^2                      Correlation = cov(i, j) / (sd i * sd j), or 1 if flat
    DifferenceAverage = E d               DifferenceVariance = var d
    Id = E 1 / (1 + d)                    Idn = E 1 / (1 + d / Ng)
    Idm = E 1 / (1 + d^2)                 Idmn = E 1 / (1 + d^2 / Ng^2)
    InverseVariance = E 1 / d^2, d > 0    JointAverage = mx, SumAverage = E s, SumSquares = var i
    JointEnergy = sum p^2                 JointEntropy HXY, SumEntropy, DifferenceEntropy: in bits
    Imc1 = -I / max(HX, HY), or 0 if flat Imc2 = sqrt(1 - exp(-2 I)), for I = HX + HY - HXY

    For a window, `highest` is the Ng of the region that it lies in. It is 0 for a whole region.
    """
    n = p.shape[0]
    low, top = grey[1], max(int(grey[n]), highest)
    span = grey[n] - low + 1
    px, py, total = margins(p)
    if total == 0:
        return False
    mx, var_x = _mean_and_variance(px, total, grey)
    my, var_y = _mean_and_variance(py, total, grey)

    by_sum, by_difference = np.zeros(2 * span - 1), np.zeros(span)
    covariance = energy = joint_entropy = peak = 0.0
    for i in range(n):
        for j in range(n):
            p[i, j] /= total
        for j in range(i + 1 if symmetric else n):
            share = p[i, j]
            if share:
                both = 2 * share if symmetric and j < i else share
                x, y = grey[i + 1], grey[j + 1]
                by_sum[x + y - 2 * low] += both
                by_difference[abs(x - y)] += both
                covariance += both * (x - mx) * (y - my)
                energy += both * share
                joint_entropy -= both * math.log2(share)
                peak = max(peak, share)

    mean_difference = 0.0
    for d in range(span):
        mean_difference += d * by_difference[d]
    for d in range(span):
        share = by_difference[d]
        if share:
            out[4] += share * d * d
            out[8] += share * (d - mean_difference) ** 2
            out[9] += share / (1 + d)
            out[10] += share / (1 + d * d)
            out[11] += share / (1 + d * d / (top * top))
            out[12] += share / (1 + d / top)
            out[15] += share / (d * d) if d else 0.0
    for s in range(by_sum.size):
        deviation = s + 2 * low - mx - my
        weighted = by_sum[s] * deviation * deviation
        out[1] += weighted * deviation * deviation
        out[2] += weighted * deviation
        out[3] += weighted

    hx = _entropy(px)
    hy = hx if symmetric else _entropy(py)
    # Rounding leaves about 1e-16 where the levels are independent, and Imc2 takes the root.
    information = hx + hy - joint_entropy if hx + hy - joint_entropy > 1e-14 else 0.0
    out[0] += covariance + mx * my
    out[5] += covariance / math.sqrt(var_x * var_y) if var_x * var_y else 1.0
    out[6] += mean_difference
    out[7] += _entropy(by_difference)
    out[13] -= information / max(hx, hy) if information else 0.0
    out[14] += math.sqrt(-math.expm1(-2 * information))
    out[16] += mx
    out[17] += energy
    out[18] += joint_entropy
    if n > 1 or not highest:
        out[19] += maximal_correlation(p, px, py) if mcc else np.nan
    out[20] += peak
    out[21] += mx + my
    out[22] += _entropy(by_sum)
    out[23] += var_x
    return True
