"""The rest of one case's path: from its scan and mask to its features."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.execution.cache import Cache, make_key
from radnet.execution.runner import StageResult
from radnet.features import crop, habitats, rings
from radnet.features.derived import InHabitats, InRings
from radnet.features.extractors import Extractor, Measured, Regions
from radnet.features.habitats.masks import HabitatMasks
from radnet.features.habitats.supervoxels import Supervoxels
from radnet.features.legend import MapLegend
from radnet.features.rings import Rings, RingSettings, RoomAround, room_around
from radnet.features.table import Feature
from radnet.files import read_json, write_json
from radnet.imaging import Scan
from radnet.imaging.grid import Grid, bounding_box
from radnet.imaging.own_voxels import OwnVoxels
from radnet.pipeline.stages import MaskedScan, prepare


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
    case = OpenCase(masked, protocol, cache)
    key = case.key

    def run(extractor: Extractor) -> Path:
        def write(folder: Path) -> None:
            found = case.measure(extractor)
            write_json(folder / "values.json", [found.values, found.notes, *found.warnings])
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
    warnings: list[str] = []
    for extractor in plan.extractors:
        if lacking := [one for one in extractor.needs if one not in masked.prepared.fingerprints]:
            notes += [f"there is no {one} image, so its features are missing" for one in lacking]
            continue
        folder = run(extractor)
        found, own_notes, *own_warnings = read_json(folder / "values.json")
        values |= {f"{extractor.channel}.{name}": value for name, value in found.items()}
        for path in sorted(folder.glob("*.nii.gz")):
            maps[extractor.channel, path.name] = path
            if legend := extractor.legend(path.name.removesuffix(".nii.gz")):
                legends[extractor.channel, path.name] = legend
        notes += own_notes
        warnings += own_warnings
    cube = cut(plan.crop) if plan.crop else None
    return Measurements(values, maps, cube, legends, notes=notes, warnings=warnings)


class OpenCase:
    """A case's images, each read when the first extractor that is not in the cache needs it."""

    def __init__(self, masked: MaskedScan, protocol: Protocol, cache: Cache) -> None:
        self.masked, self.protocol, self.cache = masked, protocol, cache
        labels = {region: protocol.region_labels(region) for region in protocol.regions}
        self.key = make_key(masked.key, labels, protocol.normalise, protocol.own_grid)
        self._own: dict[str, OwnVoxels] = {}
        self._wider: OpenCase | None = None
        self._derived: dict[str, Rings | HabitatMasks] = {}
        self._laid: dict[tuple[str, str | None], Regions] = {}

    @cached_property
    def _loaded(self) -> tuple[Scan, sitk.Image]:
        return self.masked.load()

    @property
    def scan(self) -> Scan:
        return self._loaded[0]

    @cached_property
    def regions(self) -> dict[str, sitk.Image]:
        return region_masks(*self._loaded, self.protocol)

    @cached_property
    def supervoxels(self) -> Supervoxels:
        def write(folder: Path) -> None:
            lesion = sitk.GetArrayViewFromImage(self.regions[self.protocol.lesion])
            box, channels = bounding_box(lesion), self.scan.channels
            images = [
                sitk.GetArrayViewFromImage(channels[k])[box] for k in self.protocol.reference_first
            ]
            Supervoxels.find(np.stack(images), lesion[box] > 0).save(folder)

        key = make_key(self.key, habitats.VERSION)
        return Supervoxels.load(self.cache.folder("supervoxels", key, write))

    def room(self, settings: RingSettings) -> RoomAround:
        def find() -> dict[str, Any]:
            scan = self._with_room(settings).scan
            return asdict(room_around(scan, self._user_lesion, self.protocol, settings))

        key = make_key(self.key, rings.VERSION, settings)
        return RoomAround(**self.cache.value("ring_margins", key, find))

    def measure(self, extractor: Extractor) -> Measured:
        """An extractor's values, with its maps on the user's grid."""
        if isinstance(extractor, InRings):
            return self._with_room(extractor.settings)._measure_derived(extractor)
        if isinstance(extractor, InHabitats):
            return self._measure_derived(extractor)
        if self.protocol.own_grid and not extractor.z_scored:
            return self._measure_own_voxels(extractor)
        scan, found = self.scan, extractor.measure(self._image(extractor), self.regions)
        found.maps = {
            name: scan.to_user_grid(_thickened(labels, scan), labels=True)
            for name, labels in found.maps.items()
        }
        return found

    def _image(self, extractor: Extractor) -> sitk.Image:
        scan, channel = self.scan, extractor.channel
        scaled = self.protocol.normalise or extractor.z_scored
        return scan.channels[channel] if scaled else scan.unscaled(channel)

    def _own_voxels(self, channel: str) -> OwnVoxels:
        if channel not in self._own:
            source = self.masked.prepared.case.images[channel]
            self._own[channel] = OwnVoxels.read(source, channel, self.scan, self.protocol)
        return self._own[channel]

    @cached_property
    def _user_lesion(self) -> sitk.Image:
        labels = sitk.GetArrayViewFromImage(self._loaded[1])
        box, lesion = bounding_box(labels), np.zeros(labels.shape, bool)
        lesion[box] = np.isin(labels[box], self.protocol.region_labels(self.protocol.lesion))
        return self.scan.user_grid.image(lesion)

    def _with_room(self, settings: RingSettings) -> "OpenCase":
        """This case or, where the box around its point would cut a ring, that in a larger box."""
        scan, mask = self._loaded
        if self._wider is None and (
            box_mm := scan.box_needed(mask, settings.reach)
        ) > scan.box_needed(mask):
            prepared = prepare(self.masked.prepared.case, self.protocol, self.cache, box_mm)
            self._wider = OpenCase(
                replace(self.masked, prepared=prepared), self.protocol, self.cache
            )
        return self._wider or self

    def _masks_for(self, extractor: InRings | InHabitats) -> Rings | HabitatMasks:
        if isinstance(extractor, InRings):
            return Rings(self.scan, self._user_lesion, self.protocol, extractor.settings)
        assert extractor.fitted is not None
        digest = self.masked.prepared.fingerprints[self.protocol.reference]
        numbers = 1 + extractor.fitted.centres_for(digest).assign(self.supervoxels.values)
        lesion = sitk.GetArrayViewFromImage(self.regions[self.protocol.lesion])
        box = bounding_box(lesion)
        labels = np.zeros(lesion[box].shape, np.uint8)
        labels[lesion[box] > 0] = numbers[self.supervoxels.labels]
        grid = self.scan.grid.cropped(box).moved(
            self.scan.placements[self.scan.reference].transform
        )
        return HabitatMasks(labels, grid, len(extractor.regions))

    def _measure_derived(self, extractor: InRings | InHabitats) -> Measured:
        if extractor.name not in self._derived:
            self._derived[extractor.name] = self._masks_for(extractor)
        masks, scan, name = self._derived[extractor.name], self.scan, self.protocol.lesion
        own_grid = self.protocol.own_grid and not extractor.z_scored
        own = self._own_voxels(extractor.channel) if own_grid else None
        if (key := (extractor.name, extractor.channel if own else None)) not in self._laid:
            lesion = own.onto(self._user_lesion) if own else self.regions[name]
            to_reference = own.to_reference if own else scan.placements[scan.reference].transform
            self._laid[key] = {name: lesion} | masks.on(lesion, to_reference)
        found = extractor.measure(own.image if own else self._image(extractor), self._laid[key])
        prefixes = tuple(f"{region}." for region in masks.unmeasured)
        found.values |= {name: math.nan for name in found.values if name.startswith(prefixes)}
        found.notes, found.warnings = [*masks.notes, *found.notes], list(masks.warnings)
        if extractor.writes_masks:
            found.maps = masks.maps(self._user_lesion)
        return found

    def _measure_own_voxels(self, extractor: Extractor) -> Measured:
        (scan, mask), own = self._loaded, self._own_voxels(extractor.channel)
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
