"""The weights that come with radnet."""

from pathlib import Path

from radnet.cohort.protocol import Protocol
from radnet.segmentation.unet.segmenter import MonaiSegmenter

_PACKAGE = Path(__file__).parents[2]
# A wheel has checkpoints/ inside the package, and a checkout beside it.
CHECKPOINTS = (_PACKAGE if (_PACKAGE / "checkpoints").is_dir() else _PACKAGE.parent) / "checkpoints"


def shipped_segmenter(name: str, protocol: Protocol) -> MonaiSegmenter:
    return MonaiSegmenter.load(CHECKPOINTS / name, protocol)
