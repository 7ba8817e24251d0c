"""Comparing the jobs of a sweep on their cross-validated predictions.

Every job is scored on the same resamples of the patients. So any mean or difference of scores, over
seeds or over the other factors, has a paired interval.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from radnet.arrays import FloatArray
from radnet.evaluation.bootstrap import RESAMPLES, patient_weights, percentiles, standard_error
from radnet.evaluation.metrics import interval, resampled_headline
from radnet.evaluation.scored import Scored

Levels = tuple[str, ...]
_RANKING_COLUMNS = [
    *("low", "high"),
    *("against_best", "against_best_low", "against_best_high"),
    *("seeds", "sd_over_seeds", "jobs"),
]


@dataclass(frozen=True)
class JobPredictions:
    """One job's cross-validated predictions of one target."""

    job: int
    factors: Mapping[str, str]
    scored: Scored
    # The true outcome of each of the job's cases, held out or not. Missing where it is not known.
    truth: pd.Series
    held_out_patients: frozenset[str]

    def is_comparable(self, other: "JobPredictions") -> bool:
        """Whether the two have the same outcome, and share over half of their cases."""
        ours, theirs = self.truth.align(other.truth, join="inner")
        return (
            self.scored.target == other.scored.target
            and self.scored.outcome.task == other.scored.outcome.task
            and set(self.scored.names) == set(other.scored.names)
            and 2 * len(ours) > max(len(self.truth), len(other.truth))
            and bool(((ours == theirs) | ours.isna() | theirs.isna()).all())
        )


def comparable(entries: Sequence[JobPredictions]) -> list[list[JobPredictions]]:
    """The entries in groups that can be compared with each other."""
    groups: list[list[JobPredictions]] = []
    for entry in entries:
        if matching := next((group for group in groups if entry.is_comparable(group[0])), None):
            matching.append(entry)
        else:
            groups.append([entry])
    return groups


def is_seed(factor: str) -> bool:
    return factor.rpartition(".")[2] == "seed"


class JobComparison:
    """Paired metrics of comparable jobs. Those that differ only in a seed repeat one setting."""

    def __init__(self, entries: Sequence[JobPredictions], seed: int) -> None:
        self.entries, self.target = entries, entries[0].scored.target
        self.metric = entries[0].scored.outcome.metric
        varied = [k for k in entries[0].factors if len({e.factors[k] for e in entries}) > 1]
        self.factors = [name for name in varied if not is_seed(name)]
        by_seed = defaultdict(list)
        for entry in entries:
            by_seed[tuple(entry.factors[name] for name in varied if is_seed(name))].append(entry)
        self.seeds = list(by_seed)
        self.patients = pd.Index(np.unique(np.concatenate([e.scored.patients for e in entries])))
        weights = patient_weights(self.patients.to_numpy(), seed)
        # Setting, then seed, to the metric of the sample and of each resample.
        self.values: defaultdict[Levels, dict[Levels, FloatArray]] = defaultdict(dict)
        self.jobs: defaultdict[Levels, list[JobPredictions]] = defaultdict(list)
        # The most cases that any one job loses because another lacks them.
        self.dropped = 0
        for seeds, peers in by_seed.items():
            common = set.intersection(*(set(entry.scored.ids) for entry in peers))
            for entry in peers:
                self.dropped = max(self.dropped, len(set(entry.scored.ids) - common))
                scored = entry.scored.take(pd.Index(entry.scored.ids).isin(common))
                own = weights[:, self.patients.get_indexer(scored.patients)]
                setting = tuple(entry.factors[name] for name in self.factors)
                self.values[setting][seeds] = resampled_headline(scored, own)
                self.jobs[setting].append(entry)

    @property
    def lacks_seeds(self) -> bool:
        return any(len(found) < len(self.seeds) for found in self.values.values())

    @property
    def held_out_but_scored(self) -> int:
        """Patients whom one job holds out and another cross-validates on."""
        held = frozenset().union(*(entry.held_out_patients for entry in self.entries))
        return int(self.patients.isin(held).sum())

    def ranking(self) -> pd.DataFrame:
        """A row for each setting, best first, indexed by its levels."""
        means = {
            setting: np.mean([*found.values()], axis=0) for setting, found in self.values.items()
        }
        order = sorted(means, key=lambda setting: -np.nan_to_num(means[setting][0]))
        rows = []
        for rank, setting in enumerate(order, start=1):
            jobs = self.jobs[setting]
            low, high = interval(self.metric, means[setting], jobs[0].scored)
            against_best = _mean_difference(self._differences(setting, order[0]))
            by_seed = pd.Series(values[0] for values in self.values[setting].values())
            job_list = " ".join(str(entry.job) for entry in jobs)
            value = means[setting][0], low, high
            rows.append((rank, *value, *against_best, len(by_seed), by_seed.std(), job_list))
        columns = ["rank", self.metric, *_RANKING_COLUMNS]
        return pd.DataFrame(rows, pd.Index(order, tupleize_cols=False), columns)

    def leads(self, candidates: Sequence[Levels]) -> pd.DataFrame:
        """How far the first setting is ahead of each other, with simultaneous 95% intervals.

        The intervals hold for all pairs of settings at once, as Tukey's do, so they still hold
        for a winner that was picked by its score. Their width in standard errors is the 95th
        percentile of the largest standardised difference in a resample. With several seeds, the
        variance of the difference over seeds is added to that over patients.
        """
        rows, largest = {}, np.zeros(RESAMPLES)
        for first, second in combinations(candidates, 2):
            lead = error = np.nan
            if differences := self._differences(first, second):
                mean = np.mean(differences, axis=0)
                lead, error = mean[0], standard_error(mean)
                if error > 1e-12:
                    largest = np.fmax(largest, np.abs(mean[1:] - lead) / error)
                if (seeds := len(differences)) > 1:
                    error = np.sqrt(error**2 + np.var([d[0] for d in differences], ddof=1) / seeds)
            if first == candidates[0]:
                rows[second] = lead, error
        table = pd.DataFrame(
            list(rows.values()), pd.Index(list(rows), tupleize_cols=False), ["lead", "error"], float
        )
        margin = table.pop("error") * np.percentile(largest, 95)
        table = table.assign(low=table["lead"] - margin, high=table["lead"] + margin)
        return table.assign(clear=table["low"] > 0)

    def effects(self) -> pd.DataFrame:
        columns = ["factor", "level", "against", "pairs", "difference", "low", "high"]
        return pd.DataFrame(self._effects(), columns=columns)

    def _effects(self) -> Iterator[tuple[Any, ...]]:
        """Each level minus the first, averaged over pairs of jobs that differ in nothing else."""
        for place, factor in enumerate(self.factors):
            first, *others = dict.fromkeys(entry.factors[factor] for entry in self.entries)
            for level in others:
                pairs = [
                    difference
                    for setting in self.values
                    if setting[place] == level
                    for difference in self._differences(
                        setting, (*setting[:place], first, *setting[place + 1 :])
                    )
                ]
                yield factor, level, first, len(pairs), *_mean_difference(pairs)

    def _differences(self, setting: Levels, against: Levels) -> list[FloatArray]:
        ours, theirs = self.values[setting], self.values.get(against, {})
        return [ours[seeds] - theirs[seeds] for seeds in ours if seeds in theirs]


def _mean_difference(differences: Sequence[FloatArray]) -> tuple[float, float, float]:
    if not differences:
        return np.nan, np.nan, np.nan
    mean = np.mean(differences, axis=0)
    return float(mean[0]), *percentiles(mean)
