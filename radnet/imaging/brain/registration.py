"""Rigid registration of one head image to another by mutual information."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import ndimage, optimize
from scipy.spatial.transform import Rotation

from radnet.arrays import BoolArray, FloatArray
from radnet.imaging.grid import Grid, apply, bounding_box, resample
from radnet.imaging.intensity import tissue_threshold

# Coarse to fine: the voxel edge in mm, and the number of points.
_LEVELS = ((6.0, 4_000), (3.0, 15_000), (2.0, 80_000))
# Rotations are scaled by a brain's radius, so that a unit of every parameter moves it by 1 mm.
_RADIUS_MM = 60.0
# The search starts from no rotation, and from plus and minus this angle about each axis.
_START_DEGREES = 20.0
_BIAS_SIGMA_MM = 4.0


class Pyramid:
    """An image at each resolution level, with its bias field removed and scaled from 0 to 1."""

    def __init__(self, array: FloatArray, grid: Grid) -> None:
        tissue = array > tissue_threshold(array)
        if tissue.any():
            box = bounding_box(tissue, margin=12)
            array, grid = array[box], grid.cropped(box)
        array, grid = _downsample(array - array.min(), grid, _LEVELS[-1][0])
        tissue = array > tissue_threshold(array)
        self.centre = grid.positions(tissue).mean(axis=0) if tissue.any() else np.zeros(3)
        array = _remove_bias(array, tissue, grid)
        self.levels: list[tuple[FloatArray, Grid]] = []
        for edge, _ in _LEVELS[::-1]:
            array, grid = _downsample(array, grid, edge)
            spacing = np.array(grid.spacing[::-1])
            sigma = 0.5 * np.sqrt(np.maximum(edge**2 - 0.5 * spacing**2, 0)) / spacing
            smooth = ndimage.gaussian_filter(array, sigma, truncate=2.5)
            top = np.percentile(smooth[::2, ::2, ::2], 99.7) or 1.0
            self.levels.insert(0, (np.clip(smooth / np.float32(top), 0, 1), grid))


@dataclass(frozen=True, eq=False)
class Alignment:
    # Takes a position in the fixed image to the same anatomy in the moving one.
    transform: FloatArray
    # The mean distance, in mm, by which that moves the brain.
    shift: float
    # The share of the mutual information that is lost 4 mm away from the optimum.
    sharpness: float


class Registration:
    """Aligns images to a fixed one, by seeded points in and just around its brain."""

    def __init__(
        self, fixed: Pyramid, brain: BoolArray, brain_grid: Grid, reach: float = 2.0
    ) -> None:
        """Sample points in the brain, jittered by `reach` times each level's voxel size."""
        inside = brain_grid.positions(brain, step=2)
        self.centre, self.head_centre = inside.mean(axis=0), fixed.centre
        random = np.random.default_rng(0)
        self.samples = []
        for (edge, count), (array, grid) in zip(_LEVELS, fixed.levels, strict=True):
            # Points off the lattice keep interpolation from favouring whole-voxel shifts.
            points = inside[np.sort(random.integers(len(inside), size=count))]
            points = points + random.normal(0, reach * edge, points.shape)
            index = apply(np.linalg.inv(grid.affine), points)
            keep = np.all((index >= 0) & (index <= np.array(grid.size) - 1), axis=1)
            values = ndimage.map_coordinates(array, index[keep].T[::-1], order=1)
            self.samples.append((points[keep] - self.centre, values))

    def align(self, moving: Pyramid, *, search: bool = True) -> Alignment:
        """Without `search`, only refine the headers' own alignment."""
        found: FloatArray = np.zeros(6)
        if search:
            offset = moving.centre - self.head_centre
            rotations = np.radians(_START_DEGREES) * _RADIUS_MM * np.vstack([np.eye(3), -np.eye(3)])
            starts = [found, *(np.r_[rotation, offset] for rotation in (np.zeros(3), *rotations))]
            fits = [self._refined(start, moving, 0) for start in starts]
            found = max(fits, key=lambda fit: self._score(fit, moving, 1))
        for level in range(1, len(_LEVELS)):
            found = self._refined(found, moving, level)
        transform = self._matrix(found)
        points = self.samples[0][0]
        shift = np.linalg.norm(apply(transform, points) - self.centre - points, axis=1).mean()
        transform[:3, 3] -= transform[:3, :3] @ self.centre
        return Alignment(transform, float(shift), self._sharpness(found, moving))

    def _matrix(self, parameters: FloatArray) -> FloatArray:
        """The rigid transform, for points given relative to the brain's centre."""
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_rotvec(parameters[:3] / _RADIUS_MM).as_matrix()
        matrix[:3, 3] = self.centre + parameters[3:]
        return matrix

    def _information(
        self, parameters: FloatArray, moving: Pyramid, level: int
    ) -> tuple[float, FloatArray, float]:
        from radnet.imaging.brain.mutual_information import mutual_information

        array, grid = moving.levels[level]
        to_index = np.linalg.inv(grid.affine)
        value, by_matrix, inside = mutual_information(
            *self.samples[level], array, to_index @ self._matrix(parameters)
        )
        by_position = to_index[:3, :3].T @ by_matrix
        step = 1e-4
        rotated = (parameters[:3] + step * np.vstack([np.eye(3), -np.eye(3)])) / _RADIUS_MM
        ahead, behind = Rotation.from_rotvec(rotated).as_matrix().reshape(2, 3, 3, 3)
        by_rotation = ((ahead - behind) / (2 * step) * by_position[:, :3]).sum(axis=(1, 2))
        return value, np.r_[by_rotation, by_position[:, 3]], inside

    def _score(self, parameters: FloatArray, moving: Pyramid, level: int) -> float:
        """Mutual information times the overlap, since a small overlap can score high by chance."""
        value, _, inside = self._information(parameters, moving, level)
        return value * inside

    def _refined(self, start: FloatArray, moving: Pyramid, level: int) -> FloatArray:
        edge = _LEVELS[level][0]

        def loss(steps: FloatArray) -> tuple[float, FloatArray]:
            value, gradient, _ = self._information(start + edge * steps, moving, level)
            return -value, -edge * gradient

        options = {"maxfun": 40, "maxls": 6, "ftol": 1e-5, "gtol": 1e-4}
        result = optimize.minimize(loss, np.zeros(6), jac=True, method="L-BFGS-B", options=options)
        return start + edge * result.x

    def _sharpness(self, parameters: FloatArray, moving: Pyramid) -> float:
        level = len(_LEVELS) - 1
        best = self._information(parameters, moving, level)[0]
        around = [self._information(parameters + 4 * step, moving, level)[0] for step in np.eye(6)]
        return float(1 - np.mean(around) / best) if best > 0 else 0.0


