"""`train`: from a cohort table to a validated and explained model."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pandas as pd

from radnet import datasets
from radnet.errors import InputError, StudyWarning, warnings_of
from radnet.estimators.formula import Formula
from radnet.evaluation.tables import SITE_ALONE, cohort_tables, performance_tables
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.execution import outputs
from radnet.execution.runner import Runner, open_runner
from radnet.model import Model
from radnet.model.cases import case_table
from radnet.model.pages import PredictedCases
from radnet.model.results import Results, failed_cases
from radnet.pipeline import cohorts
from radnet.pipeline.regions import region_tables
from radnet.report.data import ReportData
from radnet.report.methods import Methods
from radnet.report.sections import summary
from radnet.report.text import readable, with_article, with_interval
from radnet.segmentation.settings import masks_sentence
from radnet.settings.commands import TrainSettings, unless_off
from radnet.study.audit import audit_tables, leaderboard
from radnet.study.contours import icc_table, other_contours
from radnet.study.design import cohort_sheet, read_design
from radnet.study.explanations import StudyExplanations, explain_study
from radnet.study.fitting import Trained, fit_study
from radnet.study.formulas import formula_tables, study_formulas
from radnet.study.predictors import left_out_lines, predictor_table, used_line


def train(settings: TrainSettings) -> Results:
    outputs.check_out(settings.out, settings.overwrite, writes_model=True)
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        if (sheet := cohort_sheet(settings, runner.cache)) is None:
            raise InputError(f"{settings.source} is no table. `radnet check` makes one from scans.")
        design = read_design(sheet, settings)
        outputs.refuse_replacing(settings.out, [*settings.inputs(), *design.cohort.files()])
        trained = fit_study(runner, design, settings)
        contours, lost = other_contours(runner, trained, settings)
        tables = _tables(runner, trained, settings.seed) | {"icc": icc_table(trained, contours)}
        explanations = StudyExplanations({}, {})
        if explain := unless_off(settings.explain):
            explanations = explain_study(
                trained, contours, tables["metrics"], explain, settings.seed
            )
    formulas = study_formulas(trained)
    tables |= explanations.tables | formula_tables(trained, formulas, tables["features"])
    report = _report(trained, settings, tables, explanations, formulas)
    # What is saved depends on no held-out outcome.
    model = _with_performance(trained.model, report, held_out=False)
    results = Results(
        tables=tables,
        warnings=[
            *trained.design.warnings,
            *(one for one in model.warnings if one.kind == "performance"),
            *_warnings(runner, trained, report),
            *warnings_of("left_out", lost),
        ],
        synthetic=report.synthetic,
        settings=settings,
        runner=runner,
        sources=list(design.cohort.files()),
        model=model,
        report=report,
        pages=_held_out_cases(trained, report, settings),
        masks=trained.masks,
        measured=trained.measured,
        files={"model": model.save},
        main_file="report.html",
    )
    if settings.data.demo:
        name = datasets.NEW_PATIENTS
        results.files[name] = partial(shutil.copytree, sheet.folder / name)
    return results


def _tables(runner: Runner, trained: Trained, seed: int) -> dict[str, pd.DataFrame]:
    design, samples, parts = trained.design, trained.samples, trained.split.parts
    features = cohorts.measured_values(trained.measured) if trained.measured else samples.table
    models, references = trained.scored(trained.validated), trained.scored(trained.references)
    return {
        "cases": case_table(
            runner, design.all_ids, design.split.parts, design.cohort, trained.masks
        ),
        "features": features.reset_index(),
        "predictors": predictor_table(design, samples, trained.plan),
        "predictions": trained.validated[0].table(design.truth),
        **performance_tables(models, design.subgroups, seed, references, trained.refitted),
        **cohort_tables(
            design.outcomes, design.truth, design.described, parts, samples.patients, seed
        ),
        **audit_tables(trained),
        **region_tables(trained.model.inputs.features),
        "leaderboard": leaderboard(trained),
    }


def _report(
    trained: Trained,
    settings: TrainSettings,
    tables: dict[str, pd.DataFrame],
    explanations: StudyExplanations,
    formulas: dict[str, Formula | str],
) -> ReportData:
    design, chain, inputs = trained.design, trained.model.chain, trained.model.inputs
    return ReportData(
        chain=chain,
        synthetic=inputs.synthetic,
        tables=tables,
        scored=trained.scored(trained.validated),
        dice=trained.masks.dice,
        samples=chain.with_upstream(trained.samples, design.truth),
        pages=list(trained.split.held_out),
        methods=Methods(
            inputs.protocol,
            inputs.features,
            masks_sentence(settings.segmenter, trained.masks.segmenter, trained.masks.corrected),
            inputs.pretrained,
            settings.validation,
            design.cohort.splits is not None,
            inputs.delta,
        ),
        figures=settings.figures,
        explained=explanations.by_model,
        references=trained.scored(trained.references),
        formulas=formulas,
        predictors=[
            used_line(trained.samples, trained.plan) + ".",
            *left_out_lines(design.predictors),
        ],
    )


def _with_performance(model: Model, report: ReportData, held_out: bool) -> Model:
    """The model with its validation results, and the warnings that follow from them."""
    warnings = [*model.warnings, *_site_warnings(report, model)]
    if not report.targets:
        message = "This model was not validated, so nothing shows how well it predicts."
        warnings.append(StudyWarning("performance", message))
    for row in report.headline(model=report.model, split=CROSS_VALIDATED).itertuples():
        if not row.low > report.primary(row.target, row.split).outcome.chance:
            message = (
                f"This model is not clearly better than chance at predicting {row.target}: its "
                f"cross-validated {readable(row.metric)} is "
                f"{with_interval(row.value, row.low, row.high, 2)}."
            )
            warnings.append(StudyWarning("performance", message, row.target))
    rows = report.rows("metrics", model=report.model, split=CROSS_VALIDATED)
    training = replace(
        model.training,
        performance={t: summary.performance(report, t, held_out) for t in report.targets},
        metrics=tuple(rows[["target", "metric", "value", "low", "high"]].itertuples(False, None)),
    )
    return replace(model, warnings=tuple(warnings), training=training)


def _held_out_cases(
    trained: Trained, report: ReportData, settings: TrainSettings
) -> PredictedCases:
    held_out, explain = trained.split.held_out, unless_off(settings.explain)
    predictions, samples = report.chain.predict(
        trained.samples.subset(held_out), trained.design.truth
    )
    mapped = min(len(held_out), explain.stability_cases if explain else 0)
    return PredictedCases(
        model=_with_performance(trained.model, report, held_out=True),
        samples=samples,
        predictions=trained.model.training.with_intervals(predictions),
        masks=trained.masks,
        measured=trained.measured,
        explained=report.explained.get(report.model, {}),
        explain=explain,
        mapped=trained.explanation_order(settings.seed)[:mapped],
        seed=settings.seed,
        truth=trained.design.truth,
        trained_on=trained.split.training,
        follow_ups=trained.design.cohort.follow_ups,
    )


def _warnings(runner: Runner, trained: Trained, report: ReportData) -> Iterator[StudyWarning]:
    yield from warnings_of("masks", trained.masks.warnings)
    yield from failed_cases(runner, len(trained.design.cohort.cases))
    if seen := report.rows("audit", step="segmenter")["patients_in_both"].sum():
        yield StudyWarning(
            "masks",
            f"The segmenter was trained on {seen} of the patients that it segmented, so their "
            "masks are better than a new patient's will be, and so may the figures be.",
        )
    yield from _site_warnings(report, trained.model)


def _site_warnings(report: ReportData, model: Model) -> Iterator[StudyWarning]:
    """Warn of confounding by site, for the targets that have no such warning yet."""
    known = {one.target for one in model.warnings if one.kind == "site"}
    for row in report.rows(
        "reference_models", model=SITE_ALONE, split=CROSS_VALIDATED
    ).itertuples():
        outcome = report.outcome
        value = getattr(row, outcome.metric)
        if value >= outcome.confounded and row.low > outcome.chance and row.target not in known:
            message = (
                f"{row.target} is confounded with site: site alone predicts it with "
                f"{with_article(outcome.metric)} of {value:.2f}. validation=sites shows how the "
                "model does at a new site."
            )
            yield StudyWarning("site", message, row.target)
