"""Converts scans to the input of another tool's network, and its output to radnet's masks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydantic import TypeAdapter

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.files import read_json
from radnet.imaging import Scan
from radnet.imaging.grid import Grid
from radnet.segmentation.base import Segmentation
from radnet.segmentation.postprocessing import chosen_lesions, to_segmentation
from radnet.segmentation.settings import Orientation, Share

# The last two letters of the orientation of a file that is stored in axial slices.
_AXIAL = ("PS", "AS", "PI", "AI")


@dataclass(frozen=True)
class Adapter:
    # Our channel for each of the network's inputs.
    channels: tuple[str, ...]
    # The tissue of each of the network's outputs. None is background, or left out.
    tissues: tuple[str | None, ...]
    # Whether the outputs are classes of a softmax, and not regions that may overlap.
    exclusive: bool
    # The orientation of its training files. None takes each scan as its file is stored.
    orientation: Orientation | None
    smallest_share: Share
    review_above: Share

    def check(self, protocol: Protocol) -> None:
        """Refuses a saved model that is used with another study's preset."""
        tissues = dict.fromkeys(tissue for tissue in self.tissues if tissue)
        if set(self.channels) - set(protocol.channels) or set(tissues) != set(protocol.labels):
            raise InputError(
                f"The segmenter outputs {', '.join(tissues)} from {', '.join(self.channels)}, and "
                f"this run has {', '.join(protocol.labels)} on {', '.join(protocol.channels)}. "
                "Use the same data preset."
            )

    def volume(self, scan: Scan) -> tuple[FloatArray, Grid]:
        """The network's input, indexed (channel, z, y, x), and its grid."""
        images = model_images(scan, self.channels, self.orientation or _stored_as(scan))
        return np.stack([sitk.GetArrayViewFromImage(one) for one in images]), Grid.of(images[0])

    def nested(self, outputs: Iterable[FloatArray], protocol: Protocol) -> FloatArray:
        """Each nested region's probability, above 0.5 exactly where the network predicts it."""
        highest: dict[str | None, FloatArray] = {}
        for tissue, output in zip(self.tissues, outputs, strict=True):
            highest[tissue] = np.maximum(highest.get(tissue, output), output)
        tissues = list(protocol.labels)
        regions = []
        for level in range(len(tissues)):
            region = reduce(np.maximum, (highest[tissue] for tissue in tissues[level:]))
            if self.exclusive:
                rest = reduce(np.maximum, (highest[other] for other in [None, *tissues[:level]]))
                # Outside a crop, every class is 0.
                region = region / (region + rest).clip(min=1e-12)
            regions.append(region)
        return np.stack(regions)

    def segmentation(
        self, nested: FloatArray, grid: Grid, scan: Scan, protocol: Protocol, warnings: list[str]
    ) -> Segmentation:
        """The mask on the user's grid, from probabilities on the grid of `volume`."""
        lesions = chosen_lesions(nested[0] > 0.5, grid, scan, self.smallest_share)
        if self.orientation is None and (code := _stored_as(scan))[1:] not in _AXIAL:
            warnings.append(
                f"the scan is stored as {code}, not in axial slices, and the segmenter does not "
                "record the orientation of its training files. Give it, such as "
                "segmenter.orientation=LPS."
            )
        return to_segmentation(
            nested, lesions, grid, scan, protocol.written_labels, self.review_above, warnings
        )


def model_images(scan: Scan, channels: Sequence[str], orientation: str) -> list[sitk.Image]:
    """The channels in an orientation, with MRI on the scanner's scale: the model normalises it."""
    if missing := [name for name in channels if name not in scan.channels]:
        raise CaseError(
            f"there is no {' or '.join(missing)} image, which this segmenter needs. Add it, give a "
            "mask, or use a segmenter that does not need it."
        )
    return [sitk.DICOMOrient(scan.unscaled(name), orientation) for name in channels]


def read_config[T](kind: type[T], path: Path) -> T:
    try:
        return TypeAdapter(kind).validate_python(read_json(path))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or names what radnet does not run. Copy the model again."
        ) from error


def _stored_as(scan: Scan) -> str:
    axes = scan.user_grid.direction
    return str(sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(axes))
