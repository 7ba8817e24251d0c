"""`radnet extract`: masks and features for a cohort, with no outcome and no classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from radnet import imaging
from radnet.cli.summary import print_summary
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.sheet import Sheet
from radnet.cohort.table import Cohort, read_cohort
from radnet.errors import InputError
from radnet.execution import outputs
from radnet.execution.runner import open_runner
from radnet.features.extractors import FeatureSettings
from radnet.features.pretrained import PretrainedSettings
from radnet.files import write_csv
from radnet.model import Bundle, save_segmenter_alone
from radnet.model.segmenters import adjusted, segmenter_source
from radnet.pipeline import cohorts
from radnet.pipeline.dicom import write_segs
from radnet.pipeline.masks import MaskSource, cohort_masks
from radnet.segmentation.settings import ManualMasks, Trainable
from radnet.settings.commands import ExtractSettings, parse
from radnet.settings.unused import is_typed, refuse_typed
from radnet.study.design import with_patients

_PROTOCOL_KEYS = ("channels", "reference", "spacing", "normalise", "labels", "regions", "brain")


@dataclass(frozen=True)
class Extraction:
    """How the cases are prepared, segmented and measured."""

    protocol: Protocol
    source: MaskSource
    features: FeatureSettings
    encoder: PretrainedSettings | None
    synthetic: bool


def run(values: Mapping[str, Any], with_features: bool = True) -> int:
    settings = parse(ExtractSettings, values)
    data, given, how = settings.data, settings.input or settings.data.table, extraction(settings)
    protocol, learns = how.protocol, isinstance(how.source, Trainable)
    outputs.check_out(settings.out, settings.overwrite, writes_model=learns)
    if settings.dicom_seg:
        imaging.require_seg_writer()
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        sheet = (
            cohorts.input_sheet(given, data) if given else cohorts.open_sheet(data, runner.cache)
        )
        if sheet:
            cohort = read_cohort(sheet, protocol, {}, strict=False, partial=not learns)
        else:
            assert given is not None
            cohort = cohorts.found_cases(given, protocol, {}, partial=not learns, find_masks=True)
        outputs.refuse_replacing(settings.out, [*settings.inputs(), *cohort.files()])
        said: list[str] = []
        if sheet and learns:
            cohort, said = _with_patients(sheet, cohort, protocol, settings)
        scans = cohorts.prepare_scans(runner, cohort, protocol)
        if learns:
            cohorts.refuse_shared_images(scans, cohort)
        masks = cohort_masks(runner, scans, _training(cohort), protocol, how.source)
        measured = {}
        if with_features:
            measured = cohorts.measure_cases(
                runner, masks.masks, protocol, how.features, how.encoder, None
            )
        with outputs.writing(settings.out, settings.overwrite, values) as folder:
            if settings.dicom_seg:
                write_segs(folder, runner, masks.masks, protocol)
            cases = runner.statuses(cohort.ids).join(masks.table)
            if learns and masks.segmenter:
                save_segmenter_alone(masks.segmenter, folder / "model")
            outputs.copy_masks(folder, masks.masks)
            outputs.copy_maps(folder, measured)
            write_csv(folder / "cases.csv", cases.reset_index())
            if measured:
                write_csv(folder / "features.csv", cohorts.feature_table(measured).reset_index())
    warnings = [*said, *masks.warnings]
    print_summary(runner, cases["status"], settings.out, how.synthetic, warnings, masks.dice)
    return runner.exit_status


def extraction(settings: ExtractSettings) -> Extraction:
    if settings.checkpoint:
        return _as_the_model_does(Bundle.load(settings.checkpoint), settings)
    if settings.data.demo and (settings.input or settings.data.table):
        raise InputError("Say what the cases are: data=glioma, ..., or checkpoint=runs/a/model.")
    if (protocol := settings.protocol()) is None:
        raise InputError("There are no images to work on: this data has no channels.")
    return Extraction(
        protocol,
        segmenter_source(settings.segmenter, protocol, settings.typed),
        settings.features.resolved(protocol),
        settings.pretrained(),
        settings.data.demo is not None,
    )


def _as_the_model_does(bundle: Bundle, settings: ExtractSettings) -> Extraction:
    """Another segmenter may stand in for the model's. Any other setting must agree with it."""
    study, typed = bundle.choosing(settings.data.choose).study, settings.typed
    protocol, features = study.protocol, study.features
    if protocol is None or features is None:
        raise InputError("There are no images to work on: this model was trained on a table.")
    asked = settings.data.protocol()
    asked = asked and replace(asked, choose=protocol.choose)
    differing = [key for key in typed if key.split(".")[0] == "features"]
    if (
        differing
        and not settings.features.params
        and settings.features.resolved(protocol) == features
    ):
        differing = []
    if asked != protocol:
        own = ["data", *(f"data.{key}" for key in _PROTOCOL_KEYS)]
        differing += [key for key in typed if ".".join(key.split(".")[:2]) in own]
    if is_typed(typed, "deep") and (settings.deep.name != "none" or study.pretrained):
        differing += [key for key in typed if key.split(".")[0] == "deep" or "crop" in key]
    if differing:
        raise InputError(
            f"{differing[0]}={typed[differing[0]]} would have no effect: a checkpoint prepares "
            "and measures cases as in its training. To take its segmenter alone, give "
            f"segmenter.path={settings.checkpoint} in place of checkpoint."
        )
    source = segmenter_source(settings.segmenter, protocol, typed)
    if isinstance(source, Trainable):
        if typed.get("segmenter", "auto") != "auto":
            refuse_typed(typed, ["segmenter"], "beside a checkpoint, no segmenter is trained")
        if bundle.segmenter is None:
            refuse_typed(typed, ["segmenter.*"], "this model was trained with segmenter=manual")
        source = (
            adjusted(bundle.segmenter, source, typed) if bundle.segmenter else ManualMasks("manual")
        )
    return Extraction(protocol, source, features, study.pretrained, study.synthetic)


def _with_patients(
    sheet: Sheet, cohort: Cohort, protocol: Protocol, settings: ExtractSettings
) -> tuple[Cohort, list[str]]:
    ignored = {sheet.require(name, "listed in data.ignore") for name in settings.data.ignore}
    return with_patients(sheet, cohort, None, protocol, ignored)


def _training(cohort: Cohort) -> pd.Series:
    """The patients whom a new segmenter may learn from, by case id."""
    patients = cohort.patients
    if cohort.splits is None:
        return patients
    return patients[~patients.isin(patients[cohort.splits != "train"])]
