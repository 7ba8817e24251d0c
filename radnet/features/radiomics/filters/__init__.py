"""The derived images. Each filter works out only the box that is asked for, from the voxels within
its reach, and gives there what it would give on the whole image."""

from collections.abc import Callable, Iterator

import numpy as np

from radnet.arrays import FloatArray
from radnet.features.radiomics.filters import gaussian, patterns, wavelet
from radnet.features.radiomics.params import Settings
from radnet.features.radiomics.region import Box, Volume


def original(volume: Volume, box: Box, settings: Settings) -> Iterator[FloatArray]:
    yield volume.array[box]


def square(volume: Volume, box: Box, settings: Settings) -> Iterator[FloatArray]:
    """(x / sqrt(M))^2"""
    yield (1 / np.sqrt(volume.magnitude) * volume.array[box].astype(np.float64)) ** 2


def square_root(volume: Volume, box: Box, settings: Settings) -> Iterator[FloatArray]:
    """sign(x) sqrt(M |x|)"""
    x = volume.array[box].astype(np.float64)
    yield np.sign(x) * np.sqrt(volume.magnitude * np.abs(x))


def logarithm(volume: Volume, box: Box, settings: Settings) -> Iterator[FloatArray]:
    """sign(x) log(|x| + 1) M / log(M + 1)"""
    x = volume.array[box].astype(np.float64)
    yield np.sign(x) * np.log(np.abs(x) + 1) * (volume.magnitude / np.log(volume.magnitude + 1))


def exponential(volume: Volume, box: Box, settings: Settings) -> Iterator[FloatArray]:
    """exp(x log(M) / M)"""
    yield np.exp(np.log(volume.magnitude) / volume.magnitude * volume.array[box].astype(np.float64))


# Yields an array for each of the filter's names, or the reason why there is none.
Filter = Callable[[Volume, Box, Settings], Iterator[FloatArray | str]]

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
