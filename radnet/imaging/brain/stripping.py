"""Skull stripping: recognising a scan that is already stripped, and deepbet's brain mask."""

import warnings
from functools import cache
from typing import Any, NoReturn

import numpy as np
from scipy import ndimage

from radnet.arrays import BoolArray, FloatArray
from radnet.errors import CaseError
from radnet.imaging.grid import Grid, resample
from radnet.imaging.intensity import blank_value, fill_holes
from radnet.imaging.volume import Volume

# The largest adult brains, with their fluid, are near 2,000 ml; a head is over 3,000.
_MAX_BRAIN_ML = 2300
# Bone is dark in every sequence, so a head has a dark layer under its surface and a brain has not.
_MAX_DARK_SHELL = 0.25
_COARSE_MM = 3.0


def is_stripped(volume: Volume) -> bool:
    """Whether the image is blank outside something that has a brain's size and no skull."""
    blank = blank_value(volume.array)
    if blank is None:
        return False
    grid = volume.grid.upright(_COARSE_MM)
    array = resample(volume.array, volume.grid, grid, labels=True, fill=blank)
    inside = fill_holes(array != blank)
    if not 0 < inside.sum() * grid.voxel_ml < _MAX_BRAIN_ML:
        return False
    return _dark_shell(array, inside) < _MAX_DARK_SHELL


def _dark_shell(array: FloatArray, inside: BoolArray) -> float:
    """The largest share of voxels under half the median, among layers 6 to 18 mm deep."""
    values = array - array[inside].min()
    dark = values < np.median(values[inside]) / 2
    inside = ndimage.binary_erosion(inside, iterations=2, border_value=1)
    shares = []
    for _ in range(4):
        deeper = ndimage.binary_erosion(inside, border_value=1)
        layer, inside = inside & ~deeper, deeper
        shares.append(dark[layer].mean() if layer.any() else 0.0)
    return float(max(shares))


def predicted_mask(volume: Volume, channel: str) -> tuple[BoolArray, Grid]:
    """deepbet's mask, on a 1 mm grid. The network was trained on T1-weighted heads."""
    import torch

    grid = volume.grid.upright(1.0)
    array = resample(volume.array, volume.grid, grid, fill=float(volume.array.min()))
    # From (head, back, left) to the (right, front, head) order that the network expects.
    ras = np.ascontiguousarray(array.T[::-1, ::-1])
    threads = torch.get_num_threads()
    # Rounding depends on the thread count, and would move voxels across the mask's edge.
    torch.set_num_threads(1)
    try:
        with warnings.catch_warnings(action="ignore"):
            network = _network()
            try:
                mask = network.postprocess(network.run_model(ras) > 0.5)
            except (AssertionError, ValueError):
                refuse_no_brain(channel)
    finally:
        torch.set_num_threads(threads)
    return np.ascontiguousarray(mask[::-1, ::-1].T, bool), grid


def refuse_no_brain(channel: str) -> NoReturn:
    raise CaseError(
        f"no brain was found in {channel}. Check that it is an MRI of a whole head; for another "
        "part of the body, set data.brain=null."
    ) from None


@cache
def _network() -> Any:
    from deepbet import BrainExtraction

    return BrainExtraction(no_gpu=True)
