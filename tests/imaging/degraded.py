"""Faults made in a stripped and registered study, each with the check that should find it."""

import numpy as np
import SimpleITK as sitk

from tests.imaging.studies import acquired, like, shaken, voxels


def _restripped(array, image):
    return like((array * (voxels(image) > 0)).astype(np.float32), image)


def _without_contrast(images, random):
    array = voxels(images["t1"])
    noise = random.normal(0, 0.04 * np.median(array[array > 0]), array.shape)
    return {"t1": images["t1"], "t1c": _restripped(np.abs(array + noise), images["t1"])}


def _slipped(images, random):
    """Stripped with one mask, although FLAIR lies 5 mm aside."""
    slipped = np.roll(voxels(images["flair"]), 5, axis=1)
    return {"t1c": images["t1c"], "flair": _restripped(slipped, images["t1c"])}


def _upside_down(images, random):
    flair = like(voxels(images["flair"])[::-1], images["flair"])
    return {"t1c": images["t1c"], "flair": acquired(flair, np.eye(4), random)}


def _squashed(images, random):
    image = sitk.Image(images["t1c"])
    image.SetSpacing((1, 1, 0.5))
    return {"t1c": image}


def _thick(images, random):
    return {"t1c": acquired(images["t1c"], np.eye(4), random, spacing=(1, 1, 8))}


def shaken_and_stripped(image, random, mm=3.0):
    return _restripped(voxels(shaken(image, random, mm)), image)


BRAIN_FAULTS = {
    "FLAIR lacks the top": (
        "coverage",
        lambda s, _: {"t1c": s["t1c"], "flair": s["flair"][:, :, :105]},
    ),
    "T1c lacks the top": ("brain_cut_off", lambda s, _: {"t1c": s["t1c"][:, :, :105]}),
    "half the voxel size": ("brain_volume", _squashed),
    "8 mm slices": ("slice_thickness", _thick),
    "3 mm of motion, stripped": ("motion", lambda s, r: {"t1c": shaken_and_stripped(s["t1c"], r)}),
    "no contrast": ("contrast_uptake", _without_contrast),
    "no contrast, no T1 to compare": ("contrast_uptake", lambda s, _: {"t1c": s["t1"]}),
    "T1 and T1c swapped": ("contrast_uptake", lambda s, _: {"t1": s["t1c"], "t1c": s["t1"]}),
    "T2 and FLAIR swapped": (
        "sequence",
        lambda s, _: {"t1c": s["t1c"], "t2": s["flair"], "flair": s["t2"]},
    ),
    "T2 given as FLAIR": ("sequence", lambda s, _: {"t1c": s["t1c"], "flair": s["t2"]}),
    "FLAIR 5 mm aside": ("residual_shift", _slipped),
    "FLAIR upside down": ("registration", _upside_down),
}
