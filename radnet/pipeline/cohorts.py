"""Opening a cohort, and taking its cases through the per-case path."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from radnet import datasets, imaging
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading.sheet import Sheet, read_sheet, sheet_from_frame
from radnet.cohort.table import Cohort
from radnet.datasets import DemoSettings
from radnet.datasets.cohort import write_demo
from radnet.errors import InputError
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import Runner
from radnet.features.extractors import Embedding
from radnet.features.table import Feature, FeatureTable, parse_features
from radnet.imaging.signature import same_images
from radnet.pipeline import stages
from radnet.pipeline.measurement import MeasurementPlan, Measurements, measure
from radnet.pipeline.stages import MaskedScan, PreparedScan

MEASURING = "Measuring features"


def open_sheet(
    source: Path | pd.DataFrame, cases: str | None, patients: str | None
) -> Sheet | None:
    """The table, or None for scans. `cases` and `patients` are the headers of their ids."""
    if isinstance(source, pd.DataFrame):
        return sheet_from_frame(source, cases, patients)
    if not (source.is_dir() or imaging.is_scan_file(source)):
        return read_sheet(source, cases, patients)
    if cases or patients:
        raise InputError(
            f"data.id and data.patient name a table's columns, and {source} is no table."
        )
    return None


def demo_table(settings: DemoSettings, cache: Cache) -> Path:
    key = make_key(datasets.VERSION, settings)
    return cache.folder("demo", key, lambda into: write_demo(into, settings)) / datasets.COHORT


def found_cases(
    folder: Path,
    protocol: Protocol | None,
    predictors: Mapping[str, bool],
    partial: bool,
    find_masks: bool = False,
) -> Cohort:
    """The cases in a folder or a file. With `partial`, a case may lack some channels."""
    if protocol is None or predictors:
        raise InputError(
            f"The model needs columns that scans cannot give ({', '.join(list(predictors)[:8])}"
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
    """A message for each image that two patients share, which would leak across a split."""
    images = [(case_id, name) for case_id, channels in signatures.items() for name in channels]
    found: dict[str, str] = {}
    patients = cohort.by_scan(cohort.patients)
    for first, second in same_images([signatures[case_id][name] for case_id, name in images]):
        (other, _), (case_id, channel) = images[first], images[second]
        if patients[other] != patients[case_id]:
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
    runner: Runner, masks: Mapping[str, MaskedScan], plan: MeasurementPlan
) -> dict[str, Measurements]:
    def each(title: str, plan: MeasurementPlan, parallel: bool = True) -> dict[str, Measurements]:
        return runner.each(title, lambda one, cache: measure(one, plan, cache), masks, parallel)

    others = [one for one in plan.extractors if not isinstance(one, Embedding)]
    if len(others) == len(plan.extractors):
        return each(MEASURING, plan)
    runner.announce_device()
    if not runner.gpu_workers():
        return each(MEASURING, plan)
    # A card has room for few workers, so all of them first put the other features in the cache.
    each(MEASURING, replace(plan, extractors=others))
    on_gpu = [
        replace(one, device=runner.device) if isinstance(one, Embedding) else one
        for one in plan.extractors
    ]
    return each("Encoding lesions", replace(plan, extractors=on_gpu), parallel=False)


def measured_values(measured: Mapping[str, Measurements]) -> pd.DataFrame:
    """A follow-up scan has no row, once its values have become the first scan's change."""
    rows = {case_id: found.values for case_id, found in measured.items() if found.values}
    ids = pd.Index(list(rows), name="case_id", dtype=object)
    return pd.DataFrame(list(rows.values()), ids, dtype=float)


def feature_table(
    cohort: Cohort,
    clinical: Collection[str],
    plan: MeasurementPlan | None,
    measured: Mapping[str, Measurements],
) -> FeatureTable:
    """The cases that were measured or, for a cohort without images, all of them."""
    features = parse_features(cohort.predictors, clinical)
    if plan is None:
        table = cohort.predictors
        if cohort.pairs:
            changes = [features[name].change() for name in cohort.pairs.changes]
            table = table.join(cohort.pairs.changes.set_axis([f.name for f in changes], axis=1))
            features |= {one.name: one for one in changes}
        return FeatureTable(table, features, cohort.patients, cohort.sites)
    table = measured_values(measured)
    if cohort.pairs:
        features |= {one.name: one for one in map(Feature.change, plan.features.values())}
    crops = [found.crop for found in measured.values() if found.crop is not None]
    return FeatureTable(
        table.join(cohort.predictors),
        plan.features | features,
        cohort.patients[table.index],
        cohort.sites[table.index],
        np.stack(crops) if crops else None,
    )
