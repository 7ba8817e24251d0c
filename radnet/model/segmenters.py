"""From the `segmenter` settings to a segmenter, which may be that of a saved model."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.model.storage import is_model, segmenter_folder
from radnet.pipeline.masks import MaskSource
from radnet.registry import find_class
from radnet.segmentation import Segmenter
from radnet.segmentation.base import load_segmenter
from radnet.segmentation.settings import ManualMasks, SegmenterSettings, Trainable, UNetSettings
from radnet.segmentation.unet.stored import CONFIG, StoredUNet
from radnet.settings.unused import is_typed, refuse_typed

# The settings that act in prediction, and so can apply to a segmenter that is trained already.
_FOR_PREDICTION = (
    "threshold",
    "smallest_inner",
    "smallest_share",
    "confidence_share",
    "review_above",
    "mirroring",
)
# What training from other weights takes from them: always, and unless the user gives it.
_ARCHITECTURE = ("network", "filters", "symmetry", "refine", "soft_tissue")
_INHERITED = ("folds", "threshold", "smallest_inner", "confidence_share", "review_above")
# A lower rate keeps more of what those weights have learned. For other tissues it is too slow.
_RATE_FROM_START = 0.25


def segmenter_source(
    settings: SegmenterSettings, protocol: Protocol, typed: Mapping[str, str]
) -> MaskSource:
    """The segmenter, or the settings themselves for manual masks or one that is yet to train."""
    if isinstance(settings, ManualMasks):
        return settings
    if isinstance(settings, Trainable):
        if settings.path is None:
            return (
                _continuing(settings, protocol, typed)
                if isinstance(settings, UNetSettings)
                else settings
            )
        if is_model(path := Path(settings.path).expanduser()):
            keys = (f"segmenter.{key}" for key in ("channels", "outputs", "orientation"))
            refuse_typed(typed, keys, "a radnet model records its channels and tissues")
            return adjusted(load_segmenter(segmenter_folder(path), protocol), settings, typed)
    segmenter = find_class(Segmenter, settings.kind, "segmenter").from_settings(settings, protocol)
    _refuse_fixed(segmenter, settings, typed)
    return segmenter


def _continuing(
    settings: UNetSettings, protocol: Protocol, typed: Mapping[str, str]
) -> UNetSettings:
    """The settings for training, completed from the weights of `segmenter.start`."""
    if settings.start is not None:
        if not (folder := segmenter_folder(Path(settings.start)) / CONFIG).is_file():
            raise InputError(
                f"segmenter.start={settings.start} is not a network that radnet trained."
            )
        start = StoredUNet.read(folder.parent).config
        if not set(start.channels.values()) & set(protocol.channels.values()):
            raise InputError(
                f"segmenter.start={settings.start} learned from {', '.join(start.channels)}, and "
                "this study has no image of that modality. Choose other weights, or none."
            )
        reason = "the network is that of segmenter.start"
        refuse_typed(typed, (f"segmenter.{key}" for key in _ARCHITECTURE), reason)
        taken = {key: getattr(start.settings, key) for key in (*_ARCHITECTURE, *_INHERITED)}
        if start.settings.network != "unet" and settings.spacing == "auto":
            taken["spacing"] = start.settings.spacing
        if tuple(protocol.labels) == start.tissues:
            taken["learning_rate"] = _RATE_FROM_START * settings.learning_rate
        given = {
            key for key in taken if key not in _ARCHITECTURE and is_typed(typed, f"segmenter.{key}")
        }
        settings = replace(settings, **{key: taken[key] for key in taken.keys() - given})
    settings.check(protocol)
    return settings


def adjusted(segmenter: Segmenter, settings: Trainable, typed: Mapping[str, str]) -> Segmenter:
    """A saved segmenter keeps its own settings, apart from those that the user gave."""
    _refuse_fixed(segmenter, settings, typed)
    changes = {
        key: getattr(settings, key)
        for key in segmenter.adjustable
        if is_typed(typed, f"segmenter.{key}") and hasattr(settings, key)
    }
    return segmenter.adjusted(changes) if changes else segmenter


def refuse_unsearched(typed: Mapping[str, str], source: MaskSource | None) -> None:
    searches = source.searches if isinstance(source, Segmenter) else getattr(source, "chest", False)
    if not searches:
        refuse_typed(typed, ["lesions"], "the masks do not come from a search of whole scans")


def _refuse_fixed(
    segmenter: Segmenter, settings: SegmenterSettings, typed: Mapping[str, str]
) -> None:
    fixed = [k for k in _FOR_PREDICTION if hasattr(settings, k) and k not in segmenter.adjustable]
    reason = f"it cannot be changed in this segmenter ({segmenter.name})"
    refuse_typed(typed, (f"segmenter.{key}" for key in fixed), reason)
