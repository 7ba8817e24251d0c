"""`evaluate`: a trained model on a cohort with known outcomes. Nothing is fitted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from radnet.cohort.follow_up import complete_patients, follow_up_warnings
from radnet.cohort.leaks import with_patients
from radnet.cohort.outcome import Outcome
from radnet.cohort.predictors import matching_columns
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.split import TRAIN
from radnet.cohort.table import Cohort, read_cohort, read_subgroups
from radnet.cohort.truth import comparable_values, read_as_trained, unit_warnings
from radnet.errors import InputError, StudyWarning, warnings_of
from radnet.estimators.chain import SUBTYPE, true_subtypes
from radnet.evaluation.novelty import feature_shift
from radnet.evaluation.tables import cohort_tables, performance_tables, stacked
from radnet.evaluation.validation import CROSS_VALIDATED, ValidatedModel
from radnet.execution.runner import open_runner
from radnet.model import Model
from radnet.model.cases import case_table
from radnet.model.pages import PredictedCases
from radnet.model.prediction import (
    as_results,
    clinical_columns,
    input_sheet,
    open_model,
    predict_cases,
)
from radnet.model.results import Results, failed_cases
from radnet.pipeline.delta import paired
from radnet.report.data import TRAINED_ON, ReportData
from radnet.report.methods import Methods
from radnet.segmentation.settings import masks_sentence
from radnet.settings.commands import EvaluateSettings
from radnet.text import first_names

_USUAL_REVIEW_SHARE = 0.1


def evaluate(settings: EvaluateSettings, model: Model | None = None) -> Results:
    model = open_model(settings, model)
    inputs, protocol = model.inputs, model.inputs.protocol
    if (sheet := input_sheet(settings, inputs)) is None:
        raise InputError(f"{settings.input} is no table. Give one that has the outcomes too.")
    everyone = read_cohort(sheet, protocol, inputs.predictors, strict=False, partial=True)
    read, truth = _read_truth(sheet, model, settings)
    columns = [name for outcome in read for name in outcome.columns]
    known = set(map(sheet.find, (*columns, *inputs.predictors)))
    known |= matching_columns(sheet, settings.data.ignore, "data.ignore")
    outcomes = model.chain.outcomes
    shared = comparable_values(outcomes[0], truth.iloc[:, 0])
    everyone, joined = with_patients(sheet, everyone, shared, protocol, known)
    patients = paired(sheet, everyone, inputs.delta, clinical_columns(model), trained=True)
    truth, unpaired_too = complete_patients(patients, truth)
    cohort = patients.subset(truth.index)
    subgroups, described = read_subgroups(sheet, settings.subgroups, columns, cohort.pairs)
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        _, cases = predict_cases(runner, model, cohort, settings, score_masks=True)
    samples, failed = cases.samples, failed_cases(runner, len(cohort.cases))
    if not len(samples):
        raise InputError(failed[0].message.replace("cases.csv gives the reasons. ", ""))

    parts, overlap = _parts(model, cohort, cases)
    rows = pd.DataFrame({"split": parts, "repeat": 0, "fold": 0})
    validated = ValidatedModel(model.chain, [], dict(cases.predictions), rows, [])
    scored = list(validated.scored(truth, cohort.patients))
    tables = {
        "cases": case_table(runner, everyone.ids, parts, cohort, cases.masks),
        "predictions": validated.table(truth),
        **performance_tables(scored, subgroups, settings.seed),
        **cohort_tables(outcomes, truth, described, parts, samples.patients, settings.seed),
        "shift": _shift(model, cases, parts),
    }
    tables["against_cross_validation"] = _against_cross_validation(
        model, tables["metrics"], bool(settings.horizons)
    )
    earlier = [replace(one, message=f"From its training: {one}") for one in model.warnings]
    warnings = [*unit_warnings(outcomes[0], truth), *overlap, *earlier]
    warnings += follow_up_warnings(cohort, outcomes, unpaired_too)
    warnings += [*joined, *warnings_of("masks", cases.masks.warnings)]
    warnings += [*failed, *_review_warnings(tables["cases"]), *_shift_warnings(tables["shift"])]
    masks = masks_sentence(None, cases.masks.segmenter, cases.masks.corrected)
    report = ReportData(
        chain=model.chain,
        synthetic=inputs.synthetic,
        tables=tables,
        scored=scored,
        dice=cases.masks.dice,
        samples=samples,
        pages=list(samples.ids),
        methods=Methods(protocol, inputs.features, masks, inputs.pretrained, delta=inputs.delta),
        figures=settings.figures,
        read_as=read,
        explained={model.chain.name: cases.explained} if cases.explained else {},
    )
    cases = replace(cases, truth=truth, trained_on=parts.index[parts == TRAINED_ON])
    results = as_results(cases, settings, runner, cohort, tables)
    return replace(results, warnings=warnings, report=report, main_file="report.html")


def _read_truth(
    sheet: Sheet, model: Model, settings: EvaluateSettings
) -> tuple[list[Outcome], pd.DataFrame]:
    """The outcomes as this table names them, and the values of the cases that have one.

    Unless they are named, a chain's targets may be absent, as long as one is there.
    """
    outcomes, chain = model.chain.outcomes, model.chain
    if len(settings.target) not in (0, len(outcomes)):
        raise InputError(
            f"The model predicts {', '.join(chain.links)}. Give target a column for each."
        )
    names = dict(zip(outcomes, settings.target or chain.links, strict=True))
    present = {
        outcome: name for outcome, name in names.items() if settings.target or sheet.find(name)
    }
    purpose = "the outcome; target= gives another name"
    headers = {
        outcome: sheet.require(name, purpose) for outcome, name in (present or names).items()
    }
    read = [
        read_as_trained(sheet, outcome, header, settings.event, settings.event_value)
        for outcome, header in headers.items()
    ]
    truth = pd.concat([table for _, table in read], axis=1).dropna(how="all")
    if truth.empty:
        raise InputError(f"No case of {sheet.name} has a value of {', '.join(headers.values())}.")
    for absent in (outcome for outcome in outcomes if outcome not in headers):
        truth[absent.name] = pd.Series(np.nan, truth.index, object)
    truth = truth[[name for outcome in outcomes for name in outcome.columns]]
    if chain.subtypes:
        truth[SUBTYPE] = true_subtypes(truth, chain.subtypes)
    return [outcome for outcome, _ in read], truth


def _parts(
    model: Model, cohort: Cohort, cases: PredictedCases
) -> tuple[pd.Series, list[StudyWarning]]:
    """Each case's split. A patient who was trained on is never in the figures of the others."""
    samples, fingerprints = cases.samples, model.training.fingerprints
    parts = pd.Series("test", samples.ids, dtype=object)
    if cohort.splits is not None:
        parts = cohort.splits[samples.ids].fillna("test")
    trained = parts.isin([TRAIN, CROSS_VALIDATED])
    if fingerprints.digests:
        trained[fingerprints.find(samples.table, cases.masks.masks)] = True
    trained = trained.groupby(samples.patients).transform("any")
    messages = []
    if trained.any():
        named = first_names(list(parts.index[trained]), 3)
        messages.append(
            f"{trained.sum()} of {len(trained)} cases ({named}) are of patients in the model's "
            "training set, by their scans, their values or the split column. They are scored "
            f"apart as {TRAINED_ON!r}, and those figures are no validation."
        )
    if not fingerprints.can_tell(samples.table) and not trained.all():
        reason = "This model does not record its training cases"
        if fingerprints.digests:
            reason = "Some columns that identify training cases are empty or rounded here"
        message = f"{reason}, so make sure that none is among these."
        if len(extreme := _training_extremes(model, cases).intersection(parts.index[~trained])):
            message += (
                f" Some probably are: {len(extreme)} cases, such as {extreme[0]}, have exactly the "
                "smallest or largest value that several features had in the training set."
            )
        messages.append(message)
    return parts.mask(trained, TRAINED_ON), warnings_of("overlap", messages)


