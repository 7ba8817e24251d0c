"""Reading the transforms that a bundle applies before and after its network."""

import re
from collections.abc import Sequence
from typing import Any, get_args

from radnet.segmentation.monai_bundle.config import TransformName
from radnet.segmentation.monai_bundle.parser import BundleParser, Component

# These transforms read, write, or change a type, and leave the voxels as they are.
_SKIPPED = (
    "AddChanneld",
    "AsChannelFirstd",
    "CastToTyped",
    "EnsureChannelFirstd",
    "EnsureTyped",
    "LoadImaged",
    "SaveImaged",
    "ToDeviced",
    "ToTensord",
)
# DeepEdit's transforms of a user's clicks. With no click it segments by itself.
_OF_CLICKS = (
    "AddGuidanceFromPointsDeepEditd",
    "AddGuidanceSignalDeepEditd",
    "ResizeGuidanceMultipleLabelDeepEditd",
    "scripts.transforms.OrientationGuidanceMultipleLabelDeepEditd",
)
# Transforms that stack images as channels, and their arguments for the inputs and the result.
_STACKING = {
    "ConcatItemsd": ("keys", "name"),
    "scripts.my_transforms.ConcatImages": ("keys_merge", "keys_out"),
}
# These do the same to images one by one as to their stack.
_BEFORE_STACKING = ("Orientationd", "Resized", "ScaleIntensityRanged", "Spacingd")
_STATED_SPACING = re.compile(r"([\d.]+) ?x ?([\d.]+) ?x ?([\d.]+) ?mm")


def stacked_keys(parser: BundleParser) -> list[str]:
    """The names of the images that the bundle stacks as channels, if it reads them apart."""
    for name, arguments in parser.steps(parser.items["preprocessing"]):
        if name in _STACKING:
            return _keys(parser, arguments[_STACKING[name][0]])
    return []


def read_preprocessing(parser: BundleParser, metadata: dict[str, Any]) -> dict[str, Any]:
    """The fields of a BundleConfig that make the network's input."""
    steps, labels, clicks = [], (), 0
    written, apart = parser.steps(parser.items["preprocessing"]), stacked_keys(parser)
    named = [_keys(parser, arguments.get("keys", [])) for _, arguments in written]
    # With no stack, the network's input is "image", or else the first thing that is read.
    images = apart or (["image"] if any("image" in keys for keys in named) else named[0][:1])
    for (name, arguments), keys in zip(written, named, strict=True):
        if name in _STACKING and apart:
            apart, images = [], _keys(parser, arguments[_STACKING[name][1]])
        elif name in _OF_CLICKS:
            labels = parser.plain(arguments.get("label_names", labels))
            clicks = len(labels) if name == "AddGuidanceSignalDeepEditd" else clicks
        elif name in (*_SKIPPED, *get_args(TransformName)) and not set(keys) & set(images):
            continue
        elif name in _SKIPPED:
            _refuse_changed_voxels(parser, name, arguments)
        elif apart and not (name in _BEFORE_STACKING and set(apart) <= set(keys)):
            raise parser.refusal(f"applies {name} to {', '.join(keys)} before it stacks them")
        elif clicks:
            raise parser.refusal(f"applies {name} after it adds the clicks")
        elif parser.plain(arguments.get("source_key", images[0])) != images[0]:
            raise parser.refusal(f"crops to {arguments['source_key']}, which is not its input")
        else:
            steps.append(parser.allowed((name, arguments), TransformName))
    # The BraTS bundle assumes 1 mm voxels, and states that only in its metadata's description.
    stated = _STATED_SPACING.search(str(metadata.get("image_classes")))
    if stated and not any(name in ("Spacingd", "Resized") for name, _ in steps):
        steps.insert(0, ("Spacingd", {"pixdim": [float(edge) for edge in stated.groups()]}))
    return {"preprocessing": steps, "click_channels": clicks}


def orients_first(steps: Sequence[Component]) -> bool:
    """Whether the bundle sets the orientation before any step that treats axes differently."""
    for name, arguments in steps:
        if name == "Orientationd":
            return True
        if any(isinstance(v, list) and len(set(map(str, v))) > 1 for v in arguments.values()):
            return False
    return False


def read_postprocessing(parser: BundleParser) -> tuple[bool, dict[str, Any]]:
    """Whether the outputs are classes, and the fields of a BundleConfig that make them a mask."""
    found: dict[str, Any] = {}
    fields: dict[str, Any] = {"threshold": 0.5}
    inverts_first = False
    for name, arguments in parser.steps(parser.part("postprocessing")):
        inverts_first |= name == "Invertd" and not found
        if name in ("Activationsd", "AsDiscreted", "Invertd"):
            wanted = ("sigmoid", "softmax", "other", "argmax", "threshold", "nearest_interp")
            found |= parser.plain({k: v for k, v in arguments.items() if k in wanted})
        elif name == "KeepLargestConnectedComponentd" and found.get("argmax"):
            fields["keep_largest"] = parser.arguments(arguments)
        elif name == "scripts.my_transforms.MergeClassesd" and "threshold" in found:
            fields["first_wins"] = True
        # After a threshold, a function packs the regions into labels, which radnet does by name.
        elif name not in _SKIPPED and not (name == "Lambdad" and "threshold" in found):
            raise parser.refusal(f"uses {name} after the network")
    fields["nearest"] = found.get("nearest_interp", True)
    # By nearest neighbour the order makes no difference, and the few regions are quickest.
    if not fields["nearest"]:
        fields["resampled"] = "logits" if inverts_first else "outputs"
    if found.get("argmax") or (found.get("softmax") and "threshold" not in found):
        return True, fields
    if found.get("sigmoid") and not found.get("softmax"):
        return False, fields | {"threshold": found.get("threshold", 0.5)}
    raise parser.refusal("ends in neither an argmax nor a sigmoid")


def _refuse_changed_voxels(parser: BundleParser, name: str, arguments: dict[str, Any]) -> None:
    if parser.plain(arguments.get("reverse_indexing")):
        raise parser.refusal("reads images with reverse_indexing")
    if "int" in str(kind := parser.plain(arguments.get("dtype"))):
        raise parser.refusal(f"converts its images to {kind} in {name}")


def _keys(parser: BundleParser, value: Any) -> list[str]:
    keys = parser.plain(value)
    return keys if isinstance(keys, list) else [keys]
