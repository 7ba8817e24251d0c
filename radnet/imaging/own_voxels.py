"""A channel on the grid of its own file, for features that are measured without resampling."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from radnet.arrays import FloatArray
from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.imaging.brain.bias import bias_corrected
from radnet.imaging.formats.reading import CaseReader, read_file, reading
from radnet.imaging.formats.source_files import is_image_file, is_nifti
from radnet.imaging.grid import Grid, resample
from radnet.imaging.intensity import ZScore, background_value, fill_holes
from radnet.imaging.scan import Scan, move_label_image


@dataclass(frozen=True)
class OwnVoxels:
    image: sitk.Image
    # Takes a position in this image to the same anatomy in the reference image.
    to_reference: FloatArray

    @classmethod
    def read(cls, source: Source, channel: str, scan: Scan, protocol: Protocol) -> "OwnVoxels":
        """Read a channel's stored values, with N4 and z-scoring if the protocol asks for them."""
        place, modality = scan.placements[channel], protocol.channels[channel]
        array, grid = _stored(source, channel, protocol), place.grid.unsheared()
        if place.grid.sheared:
            array = resample(
                array.astype(np.float32), place.grid, grid, fill=background_value(modality)
            )
        back = np.linalg.inv(place.transform)
        scale = scan.scales.get(channel)
        if scale and protocol.brain and protocol.brain.n4:
            imaged = fill_holes(sitk.GetArrayViewFromImage(scan.channels[channel]) != 0)
            within = resample(imaged, scan.grid, grid, back, labels=True)
            array = bias_corrected(array.astype(np.float32), within, grid)
            scale = ZScore.of(array[within], channel)
        if scale and protocol.normalise:
            array = scale.standardise(array.astype(np.float32))
        image = grid.image(array)
        if is_image_file(source.path) and not is_nifti(source.path):
            _place_as_itk_does(image, source)
        return cls(image, scan.placements[scan.reference].transform @ back)

    @property
    def is_moved(self) -> bool:
        """Whether registration has moved it against the reference image."""
        return not np.allclose(self.to_reference, np.eye(4))

    def onto(self, labels: sitk.Image) -> sitk.Image:
        """A label map in the reference image's space, on this image's grid."""
        return move_label_image(labels, Grid.of(self.image), self.to_reference)

    def back(self, labels: sitk.Image, grid: Grid) -> sitk.Image:
        """A label map in this image's space, on a grid in the reference image's."""
        return move_label_image(labels, grid, np.linalg.inv(self.to_reference))


def _place_as_itk_does(image: sitk.Image, source: Source) -> None:
    """Use ITK's exact geometry, whose last digit decides ties in nearest-neighbour resampling."""
    header = sitk.ImageFileReader()
    header.SetFileName(str(source.path))
    header.ReadImageInformation()
    exact = Grid(header.GetSize(), header.GetSpacing(), header.GetOrigin(), header.GetDirection())
    if header.GetDimension() == 3 and exact.matches(Grid.of(image)):
        image.SetSpacing(exact.spacing)
        image.SetOrigin(exact.origin)
        image.SetDirection(exact.direction)


def _stored(source: Source, channel: str, protocol: Protocol) -> NDArray[Any]:
    """A channel's voxels in the type that ITK would give, which PyRadiomics' rounding follows."""
    choice = protocol.choose.get(channel)
    if is_image_file(source.path):
        with reading(source.path):
            array = read_file(source.path, channel, source.choice, choice).array
        if array.dtype.kind != "f" or np.isfinite(array).all():
            return array
    with CaseReader() as reader:
        array = reader.channel(source, channel, protocol.channels[channel], choice).array
    whole = array.astype(np.int32)
    return whole if np.array_equal(whole, array) else array
