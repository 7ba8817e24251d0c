"""Opening a cohort, and taking its cases through the per-case path."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from radnet import datasets, imaging
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.sheet import Sheet, read_sheet, sheet_from_frame
from radnet.cohort.table import Cohort
from radnet.datasets.cohort import write_demo
from radnet.errors import InputError
from radnet.estimators.settings import CnnSettings
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import Runner
from radnet.features.extractors import FeatureSettings, extractors
from radnet.features.pretrained import PretrainedSettings
from radnet.features.table import FeatureTable
from radnet.imaging.signature import same_images
from radnet.pipeline import stages
from radnet.pipeline.measurement import Measurements, measure
from radnet.pipeline.stages import MaskedScan, PreparedScan
from radnet.settings.commands import DataSettings, InputSettings

MEASURING = "Measuring features"


def open_sheet(data: DataSettings, cache: Cache) -> Sheet:
    if (settings := data.demo) is None:
        if data.table is None:
            raise InputError("Name the cohort table: data.table=cohort.csv.")
        return read_sheet(data.table, data.id, data.patient)
    if data.table is not None:
        raise InputError(
            "data.table is given, but data is still demo. Say what the table holds: data=glioma, "
            "lung_nodule, pet_ct, table or your own YAML file."
        )
    key = make_key(datasets.VERSION, settings)
    folder = cache.folder("demo", key, lambda into: write_demo(into, settings))
    return read_sheet(folder / datasets.COHORT, data.id, data.patient)


def input_sheet(source: Path | pd.DataFrame, how: InputSettings) -> Sheet | None:
    """The table of new cases, or None where they are in folders."""
    if isinstance(source, pd.DataFrame):
        return sheet_from_frame(source, how.id, how.patient)
    if not source.is_dir():
        return read_sheet(source, how.id, how.patient)
    if how.id or how.patient:
        raise InputError(
            f"data.id and data.patient name a table's columns, and {source} is a folder."
        )
    return None


def found_cases(
    folder: Path,
    protocol: Protocol | None,
    predictors: Mapping[str, bool],
    partial: bool,
    find_masks: bool = False,
) -> Cohort:
    """The cases in a folder. With `partial`, a case may lack some channels."""
    if protocol is None or predictors:
        raise InputError(
            f"The model needs columns that a folder cannot give ({', '.join(list(predictors)[:8])}"
            "). Give a table as input."
        )
    return Cohort.of_cases(imaging.find_cases(folder.absolute(), protocol, partial, find_masks))


def prepare_scans(runner: Runner, cohort: Cohort, protocol: Protocol) -> dict[str, PreparedScan]:
    return runner.each(
        "Preparing scans", lambda case, cache: stages.prepare(case, protocol, cache), cohort.cases
    )


def shared_images(
    signatures: Mapping[str, Mapping[str, Sequence[float]]], cohort: Cohort
) -> list[str]:
    """One image under two patients would put that patient on both sides of a split."""
    images = [(case_id, name) for case_id, channels in signatures.items() for name in channels]
    found: dict[str, str] = {}
    for first, second in same_images([signatures[case_id][name] for case_id, name in images]):
        (other, _), (case_id, channel) = images[first], images[second]
        if cohort.patients[other] != cohort.patients[case_id]:
            found.setdefault(
                case_id,
                f"Cases {other} and {case_id} have the same {channel} image, so it could be "
                "both trained and tested on. Delete one, or give them the same patient_id.",
            )
    return list(found.values())


def refuse_shared_images(scans: Mapping[str, PreparedScan], cohort: Cohort) -> None:
    if shared := shared_images({k: scan.signatures for k, scan in scans.items()}, cohort):
        raise InputError(shared[0])


def measure_cases(
    runner: Runner,
    masks: Mapping[str, MaskedScan],
    protocol: Protocol,
    features: FeatureSettings,
    pretrained: PretrainedSettings | None,
    cnn: CnnSettings | None,
) -> dict[str, Measurements]:
    jobs = extractors(features, protocol, pretrained)
    return runner.each(
        MEASURING, lambda masked, cache: measure(masked, protocol, jobs, cnn, cache), masks
    )


def feature_table(measured: Mapping[str, Measurements]) -> pd.DataFrame:
    ids = pd.Index(list(measured), name="case_id", dtype=object)
    return pd.DataFrame([found.values for found in measured.values()], ids, dtype=float)


def to_samples(cohort: Cohort, measured: Mapping[str, Measurements] | None) -> FeatureTable:
    """The cases that were measured or, for a cohort without images, all of them."""
    if measured is None:
        return FeatureTable(cohort.predictors, cohort.patients, cohort.sites)
    table = feature_table(measured)
    crops = [found.crop for found in measured.values() if found.crop is not None]
    return FeatureTable(
        table.join(cohort.predictors),
        cohort.patients[table.index],
        cohort.sites[table.index],
        np.stack(crops) if crops else None,
    )
