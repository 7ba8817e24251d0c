"""The aerated lungs of a chest CT, found by density and position, with no weights."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.execution.cache import make_key
from radnet.imaging import Scan
from radnet.imaging.grid import Grid, bounding_box, resample
from radnet.segmentation.base import Segmentation, Segmenter

# Lengths below are counted in voxels of this size.
_VOXEL_MM = 2.0
_VOXEL_ML = _VOXEL_MM**3 / 1000
# Half way from lung to soft tissue.
_AERATED_HU = -400
# Even a wall thinner than a voxel is denser than this, so it separates airway from lung.
_WALL_HU = -750
# Median densities below which a part is gas, not lung. In a narrow airway the wall raises it.
_GAS_HU, _NARROW_GAS_HU = -960, -890
_WIDEST_AIRWAY_MM2 = 1000
_SMALLEST_PART_ML, _SMALLEST_LUNGS_ML, _USUAL_LUNGS_ML = 30, 400, 1500
# Lungs with this much of their surface on the edge of the scan go on beyond it.
_CUT_MM2 = 1000
_IN_SLICE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True)
class Lungs:
    """A mask of the lungs, on a coarse grid."""

    mask: BoolArray
    grid: Grid

    def widened(self) -> "Lungs":
        """With the blurred rim along the pleura."""
        return replace(self, mask=ndimage.binary_dilation(self.mask))

    def box(self, grid: Grid, margin_mm: float) -> tuple[slice, ...]:
        """The part of another grid that is within a margin of the lungs' bounding box."""
        own = bounding_box(self.mask, round(margin_mm / _VOXEL_MM))
        return grid.box_covering(self.grid.cropped(own))

    def share_on(self, grid: Grid) -> FloatArray:
        """The share of each voxel of another grid that is in the lungs."""
        return resample(self.mask.astype(np.float32), self.grid, grid)


def find_lungs(ct: sitk.Image) -> Lungs | None:
    """The aerated lungs, or None if the CT shows too little of them to be a chest."""
    if Grid.of(ct).voxel_ml * ct.GetNumberOfPixels() < _SMALLEST_LUNGS_ML:
        return None
    hu, grid = _coarse(ct)
    lungs = _lungs(hu, ~_padding(hu))
    return Lungs(lungs, grid) if lungs.sum() * _VOXEL_ML >= _SMALLEST_LUNGS_ML else None


class LungsSegmenter(Segmenter):
    name = "lungs"
    version = 1

    def __init__(self, protocol: Protocol) -> None:
        super().__init__(protocol)
        cts = [name for name, modality in protocol.channels.items() if modality == "ct"]
        if not cts or len(protocol.labels) > 1:
            raise InputError(
                "segmenter=lungs segments one tissue on a CT, and this run has the channels "
                f"{', '.join(protocol.channels)} and the tissues {', '.join(protocol.labels)}. "
                "Use data=chest or data=chest_pet_ct."
            )
        self.channel = protocol.reference if protocol.reference in cts else cts[0]
        self.label = protocol.written_labels[0]
        self.key = make_key(self.name, self.version, self.channel, self.label)

    def methods_sentence(self, provenance: str) -> str:
        return "The aerated lungs were outlined by their density in CT, without the large airways."

    def segment(self, scan: Scan, device: str) -> Segmentation:
        if self.channel not in scan.channels:
            raise CaseError(f"segmenter=lungs needs the {self.channel} image. Add it.")
        hu, grid = _coarse(scan.channels[self.channel])
        scanned = ~_padding(hu)
        lungs = _lungs(hu, scanned)
        if (volume := lungs.sum() * _VOXEL_ML) < _SMALLEST_LUNGS_ML:
            raise CaseError(
                f"no lungs found: {self.channel} has {volume:.0f} ml of aerated lung, and the "
                f"minimum is {_SMALLEST_LUNGS_ML}. Give a whole chest CT in HU, or a mask."
            )
        box = bounding_box(lungs, margin=2)
        share = grid.cropped(box).image(lungs[box].astype(np.float32))
        mask = (scan.to_user_grid(share, labels=False) >= 0.5) * self.label
        return Segmentation(mask, warnings=_warnings(lungs, scanned))


def _coarse(ct: sitk.Image) -> tuple[FloatArray, Grid]:
    """The CT on a coarse upright grid. Averaging first removes the noise of a low-dose scan."""
    factor = max(1, int(_VOXEL_MM / ct.GetSpacing()[0] + 0.01))
    averaged = sitk.BinShrink(ct, [min(factor, length) for length in ct.GetSize()])
    grid = Grid.of(averaged).upright(_VOXEL_MM)
    array = sitk.GetArrayFromImage(averaged)
    return resample(array, Grid.of(averaged), grid, extrapolate=True), grid


