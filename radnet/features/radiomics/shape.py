"""Shape features of a mask. Arrays and spacings are in (z, y, x) order.

The surface comes from marching cubes, and a 2D outline from marching squares. Every vertex lies
half-way between a voxel of the mask and a neighbour outside it.
"""

import functools
import math
from itertools import combinations, product

import numpy as np

from radnet.arrays import BoolArray, FloatArray, IntArray
from radnet.features.radiomics.kernels.distance import largest_distance

# A cube can be cut into triangles in several ways that differ in area and volume. These are the
# ways that give PyRadiomics' area and volume, found by measuring each cube alone. Word k is for
# the cube whose corners inside the mask are the bits of k; corner 4z + 2y + x is at (z, y, x).
# Three digits name a triangle's edges, in the order of the pairs of corners that they join.
# Cube 255 - k has the same triangles, facing the other way.
_TRIANGLES = """
- 210 034 342132 651 650260 034651 534654642 357 210357 574054 742572152 731671 267730270 674164014
742672 289 910890 034289 489349139 651289 965895850 034651289 653963893483 289357 910890357
574054289 574489549159 731671289 967730970890 674164014289 896486467 a84 210a84 3a8038 13aa821a2
651a84 650260a84 3a8038651 53aa825a2652 357a84 210357a84 7a8578058 a827a2572152 731671a84
267730270a84 1677a8178018 a827a2672 4a9249 a91a104a0 3a9392032 3a9139 6514a9249 a96650a604a0
3a9392032651 653963a93 4a9249357 a91a104a0357 a927a2572052 57a15a1a9 7316714a9249 730670960a904a0
01606707a0a9092 7a9679 9b6 610b609b0290 0349b6 29b42b34b13b1b6 b519b1 b509b0290 534b549b4194014
b53342b329b2 5693599b7397 730b709b0290156 5690599b7974094 156742b729b2 b739b3931 730b709b0290
19bb741b4014 742b729b2 8b6286 610b608b0 34838b3b6362032 8b6486346136 8b5851281 b508b0 0128b5853483
8b5853483 b738b3283356236 730b708b0156 5620528b7487 1568b7487 8b7731871281 730b708b0 0128b7487
8b7487 984694b64ab4 610b60ab04a0982 ab63a6036698068 13aab61a6982 9844ab4b5451941 b50ab04a0982
198018b53ab3 982b53ab3 984694564354ab7 430156982ab7 698568058ab7 156982ab7 843983931ab7 430982ab7
198018ab7 982ab7 ab64a6246 610b60ab04a0 3abb623b2032 13aab61a6 b51ab14a1241 b50ab04a0 012b53ab3
b53ab3 356436246ab7 430156ab7 562052ab7 156ab7 431241ab7 430ab7 012ab7 ab7
"""


def shape_3d(mask: BoolArray, spacing: FloatArray) -> dict[str, float]:
    """For the mesh's area A and volume V, and the variances l1 >= l2 >= l3 along the main axes:

    Sphericity = (36 pi V^2)^(1/3) / A     SphericalDisproportion = 1 / Sphericity
    Compactness1 = V / sqrt(pi A^3)        Compactness2 = Sphericity^3
    axis length = 4 sqrt(l)                Elongation = sqrt(l2 / l1), Flatness = sqrt(l3 / l1)

    A 2D diameter joins two vertices with the same z (Slice), y (Column) or x (Row).
    """
    area, volume = _area_and_volume(mask, spacing)
    least, minor, major = _axis_lengths(mask, spacing)
    outer = _outer_vertices(mask)
    in_plane = []
    for axis in range(3):
        vertices = np.concatenate([outer[outer[:, axis] % 2 == 0], _crossing_vertices(mask, axis)])
        in_plane.append(_diameter(vertices, spacing, axis))
    sphericity = (36 * math.pi * volume**2) ** (1 / 3) / area
    return {
        "Elongation": _ratio(minor, major),
        "Flatness": _ratio(least, major),
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": in_plane[1],
        "Maximum2DDiameterRow": in_plane[2],
        "Maximum2DDiameterSlice": in_plane[0],
        "Maximum3DDiameter": _diameter(outer, spacing),
        "MeshVolume": volume,
        "MinorAxisLength": minor,
        "Sphericity": sphericity,
        "SurfaceArea": area,
        "SurfaceVolumeRatio": _ratio(area, volume),
        "VoxelVolume": float(np.count_nonzero(mask) * np.prod(spacing)),
        "Compactness1": volume / math.sqrt(math.pi * area**3),
        "Compactness2": sphericity**3,
        "SphericalDisproportion": _ratio(1, sphericity),
    }


def shape_2d(mask: BoolArray, spacing: FloatArray) -> dict[str, float]:
    """For the outline's perimeter P and surface A, Sphericity = 2 sqrt(pi A) / P."""
    perimeter, surface = _perimeter_and_surface(mask, spacing)
    minor, major = _axis_lengths(mask, spacing)
    sphericity = 2 * math.sqrt(math.pi * surface) / perimeter
    return {
        "Elongation": _ratio(minor, major),
        "MajorAxisLength": major,
        "MaximumDiameter": _diameter(_outer_vertices(mask), spacing),
        "MeshSurface": surface,
        "MinorAxisLength": minor,
        "Perimeter": perimeter,
        "PerimeterSurfaceRatio": perimeter / surface,
        "PixelSurface": float(np.count_nonzero(mask) * np.prod(spacing)),
        "Sphericity": sphericity,
        "SphericalDisproportion": 1 / sphericity,
    }


