"""From a bundle's configuration and metadata to a recipe."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import TypeAdapter

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError
from radnet.files import read_json
from radnet.segmentation.matching import match_channels, match_outputs
from radnet.segmentation.monai_bundle.config import Config
from radnet.segmentation.monai_bundle.locating import METADATA
from radnet.segmentation.monai_bundle.recipe import InfererName, NetworkName, Recipe, TransformName

# These read, write, or change a type, and leave the voxels as they are.
_PLUMBING = (
    "AddChanneld",
    "AsChannelFirstd",
    "EnsureChannelFirstd",
    "EnsureTyped",
    "LoadImaged",
    "SaveImaged",
    "ToDeviced",
    "ToTensord",
)
# Arguments that say where data is, which radnet decides.
_LEFT_OUT = ("keys", "source_key", "allow_missing_keys", "device", "sw_device", "progress")
_STATED_SPACING = re.compile(r"([\d.]+) ?x ?([\d.]+) ?x ?([\d.]+) ?mm")


def read_bundle(
    folder: Path,
    protocol: Protocol,
    channels: Sequence[str],
    outputs: Sequence[str | None],
    orientation: str | None,
) -> tuple[Recipe, Path]:
    """The recipe, and the file with the weights."""
    try:
        config, metadata = Config(folder), read_json(folder / METADATA)
        exclusive, threshold, nearest = _postprocessing(config)
        preprocessing = _preprocessing(config, metadata)
        names = _channel_names(metadata, "outputs")
        adapter = {
            "channels": match_channels(_channel_names(metadata, "inputs"), protocol, channels),
            "tissues": _tissues(names, exclusive, protocol, outputs),
            "exclusive": exclusive,
            # Such a bundle turns any file itself.
            "orientation": "LPS" if _turns_first(preprocessing) else orientation,
            "smallest_share": 0,
            "review_above": 1,
        }
        recipe = {
            "network": _network(config),
            "preprocessing": preprocessing,
            "inferer": _allowed(config, config.component(_part(config, "inferer")), InfererName),
            "threshold": threshold,
            "nearest": nearest,
            "adapter": adapter,
        }
        return TypeAdapter(Recipe).validate_python(recipe), _weights(config, folder)
    except (
        OSError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RecursionError,
        yaml.YAMLError,
    ) as error:
        raise InputError(
            f"The bundle in {folder} cannot be read ({type(error).__name__}: {error}). It needs "
            f"{METADATA} with network_data_format, and configs/inference.json or .yaml with "
            "network, preprocessing, inferer and postprocessing."
        ) from error


def _part(config: Config, name: str) -> Any:
    """What the evaluator is given under a name, or else the item of that name."""
    evaluator = config.followed(config.items.get("evaluator"))
    if isinstance(evaluator, dict) and name in evaluator:
        return evaluator[name]
    return config.items[name]


def _allowed(config: Config, step: tuple[str, dict[str, Any]], names: Any) -> tuple[str, Any]:
    name, arguments = step
    if name not in get_args(names):
        raise config.refusal(f"uses {name}, which is none of {', '.join(get_args(names))}")
    return name, config.plain({k: v for k, v in arguments.items() if k not in _LEFT_OUT})


def _network(config: Config) -> tuple[str, Any]:
    name, arguments = _allowed(config, config.component(_part(config, "network")), NetworkName)
    if arguments.get("spatial_dims", 3) != 3:
        raise config.refusal("has a network for 2D images")
    if name == "SwinUNETR":
        # Older bundles give it, and MONAI no longer takes it.
        arguments.pop("img_size", None)
    return name, arguments


def _preprocessing(config: Config, metadata: dict[str, Any]) -> list[tuple[str, Any]]:
    steps = []
    for name, arguments in config.steps(config.items["preprocessing"]):
        if name == "LoadImaged" and config.plain(arguments.get("reverse_indexing")):
            raise config.refusal("reads images with reverse_indexing")
        if name not in _PLUMBING:
            steps.append(_allowed(config, (name, arguments), TransformName))
    # The BraTS bundle takes 1 mm for granted, and says so only in words.
    stated = _STATED_SPACING.search(str(metadata.get("image_classes")))
    if stated and not any(name in ("Spacingd", "Resized") for name, _ in steps):
        steps.insert(0, ("Spacingd", {"pixdim": [float(edge) for edge in stated.groups()]}))
    return steps


def _turns_first(steps: Sequence[tuple[str, Any]]) -> bool:
    """Whether the bundle sets the orientation before any step that tells axes apart."""
    for name, arguments in steps:
        if name == "Orientationd":
            return True
        if any(isinstance(v, list) and len(set(map(str, v))) > 1 for v in arguments.values()):
            return False
    return False


def _postprocessing(config: Config) -> tuple[bool, float, bool]:
    """Whether the outputs are classes, the threshold if not, and whether to invert by nearest."""
    found: dict[str, Any] = {}
    for name, arguments in config.steps(_part(config, "postprocessing")):
        if name in ("Activationsd", "AsDiscreted", "Invertd"):
            wanted = ("sigmoid", "softmax", "other", "argmax", "threshold", "nearest_interp")
            found |= config.plain({k: v for k, v in arguments.items() if k in wanted})
        # After a threshold, a function packs the regions into labels, which radnet does by name.
        elif name not in _PLUMBING and not (name == "Lambdad" and "threshold" in found):
            raise config.refusal(f"uses {name} after the network")
    nearest = found.get("nearest_interp", True)
    if found.get("argmax"):
        return True, 0.5, nearest
    if found.get("sigmoid") and not found.get("softmax"):
        return False, found.get("threshold", 0.5), nearest
    if found.get("softmax") and "threshold" not in found:
        return True, 0.5, nearest
    raise config.refusal("ends in neither an argmax nor a sigmoid")


def _channel_names(metadata: dict[str, Any], side: str) -> list[str]:
    tensor = next(iter(metadata["network_data_format"][side].values()))
    names = [tensor["channel_def"][key] for key in sorted(tensor["channel_def"], key=int)]
    # A single input is mostly called "image".
    if side == "inputs" and names == ["image"]:
        return [tensor.get("modality", "image")]
    return names


def _tissues(
    names: list[str], exclusive: bool, protocol: Protocol, given: Sequence[str | None]
) -> tuple[str | None, ...]:
    if exclusive or names[0].lower() == "background":
        return (None, *match_outputs(names[1:], protocol, given))
    return match_outputs(names, protocol, given)


def _weights(config: Config, folder: Path) -> Path:
    """The file in models/ that the bundle's CheckpointLoader names."""
    items = [*config.items.values(), *config.followed(config.items.get("handlers", []))]
    name = "model.pt"
    for item in items:
        if isinstance(item, dict) and str(item.get("_target_")).endswith("CheckpointLoader"):
            written = config.followed(item["load_path"])
            if len(names := re.findall(r"[\w.-]+\.(?:pth?|safetensors)\b", written)) != 1:
                raise config.refusal(f"computes which weights to load: {written}")
            name = names[0]
    if not (path := folder / "models" / name).is_file():
        raise InputError(f"The bundle in {folder} has no models/{name}. Download its weights.")
    return path