def _downsample(array: FloatArray, grid: Grid, edge: float) -> tuple[FloatArray, Grid]:
    """Means over blocks of whole voxels, which are at most `edge` mm long."""
    factors = np.clip((edge / np.array(grid.spacing) + 0.05).astype(int), 1, grid.size)
    for axis, factor in enumerate(factors[::-1]):
        if factor > 1:
            lines = np.moveaxis(array, axis, 0)
            end = len(lines) // factor * factor
            total = reduce(np.add, (lines[start:end:factor] for start in range(factor)))
            array = np.moveaxis(total / np.float32(factor), 0, axis)
    blocks = np.diag([*factors, 1.0])
    blocks[:3, 3] = (factors - 1) / 2
    return np.ascontiguousarray(array), Grid.from_affine(array.shape[::-1], grid.affine @ blocks)


def _remove_bias(array: FloatArray, tissue: BoolArray, grid: Grid) -> FloatArray:
    """The image over the local mean of its tissue, since a bias field would shift the optimum."""
    total, coarse = _downsample(array * tissue, grid, 6.0)
    weight, _ = _downsample(tissue.astype(np.float32), grid, 6.0)
    sigma = _BIAS_SIGMA_MM / np.array(coarse.spacing[::-1])
    # Far from any tissue, the local mean becomes the overall one.
    overall = total.sum() / np.maximum(weight.sum(), 1e-6) or 1.0
    mean = (ndimage.gaussian_filter(total, sigma, mode="constant") + 0.01 * overall) / (
        ndimage.gaussian_filter(weight, sigma, mode="constant") + 0.01
    )
    return array / resample(mean, coarse, grid, extrapolate=True)
