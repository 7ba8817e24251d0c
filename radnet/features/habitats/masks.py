"""One case's habitats as masks."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from radnet.arrays import FloatArray, IntArray
from radnet.features.habitats.clusters import habitat_names
from radnet.imaging.grid import Grid, bounding_box, resample


class HabitatMasks:
    """Habitats that can be laid on any grid. `labels` is 0 outside the lesion."""

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    unmeasured: Sequence[str] = ()

    def __init__(self, labels: IntArray, grid: Grid, count: int) -> None:
        self._labels, self._grid, self._count = labels, grid, count

    def on(self, lesion: sitk.Image, to_reference: FloatArray) -> dict[str, sitk.Image]:
        """Each habitat on the grid of `lesion`, whose voxels they share out between them."""
        labels = self._labels_on(lesion, to_reference)
        names = enumerate(habitat_names(self._count), start=1)
        return {name: Grid.of(lesion).image(labels == number) for number, name in names}

    def maps(self, lesion: sitk.Image) -> dict[str, sitk.Image]:
        return {"habitats": Grid.of(lesion).image(self._labels_on(lesion, np.eye(4)))}

    def _labels_on(self, lesion: sitk.Image, to_reference: FloatArray) -> IntArray:
        inside = sitk.GetArrayViewFromImage(lesion)
        box = bounding_box(inside)
        labels = np.zeros(inside.shape, np.uint8)
        if not inside[box].size:
            return labels
        target, inside = Grid.of(lesion).moved(to_reference).cropped(box), inside[box] > 0
        found = resample(self._labels, self._grid, target, labels=True)
        if not found[inside].all():
            nearest = ndimage.distance_transform_edt(self._labels == 0, None, False, True)
            filled = self._labels[tuple(nearest)]
            found = resample(filled, self._grid, target, labels=True, extrapolate=True)
        labels[box] = found * inside
        return labels
