"""The rest of one case's path: from its scan and mask to its features."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import StageResult
from radnet.features import crop
from radnet.features.extractors import Extractor, Measured
from radnet.features.legend import MapLegend
from radnet.features.table import Feature
from radnet.files import read_json, write_json
from radnet.imaging import Scan
from radnet.imaging.grid import Grid
from radnet.imaging.own_voxels import OwnVoxels
from radnet.pipeline.stages import MaskedScan


@dataclass(frozen=True)
class MeasurementPlan:
    """What is measured in each case."""

    protocol: Protocol
    extractors: Sequence[Extractor]
    # The edge of the CNN's cube, in mm and in voxels, and its margin around the lesion.
    crop: tuple[float, int, float] | None = None

    @property
    def features(self) -> dict[str, Feature]:
        return {one.name: one for extractor in self.extractors for one in extractor.features()}


@dataclass(frozen=True)
class Measurements(StageResult):
    values: dict[str, float]
    # By channel and file name.
    maps: dict[tuple[str, str], Path]
    crop: FloatArray | None
    # Of the maps that are shown on the case's page.
    legends: dict[tuple[str, str], MapLegend] = field(default_factory=dict)


def measure(masked: MaskedScan, plan: MeasurementPlan, cache: Cache) -> Measurements:
    protocol = plan.protocol
    labels = {region: protocol.region_labels(region) for region in protocol.regions}
    key = make_key(masked.key, labels, protocol.normalise, protocol.own_grid)
    case = _OpenCase(masked, protocol)

    def run(extractor: Extractor) -> Path:
        def write(folder: Path) -> None:
            found = case.measure(extractor)
            write_json(folder / "values.json", [found.values, found.notes])
            for name, image in found.maps.items():
                sitk.WriteImage(image, folder / f"{name}.nii.gz")

        return cache.folder("features", make_key(key, extractor.identity), write)

    def cut(shape: tuple[float, int, float]) -> FloatArray:
        def write(folder: Path) -> None:
            masks = np.stack([sitk.GetArrayViewFromImage(one) > 0 for one in case.regions.values()])
            cube = crop.lesion_crop(case.scan.array(), masks, protocol.spacing, *shape)
            np.save(folder / "crop.npy", cube)

        folder = cache.folder("crops", make_key(key, crop.VERSION, *shape), write)
        return np.load(folder / "crop.npy")

    values: dict[str, float] = {}
    maps: dict[tuple[str, str], Path] = {}
    legends: dict[tuple[str, str], MapLegend] = {}
    notes: list[str] = []
    for extractor in plan.extractors:
        if extractor.channel not in masked.prepared.fingerprints:
            notes.append(f"there is no {extractor.channel} image, so its features are missing")
            continue
        folder = run(extractor)
        found, own_notes = read_json(folder / "values.json")
        values |= {f"{extractor.channel}.{name}": value for name, value in found.items()}
        for path in sorted(folder.glob("*.nii.gz")):
            maps[extractor.channel, path.name] = path
            if legend := extractor.legend(path.name.removesuffix(".nii.gz")):
                legends[extractor.channel, path.name] = legend
        notes += own_notes
    cube = cut(plan.crop) if plan.crop else None
    return Measurements(values, maps, cube, legends, notes=notes)


class _OpenCase:
    """A case's images, each read when the first extractor that is not in the cache needs it."""

    def __init__(self, masked: MaskedScan, protocol: Protocol) -> None:
        self.masked, self.protocol = masked, protocol
        self._own: dict[str, OwnVoxels] = {}

    @cached_property
    def _loaded(self) -> tuple[Scan, sitk.Image]:
        return self.masked.load()

    @property
    def scan(self) -> Scan:
        return self._loaded[0]

    @cached_property
    def regions(self) -> dict[str, sitk.Image]:
        return region_masks(*self._loaded, self.protocol)

    def measure(self, extractor: Extractor) -> Measured:
        """An extractor's values, with its maps on the user's grid."""
        scan, channel = self.scan, extractor.channel
        if self.protocol.own_grid and not extractor.z_scored:
            return self._measure_own_voxels(extractor)
        scaled = self.protocol.normalise or extractor.z_scored
        image = scan.channels[channel] if scaled else scan.unscaled(channel)
        found = extractor.measure(image, self.regions)
        found.maps = {
            name: scan.to_user_grid(_thickened(labels, scan), labels=True)
            for name, labels in found.maps.items()
        }
        return found

    def _measure_own_voxels(self, extractor: Extractor) -> Measured:
        (scan, mask), channel = self._loaded, extractor.channel
        if channel not in self._own:
            source = self.masked.prepared.case.images[channel]
            self._own[channel] = OwnVoxels.read(source, channel, scan, self.protocol)
        own = self._own[channel]
        if self.masked.as_drawn and not own.is_moved:
            mask = sitk.ReadImage(self.masked.as_drawn)
        # PyRadiomics resamples a mask straight from its own grid, so never interpolates it twice.
        if own.is_moved or not extractor.resamples:
            mask = own.onto(mask)
        elif Grid.of(mask).matches(Grid.of(own.image)):
            mask = Grid.of(own.image).image(sitk.GetArrayViewFromImage(mask))
        found = extractor.measure(own.image, _regions(mask, self.protocol))
        found.maps = {name: own.back(one, scan.user_grid) for name, one in found.maps.items()}
        return found


def region_masks(scan: Scan, mask: sitk.Image, protocol: Protocol) -> dict[str, sitk.Image]:
    """Each region on the working grid."""
    return _regions(scan.from_user_grid(mask), protocol)


def _regions(mask: sitk.Image, protocol: Protocol) -> dict[str, sitk.Image]:
    labels, grid = sitk.GetArrayViewFromImage(mask), Grid.of(mask)
    regions = {name: np.isin(labels, protocol.region_labels(name)) for name in protocol.regions}
    if not regions[protocol.lesion].any():
        raise CaseError(f"no tumour: the mask has no {protocol.lesion} inside the scan.")
    return {name: grid.image(region.view(np.uint8)) for name, region in regions.items()}


def _thickened(labels: sitk.Image, scan: Scan) -> sitk.Image:
    """Give a one-slice map the user's slice thickness, so that it cannot fall between two."""
    if labels.GetSize()[2] == 1:
        thickness = np.abs(scan.user_grid.affine[2, :3]).max()
        labels.SetSpacing((*labels.GetSpacing()[:2], max(thickness, labels.GetSpacing()[2])))
    return labels
