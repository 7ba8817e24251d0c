"""Finding a bundle's folder, and reading its configuration and metadata."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import TypeAdapter

from radnet.cohort.protocol import Protocol
from radnet.errors import InputError, MissingExtraError
from radnet.files import read_json
from radnet.segmentation.matching import match_channels, match_outputs
from radnet.segmentation.monai_bundle.config import (
    BundleConfig,
    InfererName,
    NetworkName,
    TransformName,
)
from radnet.segmentation.monai_bundle.parser import BundleParser
from radnet.segmentation.settings import UNetSettings

_METADATA = "configs/metadata.json"
# A bundle's scripts are never fetched.
_FETCHED = ["configs/*", "models/*.pt", "models/*.pth", "models/*.safetensors"]
# These transforms read, write, or change a type, and leave the voxels as they are.
_SKIPPED = (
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


def bundle_folder(path: str) -> Path:
    """The folder of `segmenter.path`, which is downloaded if that is a name on the hub."""
    folder = Path(path).expanduser()
    if name := _hub_name(path):
        if find_spec("huggingface_hub") is None:
            raise MissingExtraError(f"segmenter.path={path} is no folder. As a hub name, it", "hub")
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, allow_patterns=_FETCHED))
        except Exception as error:
            raise InputError(
                f"segmenter.path={path} is no folder, and {name} cannot be fetched from the "
                f"Hugging Face hub: {error}\nCheck the name, or download the bundle and give its "
                "folder."
            ) from error
    if not folder.is_dir():
        raise InputError(
            f"segmenter.path={path} is no folder. Check the path or, for a MONAI bundle on the "
            "Hugging Face hub, give hf://owner/name."
        )
    if not (folder / _METADATA).is_file():
        raise InputError(
            f"segmenter.path={path} is not a radnet model or a MONAI bundle. Give a run's model/ "
            f"folder or a folder with {_METADATA} or, for nnU-Net's results, add segmenter=nnunet."
        )
    return folder


def _hub_name(path: str) -> str | None:
    """hf://owner/name, or a bundle of the model zoo. Anything else may be a mistyped folder."""
    if found := re.fullmatch(r"hf://([\w.-]+/[\w.-]+)", path):
        return found[1]
    found = re.fullmatch(r"MONAI/([\w.-]+)|(\w+_\w+_(?:segmentation|anatomy))", path)
    return f"MONAI/{found[1] or found[2]}" if found and not Path(path).exists() else None


def read_bundle(
    folder: Path, protocol: Protocol, settings: UNetSettings
) -> tuple[BundleConfig, Path]:
    """The bundle's config, and the file with its weights."""
    try:
        parser, metadata = BundleParser(folder), read_json(folder / _METADATA)
        exclusive, threshold, nearest = _postprocessing(parser)
        preprocessing = _preprocessing(parser, metadata)
        inputs, outputs = _channel_names(metadata, "inputs"), _channel_names(metadata, "outputs")
        adapter = {
            "channels": match_channels(inputs, protocol, settings.channels),
            "tissues": _tissues(outputs, exclusive, protocol, settings.outputs),
            "exclusive": exclusive,
            # A bundle that reorients its input accepts any orientation.
            "orientation": "LPS" if _orients_first(preprocessing) else settings.orientation,
            "smallest_share": settings.smallest_share,
            "review_above": settings.review_above,
        }
        config = {
            "network": _network(parser),
            "preprocessing": preprocessing,
            "inferer": _allowed(parser, parser.component(_part(parser, "inferer")), InfererName),
            "threshold": threshold,
            "nearest": nearest,
            "adapter": adapter,
        }
        return TypeAdapter(BundleConfig).validate_python(config), _weights(parser, folder)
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
            f"{_METADATA} with network_data_format, and configs/inference.json or .yaml with "
            "network, preprocessing, inferer and postprocessing."
        ) from error


