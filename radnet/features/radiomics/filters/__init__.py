"""The image filters. Each computes only the requested box, with the values that filtering the
whole image would give there."""

from collections.abc import Callable, Iterator

import numpy as np

from radnet.arrays import FloatArray
from radnet.features.radiomics.filters import gaussian, patterns, wavelet
from radnet.features.radiomics.params import RadiomicsSettings
from radnet.features.radiomics.region import Box, PreparedImage

# Yields an array for each of the filter's names, or the reason why there is none.
Filter = Callable[[PreparedImage, Box, RadiomicsSettings], Iterator[FloatArray | str]]


def _pointwise(formula: Callable[[FloatArray, np.float64], FloatArray]) -> Filter:
    """A filter from a formula of each voxel x and the whole image's largest absolute value m."""

    def apply(image: PreparedImage, box: Box, settings: RadiomicsSettings) -> Iterator[FloatArray]:
        yield formula(image.array[box].astype(np.float64), image.magnitude)

    return apply


FILTERS: dict[str, Filter] = {
    "Original": lambda image, box, settings: iter([image.array[box]]),
    "Wavelet": wavelet.bands,
    "LoG": gaussian.laplacians,
    "Square": _pointwise(lambda x, m: (1 / np.sqrt(m) * x) ** 2),
    "SquareRoot": _pointwise(lambda x, m: np.sign(x) * np.sqrt(m * np.abs(x))),
    "Logarithm": _pointwise(lambda x, m: np.sign(x) * np.log(np.abs(x) + 1) * (m / np.log(m + 1))),
    "Exponential": _pointwise(lambda x, m: np.exp(np.log(m) / m * x)),
    "Gradient": gaussian.gradient,
    "LBP2D": patterns.planar,
    "LBP3D": patterns.spherical,
}
