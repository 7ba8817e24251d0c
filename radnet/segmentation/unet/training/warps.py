"""Random geometry for training patches, and reading an example through it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from radnet.arrays import FloatArray
from radnet.networks.runtime import send
from radnet.segmentation.unet.training.examples import StoredExample

# A box as an index for each axis, as `np.ix_` gives. Unlike slices, these can stay on a GPU.
IndexBox = tuple[Tensor, ...]
# The share of a card's memory that examples may keep: alone, and beside up to three other folds.
_OF_CARD, _OF_SHARED_CARD = 0.25, 0.06


@dataclass(frozen=True)
class Warp:
    """Where each voxel of a patch lies in an example."""

    example: StoredExample
    # As grid_sample takes it: (1, z, y, x, 3), with x, y and z from -1 to 1 across the volume.
    grid: Tensor

    def zoomed(self, box: IndexBox) -> "Warp":
        """A box of the patch, on voxels of half the size."""
        return Warp(self.example, zoomed(self.grid.movedim(-1, 1), box).movedim(1, -1))


@dataclass
class Warper:
    """Cuts patches that are rotated, mirrored, rescaled and deformed."""

    patch: int
    device: torch.device
    shares_card: bool = False

    def __post_init__(self) -> None:
        self._on_device: dict[tuple[StoredExample, float], Tensor] = {}
        self._room = 0.0
        if self.device.type == "cuda":
            share = _OF_SHARED_CARD if self.shares_card else _OF_CARD
            self._room = share * torch.cuda.get_device_properties(self.device).total_memory

    def around(
        self,
        example: StoredExample,
        place: str,
        random: np.random.Generator,
        offset: FloatArray | None = None,
        scale: float = 1,
        upright: bool = False,
    ) -> Warp:
        """A patch with one of the example's points at `offset` voxels from its centre.

        An upright one is mirrored only from right to left.
        """
        points = example.points(place)
        point = points[random.integers(len(points))]
        angles = random.uniform(-1, 1, 3) * (40, 20, 20)
        stretch = scale * np.exp(random.uniform(-0.25, 0.35) + random.uniform(-0.1, 0.1, 3))
        matrix = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * stretch
        # An elastic deformation: a few jittered control points, interpolated to every voxel.
        knots = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 4)] * 3, indexing="ij"), axis=-1)
        knots = (knots + random.normal(0, 0.025, knots.shape)) * (self.patch - 1)
        knots -= self.offset(random) if offset is None else offset
        signs = random.choice((-1, 1), 3)
        voxels = knots * ((1, 1, signs[2]) if upright else signs) @ matrix.T + point
        coarse = ((2 * voxels + 1) / example.volume().shape[1:] - 1)[..., ::-1].astype(np.float32)
        places = send(torch.from_numpy(coarse), self.device).movedim(-1, 0)[None]
        grid = interpolated(places, self.patch, corners=True)
        return Warp(example, grid.movedim(1, -1))

    def offset(self, random: np.random.Generator) -> FloatArray:
        return random.uniform(-0.3, 0.3, 3) * self.patch

    def read(self, warp: Warp, scale: float = 1, padding: str = "reflection") -> Tensor:
        """The patch, as (1, channel, z, y, x).

        Reflection hides the image's edge. In a crop that was cut around its lesion, the edge would
        tell the network where the lesion is and how large.
        """
        volume = self._volume(warp.example, scale)[None]
        return functional.grid_sample(volume, warp.grid, padding_mode=padding, align_corners=False)

    def _volume(self, example: StoredExample, scale: float) -> Tensor:
        """A GPU keeps the first examples that it is sent, and gets the others for each patch."""
        if (example, scale) in self._on_device:
            return self._on_device[example, scale]
        volume = send(torch.from_numpy(example.volume(scale)), self.device)
        if volume.nbytes <= self._room:
            self._on_device[example, scale] = volume
            self._room -= volume.nbytes
        return volume


def zoomed(batch: Tensor, box: IndexBox) -> Tensor:
    z, y, x = box
    part = batch[:, :, z, y, x]
    return interpolated(part, 2 * part.shape[-1])


def blurred(batch: Tensor, voxels: int = 4) -> Tensor:
    """Smoothed over about so many voxels."""
    return interpolated(functional.avg_pool3d(batch, voxels), batch.shape[-1])


def smooth_noise(like: Tensor, knots: int) -> Tensor:
    """A field that is standard normal at so many knots along each edge of a patch."""
    values = torch.randn(*like.shape[:2], knots, knots, knots, device=like.device)
    return interpolated(values, like.shape[-1])


def interpolated(cubes: Tensor, edge: int, corners: bool = False) -> Tensor:
    """Trilinear interpolation, an axis at a time, which on a CPU is far faster than torch's."""
    identity = torch.eye(cubes.shape[-1], device=cubes.device)[None]
    weights = functional.interpolate(identity, edge, mode="linear", align_corners=corners)[0]
    for _ in range(3):
        cubes = cubes.movedim(-3, -1) @ weights
    return cubes
