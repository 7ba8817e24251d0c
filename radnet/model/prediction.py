"""`radnet predict`, and the same from Python."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from warnings import warn

import pandas as pd

from radnet import imaging
from radnet.cli.summary import print_summary
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.table import Cohort, read_cohort
from radnet.errors import InputError
from radnet.estimators.chain import prediction_table
from radnet.execution import outputs
from radnet.execution.console import progress
from radnet.execution.runner import Runner, open_runner
from radnet.files import write_csv
from radnet.model import Bundle, Study
from radnet.model.review import review_cases, review_rows
from radnet.pipeline import cohorts
from radnet.pipeline.dicom import write_segs
from radnet.pipeline.masks import mask_columns, prediction_masks
from radnet.report.cases import PredictedCases, write_pages
from radnet.settings.commands import InputSettings, PredictSettings, parse, unless_off
from radnet.settings.unused import refuse_typed
from radnet.study.explanations import Explained, attribution_table, explain_links


@dataclass(frozen=True)
class Model:
    bundle: Bundle

    def predict(
        self,
        input: str | Path | pd.DataFrame,
        *,
        id: str | None = None,
        patient: str | None = None,
        use_masks: bool = True,
        coverage: float = 0.9,
        device: str = "auto",
        workers: int = 1,
        cache: str | Path | None = "auto",
    ) -> pd.DataFrame:
        """The rows of predictions.csv, for a table, a patient's folder or a folder of those.

        `id` and `patient` name the table's columns of cases and of patients, as `data.id` and
        `data.patient` do.
        """
        if not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage}. Give a share between 0 and 1.")
        source = input if isinstance(input, pd.DataFrame) else Path(input).expanduser()
        with open_runner(str(cache or "none"), workers, device) as runner:
            cohort = open_cohort(self.bundle, source, InputSettings(id, patient, {}))
            return predict(runner, self.bundle, cohort, use_masks, coverage)[0]


def load_model(folder: str | Path) -> Model:
    """Open a run's `model/` folder."""
    bundle = Bundle.load(Path(folder).expanduser())
    for warning in bundle.warnings:
        warn(warning, stacklevel=2)
    return Model(bundle)


def run(values: Mapping[str, Any]) -> int:
    settings = parse(PredictSettings, values)
    if settings.checkpoint is None or settings.input is None:
        raise InputError("Name the model and the cases: checkpoint=runs/a/model input=new.csv.")
    outputs.check_out(settings.out, settings.overwrite)
    bundle = Bundle.load(settings.checkpoint).choosing(settings.data.choose)
    refuse_unused_by(bundle, settings.typed)
    cohort = open_cohort(bundle, settings.input, settings.data)
    inputs = [settings.checkpoint, settings.input, *cohort.files()]
    outputs.refuse_replacing(settings.out, inputs)
    if settings.dicom_seg:
        imaging.require_seg_writer()
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        table, cases = predict(runner, bundle, cohort, settings.use_masks, settings.coverage)
        with outputs.writing(settings.out, settings.overwrite, values) as folder:
            if settings.dicom_seg and bundle.study.protocol:
                write_segs(folder, runner, cases.masks, bundle.study.protocol)
            outputs.copy_masks(folder, cases.masks)
            outputs.copy_maps(folder, cases.measured)
            if cases.measured:
                features = cohorts.feature_table(cases.measured)
                write_csv(folder / "features.csv", features.reset_index())
            unwritten = _explain(folder, runner, bundle, cases, settings)
            statuses = runner.statuses(table["case_id"])
            table[list(statuses)] = statuses.to_numpy()
            write_csv(folder / "predictions.csv", table)
    where = settings.out / "predictions.csv"
    said, classes = [*bundle.warnings, *unwritten], bundle.chain.classes
    print_summary(runner, table["status"], where, bundle.study.synthetic, said, classes=classes)
    return runner.exit_status


def refuse_unused_by(bundle: Bundle, typed: Mapping[str, str]) -> None:
    if bundle.study.protocol is None:
        refuse_typed(typed, ["dicom_seg", "use_masks"], "this model reads a table, and no images")
    if not bundle.experience.conformal:
        refuse_typed(typed, ["coverage"], "this model was not validated in a way that gives sets")
    if not any(link.uses_cnn for link in bundle.chain.links.values()):
        refuse_typed(typed, ["explain.maps"], "maps show a CNN's evidence, and there is no CNN")