def _axis_lengths(mask: BoolArray, spacing: FloatArray) -> list[float]:
    """The principal axis lengths, ascending. The covariance comes from the mask's projections."""
    covariance = np.empty((mask.ndim, mask.ndim))
    for i, j in combinations(range(mask.ndim), 2):
        others = tuple(axis for axis in range(mask.ndim) if axis not in (i, j))
        counts = mask.sum(axis=others, dtype=np.int32)
        total = counts.sum()
        centred = []
        for axis, margin in ((i, counts.sum(axis=1)), (j, counts.sum(axis=0))):
            index = np.arange(margin.size)
            centred.append((index - index @ margin / total) * spacing[axis])
            covariance[axis, axis] = centred[-1] ** 2 @ margin / total
        covariance[i, j] = covariance[j, i] = centred[0] @ counts @ centred[1] / total
    variances = np.linalg.eigvalsh(covariance)
    return (4 * np.sqrt(np.where(variances > 1e-14 * variances[-1], variances, 0))).tolist()


def _ratio(above: float, below: float) -> float:
    return above / below if below else math.nan


@functools.cache
def _triangles() -> tuple[IntArray, FloatArray]:
    """The cube of each triangle, and its vertices [triangle, vertex, axis] within that cube."""
    corners = np.array(list(product((0, 1), repeat=3)))
    middles = [(a + b) / 2 for a, b in combinations(corners, 2) if np.abs(a - b).sum() == 1]
    cubes, vertices = [], []
    for cube, word in enumerate(_TRIANGLES.split()):
        for start in range(0, len(word) - 2, 3):
            triangle = [middles[int(digit, 16)] for digit in word[start : start + 3]]
            cubes += [cube, 255 - cube]
            vertices += [triangle, triangle[::-1]]
    return np.array(cubes), np.array(vertices)


def _cell_codes(mask: BoolArray) -> IntArray:
    """For each square or cube between voxel centres of the padded mask, its corners as bits."""
    codes = np.pad(mask, 1).view(np.uint8)
    for shift, axis in zip((1, 2, 4), reversed(range(mask.ndim)), strict=False):
        before = (slice(None),) * axis
        codes = codes[(*before, slice(-1))] + codes[(*before, slice(1, None))] * (1 << shift)
    return codes


def _area_and_volume(mask: BoolArray, spacing: FloatArray) -> tuple[float, float]:
    """Over triangles abc: area = sum |ab x ac| / 2, and volume = sum a . (ab x ac) / 6."""
    codes = _cell_codes(mask)
    cut = np.flatnonzero((codes != 0) & (codes != 255))
    kinds = codes.ravel()[cut]
    cubes, vertices = _triangles()
    a, b, c = np.moveaxis(vertices * spacing, 1, 0)
    normals = np.cross(b - a, c - a)
    counts = np.bincount(kinds, minlength=256)[cubes]
    origins = [np.bincount(kinds, index, 256) for index in np.unravel_index(cut, codes.shape)]
    summed_a = counts[:, None] * a + np.transpose(origins)[cubes] * spacing
    area = counts @ np.linalg.norm(normals, axis=1) / 2
    return float(area), float(np.sum(summed_a * normals) / 6)


def _perimeter_and_surface(mask: BoolArray, spacing: FloatArray) -> tuple[float, float]:
    """The perimeter and area of a 2D mask. Pixels that meet only at a corner stay apart."""
    counts = np.bincount(_cell_codes(mask).ravel(), minlength=16)
    one, three = counts[[1, 2, 4, 8]].sum(), counts[[7, 11, 13, 14]].sum()
    along_x, along_y, diagonal = counts[[3, 12]].sum(), counts[[5, 10]].sum(), counts[[6, 9]].sum()
    corners = (one + three + 2 * diagonal) * np.hypot(*spacing) / 2
    eighths = one + 2 * diagonal + 4 * (along_x + along_y) + 7 * three + 8 * counts[15]
    perimeter = corners + along_y * spacing[0] + along_x * spacing[1]
    return float(perimeter), float(eighths / 8 * np.prod(spacing))


def _outer_vertices(mask: BoolArray) -> IntArray:
    """The vertices [vertex, axis], in half voxels, that are first or last on their line of voxels.

    A vertex between two others on a line cannot end a diameter, in 3D or in a plane of that line.
    """
    found = []
    for axis in range(mask.ndim):
        lines = np.moveaxis(mask, axis, -1)
        crossed = lines.any(axis=-1)
        first = lines.argmax(axis=-1)[crossed]
        last = lines.shape[-1] - 1 - lines[..., ::-1].argmax(axis=-1)[crossed]
        others = 2 * np.argwhere(crossed)
        found += [np.insert(others, axis, end, axis=1) for end in (2 * first - 1, 2 * last + 1)]
    return np.concatenate(found)


def _crossing_vertices(mask: BoolArray, axis: int) -> IntArray:
    """Every vertex, in half voxels, that lies between two planes of voxels across this axis."""
    crossed = np.diff(mask, axis=axis, prepend=False, append=False)
    vertices = 2 * np.transpose(np.unravel_index(np.flatnonzero(crossed), crossed.shape))
    vertices[:, axis] -= 1
    return vertices


def _diameter(vertices: IntArray, spacing: FloatArray, plane: int | None = None) -> float:
    """The largest distance between two vertices, or between two that agree on the axis `plane`."""
    groups = np.zeros(len(vertices), np.int64) if plane is None else vertices[:, plane] + 1
    points = vertices * (spacing / 2)
    members = np.maximum(np.bincount(groups), 1)
    centres = np.transpose([np.bincount(groups, column) / members for column in points.T])
    radii = np.linalg.norm(points - centres[groups], axis=1)
    order = np.argsort(groups * (2 * radii.max() + 1) - radii)
    return largest_distance(np.ascontiguousarray(points[order]), radii[order], groups[order])
