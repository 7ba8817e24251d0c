"""Reading a results folder, as nnUNetv2_train writes it."""

import math
import warnings
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError, MissingExtraError
from radnet.files import read_json
from radnet.segmentation.adapter import Adapter
from radnet.segmentation.matching import match_channels, match_outputs
from radnet.segmentation.nnunet.plans import NnUNetPlans
from radnet.segmentation.settings import NnUNetSettings

FINAL = "checkpoint_final.pth"
# The orientation that each of nnU-Net's readers gives a volume. None keeps the file's.
_READERS = {
    "SimpleITKIO": None,
    "NibabelIO": None,
    "SimpleITKIOWithReorient": "RAS",
    "NibabelIOWithReorient": "RAS",
}


@dataclass(frozen=True)
class NnUNetConfig:
    """Everything that decides a mask, apart from the weights."""

    plans: NnUNetPlans
    adapter: Adapter
    # Predictions are averaged over flips along these.
    mirror_axes: tuple[int, ...]
    # The volume of the largest training scan, where the folder records it.
    largest_ml: float | None


def require_nnunet() -> None:
    if find_spec("nnunetv2") is None:
        raise MissingExtraError("segmenter=nnunet", "nnunet")


def read_results(
    path: Path, protocol: Protocol, settings: NnUNetSettings
) -> tuple[NnUNetConfig, list[Path]]:
    """The config, and each fold's checkpoint."""
    folder = _model_folder(path)
    checkpoints = _checkpoints(folder)
    try:
        return _config(folder, checkpoints[0], protocol, settings), checkpoints
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"The nnU-Net in {folder} has {first['loc'][-1]} = {first['input']!r}, which radnet "
            "does not run. It takes nnU-Net's own plain and residual networks, without a cascade. "
            "Segment with nnUNetv2_predict, and give the masks in the table."
        ) from error
    except (KeyError, ValueError, TypeError, RuntimeError, AssertionError, OSError) as error:
        raise InputError(
            f"The files in {folder} are not those of an nnU-Net 2 model ({error!r}). Copy the "
            "whole results folder again."
        ) from error


def _model_folder(path: Path) -> Path:
    found = [plans.parent for at in ("", "*/", "*/*/") for plans in path.glob(f"{at}plans.json")]
    if len(found) != 1:
        held = ", ".join(sorted(folder.relative_to(path).as_posix() for folder in found)) or "none"
        raise InputError(
            f"segmenter.path={path} must hold one nnU-Net model, and holds {held}. Give the folder "
            "with plans.json and fold_0, such as nnUNetTrainer__nnUNetPlans__3d_fullres."
        )
    return found[0]


def _checkpoints(folder: Path) -> list[Path]:
    """The numbered folds that have finished, as nnU-Net takes them, or else fold_all."""
    found = sorted(folder.glob(f"fold_[0-9]*/{FINAL}")) or list(folder.glob(f"fold_all/{FINAL}"))
    if not found:
        raise InputError(
            f"No fold in {folder} has a {FINAL}. Finish the training, or copy the checkpoint "
            "that you want to that name."
        )
    return found


def _config(
    folder: Path, first: Path, protocol: Protocol, settings: NnUNetSettings
) -> NnUNetConfig:
    from nnunetv2.utilities.label_handling.label_handling import LabelManager
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    from radnet.segmentation.checkpoints import read_checkpoint

    checkpoint = read_checkpoint(first)
    whole, dataset = read_json(folder / "plans.json"), read_json(folder / "dataset.json")
    manager = PlansManager(whole)
    with warnings.catch_warnings(action="ignore"):
        chosen = manager.get_configuration(checkpoint["init_args"]["configuration"])
    intensities = manager.foreground_intensity_properties_per_channel
    plans = TypeAdapter(NnUNetPlans).validate_python(
        {"label_manager": "LabelManager"}
        | whole
        | {
            "configuration": chosen.configuration,
            "foreground_intensity_properties_per_channel": intensities,
        }
    )
    if (reader := whole["image_reader_writer"]) not in _READERS:
        raise InputError(f"The nnU-Net in {folder} reads {reader} files, and not 3D scans.")

    channels = dataset.get("channel_names") or dataset["modality"]
    labels = LabelManager(dataset["labels"], dataset.get("regions_class_order"))
    tissues = match_outputs(_output_names(labels), protocol, settings.outputs)
    adapter = Adapter(
        match_channels(
            [channels[k] for k in sorted(channels, key=int)], protocol, settings.channels
        ),
        tissues if labels.has_regions else (None, *tissues),
        exclusive=not labels.has_regions,
        orientation=_READERS[reader] or settings.orientation,
        smallest_share=settings.smallest_share,
        review_above=settings.review_above,
    )
    axes = checkpoint.get("inference_allowed_mirroring_axes") if settings.mirroring else None
    return NnUNetConfig(
        plans, adapter, tuple(int(axis) for axis in axes or ()), _largest_ml(folder)
    )


def _largest_ml(folder: Path) -> float | None:
    if not (path := folder / "dataset_fingerprint.json").is_file():
        return None
    found = read_json(path)
    scans = zip(found["shapes_after_crop"], found["spacings"], strict=True)
    return float(max(math.prod(shape) * math.prod(spacing) for shape, spacing in scans)) / 1000


def _output_names(labels: Any) -> list[str]:
    """Regions come in the order in which they are listed, and classes in that of their values."""
    values = {
        name: max(map(int, value)) if isinstance(value, list) else int(value)
        for name, value in labels.label_dict.items()
        if name != "ignore"
    }
    names = [name for name, value in values.items() if value]
    return names if labels.has_regions else sorted(names, key=values.__getitem__)
