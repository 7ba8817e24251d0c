"""From a scan to a mask on the user's grid. Importing this loads no torch."""

from radnet.segmentation.base import Segmentation, Segmenter
from radnet.segmentation.ensemble import Example
from radnet.segmentation.lungs import LungsSegmenter
from radnet.segmentation.monai_bundle.segmenter import MonaiBundleSegmenter
from radnet.segmentation.nnunet.segmenter import NnUNetSegmenter
from radnet.segmentation.unet.segmenter import UNetSegmenter

__all__ = [
    "Example",
    "LungsSegmenter",
    "MonaiBundleSegmenter",
    "NnUNetSegmenter",
    "Segmentation",
    "Segmenter",
    "UNetSegmenter",
]
