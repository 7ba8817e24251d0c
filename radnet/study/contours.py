"""Measuring some cases again under other contours, and how well the results agree."""

from collections.abc import Callable, Iterable, Mapping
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
from radnet.pipeline.delta import with_changes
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
    cohort, count = design.cohort, max(how.cases, FEWEST_CASES)
    order = trained.explanation_order(settings.seed)

    def masks_of(ids: Iterable[str]) -> dict[str, MaskedScan]:
        """With those of their follow-up scans."""
        return {k: trained.masks.masks[k] for k in cohort.subset(pd.Index(ids)).cases}

    def having(test: Callable[[MaskedScan], object]) -> list[str]:
        passed = pd.Series({k: bool(test(mask)) for k, mask in trained.masks.masks.items()})
        later = cohort.follow_ups
        return [k for k in order if passed[k] and passed[later.get(k, k)]]

    few = masks_of(order[:count])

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

    reread = having(lambda m: m.prepared.case.mask and m.prepared.case.other_masks)
    scored = trained.masks.scores.index
    both = having(lambda m: m.automatic and m.prepared.case.case_id in scored)[:count]
    sources = {}
    if len(reread) >= FEWEST_CASES:
        readers = [mask.prepared for mask in masks_of(reread).values()]
        raters = 1 + min(len(scan.case.other_masks) for scan in readers)
        sources["readers"] = [partial(given, _by_reader(readers, n)) for n in range(raters)]
    else:
        seeds = range(settings.seed, settings.seed + how.perturbations)
        sources["perturbed"] = [partial(same, few), *(partial(perturbed, seed) for seed in seeds)]
    if len(both) >= FEWEST_CASES:
        automatic = masks_of(both)
        sources["automatic against given"] = [
            partial(same, automatic),
            partial(given, _by_reader([mask.prepared for mask in automatic.values()], 0)),
        ]

    contours: Contours = {}
    warnings = []
    with progress("Measuring other contours", sum(map(len, sources.values()))) as advance:
        for name, ways in sources.items():
            found, extra = [], runner.auxiliary()
            for segment in ways:
                measured = cohorts.measure_cases(extra, segment(extra), plan)
                measured, _ = with_changes(extra, cohort, plan, measured)
                found.append(cohorts.feature_table(cohort, design.clinical, plan, measured))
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
