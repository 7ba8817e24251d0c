"""How far a segmenter trusts its own mask."""

import numpy as np

from radnet.arrays import BoolArray, FloatArray

# Below this a probability is the network's floor, whose sum grows with the size of the scan.
_FLOOR = 0.1


def mask_uncertainty(probabilities: FloatArray, regions: BoolArray) -> float:
    """One less the mean expected Dice, 2 sum(p in mask) / (|mask| + sum(p)), of the regions drawn.

    Both arrays are indexed (region, z, y, x).
    """
    expected = [
        2 * chance[drawn].sum() / (drawn.sum() + chance[chance > _FLOOR].sum())
        for chance, drawn in zip(probabilities, regions, strict=True)
        if drawn.any()
    ]
    return 1 - float(np.mean(expected)) if expected else 1.0
