"""Marking new cases `review` where they are unlike a model's training cohort."""

from collections.abc import Mapping

import pandas as pd

from radnet.cohort.reading.headers import fold
from radnet.cohort.table import Cohort
from radnet.evaluation.units import changed_units
from radnet.execution.runner import Runner
from radnet.features.table import FeatureTable, parse_features
from radnet.model import Model
from radnet.pipeline.delta import pass_on_warnings
from radnet.pipeline.stages import MaskedScan
from radnet.text import first_names


def review_rows(runner: Runner, model: Model, cohort: Cohort) -> None:
    """Mark cases with a gap, a category or a site that the training rows did not have."""
    inputs = model.inputs
    steps = [link.preprocessor_ for link in model.chain.links.values()]
    known_sites = {fold(site) for site in inputs.sites}
    missing = cohort.predictors.isna()
    for case_id, row in cohort.predictors.select_dtypes(exclude="number").iterrows():
        warnings, site = runner.warnings[case_id], cohort.sites[case_id]
        unseen = [name for step in steps for name in step.encoder.unseen(row)]
        warnings += [f"no training case had {name} = {row[name]}" for name in unseen]
        if known_sites and pd.notna(site) and fold(site) not in known_sites:
            warnings.append(f"no training case came from the site {site}")
        if any(step.combat and fold(str(site)) not in step.combat.sites for step in steps):
            warnings.append("not harmonised, because its site is missing or had too few patients")
        if absent := list(missing.columns[missing.loc[case_id]]):
            if inputs.protocol is None and len(absent) == missing.shape[1]:
                runner.fail(case_id, "every predictor is missing.")
            listed = first_names(absent, 5)
            warnings.append(f"missing, and filled in from the training cases: {listed}")
        if inputs.synthetic:
            runner.notes[case_id].append("the model was trained on synthetic data")


def review_follow_ups(runner: Runner, model: Model, cohort: Cohort) -> None:
    """Mark patients whose two scans are not those of training, or whose table lacks a change."""
    if (pairs := cohort.pairs) is None or (trained := model.inputs.delta) is None:
        return
    pass_on_warnings(runner, cohort)
    needed = model.chain.needed
    features = parse_features(pairs.changes, ())
    gaps = pairs.changes[[k for k, one in features.items() if one.change().name in needed]].isna()
    for case_id in cohort.follow_ups:
        if trained.timepoints and pairs.delta != trained:
            runner.warnings[case_id].append(f"in training the change was {trained.span}")
        if absent := first_names(gaps.columns[gaps.loc[case_id]], 5):
            finding = f"the change is missing, and filled in from the training cases: {absent}"
            runner.warnings[case_id].append(finding)


def review_cases(
    runner: Runner, model: Model, samples: FeatureTable, masks: Mapping[str, MaskedScan]
) -> None:
    """Mark cases that are far from the training cohort in their features or their scans."""
    if not len(samples):
        return
    known, protocol = model.training, model.inputs.protocol
    for target, link in model.chain.links.items():
        encoder = link.preprocessor_.encoder
        for case_id, reason in known.features[target].unusual(samples.table, encoder):
            runner.warnings[case_id].append(reason)
        # radnet's own features are always in the same units.
        ranges = known.features[target].in_own_units(encoder)
        ranges = ranges[ranges.index.isin(list(model.inputs.predictors))]
        for case_id, reason in changed_units(samples.table, ranges, known.features[target].cases):
            runner.warnings[case_id].append(reason)
    for case_id, masked in masks.items():
        assert protocol is not None
        voxels = masked.prepared.voxels
        runner.warnings[case_id] += known.voxels.unusual(voxels)
        # The sizes of training are those of first scans, and a lesion may shrink under treatment.
        if known.sizes and case_id in samples.ids:
            runner.warnings[case_id] += known.sizes.unusual(masked.volume_ml)
        if lacking := [name for name in protocol.channels if name not in voxels]:
            runner.warnings[case_id].append(
                f"it has no {' or '.join(lacking)}, which training cases had"
            )
