"""From a study's design to validated models."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from radnet.cohort.outcome import Classes, Regression
from radnet.cohort.split import Split
from radnet.errors import InputError, warnings_of
from radnet.estimators.chain import Plan
from radnet.estimators.preprocessing.groups import check_groups
from radnet.evaluation.conformal import Conformal
from radnet.evaluation.novelty import FeatureRanges, LesionSizes, VoxelRanges
from radnet.evaluation.prediction_intervals import ConformalIntervals, with_intervals
from radnet.evaluation.scored import Scored
from radnet.evaluation.validation import CROSS_VALIDATED, ValidatedModel, validate
from radnet.execution.console import console, progress
from radnet.execution.runner import Runner
from radnet.features.extractors import extractors
from radnet.features.table import FeatureTable
from radnet.model import Model, ModelInputs
from radnet.model.segmenters import segmenter_source
from radnet.model.training_summary import Fingerprints, TrainingSummary
from radnet.pipeline import cohorts
from radnet.pipeline.delta import with_changes
from radnet.pipeline.masks import CohortMasks, cohort_masks
from radnet.pipeline.measurement import MeasurementPlan, Measurements
from radnet.pipeline.regions import fit_regions
from radnet.pipeline.stages import MaskedScan
from radnet.settings.commands import TrainSettings
from radnet.study.design import Design
from radnet.study.estimate import estimate
from radnet.study.plans import model_plans
from radnet.study.predictors import left_out_lines, used_line
from radnet.study.references import Reference, references, with_members


@dataclass(frozen=True)
class Trained:
    design: Design
    model: Model
    masks: CohortMasks
    measurement: MeasurementPlan | None
    measured: Mapping[str, Measurements]
    # These two hold the cases that did not fail.
    samples: FeatureTable
    split: Split
    # The primary model comes first.
    validated: list[ValidatedModel]
    references: list[ValidatedModel]
    # The names of those that are the primary model on a part of the data.
    refitted: list[str]
    plan: Plan

    def scored(self, models: Sequence[ValidatedModel]) -> list[Scored]:
        truth, patients = self.design.truth, self.samples.patients
        return [scored for model in models for scored in model.scored(truth, patients)]

    def explanation_order(self, seed: int) -> pd.Index:
        """The cases in the order in which to explain them: held-out ones first, each at random."""
        shuffled = self.split.parts.sample(frac=1, random_state=seed).index
        return shuffled[(~shuffled.isin(self.split.held_out)).argsort(kind="stable")]


def fit_study(runner: Runner, design: Design, settings: TrainSettings) -> Trained:
    cohort, protocol = design.cohort, design.protocol
    plans = model_plans(design, settings)
    features = settings.features.resolved(protocol) if protocol else None
    pretrained = settings.pretrained()
    if protocol and features:
        # A faulty extractor is refused before any image is read.
        extractors(features, protocol, None)
    if settings.estimate:
        console.print(str(estimate(plans, design, settings)))
    notes = design.outcomes[0].notes() if settings.event else []
    for line in (*notes, *left_out_lines(design.predictors)):
        console.print(line)
    masks, measurement, measured = CohortMasks(), None, {}
    if protocol and features:
        crop = settings.cnn.crop if settings.cnn else None
        source = segmenter_source(settings.segmenter, protocol, settings.typed)
        scans = cohorts.prepare_scans(runner, cohort, protocol)
        cohorts.refuse_shared_images(scans, cohort)
        _require_enough(runner, design)
        kept_apart = cohort.sites if settings.validation.name == "sites" else cohort.patients
        learned_from = cohort.by_scan(kept_apart[design.split.training])
        masks = cohort_masks(runner, scans, learned_from, protocol, source)
        patients = cohort.by_scan(cohort.patients[design.split.training])
        apart = learned_from if design.split.folds else None
        features, found = fit_regions(runner, masks.masks, features, protocol, patients, apart)
        design = replace(design, warnings=(*design.warnings, *found))
        measurement = MeasurementPlan(protocol, extractors(features, protocol, pretrained), crop)
        measured = cohorts.measure_cases(runner, masks.masks, measurement)
    measured, undefined = with_changes(runner, cohort, measurement, measured)
    if measurement:
        _require_enough(runner, design)
    samples = cohorts.feature_table(cohort, design.clinical, measurement, measured)
    for one in plans[0].models.values():
        check_groups(samples.columns, one.groups, one.layout, one.cnn is not None)
    console.print(used_line(samples, plans[0]))
    if cnn := next(iter(plans[0].models.values())).cnn:
        console.print(f"Deep branch: a {cnn} (deep.network={cnn.network})")
    split = design.split.subset(samples.table.index)

    def fit(title: str, plans: list[Plan], samples: FeatureTable) -> list[ValidatedModel]:
        workers = runner.workers
        if any(plan.trains_cnn for plan in plans):
            runner.announce_device()
            workers = runner.gpu_workers() or workers
        return validate(title, plans, samples, design.truth, split, runner.device, workers)

    title = "Fitting classifiers" if settings.kind == "classification" else "Fitting models"
    models = [
        with_intervals(one, design.truth, cohort.patients) for one in fit(title, plans, samples)
    ]
    chain = models[0].chain
    primary = with_members(plans[0], {t: link.head_.members for t, link in chain.links.items()})
    others = list(references(primary, design, settings, samples)) if split.folds else []
    compared, warnings = _fit_references(others, fit)
    said = *design.warnings, *undefined, *warnings_of("left_out", warnings)
    design = replace(design, warnings=said)

    needed = chain.needed
    needed |= {name for name, one in samples.features.items() if one.change().name in needed}
    inputs = ModelInputs(
        synthetic=settings.data.demo is not None,
        predictors={
            name: kind for name, kind in design.predictors.numeric.items() if name in needed
        },
        sites=tuple(sorted(cohort.sites[split.training].dropna().unique())),
        protocol=protocol,
        features=features,
        pretrained=pretrained,
        id_header=settings.data.id,
        patient_header=settings.data.patient,
        delta=cohort.pairs.delta if cohort.pairs else None,
    )
    training = _training_summary(
        models[0], design, samples.subset(split.training), masks.masks, list(inputs.predictors)
    )
    told = (*warnings_of("note", filter(None, [settings.note])), *design.model_warnings)
    model = Model(inputs, masks.segmenter, chain, told, training, runner.folder)
    refitted = [other.plan.name for other in others if other.is_primary]
    return Trained(
        design,
        model,
        masks,
        measurement,
        measured,
        samples,
        split,
        models,
        compared,
        refitted,
        plans[0],
    )


def _training_summary(
    model: ValidatedModel,
    design: Design,
    training: FeatureTable,
    masks: Mapping[str, MaskedScan],
    predictors: list[str],
) -> TrainingSummary:
    chain = model.chain
    table = chain.with_upstream(training, design.truth).table
    # With true upstream labels, cross-validation saw better inputs than a new patient will have.
    parts = model.scored(design.truth, design.cohort.patients) if chain.upstream != "labels" else ()
    crossed = [part for part in parts if part.part == CROSS_VALIDATED]
    return TrainingSummary(
        {one.target: Conformal.fit(one) for one in crossed if isinstance(one.outcome, Classes)},
        {
            target: FeatureRanges.fit(table, link.preprocessor_.encoder)
            for target, link in chain.links.items()
        },
        VoxelRanges.fit(masks[k].prepared.voxels for k in table.index if k in masks),
        fingerprints=Fingerprints.fit(table[predictors], masks),
        sizes=LesionSizes.fit([masks[k].volume_ml for k in table.index if k in masks]),
        intervals={
            one.target: ConformalIntervals.fit(one)
            for one in crossed
            if isinstance(one.outcome, Regression)
        },
    )


def _fit_references(
    others: Sequence[Reference],
    fit: Callable[[str, list[Plan], FeatureTable], list[ValidatedModel]],
) -> tuple[list[ValidatedModel], list[str]]:
    fitted, warnings = [], []
    if not others:
        return [], []
    with progress("Fitting reference models", len(others)) as advance:
        for other in others:
            try:
                fitted += fit(other.plan.name, [other.plan], other.samples)
            except InputError as error:
                warnings.append(f"There is no comparison with {other.plan.name}: {error}")
            advance()
    return fitted, warnings


def _require_enough(runner: Runner, design: Design) -> None:
    usable = design.split.training.difference(list(runner.failed))
    try:
        for outcome in design.outcomes:
            outcome.require_patients(design.truth, design.cohort.patients[usable], 2)
    except InputError as error:
        case_id, reason = next(iter(runner.failed.items()))
        raise InputError(
            f"{len(runner.failed)} of {len(design.cohort.cases)} cases failed, which leaves too "
            f"few to train on. `radnet check` lists their problems. The first, {case_id}: {reason}"
        ) from error
