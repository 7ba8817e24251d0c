"""Measuring some cases again under other contours, and how well the results agree."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce

import numpy as np
import pandas as pd

from radnet.evaluation.icc import FEWEST_CASES, icc
from radnet.evaluation.tables import stacked
from radnet.execution.console import progress
from radnet.execution.runner import Runner
from radnet.features.table import FeatureTable
from radnet.pipeline import cohorts, stages
from radnet.pipeline.masks import given_masks
from radnet.pipeline.stages import MaskedScan, PreparedScan
from radnet.settings.commands import Reproducibility, TrainSettings
from radnet.study.fitting import Trained

# A comparison's name to the same cases, once under each of its contours.
Contours = dict[str, list[FeatureTable]]


def other_contours(
    runner: Runner, trained: Trained, settings: TrainSettings
) -> tuple[Contours, list[str]]:
    """The contours, and a warning for each comparison that lost cases."""
    plan, how = trained.measurement, settings.reproducibility
    if plan is None or not isinstance(how, Reproducibility):
        return {}, []
    protocol, design = plan.protocol, trained.design
    masks = {k: trained.masks.masks[k] for k in trained.explanation_order(settings.seed)}
    count = max(how.cases, FEWEST_CASES)
    few = dict(list(masks.items())[:count])

    def given(scans: Mapping[str, PreparedScan], extra: Runner) -> dict[str, MaskedScan]:
        return given_masks(extra, scans, protocol)

    def same(masks: dict[str, MaskedScan], _: Runner) -> dict[str, MaskedScan]:
        return masks

    def perturbed(seed: int, extra: Runner) -> dict[str, MaskedScan]:
        return extra.each(
            "Perturbing masks",
            lambda mask, cache: stages.perturbed_mask(mask, protocol, how.shift_mm, seed, cache),
            few,
        )

    readers = [
        m.prepared for m in masks.values() if m.prepared.case.mask and m.prepared.case.other_masks
    ]
    scored = trained.masks.scores.index
    both = [m.prepared for k, m in masks.items() if m.automatic and k in scored][:count]
    sources = {}
    if len(readers) >= FEWEST_CASES:
        raters = 1 + min(len(scan.case.other_masks) for scan in readers)
        sources["readers"] = [partial(given, _by_reader(readers, n)) for n in range(raters)]
    else:
        seeds = range(settings.seed, settings.seed + how.perturbations)
        sources["perturbed"] = [partial(same, few), *(partial(perturbed, seed) for seed in seeds)]
    if len(both) >= FEWEST_CASES:
        automatic = {scan.case.case_id: masks[scan.case.case_id] for scan in both}
        sources["automatic against given"] = [
            partial(same, automatic),
            partial(given, _by_reader(both, 0)),
        ]

    contours: Contours = {}
    warnings = []
    with progress("Measuring other contours", sum(map(len, sources.values()))) as advance:
        for name, ways in sources.items():
            found, extra = [], runner.auxiliary()
            for segment in ways:
                measured = cohorts.measure_cases(extra, segment(extra), plan)
                found.append(cohorts.feature_table(design.cohort, design.clinical, plan, measured))
                advance()
            if extra.failed:
                case_id, reason = next(iter(extra.failed.items()))
                warnings.append(
                    f"The ICC of contours ({name}) leaves out {len(extra.failed)} of its cases. "
                    f"The first is {case_id}: {reason}"
                )
            common = reduce(pd.Index.intersection, (samples.table.index for samples in found))
            if len(common) >= FEWEST_CASES:
                contours[name] = [samples.subset(common) for samples in found]
    return contours, warnings


def _by_reader(scans: list[PreparedScan], reader: int) -> dict[str, PreparedScan]:
    cases = [replace(s.case, mask=(s.case.mask, *s.case.other_masks)[reader]) for s in scans]
    return {case.case_id: replace(s, case=case) for s, case in zip(scans, cases, strict=True)}


def icc_table(trained: Trained, contours: Contours) -> pd.DataFrame:
    """For every image feature, and for the primary model's scores."""
    tables = []
    for name, raters in contours.items():
        values = []
        for samples in raters:
            table = samples.table.drop(columns=trained.design.cohort.predictors.columns)
            for found in trained.model.chain.predict(samples)[0].values():
                # Of two classes, one's probability gives the other's.
                columns = found.outcome.score_columns[found.outcome.binary :]
                table = table.join(found.table()[columns])
            values.append(table.to_numpy(float))
        value, low, high = icc(np.stack(values))
        cases = np.isfinite(values).all(axis=0).sum(axis=0)
        own = {"feature": table.columns, "icc": value, "low": low, "high": high, "cases": cases}
        tables.append(pd.DataFrame({"contours": name, "raters": len(raters)} | own))
    return stacked(tables)
