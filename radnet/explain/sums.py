"""Attributions summed over features that belong together."""

import numpy as np
import pandas as pd

from radnet.explain.attributions import Attributions

CORRELATED = 0.8
# Beyond these, the least important features stay alone, so that memory stays bounded.
_MOST_CLUSTERED = 2000


def correlated_clusters(table: pd.DataFrame, importance: pd.Series) -> pd.Series:
    """Each feature's cluster, named after its most important member.

    Clusters come from average linkage on Spearman's |r| among the training cases, cut at 0.8.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    ranked = importance.sort_values(ascending=False, kind="stable").index
    clusters = pd.Series(ranked, ranked)
    numeric = ranked[ranked.isin(table.select_dtypes("number").columns)][:_MOST_CLUSTERED]
    if len(numeric) > 1:
        ranks = table[numeric].rank()
        centred = (ranks - ranks.mean()).fillna(0).to_numpy()
        unit = centred / np.linalg.norm(centred, axis=0).clip(min=1e-12)
        distance = squareform((1 - np.abs(unit.T @ unit)).clip(min=0), checks=False)
        tree = hierarchy.linkage(distance, "average")
        labels = hierarchy.fcluster(tree, 1 - CORRELATED, "distance")
        clusters[numeric] = clusters[numeric].groupby(labels).transform("first")
    return clusters


def summed(table: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    """A (case, feature) table as a (case, group) one. A feature with no group is left out."""
    return table.T.groupby(groups.reindex(table.columns)).sum().T


def feature_summary(attributions: Attributions) -> pd.DataFrame:
    """Each feature's mean and SD over the cases. The SD is no measure of stability."""
    tables = {
        method: pd.DataFrame({"mean_abs": t.abs().mean(), "mean": t.mean(), "sd": t.std()})
        for method, t in attributions.by_method.items()
    }
    return pd.concat(tables, names=["method", "feature"]).reset_index()


def group_summary(attributions: Attributions, clusters: pd.Series) -> pd.DataFrame:
    """Each case's attributions are summed within a group, and then their sizes are averaged."""
    rows = [attributions.features[name].groups for name in clusters.index]
    names = ["branch", "channel", "region", "filter", "family", "time"]
    kinds = pd.DataFrame(rows, clusters.index, names)
    if kinds["time"].notna().any():
        kinds["time"] = kinds["time"].fillna("first scan")
    kinds = kinds.assign(cluster=clusters).dropna(axis=1, how="all")
    tables = {}
    for method, table in attributions.by_method.items():
        for kind, groups in kinds.items():
            sizes = summed(table, groups).abs().mean().sort_values(ascending=False)
            columns = {
                "features": groups.value_counts(),
                "mean_abs": sizes,
                "share": sizes / sizes.sum(),
            }
            tables[method, kind] = pd.DataFrame(columns, sizes.index)
    return pd.concat(tables, names=["method", "kind", "group"]).reset_index()
