"""Local binary patterns: which points on a circle or sphere are as bright as its centre."""

import math
import warnings
from collections.abc import Iterator

import numpy as np

from radnet.arrays import FloatArray
from radnet.features.radiomics.params import RadiomicsSettings
from radnet.features.radiomics.region import Box, PreparedImage


def planar(image: PreparedImage, box: Box, settings: RadiomicsSettings) -> Iterator[FloatArray]:
    """scikit-image's pattern on each plane across force2Ddimension, in the image's pixel type."""
    from skimage.feature import local_binary_pattern

    axis = settings.force2Ddimension
    sides = list(box)
    sides[0], sides[axis] = sides[axis], sides[0]
    planes, rows, columns = sides
    margin = math.ceil(settings.lbp2DRadius) + 1
    # The rounding of the sample coordinates decides ties, so the planes are not cropped at 0.
    block = image.array.swapaxes(0, axis)[planes, : rows.stop + margin, : columns.stop + margin]
    options = (settings.lbp2DSamples, settings.lbp2DRadius, settings.lbp2DMethod)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Applying `local_binary_pattern` to floating-point")
        codes = np.array([local_binary_pattern(p.copy(), *options)[rows, columns] for p in block])
    yield codes.astype(block.dtype).swapaxes(0, axis)


def spherical(image: PreparedImage, box: Box, settings: RadiomicsSettings) -> Iterator[FloatArray]:
    """The pattern's strength in each degree of spherical harmonics, then the samples' kurtosis.

    With b(v) = 1 where vertex v of an icosphere is at least as bright as the centre, degree n has
    c(m) = sum_v b(v) Y(n, m, v), and the strength Re sqrt(sum_v (sum_m c(m) Y(n, m, v))^2)
    (Banerjee et al. 2013). Only the voxels of the regions are computed.
    """
    from scipy import ndimage
    from scipy.stats import kurtosis

    radius, levels = settings.lbp3DIcosphereRadius, settings.lbp3DLevels
    vertices = _icosphere(settings.lbp3DIcosphereSubdivision, radius)
    harmonics = np.hstack([_harmonics(degree, vertices, radius) for degree in range(levels)])
    # Prefilter the whole image, since in a flat neighbourhood a sample's last bit decides b.
    spline = ndimage.spline_filter(image.array, mode="constant")
    out = np.zeros((levels + 1, *image.array[box].shape))
    centres = np.argwhere(image.in_regions[box])
    for start in range(0, len(centres), 8192):
        local = centres[start : start + 8192]
        points = local + [side.start for side in box]
        places = np.moveaxis(points[:, None] + vertices, 2, 0)
        samples = ndimage.map_coordinates(spline, places, image.array.dtype, prefilter=False)
        brighter = samples >= image.array[tuple(points.T)][:, None]
        z, y, x = local.T
        coefficients = np.sum(brighter[:, :, None] * harmonics, axis=1)
        for degree in range(levels):
            orders = range(degree**2, (degree + 1) ** 2)
            projection = sum(coefficients[:, [m]] * harmonics[:, m] for m in orders)
            # cumsum adds in PyRadiomics' order, whose rounding decides the bin of tied patterns.
            out[degree, z, y, x] = np.sqrt(np.cumsum(projection**2, axis=1)[:, -1]).real
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Precision loss")
            out[-1, z, y, x] = kurtosis(samples, axis=1)
    yield from out


def _icosphere(subdivisions: int, radius: float) -> FloatArray:
    """The vertices of a subdivided icosahedron.

    Their order and rounding are those of trimesh, which PyRadiomics uses, since both decide ties.
    """
    short, long = 0.5257311121191336, 0.85065080835204
    rectangle = np.array([(x, y, 0) for y in (long, -long) for x in (-short, short)])
    vertices = np.vstack([np.roll(rectangle, shift, axis=1) for shift in range(3)])
    for _ in range(max(subdivisions, 1)):
        if subdivisions:
            # Add the midpoint of each edge. Vertices that share no edge are much further apart.
            first, second = np.tril_indices(len(vertices), -1)
            distances = np.linalg.norm(vertices[first] - vertices[second], axis=1)
            edges = distances < 1.4 * distances.min()
            vertices = np.vstack([vertices, (vertices[first[edges]] + vertices[second[edges]]) / 2])
        lengths = np.sqrt(vertices**2 @ [1, 1, 1])[:, None]
        vertices += vertices / lengths * (radius - lengths)
    return vertices


def _harmonics(degree: int, vertices: FloatArray, radius: float) -> FloatArray:
    """Y [vertex, order]. PyRadiomics' values are those with the two angles exchanged, as here."""
    from scipy.special import sph_harm_y

    polar, azimuth = np.arccos(vertices[:, 2] / radius), np.arctan2(vertices[:, 1], vertices[:, 0])
    return sph_harm_y(degree, np.arange(-degree, degree + 1), azimuth[:, None], polar[:, None])
