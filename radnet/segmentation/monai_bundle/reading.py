"""Finding a bundle's folder, and reading its configuration and metadata."""

import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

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
)
from radnet.segmentation.monai_bundle.parser import BundleParser, Component
from radnet.segmentation.monai_bundle.steps import (
    orients_first,
    read_postprocessing,
    read_preprocessing,
    stacked_keys,
)
from radnet.segmentation.settings import UNetSettings

_METADATA = "configs/metadata.json"
# A bundle's scripts are never fetched.
_FETCHED = ["configs/*", "models/*.pt", "models/*.pth", "models/*.safetensors"]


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
    found = re.fullmatch(r"MONAI/([\w.-]+)|(\w+_\w+_(?:segmentation|anatomy|annotation))", path)
    return f"MONAI/{found[1] or found[2]}" if found and not Path(path).exists() else None


def read_bundle(
    folder: Path, protocol: Protocol, settings: UNetSettings
) -> tuple[BundleConfig, Path]:
    """The bundle's config, and the file with its weights."""
    try:
        parser, metadata = BundleParser(folder), read_json(folder / _METADATA)
        network = _network(parser)
        before = read_preprocessing(parser, metadata)
        exclusive, after = read_postprocessing(parser)
        inputs = stacked_keys(parser) or _channel_names(metadata, "inputs")
        outputs = _channel_names(metadata, "outputs")
        reorients = orients_first(before["preprocessing"])
        adapter = {
            "channels": match_channels(inputs, protocol, settings.channels),
            "tissues": _tissues(outputs, exclusive, protocol, settings.outputs),
            "exclusive": exclusive,
            # A bundle that reorients its input accepts any orientation.
            "orientation": "LPS" if reorients else settings.orientation,
            "smallest_share": settings.smallest_share,
            "review_above": settings.review_above,
        }
        config = {
            "network": network,
            "inferer": parser.allowed(parser.component(parser.part("inferer")), InfererName),
            "half_precision": _half_precision(parser),
            "adapter": adapter,
        }
        return TypeAdapter(BundleConfig).validate_python(config | before | after), _weights(parser)
    except (
        OSError,
        ArithmeticError,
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


def _network(parser: BundleParser) -> Component:
    name, arguments = parser.component(parser.part("network"))
    if name == "DiNTS":
        kind, space = parser.component(arguments["dints_space"])
        _, space = parser.allowed((kind, space), Literal["TopologyInstance"])
        arguments["dints_space"] = space
    if name == "SwinUNETR":
        # Older bundles give it, and MONAI no longer takes it.
        arguments.pop("img_size", None)
    name, arguments = parser.allowed((name, arguments), NetworkName)
    if arguments.get("spatial_dims", 3) != 3:
        raise parser.refusal("has a network for 2D images")
    return name, arguments


def _half_precision(parser: BundleParser) -> bool:
    """The evaluator's `amp`. Any but MONAI's plain evaluator may predict in its own way."""
    if "evaluator" not in parser.items:
        return False
    name, arguments = parser.component(parser.items["evaluator"])
    amp = {"amp": arguments.get("amp", False)}
    return bool(parser.allowed((name, amp), Literal["SupervisedEvaluator"])[1]["amp"])


def _channel_names(metadata: dict[str, Any], side: str) -> list[str]:
    tensor = next(iter(metadata["network_data_format"][side].values()))
    by_number = tensor.get("channel_def") or tensor["label_def"]
    names = [by_number[key] for key in sorted(by_number, key=int)]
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


def _weights(parser: BundleParser) -> Path:
    """The file in models/ that the bundle's CheckpointLoader names."""
    path = "model.pt"
    for item in [*parser.items.values(), *parser.followed(parser.items.get("handlers", []))]:
        if isinstance(item, dict) and str(item.get("_target_")).endswith("CheckpointLoader"):
            path = parser.plain(item["load_path"])
    return parser.model_file(path)
