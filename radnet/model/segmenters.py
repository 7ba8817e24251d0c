"""From the `segmenter` settings to a segmenter, which may be that of a saved model."""

from collections.abc import Mapping
from pathlib import Path

from radnet.cohort.protocol import Protocol
from radnet.model.storage import is_model, open_segmenter
from radnet.pipeline.masks import MaskSource
from radnet.registry import find_class
from radnet.segmentation import Segmenter
from radnet.segmentation.settings import ManualMasks, SegmenterSettings, Trainable
from radnet.settings.unused import is_typed, refuse_typed

# The settings that act in prediction, and so can apply to a segmenter that is trained already.
_FOR_PREDICTION = ("threshold", "smallest_inner", "smallest_share", "review_above", "mirroring")


def segmenter_source(
    settings: SegmenterSettings, protocol: Protocol, typed: Mapping[str, str]
) -> MaskSource:
    """The segmenter, or the settings themselves for manual masks or one that is yet to train."""
    if isinstance(settings, ManualMasks):
        return settings
    if isinstance(settings, Trainable):
        if settings.path is None:
            return settings
        if is_model(path := Path(settings.path).expanduser()):
            keys = (f"segmenter.{key}" for key in ("channels", "outputs", "orientation"))
            refuse_typed(typed, keys, "a radnet model records its channels and tissues")
            return adjusted(open_segmenter(path, protocol), settings, typed)
    segmenter = find_class(Segmenter, settings.kind, "segmenter").from_settings(settings, protocol)
    _refuse_fixed(segmenter, settings, typed)
    return segmenter


def adjusted(segmenter: Segmenter, settings: Trainable, typed: Mapping[str, str]) -> Segmenter:
    """A saved segmenter keeps its own settings, apart from those that the user gave."""
    _refuse_fixed(segmenter, settings, typed)
    changes = {
        key: getattr(settings, key)
        for key in segmenter.adjustable
        if is_typed(typed, f"segmenter.{key}") and hasattr(settings, key)
    }
    return segmenter.adjusted(changes) if changes else segmenter


def _refuse_fixed(
    segmenter: Segmenter, settings: SegmenterSettings, typed: Mapping[str, str]
) -> None:
    fixed = [k for k in _FOR_PREDICTION if hasattr(settings, k) and k not in segmenter.adjustable]
    reason = f"it cannot be changed in this segmenter ({segmenter.name})"
    refuse_typed(typed, (f"segmenter.{key}" for key in fixed), reason)
