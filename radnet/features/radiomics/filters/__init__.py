"""The image filters. Each computes only the requested box, with the values that filtering the
whole image would give there.

In the formulas of the pointwise filters, x is a voxel and M the image's largest absolute value.
"""

from collections.abc import Callable, Iterator

import numpy as np

from radnet.arrays import FloatArray
from radnet.features.radiomics.filters import gaussian, patterns, wavelet
from radnet.features.radiomics.params import RadiomicsSettings
from radnet.features.radiomics.region import Box, PreparedImage


def original(
    prepared: PreparedImage, box: Box, settings: RadiomicsSettings
) -> Iterator[FloatArray]:
    yield prepared.array[box]


def square(prepared: PreparedImage, box: Box, settings: RadiomicsSettings) -> Iterator[FloatArray]:
    """(x / sqrt(M))^2"""
    yield (1 / np.sqrt(prepared.magnitude) * prepared.array[box].astype(np.float64)) ** 2


def square_root(
    prepared: PreparedImage, box: Box, settings: RadiomicsSettings
) -> Iterator[FloatArray]:
    """sign(x) sqrt(M |x|)"""
    x = prepared.array[box].astype(np.float64)
    yield np.sign(x) * np.sqrt(prepared.magnitude * np.abs(x))


def logarithm(
    prepared: PreparedImage, box: Box, settings: RadiomicsSettings
) -> Iterator[FloatArray]:
    """sign(x) log(|x| + 1) M / log(M + 1)"""
    x = prepared.array[box].astype(np.float64)
    yield np.sign(x) * np.log(np.abs(x) + 1) * (prepared.magnitude / np.log(prepared.magnitude + 1))


def exponential(
    prepared: PreparedImage, box: Box, settings: RadiomicsSettings
) -> Iterator[FloatArray]:
    """exp(x log(M) / M)"""
    yield np.exp(
        np.log(prepared.magnitude) / prepared.magnitude * prepared.array[box].astype(np.float64)
    )


# Yields an array for each of the filter's names, or the reason why there is none.
Filter = Callable[[PreparedImage, Box, RadiomicsSettings], Iterator[FloatArray | str]]

FILTERS: dict[str, Filter] = {
    "Original": original,
    "Wavelet": wavelet.bands,
    "LoG": gaussian.laplacians,
    "Square": square,
    "SquareRoot": square_root,
    "Logarithm": logarithm,
    "Exponential": exponential,
    "Gradient": gaussian.gradient,
    "LBP2D": patterns.planar,
    "LBP3D": patterns.spherical,
}
