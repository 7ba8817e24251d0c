"""Whether a set's genes lie towards one end of the ranking."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from annotated_types import Ge
from scipy import special

from radnet.arrays import FloatArray, IntArray

# gseapy holds every set's running score as a list, which is a megabyte for each.
_SETS_AT_ONCE = 250


@dataclass(frozen=True)
class GseaSettings:
    permutations: Annotated[int, Ge(100)]
    min_size: Annotated[int, Ge(2)]
    max_size: Annotated[int, Ge(2)]


def running_sum(ranking: FloatArray, hits: IntArray) -> FloatArray:
    """Down the ranking, a set's gene adds its share of the set's |t|; others share a fall of 1."""
    steps = np.full(len(ranking), -1 / (len(ranking) - len(hits)))
    steps[hits] = abs(ranking[hits]) / abs(ranking[hits]).sum()
    return steps.cumsum()


def preranked(
    ranking: pd.Series, sets: Mapping[str, IntArray], permutations: int, seed: int
) -> pd.DataFrame:
    """GSEA of a falling `ranking`, for sets given as places in it, with fgsea's multilevel p."""
    import gseapy

    # Given a dict, gseapy fetches nothing. Given these names, it changes none of them.
    genes, names, rows = np.array([f"G{at}" for at in range(len(ranking))]), list(sets), {}
    for start in range(0, len(names), _SETS_AT_ONCE):
        found = gseapy.prerank(
            pd.Series(ranking.to_numpy(), genes),
            {name: genes[sets[name]].tolist() for name in names[start : start + _SETS_AT_ONCE]},
            method="multilevel",
            min_size=1,
            max_size=len(ranking),
            permutation_num=permutations,
            ascending=None,
            no_plot=True,
            seed=seed,
            threads=1,
        )
        for name, one in found.results.items():
            places = [int(gene[1:]) for gene in one["lead_genes"].split(";") if gene]
            leading = ";".join(ranking.index[places])
            rows[name] = (len(sets[name]), one["es"], one["nes"], one["pval"], leading)
    columns = ["genes", "es", "nes", "p", "leading_edge"]
    return pd.DataFrame([rows[name] for name in names], names, columns)


def camera(
    t: FloatArray, p: FloatArray, residuals: FloatArray, degrees: int, sets: Mapping[str, IntArray]
) -> pd.DataFrame:
    """limma's CAMERA (Wu and Smyth 2012), with each set's correlation measured from residuals.

    It is a t test of the set's z values against the other genes', in which the variance of the
    set's mean is multiplied by 1 + (m - 1) r, for m genes of mean correlation r.
    """
    z = -np.sign(t) * special.ndtri(np.maximum(p / 2, np.finfo(float).tiny))
    lengths = np.maximum(np.linalg.norm(residuals, axis=1), np.finfo(float).eps)
    rows, count = {}, len(z)
    for name, hits in sets.items():
        inside, outside = len(hits), count - len(hits)
        inflation = inside * ((residuals[hits] / lengths[hits, None]).mean(axis=0) ** 2).sum()
        gap = (z[hits].mean() - z.mean()) * count / outside
        pooled = (count * z.var() - gap**2 * inside * outside / count) / (count - 2)
        statistic = gap / np.sqrt(pooled * (max(inflation, 1) / inside + 1 / outside))
        tail = special.stdtr(min(degrees, count - 2), -abs(statistic))
        rows[name] = ((inflation - 1) / (inside - 1), statistic, 2 * tail)
    return pd.DataFrame(rows.values(), list(rows), ["correlation", "camera_t", "camera_p"])
