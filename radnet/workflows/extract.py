"""`radnet extract`: masks and features for a cohort, with no outcome and no classifier."""

from collections.abc import Mapping
from typing import Any

from radnet import imaging
from radnet.bundle import Bundle, save_segmenter_alone
from radnet.cohort.table import read_cohort
from radnet.errors import InputError
from radnet.files import write_csv
from radnet.segmentation.settings import ManualMasks
from radnet.workflows import cohorts, outputs
from radnet.workflows.dicom import write_segs
from radnet.workflows.masks import cohort_masks
from radnet.workflows.runner import open_runner
from radnet.workflows.segmenters import Trainable, segmenter_source
from radnet.workflows.settings import ExtractSettings, parse
from radnet.workflows.summary import print_summary


def run(values: Mapping[str, Any], with_features: bool = True) -> int:
    settings = parse(ExtractSettings, values)
    data, given = settings.data, settings.input or settings.data.table
    bundle = Bundle.load(settings.checkpoint).choosing(data.choose) if settings.checkpoint else None
    if bundle is None and data.demo and given:
        raise InputError("Say what the cases are: data=glioma, ..., or checkpoint=runs/a/model.")
    protocol = bundle.study.protocol if bundle else data.protocol()
    features = bundle.study.features if bundle else settings.features
    if protocol is None or features is None:
        raise InputError("There are no images to work on: this data has no channels.")
    features = features.resolved(protocol)
    encoder = bundle.study.pretrained if bundle else settings.pretrained()
    source = segmenter_source(settings.segmenter, protocol)
    if bundle and isinstance(source, Trainable):
        source = bundle.segmenter or ManualMasks("manual")
    learns = isinstance(source, Trainable)
    outputs.check_out(settings.out, settings.overwrite, writes_model=learns)

    if settings.dicom_seg:
        imaging.require_seg_writer()
    with open_runner(settings.cache, settings.workers, settings.device) as runner:
        if given:
            cohort = cohorts.open_input(given, protocol, {}, partial=not learns, find_masks=True)
        else:
            cohort = read_cohort(cohorts.open_sheet(data, runner.cache), protocol, {})
        scans = cohorts.prepare_scans(runner, cohort, protocol)
        training = cohort.patients
        if cohort.splits is not None:
            training = training[~training.isin(training[cohort.splits != "train"])]
        masks = cohort_masks(runner, scans, training, protocol, source)
        measured = {}
        if with_features:
            measured = cohorts.measure_cases(runner, masks.masks, protocol, features, encoder, None)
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
    synthetic = bundle.study.synthetic if bundle else data.demo is not None
    print_summary(runner, cases["status"], settings.out, synthetic, masks.warnings, masks.dice)
    return runner.exit_status