def _part(parser: BundleParser, name: str) -> Any:
    """What the evaluator is given under a name, or else the item of that name."""
    evaluator = parser.followed(parser.items.get("evaluator"))
    if isinstance(evaluator, dict) and name in evaluator:
        return evaluator[name]
    return parser.items[name]


def _allowed(parser: BundleParser, step: tuple[str, dict[str, Any]], names: Any) -> tuple[str, Any]:
    name, arguments = step
    if name not in get_args(names):
        raise parser.refusal(f"uses {name}, which is none of {', '.join(get_args(names))}")
    return name, parser.plain({k: v for k, v in arguments.items() if k not in _LEFT_OUT})


def _network(parser: BundleParser) -> tuple[str, Any]:
    name, arguments = _allowed(parser, parser.component(_part(parser, "network")), NetworkName)
    if arguments.get("spatial_dims", 3) != 3:
        raise parser.refusal("has a network for 2D images")
    if name == "SwinUNETR":
        # Older bundles give it, and MONAI no longer takes it.
        arguments.pop("img_size", None)
    return name, arguments


def _preprocessing(parser: BundleParser, metadata: dict[str, Any]) -> list[tuple[str, Any]]:
    steps = []
    for name, arguments in parser.steps(parser.items["preprocessing"]):
        if name == "LoadImaged" and parser.plain(arguments.get("reverse_indexing")):
            raise parser.refusal("reads images with reverse_indexing")
        if name not in _SKIPPED:
            steps.append(_allowed(parser, (name, arguments), TransformName))
    # The BraTS bundle assumes 1 mm voxels, and states that only in its metadata's description.
    stated = _STATED_SPACING.search(str(metadata.get("image_classes")))
    if stated and not any(name in ("Spacingd", "Resized") for name, _ in steps):
        steps.insert(0, ("Spacingd", {"pixdim": [float(edge) for edge in stated.groups()]}))
    return steps


def _orients_first(steps: Sequence[tuple[str, Any]]) -> bool:
    """Whether the bundle sets the orientation before any step that treats axes differently."""
    for name, arguments in steps:
        if name == "Orientationd":
            return True
        if any(isinstance(v, list) and len(set(map(str, v))) > 1 for v in arguments.values()):
            return False
    return False


def _postprocessing(parser: BundleParser) -> tuple[bool, float, bool]:
    """Whether the outputs are classes, the threshold if not, and whether to invert by nearest."""
    found: dict[str, Any] = {}
    for name, arguments in parser.steps(_part(parser, "postprocessing")):
        if name in ("Activationsd", "AsDiscreted", "Invertd"):
            wanted = ("sigmoid", "softmax", "other", "argmax", "threshold", "nearest_interp")
            found |= parser.plain({k: v for k, v in arguments.items() if k in wanted})
        # After a threshold, a function packs the regions into labels, which radnet does by name.
        elif name not in _SKIPPED and not (name == "Lambdad" and "threshold" in found):
            raise parser.refusal(f"uses {name} after the network")
    nearest = found.get("nearest_interp", True)
    if found.get("argmax"):
        return True, 0.5, nearest
    if found.get("sigmoid") and not found.get("softmax"):
        return False, found.get("threshold", 0.5), nearest
    if found.get("softmax") and "threshold" not in found:
        return True, 0.5, nearest
    raise parser.refusal("ends in neither an argmax nor a sigmoid")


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


def _weights(parser: BundleParser, folder: Path) -> Path:
    """The file in models/ that the bundle's CheckpointLoader names."""
    items = [*parser.items.values(), *parser.followed(parser.items.get("handlers", []))]
    name = "model.pt"
    for item in items:
        if isinstance(item, dict) and str(item.get("_target_")).endswith("CheckpointLoader"):
            written = parser.followed(item["load_path"])
            if len(names := re.findall(r"[\w.-]+\.(?:pth?|safetensors)\b", written)) != 1:
                raise parser.refusal(f"computes which weights to load: {written}")
            name = names[0]
    if not (path := folder / "models" / name).is_file():
        raise InputError(f"The bundle in {folder} has no models/{name}. Download its weights.")
    return path
