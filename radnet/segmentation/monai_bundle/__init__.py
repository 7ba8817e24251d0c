"""MONAI bundles, from a folder or the model zoo. Importing this loads no torch."""

from radnet.segmentation.monai_bundle.locating import is_bundle
from radnet.segmentation.monai_bundle.segmenter import MonaiBundleSegmenter

__all__ = ["MonaiBundleSegmenter", "is_bundle"]
