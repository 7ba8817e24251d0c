"""`predict`: a trained model on new cases."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from radnet import imaging
from radnet.cohort.outcome import Survival
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.table import Cohort, read_cohort
from radnet.errors import InputError
from radnet.estimators.chain import prediction_table
from radnet.estimators.settings import Off
from radnet.execution import outputs
from radnet.execution.console import progress
from radnet.execution.runner import Runner, open_runner
from radnet.explain.attributions import Explained, attribution_table, explain_links
from radnet.features.extractors import extractors
from radnet.model import Model, ModelInputs
from radnet.model.pages import PredictedCases
from radnet.model.results import Results, failed_cases
from radnet.model.review import review_cases, review_follow_ups, review_rows
from radnet.model.segmenters import refuse_unsearched
from radnet.pipeline import cohorts
from radnet.pipeline.delta import paired, with_changes
from radnet.pipeline.lesions import one_row_per_lesion
from radnet.pipeline.masks import CohortMasks, cohort_masks, prediction_masks
from radnet.pipeline.measurement import MeasurementPlan
from radnet.settings.commands import PredictSettings, unless_off
from radnet.settings.unused import refuse_typed


def predict(settings: PredictSettings, model: Model | None = None) -> Results:
    model = open_model(settings, model)
    inputs = model.inputs
    if sheet := input_sheet(settings, inputs):
        cohort = read_cohort(sheet, inputs.protocol, inputs.predictors, strict=False, partial=True)
    else:
        assert isinstance(settings.input, Path)
        cohort = cohorts.found_cases(
            settings.input, inputs.protocol, inputs.predictors, partial=True
        )
    cohort = paired(sheet, cohort, inputs.delta, clinical_columns(model), trained=True)
    # Explanations go only into files.
    settings = settings if settings.out else replace(settings, explain=Off("none"))
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        cohort, cases = predict_cases(runner, model, cohort, settings)
    sets = {
        f"set_{target}": conformal.sets(cases.predictions[target], settings.coverage)
        for target, conformal in model.training.conformal.items()
    }
    statuses = runner.statuses(cohort.cases).join(cases.masks.table)
    table = prediction_table(cases.predictions).assign(**sets).reindex(cohort.ids).join(statuses)
    tables = {"predictions": table.reset_index(), "cases": statuses.reset_index()}
    results = as_results(cases, settings, runner, cohort, tables)
    return replace(
        results,
        warnings=[*model.warnings, *failed_cases(runner, len(cohort.cases))],
        main_file="predictions.csv",
    )


def open_model(settings: PredictSettings, model: Model | None) -> Model:
    """The model that is given, or else the checkpoint, once the settings are known to suit it."""
    if settings.checkpoint is None or settings.input is None:
        raise InputError("Name the model and the cases: checkpoint=runs/a/model input=new.csv.")
    outputs.check_out(settings.out, settings.overwrite)
    model = (model or Model.load(settings.checkpoint)).choosing(settings.data.choose)
    typed = settings.typed
    refuse_unsearched(typed, model.segmenter)
    if model.inputs.delta:
        refuse_typed(typed, ["lesions"], "this model follows one lesion over time")
    if model.inputs.protocol is None:
        refuse_typed(
            typed,
            ["dicom_seg", "use_masks", "save_images"],
            "this model reads a table, and no images",
        )
    if not isinstance(model.chain.outcomes[0], Survival):
        refuse_typed(typed, ["horizons", "event", "event_value"], "this is no survival model")
    else:
        refuse_typed(typed, ["coverage"], "a survival model gives no prediction sets or intervals")
        model = model.at(settings.horizons) if settings.horizons else model
    if not (model.training.conformal or model.training.intervals):
        reason = "this model was not validated in a way that gives sets or intervals"
        refuse_typed(typed, ["coverage"], reason)
    if not any(link.uses_cnn for link in model.chain.links.values()):
        refuse_typed(typed, ["explain.maps"], "maps show a CNN's evidence, and there is no CNN")
    if settings.dicom_seg:
        imaging.require_seg_writer()
    return model


def input_sheet(settings: PredictSettings, inputs: ModelInputs) -> Sheet | None:
    """The columns of ids are those of training, where the table has them and none are given."""
    source, how = settings.input, settings.data
    assert source is not None
    try:
        sheet = cohorts.open_sheet(source, how.id, how.patient)
    except InputError:
        if how.id or not inputs.id_header:
            raise
        sheet = cohorts.open_sheet(source, inputs.id_header, how.patient)
    if sheet is None:
        return None
    cases, patients = (
        name and sheet.find(name) for name in (inputs.id_header, inputs.patient_header)
    )
    return replace(sheet, id_header=how.id or cases, patient_header=how.patient or patients)


def predict_cases(
    runner: Runner,
    model: Model,
    cohort: Cohort,
    settings: PredictSettings,
    score_masks: bool = False,
) -> tuple[Cohort, PredictedCases]:
    """The cohort, in which `lesions=all` gives each lesion a row, and the cases that did not fail.

    With `score_masks`, unused masks score the automatic ones.
    """
    outputs.refuse_replacing(settings.out, [*settings.inputs(), *cohort.files()])
    chain, plan = model.chain, _measurement_plan(model)
    needed = _needed_channels(model, plan) if plan else []
    for case_id, reason in cohort.lacking.items():
        runner.fail(case_id, f"{reason}. The model needs both.")
    for case_id, case in cohort.cases.items():
        lacking = " or ".join(name for name in needed if name not in case.images)
        if case.problem or lacking:
            runner.fail(
                case_id, case.problem or f"there is no {lacking} image, which the classifier needs."
            )
    masks, measured = CohortMasks(), {}
    if plan:
        if score_masks and model.segmenter and not settings.use_masks:
            scans = cohorts.prepare_scans(runner, cohort, plan.protocol)
            masks = cohort_masks(runner, scans, cohort.patients, plan.protocol, model.segmenter)
        else:
            own = cohort if settings.use_masks or score_masks else cohort.without_masks()
            masks = prediction_masks(runner, own, plan.protocol, model.segmenter)
        if settings.lesions == "all":
            cohort, masks = one_row_per_lesion(runner, cohort, masks)
        measured = cohorts.measure_cases(runner, masks.masks, plan)
    measured, _ = with_changes(runner, cohort, plan, measured)
    review_rows(runner, model, cohort)
    samples = cohorts.feature_table(cohort, clinical_columns(model), plan, measured)
    samples = samples.subset(samples.ids.difference(list(runner.failed), sort=False))
    predictions, samples = chain.predict(samples)
    predictions = model.training.with_intervals(predictions, settings.coverage)
    review_cases(runner, model, samples, masks.masks)
    review_follow_ups(runner, model, cohort)
    explain, seed = unless_off(settings.explain), settings.seed
    explained: Explained = {}
    if explain and len(samples):
        with progress("Explaining", len(samples) * len(chain.links)) as advance:
            explained = explain_links(chain, samples, explain, seed, advance)
    return cohort, PredictedCases(
        model,
        samples,
        predictions,
        masks,
        measured,
        explained,
        explain,
        samples.ids,
        seed,
        settings.coverage,
        follow_ups=cohort.follow_ups,
    )


def clinical_columns(model: Model) -> tuple[str, ...]:
    return next(iter(model.chain.links.values())).settings.layout.clinical


def as_results(
    cases: PredictedCases,
    settings: PredictSettings,
    runner: Runner,
    cohort: Cohort,
    tables: dict[str, pd.DataFrame],
) -> Results:
    """With the features and attributions added to `tables`."""
    model = cases.model
    if cases.measured:
        tables["features"] = cohorts.measured_values(cases.measured).reset_index()
    if cases.explained:
        tables["attributions"] = attribution_table({model.chain.name: cases.explained})
    return Results(
        tables=tables,
        warnings=[],
        synthetic=model.inputs.synthetic,
        settings=settings,
        runner=runner,
        sources=list(cohort.files()),
        model=model,
        pages=cases,
        cohort=cohort,
        masks=cases.masks,
        measured=cases.measured,
    )


def _measurement_plan(model: Model) -> MeasurementPlan | None:
    inputs = model.inputs
    if not inputs.protocol or not inputs.features:
        return None
    cnn = next((link.settings.cnn for link in model.chain.links.values() if link.uses_cnn), None)
    jobs = extractors(inputs.features, inputs.protocol, inputs.pretrained)
    return MeasurementPlan(inputs.protocol, jobs, cnn.crop if cnn else None)


def _needed_channels(model: Model, plan: MeasurementPlan) -> list[str]:
    """Those that the classifier reads. Whether a case may lack another is up to the segmenter."""
    needed = model.chain.needed
    used = [feature for name, feature in plan.features.items() if name in needed]
    read = {channel for feature in used for channel in (feature.channel, *feature.needs)}
    return [name for name in plan.protocol.channels if plan.crop or name in read]