def _padding(hu: FloatArray) -> BoolArray:
    """The constant air outside the scanned circle, which would join a cut lung to the room."""
    flat = (hu < -990) & (ndimage.morphological_gradient(hu, (1, 3, 3)) < 0.01)
    parts, _ = ndimage.label(flat, _IN_SLICE)
    at_corners = np.isin(parts, parts[:, [0, 0, -1, -1], [0, -1, 0, -1]]) & flat
    return ndimage.binary_dilation(at_corners, np.ones((1, 3, 3)))


def _lungs(hu: FloatArray, scanned: BoolArray) -> BoolArray:
    # Next to the padding even the chest wall is blurred to the density of lung.
    clear = ndimage.binary_erosion(scanned, _IN_SLICE, iterations=2, border_value=1)
    aerated = (hu < _AERATED_HU) & scanned & ~_gas(hu, clear)
    parts, _ = ndimage.label(aerated & clear)
    in_body = _between_body_walls(hu)
    kept = [n for n in _large(parts) if _is_lung(parts == n, hu, in_body)]
    if not kept:
        return np.zeros_like(scanned)
    # What lies wholly below the largest part is bowel.
    boxes = ndimage.find_objects(parts)
    base = boxes[kept[0] - 1][0].start
    lungs = np.isin(parts, [n for n in kept if boxes[n - 1][0].stop > base])
    box = bounding_box(lungs, margin=4)
    whole = ndimage.binary_dilation(lungs[box], _IN_SLICE, iterations=2, mask=aerated[box])
    lungs[box] = _with_vessels(whole)
    return lungs


def _gas(hu: FloatArray, within: BoolArray) -> BoolArray:
    """Airways, bowel gas and the room, each with its blurred rim."""
    dark = (hu < _WALL_HU) & within
    sections, _ = ndimage.label(dark, _IN_SLICE)
    narrow = np.bincount(sections.ravel()) * _VOXEL_MM**2 < _WIDEST_AIRWAY_MM2
    gas = dark & (narrow & _mostly(hu < _NARROW_GAS_HU, sections))[sections]
    pockets, _ = ndimage.label(dark & ~gas)
    gas |= (pockets > 0) & _mostly(hu < _GAS_HU, pockets)[pockets]
    return gas | (ndimage.binary_dilation(gas, iterations=2) & ~dark)


def _mostly(where: BoolArray, parts: IntArray) -> BoolArray:
    """For each part's number, whether over half of the part is in `where`."""
    sizes = np.bincount(parts.ravel())
    return 2 * np.bincount(parts[where], minlength=len(sizes)) > sizes


def _large(parts: IntArray) -> list[int]:
    """The numbers of the parts that could be a lobe, largest first."""
    sizes = np.bincount(parts.ravel())[1:] * _VOXEL_ML
    return [int(n) + 1 for n in np.argsort(-sizes)[: np.count_nonzero(sizes >= _SMALLEST_PART_ML)]]


def _between_body_walls(hu: FloatArray) -> BoolArray:
    """Voxels with body in front and behind, or on both sides. This excludes the table's foam."""
    thick, _ = ndimage.label(ndimage.minimum_filter(hu, (1, 3, 3)) > _AERATED_HU / 2)
    body = np.isin(thick, _large(thick)[:1])
    between = np.zeros_like(body)
    for axis in (1, 2):
        before = np.logical_or.accumulate(body, axis)
        between |= before & np.flip(np.logical_or.accumulate(np.flip(body, axis), axis), axis)
    return between


def _is_lung(part: BoolArray, hu: FloatArray, in_body: BoolArray) -> bool:
    box = bounding_box(part)
    inner = hu[box][ndimage.binary_erosion(part[box], iterations=2)]
    return bool(inner.size and np.median(inner) > _GAS_HU and in_body[part].mean() > 1 / 3)


def _with_vessels(lungs: BoolArray) -> BoolArray:
    """Closes gaps of up to about 8 mm, and fills whatever the lung surrounds."""
    closed = ndimage.binary_closing(np.pad(lungs, 2), iterations=2)[2:-2, 2:-2, 2:-2]
    return ndimage.binary_fill_holes(closed)


def _warnings(lungs: BoolArray, scanned: BoolArray) -> tuple[str, ...]:
    warnings = []
    edge = ~ndimage.binary_erosion(scanned)
    if np.count_nonzero(lungs & edge) * _VOXEL_MM**2 > _CUT_MM2:
        warnings.append("the lungs are cut by the edge of the scan. Check that this is intended.")
    if (volume := lungs.sum() * _VOXEL_ML) < _USUAL_LUNGS_ML:
        warnings.append(
            f"only {volume:.0f} ml of aerated lung were found, and dense lung is left out. "
            "Look at the mask."
        )
    return tuple(warnings)
