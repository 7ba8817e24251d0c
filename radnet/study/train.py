"""`radnet train`: from a cohort table to a validated, explained and saved model."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from radnet import datasets
from radnet.cli.summary import print_summary
from radnet.estimators.chain import prediction_table
from radnet.evaluation.validation import CROSS_VALIDATED
from radnet.execution import outputs
from radnet.execution.runner import Runner, open_runner
from radnet.files import write_csv
from radnet.model import Bundle
from radnet.pipeline import cohorts
from radnet.report import summary
from radnet.report.cases import PredictedCases, write_pages
from radnet.report.methods import Methods
from radnet.report.results import SITE_ALONE, Results
from radnet.report.study import write_report
from radnet.report.text import with_interval
from radnet.segmentation.settings import masks_sentence
from radnet.settings.commands import TrainSettings, parse, unless_off
from radnet.study import statistics
from radnet.study.contours import icc_table, other_contours
from radnet.study.design import read_design
from radnet.study.explanations import StudyExplanations, explain_study
from radnet.study.predictors import left_out_lines, predictor_table, used_line
from radnet.study.training import Trained, train

# The others go into tables/.
_MAIN_TABLES = ("cases", "features", "predictions", "metrics", "attributions", "stability")
_TELLING_SITE_AUC = 0.6


def run(values: Mapping[str, Any]) -> int:
    settings = parse(TrainSettings, values)
    outputs.check_out(settings.out, settings.overwrite, writes_model=True)
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        sheet = cohorts.open_sheet(settings.data, runner.cache)
        design = read_design(sheet, settings)
        outputs.refuse_replacing(settings.out, [*settings.inputs(), *design.cohort.files()])
        trained = train(runner, design, settings)
        results = _analyse(runner, trained, settings)
        with outputs.writing(settings.out, settings.overwrite, values) as folder:
            # What is saved depends on no held-out outcome.
            _with_results(trained.bundle, results, held_out=False).save(folder / "model")
            outputs.copy_masks(folder, trained.masks.masks)
            outputs.copy_maps(folder, trained.measured)
            unwritten = _write_pages(folder, runner, trained, results, settings)
            tables = {**results.tables, "cases": _case_table(runner, trained)}
            results = replace(results, tables=tables, warnings=[*results.warnings, *unwritten])
            _write_tables(folder, results)
            write_report(folder, results, settings.figures)
            if settings.data.demo:
                shutil.copytree(
                    sheet.folder / datasets.NEW_PATIENTS, folder / datasets.NEW_PATIENTS
                )
    print_summary(
        runner,
        results.tables["cases"]["status"],
        settings.out / "report.html",
        results.synthetic,
        results.warnings,
        results.dice,
        results.chain.classes,
        dict(_aucs(results)),
    )
    return runner.exit_status


def _aucs(results: Results) -> Iterator[tuple[str, str]]:
    for row in results.rows("metrics", metric="auc").itertuples():
        auc, counts = (
            with_interval(row.value, row.low, row.high),
            results.counts(row.target, row.split),
        )
        yield f"AUC: {row.target}, {row.model}, {row.split}", f"{auc}; {counts}"


def _with_results(bundle: Bundle, results: Results, held_out: bool) -> Bundle:
    """With what a reader of its predictions must know about how well it did."""
    performance = {t: summary.performance(results, t, held_out) for t in results.targets}
    warnings = [*bundle.warnings, *_site_warnings(results.tables, bundle.warnings)]
    if not results.targets:
        warnings.append("This model was not validated, so nothing shows how well it predicts.")
    aucs = results.rows("metrics", model=results.model, metric="auc", split=CROSS_VALIDATED)
    warnings += [
        f"This model is not clearly better than chance at predicting {row.target}: its "
        f"cross-validated AUC is {with_interval(row.value, row.low, row.high, 2)}."
        for row in aucs.itertuples()
        if not row.low > 0.5
    ]
    experience = replace(bundle.experience, performance=performance)
    return replace(bundle, warnings=tuple(warnings), experience=experience)


def _analyse(runner: Runner, trained: Trained, settings: TrainSettings) -> Results:
    design, study, seed = trained.design, trained.bundle.study, settings.seed
    contours, lost = other_contours(runner, trained, settings)
    features = (
        cohorts.feature_table(trained.measured) if trained.measured else trained.samples.table
    )
    tables = {
        "cases": _case_table(runner, trained),
        "features": features.reset_index(),
        "predictors": predictor_table(design, trained.plan),
        "predictions": _predictions(trained),
        **statistics.performance_tables(trained, seed),
        **statistics.cohort_tables(trained, seed),
        **statistics.audit_tables(trained),
        "leaderboard": statistics.leaderboard(trained),
        "icc": icc_table(trained, contours),
    }
    explain = unless_off(settings.explain)
    explanations = StudyExplanations({}, {})
    if explain:
        explanations = explain_study(trained, contours, tables["metrics"], explain, seed)
    chain = trained.bundle.chain
    return Results(
        chain=chain,
        synthetic=study.synthetic,
        warnings=[*design.warnings, *_warnings(runner, trained, tables), *lost],
        tables=tables | explanations.tables,
        scored=statistics.scored_parts(trained, trained.models),
        dice=trained.masks.dice,
        explained=explanations.by_model,
        samples=chain.predict(trained.samples, design.outcomes)[1],
        pages=list(trained.split.held_out),
        methods=Methods(
            study.protocol,
            study.features,
            masks_sentence(settings.segmenter, trained.masks.segmenter, trained.masks.corrected),
            study.pretrained,
            settings.validation,
            design.cohort.splits is not None,
        ),
        predictors=[
            used_line(trained.samples.table, trained.plan) + ".",
            *left_out_lines(design.predictors),
        ],
    )


def _write_tables(folder: Path, results: Results) -> None:
    (folder / "tables").mkdir()
    for name, table in results.tables.items():
        if len(table) or name == "metrics":
            # The other tables say so in their case ids.
            unmarked = results.synthetic and "case_id" not in table
            path = (folder if name in _MAIN_TABLES else folder / "tables") / f"{name}.csv"
            write_csv(path, table.assign(data="synthetic") if unmarked else table)


def _write_pages(
    folder: Path, runner: Runner, trained: Trained, results: Results, settings: TrainSettings
) -> list[str]:
    if not len(held_out := trained.split.held_out):
        return []
    explained = results.explained.get(results.model, {})
    bundle = _with_results(trained.bundle, results, held_out=True)
    samples = trained.samples.subset(held_out)
    predictions, samples = trained.bundle.chain.predict(samples, trained.design.outcomes)
    explain = unless_off(settings.explain)
    mapped = trained.explanation_order(settings.seed)[
        : min(len(held_out), explain.stability_cases if explain else 0)
    ]
    cases = PredictedCases(samples, predictions, trained.masks.masks, trained.measured, explained)
    return write_pages(folder, runner, bundle, cases, explain, mapped, settings.seed)


def _predictions(trained: Trained) -> pd.DataFrame:
    model = trained.models[0]
    table = prediction_table(model.predictions).assign(split=model.rows["split"].to_numpy())
    if model.rows["repeat"].any():
        table["repeat"] = (
            model.rows["repeat"].where(model.rows["split"] == "cv").astype("Int64").array
        )
    truth = trained.design.truth.add_prefix("true_").rename_axis("case_id")
    return table.reset_index().join(truth, on="case_id")


def _case_table(runner: Runner, trained: Trained) -> pd.DataFrame:
    """Every row of the cohort table, and what became of it."""
    design = trained.design
    cases = runner.statuses(design.all_ids)
    cases.insert(0, "split", design.split.parts)
    cases.insert(0, "patient_id", design.cohort.patients)
    unknown = ~design.all_ids.isin(design.cohort.ids)
    cases.loc[unknown, ["status", "message"]] = "left out", "it has no outcome"
    return cases.join(trained.masks.table).reset_index()


def _warnings(runner: Runner, trained: Trained, tables: Mapping[str, pd.DataFrame]) -> list[str]:
    warnings = list(trained.masks.warnings)
    if runner.failed:
        warnings.append(
            f"{len(runner.failed)} of {len(trained.design.cohort.ids)} cases failed and are not in "
            "the classifier's figures. cases.csv gives the reasons."
        )
    audit = tables["audit"]
    if seen := audit.loc[audit["step"] == "segmenter", "patients_in_both"].sum():
        warnings.append(
            f"The segmenter was trained on {seen} of the patients that it segmented, so their "
            "masks are better than a new patient's will be, and so may the figures be."
        )
    return [*warnings, *_site_warnings(tables, trained.design.warnings)]


def _site_warnings(tables: Mapping[str, pd.DataFrame], known: Sequence[str]) -> Iterator[str]:
    said = " ".join(known)
    for row in tables["reference_models"].itertuples():
        telling = row.model == SITE_ALONE and row.auc >= _TELLING_SITE_AUC and row.low > 0.5
        if telling and row.split == "cv" and f"{row.target} is confounded" not in said:
            yield (
                f"{row.target} is confounded with site: site alone predicts it with an AUC of "
                f"{row.auc:.2f}. validation=sites shows how the model does at a new site."
            )
