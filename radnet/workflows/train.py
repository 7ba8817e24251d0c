"""`radnet train`: from a cohort table to a validated, explained and saved model."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from radnet import demo
from radnet.files import write_csv
from radnet.models.chain import prediction_table
from radnet.report.methods import Methods
from radnet.report.results import SITE_ALONE, Results
from radnet.report.study import write_report
from radnet.workflows import cohorts, outputs, statistics
from radnet.workflows.contours import icc_table, other_contours
from radnet.workflows.design import read_design
from radnet.workflows.explanations import Explained, StudyExplanations, explain_study
from radnet.workflows.pages import Cases, write_pages
from radnet.workflows.runner import Runner, open_runner
from radnet.workflows.settings import TrainSettings, parse, unless_off
from radnet.workflows.summary import print_summary
from radnet.workflows.training import Trained, train

# The others go into tables/.
_MAIN_TABLES = ("cases", "features", "predictions", "metrics", "attributions", "stability")
_TELLING_SITE_AUC = 0.6


def run(values: Mapping[str, Any]) -> int:
    settings = parse(TrainSettings, values)
    outputs.check_out(settings.out, settings.overwrite, writes_model=True)
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        sheet = cohorts.open_sheet(settings.data, runner.cache)
        trained = train(runner, read_design(sheet, settings), settings)
        results = _analyse(runner, trained, settings)
        with outputs.writing(settings.out, settings.overwrite, values) as folder:
            trained.bundle.save(folder / "model")
            outputs.copy_masks(folder, trained.masks.masks)
            outputs.copy_maps(folder, trained.measured)
            _write_pages(
                folder, runner, trained, results.explained.get(results.model, {}), settings
            )
            _write_tables(folder, results)
            write_report(folder, results, settings.figures)
            if settings.data.demo:
                shutil.copytree(sheet.folder / demo.NEW_PATIENTS, folder / demo.NEW_PATIENTS)
    statuses, metrics = results.tables["cases"]["status"], results.tables["metrics"]
    report = settings.out / "report.html"
    print_summary(
        runner, statuses, report, results.synthetic, results.warnings, results.dice, metrics
    )
    return runner.exit_status


def _analyse(runner: Runner, trained: Trained, settings: TrainSettings) -> Results:
    design, study, seed = trained.design, trained.bundle.study, settings.seed
    contours = other_contours(runner, trained, settings)
    features = (
        cohorts.feature_table(trained.measured) if trained.measured else trained.samples.table
    )
    tables = {
        "cases": _case_table(runner, trained),
        "features": features.reset_index(),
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
        warnings=[*design.warnings, *_warnings(runner, trained, tables)],
        tables=tables | explanations.tables,
        scored=statistics.scored_parts(trained, trained.models),
        dice=trained.masks.dice,
        explained=explanations.by_model,
        samples=chain.predict(trained.samples, design.outcomes)[1],
        pages=list(trained.split.held_out),
        methods=Methods(
            study.protocol,
            study.features,
            settings.segmenter.sentence,
            study.pretrained,
            settings.validation,
        ),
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
    folder: Path, runner: Runner, trained: Trained, explained: Explained, settings: TrainSettings
) -> None:
    if not len(held_out := trained.split.held_out):
        return
    samples = trained.samples.subset(held_out)
    predictions, samples = trained.bundle.chain.predict(samples, trained.design.outcomes)
    explain = unless_off(settings.explain)
    mapped = trained.showcase(settings.seed)[
        : min(len(held_out), explain.stability_cases if explain else 0)
    ]
    cases = Cases(samples, predictions, trained.masks.masks, trained.measured, explained)
    write_pages(folder, runner, trained.bundle, cases, explain, mapped, settings.seed)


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
    said = " ".join(trained.design.warnings)
    for row in tables["reference_models"].itertuples():
        telling = row.model == SITE_ALONE and row.auc >= _TELLING_SITE_AUC and row.low > 0.5
        if telling and row.split == "cv" and f"{row.target} is confounded" not in said:
            warnings.append(
                f"{row.target} is confounded with site: site alone predicts it with an AUC of "
                f"{row.auc:.2f}. validation=sites shows how the model does at a new site."
            )
    return warnings