def open_cohort(bundle: Bundle, source: Path | pd.DataFrame, how: InputSettings) -> Cohort:
    """New cases, from a table or from folders. They may lack some channels."""
    study = bundle.study
    if sheet := _input_sheet(source, how, study):
        return read_cohort(sheet, study.protocol, study.predictors, strict=False, partial=True)
    assert isinstance(source, Path)
    return cohorts.found_cases(source, study.protocol, study.predictors, partial=True)


def _input_sheet(source: Path | pd.DataFrame, how: InputSettings, study: Study) -> Sheet | None:
    """The columns of ids are those of training, where the table has them and none are given."""
    try:
        sheet = cohorts.input_sheet(source, how)
    except InputError:
        if how.id or not study.id_header:
            raise
        sheet = cohorts.input_sheet(source, replace(how, id=study.id_header))
    if sheet is None:
        return None
    cases, patients = (
        name and sheet.find(name) for name in (study.id_header, study.patient_header)
    )
    return replace(sheet, id_header=how.id or cases, patient_header=how.patient or patients)


def predict(
    runner: Runner, bundle: Bundle, cohort: Cohort, use_masks: bool, coverage: float
) -> tuple[pd.DataFrame, PredictedCases]:
    """The rows of predictions.csv, and what there is to show about the cases that did not fail."""
    study = bundle.study
    needed = _needed_channels(bundle)
    for case_id, case in cohort.cases.items():
        lacking = " or ".join(name for name in needed if name not in case.images)
        if case.problem or lacking:
            runner.fail(
                case_id, case.problem or f"there is no {lacking} image, which the classifier needs."
            )
    masks, measured = {}, None
    if study.protocol and study.features:
        cases = cohort if use_masks else cohort.without_masks()
        masks = prediction_masks(runner, cases, study.protocol, bundle.segmenter)
        cnn = next((one.recipe.cnn for one in bundle.chain.links.values() if one.uses_cnn), None)
        measured = cohorts.measure_cases(
            runner, masks, study.protocol, study.features, study.pretrained, cnn
        )
    review_rows(runner, bundle, cohort)
    samples = cohorts.to_samples(cohort, measured)
    samples = samples.subset(samples.table.index.difference(list(runner.failed), sort=False))
    predictions, samples = bundle.chain.predict(samples)
    review_cases(runner, bundle, samples, masks)
    conformal = bundle.experience.conformal
    sets = {f"set_{name}": one.sets(predictions[name], coverage) for name, one in conformal.items()}
    table = prediction_table(predictions).assign(**sets).reindex(cohort.ids)
    table = table.join(runner.statuses(cohort.ids)).join(mask_columns(masks)).reset_index()
    return table, PredictedCases(samples, predictions, masks, measured or {}, {}, coverage)


def _needed_channels(bundle: Bundle) -> list[str]:
    """Those that the classifier reads. Whether a case may lack another is up to the segmenter."""
    protocol, links = bundle.study.protocol, bundle.chain.links.values()
    read = {name.split(".")[0] for link in links for name in link.preprocessor_.needed}
    every = any(link.uses_cnn for link in links)
    return [name for name in (protocol.channels if protocol else ()) if every or name in read]


def _explain(
    folder: Path, runner: Runner, bundle: Bundle, cases: PredictedCases, settings: PredictSettings
) -> list[str]:
    """Returns a warning if some pages could not be written."""
    chain, samples = bundle.chain, cases.samples
    if not len(samples):
        return []
    explain = unless_off(settings.explain)
    explained: Explained = {}
    if explain:
        with progress("Explaining", len(samples) * len(chain.links)) as advance:
            explained = explain_links(chain, samples, explain, settings.seed, advance)
        write_csv(folder / "attributions.csv", attribution_table({chain.name: explained}))
    cases = replace(cases, explained=explained)
    return write_pages(folder, runner, bundle, cases, explain, samples.table.index, settings.seed)
