"""Between a scan and a network that was trained by another tool."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import SimpleITK as sitk
from pydantic import TypeAdapter

from radnet.arrays import FloatArray
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.files import read_json, write_json
from radnet.imaging import Scan
from radnet.imaging.grid import Grid
from radnet.segmentation import Segmentation
from radnet.segmentation.postprocessing import chosen_lesions, draw
from radnet.segmentation.settings import Orientation, Share

T = TypeVar("T")
# The last two letters of a file in axial slices.
_AXIAL = ("PS", "AS", "PI", "AI")


@dataclass(frozen=True)
class Adapter:
    # Our channel for each of the network's inputs.
    channels: tuple[str, ...]
    # The tissue that each of the network's outputs draws. None is background, or left out.
    tissues: tuple[str | None, ...]
    # Whether the outputs are classes of a softmax, and not regions that may overlap.
    exclusive: bool
    # Of the files that it was trained on. None takes each scan as its file is stored.
    orientation: Orientation | None
    smallest_share: Share
    review_above: Share

    def check(self, protocol: Protocol) -> None:
        """Refuses a saved model that is used with another study's preset."""
        drawn = dict.fromkeys(tissue for tissue in self.tissues if tissue)
        if set(self.channels) - set(protocol.channels) or set(drawn) != set(protocol.labels):
            raise InputError(
                f"The segmenter draws {', '.join(drawn)} on {', '.join(self.channels)}, and this "
                f"run has {', '.join(protocol.labels)} on {', '.join(protocol.channels)}. Use the "
                "same data preset."
            )

    def volume(self, scan: Scan) -> tuple[FloatArray, Grid]:
        """The network's input, indexed (channel, z, y, x), and its grid."""
        images = model_images(scan, self.channels, self.orientation or _stored_as(scan))
        return np.stack([sitk.GetArrayViewFromImage(one) for one in images]), Grid.of(images[0])

    def nested(self, probabilities: FloatArray, protocol: Protocol) -> FloatArray:
        """For each nested region, a chance that is over a half just where the network draws it."""
        tissues = list(protocol.labels)
        chances = []
        for level in range(len(tissues)):
            inside = np.array([tissue in tissues[level:] for tissue in self.tissues])
            chance = probabilities[inside].max(axis=0)
            if self.exclusive:
                chance = chance / (chance + probabilities[~inside].max(axis=0))
            chances.append(chance)
        return np.stack(chances)

    def drawing(
        self, nested: FloatArray, grid: Grid, scan: Scan, protocol: Protocol, warnings: list[str]
    ) -> Segmentation:
        """The mask on the user's grid, from chances on the grid of `volume`."""
        lesions = chosen_lesions(nested[0] > 0.5, grid, scan, self.smallest_share)
        if self.orientation is None and (code := _stored_as(scan))[1:] not in _AXIAL:
            warnings.append(
                f"the scan is stored as {code}, not in axial slices, and the segmenter does not "
                "say how its training files were. Give that, such as segmenter.orientation=LPS."
            )
        return draw(
            nested, lesions, grid, scan, protocol.written_labels, self.review_above, warnings
        )


def model_images(scan: Scan, channels: Sequence[str], orientation: str) -> list[sitk.Image]:
    """Channels as files would hold them. MRI is on the scanner's scale again, so that the model's
    own normalisation applies, whatever it is."""
    if missing := [name for name in channels if name not in scan.channels]:
        raise CaseError(
            f"there is no {' or '.join(missing)} image, which this segmenter needs. Add it, give a "
            "mask, or use a segmenter that does without."
        )
    return [sitk.DICOMOrient(scan.unscaled(name), orientation) for name in channels]


def write_recipe(recipe: Any, path: Path) -> None:
    write_json(path, asdict(recipe))


def read_recipe(kind: type[T], path: Path) -> T:
    try:
        return TypeAdapter(kind).validate_python(read_json(path))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is damaged, or names what radnet does not run. Copy the model again."
        ) from error


def _stored_as(scan: Scan) -> str:
    axes = scan.user_grid.direction
    return str(sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines(axes))
