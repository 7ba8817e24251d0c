"""Small studies for the tests of models from other tools."""

from functools import cache

import numpy as np
import SimpleITK as sitk
from pydantic import TypeAdapter

from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.imaging import prepare_scan
from radnet.segmentation.base import load_segmenter, save_segmenter
from radnet.segmentation.settings import SegmenterSettings
from radnet.settings.compose import compose

GLIOMA = Protocol(
    dict.fromkeys(("t1", "t1c", "t2", "flair"), "mr"),
    "t1c",
    1.0,
    {"oedema": (2,), "necrosis": (1,), "enhancing": (4, 3)},
    {
        "wt": ("oedema", "necrosis", "enhancing"),
        "tc": ("necrosis", "enhancing"),
        "et": ("enhancing",),
    },
)
# For each channel: background, necrosis, oedema, unused, enhancing.
_BRIGHTNESS = {
    "t1": (500, 300, 450, 0, 480),
    "t1c": (600, 350, 550, 0, 1400),
    "t2": (300, 1000, 700, 0, 500),
    "flair": (200, 350, 600, 0, 450),
}


def study(folder, seed, stored_as="LPS"):
    """A masked head with a layered tumour: the files of each channel, the scan and its mask."""
    random = np.random.default_rng(seed)
    shape = np.array([18, 22, 20])
    position = np.moveaxis(np.indices(shape), 0, -1)
    head = np.linalg.norm((position - (shape - 1) / 2) / (8, 9, 8), axis=-1) < 1
    distance = np.linalg.norm(position - shape / 2 - random.uniform(-2, 1, 3), axis=-1)
    labels = np.array([1, 4, 2, 0], np.uint8)[np.digitize(distance, (2.5, 4, 5.5))] * head
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: folder / f"{name}.nii.gz" for name in _BRIGHTNESS}
    for name, levels in _BRIGHTNESS.items():
        values = (np.array(levels)[labels] + random.normal(0, 25, shape)) * head
        image = sitk.GetImageFromArray(values.astype(np.int16))
        sitk.WriteImage(sitk.DICOMOrient(image, stored_as), files[name])
    mask = sitk.DICOMOrient(sitk.GetImageFromArray(labels), stored_as)
    return files, scan_of(files, GLIOMA), mask


def scan_of(files, protocol):
    return prepare_scan({name: Source(path) for name, path in files.items()}, protocol)


def labels_of(segmenter, scan):
    return sitk.GetArrayFromImage(segmenter.segment(scan, "cpu").mask)


@cache
def segmenter_settings(option, *values):
    config = compose("train", [f"segmenter={option}", *(f"segmenter.{text}" for text in values)])
    return TypeAdapter(SegmenterSettings).validate_python(config["segmenter"])


def reloaded(segmenter, folder):
    save_segmenter(segmenter, folder)
    return load_segmenter(folder, segmenter.protocol)


class Trap:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")
