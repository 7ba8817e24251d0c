"""Saving a segmenter of any kind, and opening it again."""

from pathlib import Path

from radnet.cohort.protocol import Protocol
from radnet.files import read_json, write_json
from radnet.segmentation import Segmenter
from radnet.segmentation.lungs import LungsSegmenter
from radnet.segmentation.monai_bundle import MonaiBundleSegmenter
from radnet.segmentation.nnunet import NnunetSegmenter
from radnet.segmentation.unet.segmenter import MonaiSegmenter

_KIND = "kind.json"
_KINDS: dict[
    str, type[MonaiSegmenter | LungsSegmenter | NnunetSegmenter | MonaiBundleSegmenter]
] = {
    "unet": MonaiSegmenter,
    "lungs": LungsSegmenter,
    "nnunet": NnunetSegmenter,
    "monai_bundle": MonaiBundleSegmenter,
}


def save_segmenter(segmenter: Segmenter, folder: Path) -> None:
    segmenter.save(folder)
    write_json(folder / _KIND, kind_of(segmenter))


def kind_of(segmenter: Segmenter) -> str:
    (kind,) = (name for name, one in _KINDS.items() if isinstance(segmenter, one))
    return kind


def is_stored(folder: Path) -> bool:
    return (folder / _KIND).is_file()


def load_segmenter(folder: Path, protocol: Protocol) -> Segmenter:
    return _KINDS[read_json(folder / _KIND)].load(folder, protocol)
