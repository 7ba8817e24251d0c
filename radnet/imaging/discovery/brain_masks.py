"""A skull stripper's mask, known by its voxels where its name says nothing."""

from pathlib import Path

import numpy as np

from radnet.cohort.case import Case
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError
from radnet.imaging.brain.quality import MIN_BRAIN_ML
from radnet.imaging.formats.reading import Reader, read_file, reading
from radnet.imaging.intensity import tissue_threshold

# A brain fills about 8% of a cube of 256 mm. Smaller masks are judged without reading an image.
_MIN_SHARE_OF_GRID = 0.03
_MIN_SHARE_OF_TISSUE = 0.9


def is_brain_mask(path: Path, case: Case, protocol: Protocol) -> bool:
    """Whether a mask is as large as a brain in a brain study, or holds all of an MRI's tissue."""
    sequences = {c: source for c, source in case.images.items() if protocol.channels[c] == "mr"}
    if not sequences:
        return False
    try:
        with reading(path):
            mask = read_file(path, "mask", None, None)
        inside = mask.array > 0
        count = np.count_nonzero(inside)
        if count < _MIN_SHARE_OF_GRID * inside.size:
            return False
        if protocol.brain and count * mask.grid.voxel_ml >= MIN_BRAIN_ML:
            return True
        with Reader() as reader:
            images = (reader.channel(source, name, "mr") for name, source in sequences.items())
            return any(
                inside[image.array > tissue_threshold(image.array)].mean() >= _MIN_SHARE_OF_TISSUE
                for image in images
                if image.grid.matches(mask.grid)
            )
    except CaseError:
        # The file stays with its case, which fails with this same error when it is read.
        return False
