"""Writing each case's feature maps, on the grid of the user's own image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt

from radnet.arrays import BoolArray, IntArray
from radnet.cohort.protocol import Protocol
from radnet.errors import StudyWarning, warnings_of
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import Runner, StageResult
from radnet.features.legend import MapLegend
from radnet.features.maps import FeatureMaps, MeasuredMaps
from radnet.files import read_json, write_json
from radnet.imaging.grid import Grid, bounding_box
from radnet.pipeline.measurement import Measurements, OpenCase
from radnet.pipeline.stages import MaskedScan

# How many of a channel's maps a case's page shows.
_SHOWN = 3
_CAPTION = "The feature's value in the window around each voxel."


@dataclass(frozen=True)
class _Written(StageResult):
    maps: dict[tuple[str, str], Path]
    legends: dict[tuple[str, str], MapLegend]


def with_maps(
    runner: Runner,
    masks: Mapping[str, MaskedScan],
    protocol: Protocol,
    jobs: Sequence[FeatureMaps],
    measured: Mapping[str, Measurements],
) -> tuple[dict[str, Measurements], list[StudyWarning]]:
    """A case whose maps fail keeps its features, and is marked for review."""
    found = dict(measured)
    if not jobs:
        return found, []
    mapping = runner.auxiliary()
    written = mapping.each(
        "Mapping features",
        lambda masked, cache: _case_maps(OpenCase(masked, protocol, cache), jobs, cache),
        {case_id: masks[case_id] for case_id in measured},
    )
    failed = runner.review_failures(mapping, "the feature maps could not be made")
    for case_id, own in written.items():
        runner.notes[case_id] += own.notes
        one = found[case_id]
        found[case_id] = replace(one, maps=one.maps | own.maps, legends=one.legends | own.legends)
    return found, warnings_of("failed", failed)


def _case_maps(case: OpenCase, jobs: Sequence[FeatureMaps], cache: Cache) -> _Written:
    maps: dict[tuple[str, str], Path] = {}
    legends, notes = {}, []
    for job in (job for job in jobs if job.channel in case.masked.prepared.fingerprints):
        key = make_key(case.key, job.identity)
        folder = cache.folder("feature_maps", key, partial(_write, case, job))
        notes += read_json(folder / "notes.json")
        maps |= {(job.channel, path.name): path for path in sorted(folder.glob("*.nii.gz"))}
        for name in list(job.chosen)[:_SHOWN] if job.is_blank_outside else ():
            if (at := (job.channel, f"{job.regions[0]}.{name}.nii.gz")) in maps:
                legends[at] = MapLegend(name.replace("_", " "), _CAPTION, channel=job.channel)
    return _Written(maps, legends, notes=notes)


def _write(case: OpenCase, job: FeatureMaps, folder: Path) -> None:
    found, grid = case.measure(job), case.scan.user_grid
    assert isinstance(found, MeasuredMaps)
    write_json(folder / "notes.json", found.notes)
    labels = sitk.GetArrayFromImage(sitk.ReadImage(case.masked.path))
    for region, moved in found.maps.items():
        numbers, maps = sitk.GetArrayViewFromImage(moved), found.regions[region]
        box = bounding_box((labels > 0) | (numbers > 0))
        inside = np.isin(labels[box], case.protocol.region_labels(region))
        numbers = _filling(inside, numbers[box], grid)
        image = np.full(grid.shape, maps.fill, np.float32)
        for name in maps.values:
            image[box] = maps.painted(name, numbers)
            sitk.WriteImage(grid.image(image), folder / f"{region}.{name}.nii.gz")


def _filling(region: BoolArray, numbers: IntArray, grid: Grid) -> IntArray:
    """Resampling frays the edge, so each voxel of the user's region takes the nearest number."""
    nearest = distance_transform_edt(
        numbers == 0, grid.spacing[::-1], return_distances=False, return_indices=True
    )
    return numbers[tuple(nearest)] * region