def _training_extremes(model: Model, cases: PredictedCases) -> pd.Index:
    target, link = next(iter(model.chain.links.items()))
    ranges = model.training.features[target].in_own_units(link.preprocessor_.encoder)
    values = cases.samples.table[ranges.index]
    equal = sum(np.isclose(values, ranges[end], rtol=1e-7, atol=0) for end in ("low", "high"))
    # Any case may have a round value, or one that others here have too.
    distinctive = (values != values.round(3)) & (values.nunique() == values.count())
    return values.index[(distinctive & (equal > 0)).sum(axis=1) >= 2]


def _shift(model: Model, cases: PredictedCases, parts: pd.Series) -> pd.DataFrame:
    """For the predictors of each link, over the cases that it was not trained on."""
    new = cases.samples.subset(parts.index[parts != TRAINED_ON])
    table = stacked(
        feature_shift(link, new, model.training.features[target].cases)
        for target, link in model.chain.links.items()
        if len(new)
    )
    if table.empty:
        return table
    upstream = [name for name, feature in new.features.items() if feature.branch == "chain"]
    return table[~table["feature"].isin(upstream)].drop_duplicates("feature", ignore_index=True)


def _review_warnings(cases: pd.DataFrame) -> Iterator[StudyWarning]:
    """A few unusual cases are expected in any cohort."""
    reasons = cases.loc[cases["status"] == "review", "message"]
    if len(reasons) > _USUAL_REVIEW_SHARE * len(cases):
        yield StudyWarning(
            "review",
            f"{len(reasons)} of {len(cases)} cases are marked for review, and are in the figures. "
            f"The commonest reason: {reasons.mode()[0]}.",
        )


def _shift_warnings(shift: pd.DataFrame) -> Iterator[StudyWarning]:
    if len(shift) and (names := list(shift.loc[shift["shifted"], "feature"])):
        yield StudyWarning(
            "shift",
            f"{len(names)} of the model's {len(shift)} numeric predictors differ from the training "
            f"cohort's: {first_names(names, 3)}.",
        )


def _against_cross_validation(
    model: Model, metrics: pd.DataFrame, other_horizons: bool
) -> pd.DataFrame:
    """The samples are independent, so the difference's interval is Newcombe's, from their own."""
    own = pd.DataFrame(
        model.training.metrics, columns=["target", "metric", "cv", "cv_low", "cv_high"]
    )
    columns = ["target", "split", "metric", "value", "low", "high"]
    table = metrics.loc[metrics["split"] != TRAINED_ON, columns].merge(own.dropna())
    if other_horizons:
        # These two reach up to the last horizon.
        table = table[~table["metric"].isin(["uno_c", "integrated_brier"])]
    value, cv = table["value"], table["cv"]
    return table.assign(
        difference=value - cv,
        difference_low=value
        - cv
        - ((value - table["low"]) ** 2 + (table["cv_high"] - cv) ** 2) ** 0.5,
        difference_high=value
        - cv
        + ((table["high"] - value) ** 2 + (cv - table["cv_low"]) ** 2) ** 0.5,
    )
