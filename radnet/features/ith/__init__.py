"""Intratumour heterogeneity: how scattered the clusters of local texture are."""

from radnet.features.ith.score import IthResult, IthSettings, ith_score, measure_ith

# Part of the cache key: raise it with any change to a score.
VERSION = 1

__all__ = ["VERSION", "IthResult", "IthSettings", "ith_score", "measure_ith"]
