"""nnU-Net: trained on a cohort, or loaded from a results folder. Importing this loads no torch."""

from radnet.segmentation.nnunet.fitting import fit
from radnet.segmentation.nnunet.segmenter import NnunetSegmenter

__all__ = ["NnunetSegmenter", "fit"]
