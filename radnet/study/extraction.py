"""`extract` and `segment`: masks and features for a cohort, with no outcome and no classifier."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from radnet import imaging
from radnet.cohort.leaks import with_patients
from radnet.cohort.pairs import Delta
from radnet.cohort.predictors import matching_columns
from radnet.cohort.protocol import Protocol
from radnet.cohort.table import Cohort, read_cohort
from radnet.errors import InputError, StudyWarning, warnings_of
from radnet.execution import outputs
from radnet.execution.runner import Runner, open_runner
from radnet.features.extractors import FeatureSettings, extractors
from radnet.features.maps import FeatureMaps, map_extractors
from radnet.features.pretrained import PretrainedSettings
from radnet.model import Model
from radnet.model.results import Results, failed_cases
from radnet.model.segmenters import adjusted, refuse_unsearched, segmenter_source
from radnet.model.storage import save_segmenter_alone
from radnet.pipeline import cohorts
from radnet.pipeline.delta import paired, unpaired_warnings, with_changes
from radnet.pipeline.lesions import one_row_per_lesion
from radnet.pipeline.maps import with_maps
from radnet.pipeline.masks import MaskSource, cohort_masks
from radnet.pipeline.measurement import MeasurementPlan
from radnet.pipeline.regions import fit_regions, region_tables
from radnet.segmentation.settings import ManualMasks, Trainable
from radnet.settings.commands import ExtractSettings
from radnet.settings.unused import is_typed, refuse_typed
from radnet.study.design import cohort_sheet

_PROTOCOL_KEYS = ("channels", "reference", "spacing", "normalise", "labels", "regions", "brain")


@dataclass(frozen=True)
class Extraction:
    """How the cases are prepared, segmented and measured."""

    protocol: Protocol
    source: MaskSource
    features: FeatureSettings
    encoder: PretrainedSettings | None
    synthetic: bool
    # A saved model's two time points.
    delta: Delta | None = None


def segment(settings: ExtractSettings) -> Results:
    return extract(settings, with_features=False)


def extract(settings: ExtractSettings, with_features: bool = True) -> Results:
    how = extraction(settings)
    protocol, learns = how.protocol, isinstance(how.source, Trainable)
    outputs.check_out(settings.out, settings.overwrite, writes_model=learns)
    refuse_unsearched(settings.typed, how.source)
    maps = _maps(settings, how) if with_features else []
    if settings.dicom_seg:
        imaging.require_seg_writer()
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        cohort, warnings = _read_cohort(runner, settings, how, learns, with_features)
        outputs.refuse_replacing(settings.out, [*settings.inputs(), *cohort.files()])
        scans = cohorts.prepare_scans(runner, cohort, protocol)
        if learns:
            cohorts.refuse_shared_images(scans, cohort)
        masks = cohort_masks(runner, scans, cohort.by_scan(_training(cohort)), protocol, how.source)
        if settings.lesions == "all":
            cohort, masks = one_row_per_lesion(runner, cohort, masks)
        measured, features = {}, None
        if with_features:
            patients = cohort.by_scan(_training(cohort))
            features, found = fit_regions(
                runner, masks.masks, how.features, protocol, patients, for_model=False
            )
            warnings += found
            plan = MeasurementPlan(protocol, extractors(features, protocol, how.encoder))
            measured = cohorts.measure_cases(runner, masks.masks, plan)
            measured, unmapped = with_maps(runner, masks.masks, protocol, maps, measured)
            measured, undefined = with_changes(runner, cohort, plan, measured)
            warnings += [*unmapped, *undefined, *unpaired_warnings(runner, cohort)]
    warnings += [*warnings_of("masks", masks.warnings), *failed_cases(runner, len(cohort.cases))]
    trained = masks.segmenter if learns else None
    return Results(
        tables={
            "cases": runner.statuses(cohort.cases).join(masks.table).reset_index(),
            "features": cohorts.measured_values(measured).reset_index(),
            **region_tables(features),
        },
        warnings=warnings,
        synthetic=how.synthetic,
        settings=settings,
        runner=runner,
        sources=list(cohort.files()),
        cohort=cohort,
        protocol=protocol,
        masks=masks,
        measured=measured,
        files={"model": partial(save_segmenter_alone, trained)} if trained else {},
        main_file="report.html",
    )


def extraction(settings: ExtractSettings) -> Extraction:
    if settings.checkpoint:
        return _as_the_model_does(Model.load(settings.checkpoint), settings)
    if settings.data.demo and settings.source is not None:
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


def _as_the_model_does(model: Model, settings: ExtractSettings) -> Extraction:
    """A saved model's extraction. Only its segmenter may be replaced by the settings."""
    inputs, typed = model.choosing(settings.data.choose).inputs, settings.typed
    protocol, features = inputs.protocol, inputs.features
    if protocol is None or features is None:
        raise InputError("There are no images to work on: this model was trained on a table.")
    asked = settings.data.protocol()
    asked = asked and replace(asked, choose=protocol.choose)
    differing = [key for key in typed if key.split(".")[0] == "features" and key != "features.maps"]
    if (
        differing
        and not settings.features.params
        and settings.features.resolved(protocol) == features
    ):
        differing = []
    if asked != protocol:
        own = ["data", *(f"data.{key}" for key in _PROTOCOL_KEYS)]
        differing += [key for key in typed if ".".join(key.split(".")[:2]) in own]
    if is_typed(typed, "deep") and (settings.deep.name != "none" or inputs.pretrained):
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
        if model.segmenter is None:
            refuse_typed(typed, ["segmenter.*"], "this model was trained with segmenter=manual")
        source = (
            adjusted(model.segmenter, source, typed) if model.segmenter else ManualMasks("manual")
        )
    return Extraction(protocol, source, features, inputs.pretrained, inputs.synthetic, inputs.delta)


def _maps(settings: ExtractSettings, how: Extraction) -> list[FeatureMaps]:
    """Unless they are named, a voxelSetting asks for the maps of all its file's features."""
    named = settings.features.maps or is_typed(settings.typed, "features.maps")
    wanted = settings.features.maps if named or settings.checkpoint else None
    return map_extractors(how.features, how.protocol, wanted) if settings.out else []


def _read_cohort(
    runner: Runner, settings: ExtractSettings, how: Extraction, learns: bool, measures: bool
) -> tuple[Cohort, list[StudyWarning]]:
    """The cohort. Its patients are inferred only where a segmenter is trained."""
    if settings.checkpoint and settings.source is not None:
        settings = replace(settings, data=replace(settings.data, demo=None))
    protocol, warnings = how.protocol, list[StudyWarning]()
    if (sheet := cohort_sheet(settings, runner.cache)) is None:
        assert isinstance(settings.source, Path)
        cohort = cohorts.found_cases(settings.source, protocol, {}, not learns, find_masks=True)
    else:
        cohort = read_cohort(sheet, protocol, {}, strict=False, partial=not learns)
    if sheet and learns:
        ignored = matching_columns(sheet, settings.data.ignore, "data.ignore")
        cohort, warnings = with_patients(sheet, cohort, None, protocol, ignored)
    if delta := (how.delta or how.features.change) if measures else None:
        refuse_typed(settings.typed, ["lesions"], "features.delta follows one lesion over time")
        cohort = paired(sheet, cohort, delta, trained=how.delta is not None)
    return cohort, warnings


def _training(cohort: Cohort) -> pd.Series:
    """The patients whom a new segmenter or habitats may learn from, by case id."""
    patients = cohort.patients
    if cohort.splits is None:
        return patients
    return patients[~patients.isin(patients[cohort.splits != "train"])]
