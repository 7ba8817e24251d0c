"""What a model remembers of its training cohort, to qualify its predictions."""

from dataclasses import dataclass

from radnet.evaluation.conformal import Conformal
from radnet.evaluation.novelty import FeatureRanges, VoxelRanges


@dataclass(frozen=True)
class Experience:
    # Both by target.
    conformal: dict[str, Conformal]
    features: dict[str, FeatureRanges]
    voxels: VoxelRanges
