"""Limits that are enforced from headers, before memory is allocated."""

import math
from collections.abc import Sequence

from radnet.errors import CaseError

# A whole-body CT of 512 x 512 x 2,000 has 524 million voxels.
MAX_VOXELS_READ = 1_200_000_000
# The same CT at 1 mm, 500 x 500 x 2,000 mm, has 500 million.
MAX_WORKING_VOXELS = 600_000_000
# A study with perfusion and diffusion series has about 20,000 files.
MAX_FILES = 100_000
# Twice the largest series that is read, at 32 bits.
MAX_UNPACKED_BYTES = 8 * MAX_VOXELS_READ
# Deflate cannot shrink data by more than this, so a smaller file cannot hold what it claims.
MAX_COMPRESSION = 1032


def limit_voxels_read(name: str, size: Sequence[int]) -> None:
    if min(size) < 1 or math.prod(map(int, size)) > MAX_VOXELS_READ:
        raise CaseError(
            f"{name} claims {' x '.join(map(str, size))} voxels, and radnet reads from 1 to "
            f"{MAX_VOXELS_READ:,}. If the header is right, crop the image; if not, export it again."
        )


def limit_working_voxels(name: str, size: Sequence[int], spacing: float) -> None:
    if math.prod(size) > MAX_WORKING_VOXELS:
        raise CaseError(
            f"{name} would take {' x '.join(map(str, size))} voxels of {spacing:g} mm, and the "
            f"limit is {MAX_WORKING_VOXELS:,}. Check the voxel size in its header, crop it, or "
            "raise data.spacing."
        )
