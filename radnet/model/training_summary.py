"""What a model remembers of its training cohort, to qualify its predictions."""

from dataclasses import dataclass, field

from radnet.evaluation.conformal import Conformal
from radnet.evaluation.novelty import FeatureRanges, VoxelRanges


@dataclass(frozen=True)
class TrainingSummary:
    # Both by target.
    conformal: dict[str, Conformal]
    features: dict[str, FeatureRanges]
    voxels: VoxelRanges
    # By target, a sentence on how well it did in cross-validation.
    performance: dict[str, str] = field(default_factory=dict)
