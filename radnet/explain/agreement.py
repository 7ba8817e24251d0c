"""Measures of how far two explanations agree."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import norm, rankdata

from radnet.arrays import BoolArray, FloatArray
from radnet.explain.attributions import Attributions


def top_count(top: int, features: int) -> int:
    """The size of a top set: at most half the features, so that two can differ."""
    return max(1, min(top, features // 2))


def top_features(values: FloatArray, top: int) -> BoolArray:
    """Each row's `top` largest attributions. A feature with none is never among them."""
    size = np.abs(values)
    return (rankdata(-size, method="ordinal", axis=1) <= top) & (size > 0)


def compare(first: pd.DataFrame, second: pd.DataFrame, top: int) -> pd.DataFrame:
    """For each case in both (case, feature) tables, three measures and their chance levels.

    top_overlap: the share of the top features that both have.
    sign_agreement: the share of either's top features on whose direction they agree.
    rank_correlation: Spearman's correlation of the attributions' sizes.
    """
    ids, features = first.index.intersection(second.index), first.columns.union(second.columns)
    x, y = (
        table.reindex(index=ids, columns=features, fill_value=0.0).to_numpy()
        for table in (first, second)
    )
    top = top_count(top, len(features))
    ours, theirs = top_features(x, top), top_features(y, top)
    either = ours | theirs
    a, b = (rankdata(np.abs(values), axis=1) - (len(features) + 1) / 2 for values in (x, y))
    with np.errstate(invalid="ignore"):
        measures = {
            "top_overlap": (ours & theirs).sum(1) / np.maximum(ours.sum(1), theirs.sum(1)),
            "sign_agreement": (either & (x * y > 0)).sum(1) / either.sum(1),
            "rank_correlation": (a * b).sum(1) / np.sqrt((a * a).sum(1) * (b * b).sum(1)),
        }
    by_chance = (top / len(features), 0.5, 0.0)
    return pd.concat(
        pd.DataFrame({"case_id": ids, "measure": name, "value": values, "chance": chance})
        for (name, values), chance in zip(measures.items(), by_chance, strict=True)
    )


def between_methods(attributions: Attributions, top: int) -> pd.DataFrame:
    """`compare` for every pair of methods."""
    return pd.concat(
        compare(first, second, top).assign(method=f"{name} vs {other}")
        for (name, first), (other, second) in combinations(attributions.by_method.items(), 2)
    )


def nogueira(sets: Sequence[set[str]], features: int) -> tuple[float, float, float]:
    """The stability of chosen sets (Nogueira, Sechidis and Brown 2018), and its 95% interval.

    It is 1 less the features' mean variance of being chosen, over that variance for random sets
    of the same mean size: 1 for equal sets and 0 by chance.
    """
    ever = sorted(set().union(*sets))
    chosen = np.array([[name in one for name in ever] for one in sets], dtype=float)
    runs, often, shares = len(sets), chosen.mean(axis=0), chosen.sum(axis=1) / features
    share = shares.mean()
    if runs < 2 or not 0 < share < 1:
        return np.nan, np.nan, np.nan
    random = share * (1 - share)
    value = 1 - runs / (runs - 1) * (often * (1 - often)).sum() / features / random
    own = chosen @ often / features - shares * share
    influence = (own + value / 2 * (2 * shares * share - shares - share + 1)) / random
    margin = norm.ppf(0.975) * 2 / runs * np.sqrt(((influence - influence.mean()) ** 2).sum())
    return float(value), float(value - margin), float(min(value + margin, 1))
