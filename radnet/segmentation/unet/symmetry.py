"""A head's mid-sagittal plane, and its images reflected in that plane."""

import numpy as np
import torch
from scipy import ndimage, optimize
from torch import Tensor
from torch.nn import functional

from radnet.arrays import FloatArray
from radnet.networks.runtime import send

_SAMPLES = 4000
# The search starts from the image's own axis, and from this tilt to each side, about 14 degrees.
_TILT = 0.25


def with_reflection(volume: Tensor) -> Tensor:
    """A (channel, z, y, x) volume of z-scores, followed by each channel's reflection."""
    normal, offset = midplane(volume.nan_to_num().cpu().numpy())
    sizes, device = volume.shape[1:], volume.device
    axes = (torch.arange(size, dtype=torch.float64, device=device) for size in sizes)
    voxels = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1)
    opposite = _reflected(voxels, send(torch.from_numpy(normal), device), offset)
    grid = ((2 * opposite + 1) / send(torch.tensor(sizes), device) - 1).flip(-1).float()[None]
    reflection = functional.grid_sample(
        volume[None], grid, padding_mode="border", align_corners=False
    )
    return torch.cat([volume, reflection[0]])


def midplane(volume: FloatArray) -> tuple[FloatArray, float]:
    """The unit normal and offset, in (z, y, x) voxels, of the plane of greatest symmetry."""
    tissue = volume.any(axis=0)
    # Clipped, so that the outline and the ventricles count for more than a bright tumour.
    image = ndimage.gaussian_filter(volume.clip(-2, 1).mean(axis=0) + 2 * tissue, 1.5)
    inside = np.argwhere(tissue)
    points, centre = inside[:: max(1, len(inside) // _SAMPLES)], inside.mean(axis=0)
    values, radius = image[tuple(points.T)], inside.std(axis=0).mean()

    def plane(parameters: FloatArray) -> tuple[FloatArray, float]:
        roll, yaw, shift = parameters
        normal = np.array([roll, yaw, 1]) / np.linalg.norm([roll, yaw, 1])
        return normal, float(normal @ centre + shift * radius)

    def asymmetry(parameters: FloatArray) -> float:
        opposite = _reflected(points.astype(float), *plane(parameters))
        return float(np.abs(ndimage.map_coordinates(image, opposite.T, order=1) - values).mean())

    tilts = (0, -_TILT, _TILT)
    start = min((np.array([roll, yaw, 0]) for roll in tilts for yaw in tilts), key=asymmetry)
    simplex = np.vstack([start, start + 0.1 * np.eye(3)])
    options = {"initial_simplex": simplex, "xatol": 0.002}
    return plane(optimize.minimize(asymmetry, start, method="Nelder-Mead", options=options).x)


def _reflected[Points: (FloatArray, Tensor)](
    points: Points, normal: Points, offset: float
) -> Points:
    return points - 2 * (points @ normal - offset)[..., None] * normal
