"""The rest of one case's path: from its scan and mask to its features."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache as once
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from radnet.arrays import FloatArray
from radnet.cache import Cache, make_key
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.features import crop
from radnet.features.extractors import Extractor
from radnet.files import read_json, write_json
from radnet.imaging import Scan
from radnet.models.settings import CnnSettings
from radnet.workflows.stages import Masked, Result


@dataclass(frozen=True)
class Measurements(Result):
    values: dict[str, float]
    maps: dict[str, Path]
    crop: FloatArray | None


def measure(
    masked: Masked,
    protocol: Protocol,
    extractors: Sequence[Extractor],
    cnn: CnnSettings | None,
    cache: Cache,
) -> Measurements:
    labels = {region: protocol.region_labels(region) for region in protocol.regions}
    key = make_key(masked.key, labels, protocol.normalise)

    @once
    def opened() -> tuple[Scan, dict[str, sitk.Image]]:
        scan, mask = masked.load()
        return scan, region_masks(scan, mask, protocol)

    def run(extractor: Extractor) -> Path:
        def write(folder: Path) -> None:
            scan, regions = opened()
            channel = extractor.channel
            image = scan.channels[channel] if protocol.normalise else scan.unscaled(channel)
            found = extractor.measure(image, regions)
            write_json(folder / "values.json", [found.values, found.notes])
            for name, image in found.maps.items():
                sitk.WriteImage(_on_user_grid(image, scan), folder / f"{name}.nii.gz")

        return cache.folder("features", make_key(key, extractor.identity), write)

    def cut(size_mm: float, voxels: int) -> FloatArray:
        def write(folder: Path) -> None:
            scan, regions = opened()
            masks = np.stack([sitk.GetArrayViewFromImage(mask) > 0 for mask in regions.values()])
            cube = crop.lesion_crop(scan.array(), masks, protocol.spacing, size_mm, voxels)
            np.save(folder / "crop.npy", cube)

        folder = cache.folder("crops", make_key(key, crop.VERSION, size_mm, voxels), write)
        return np.load(folder / "crop.npy")

    values: dict[str, float] = {}
    maps: dict[str, Path] = {}
    notes: list[str] = []
    for extractor in extractors:
        if extractor.channel not in masked.prepared.fingerprints:
            notes.append(f"there is no {extractor.channel} image, so its features are missing")
            continue
        folder = run(extractor)
        found, said = read_json(folder / "values.json")
        values |= {f"{extractor.channel}.{name}": value for name, value in found.items()}
        maps |= {f"{extractor.channel}.{path.name}": path for path in folder.glob("*.nii.gz")}
        notes += said
    cube = cut(cnn.crop_mm, cnn.crop_voxels) if cnn else None
    return Measurements(values, maps, cube, notes=notes)


def region_masks(scan: Scan, mask: sitk.Image, protocol: Protocol) -> dict[str, sitk.Image]:
    """Each region on the working grid."""
    labels = sitk.GetArrayFromImage(scan.from_user_grid(mask))
    regions = {name: np.isin(labels, protocol.region_labels(name)) for name in protocol.regions}
    if not regions[protocol.lesion].any():
        raise CaseError(f"no tumour: the mask has no {protocol.lesion} inside the scan.")
    return {name: scan.like(region.view(np.uint8)) for name, region in regions.items()}


def _on_user_grid(labels: sitk.Image, scan: Scan) -> sitk.Image:
    if labels.GetSize()[2] == 1:
        # One thin slice could fall between two of the user's, so make it as thick as theirs.
        thickness = np.abs(scan.user_grid.affine[2, :3]).max()
        labels.SetSpacing((*labels.GetSpacing()[:2], max(thickness, labels.GetSpacing()[2])))
    return scan.to_user_grid(labels, labels=True)
