"""Which groups a feature belongs to, and switching groups on and off."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from radnet.errors import InputError
from radnet.estimators.settings import Groups, InputLayout

_CLASSES = "shape|shape2D|firstorder|glcm|glrlm|glszm|gldm|ngtdm"
_RADIOMIC = re.compile(rf"([a-z]+)[^_]*_({_CLASSES})_\w+")
_IMAGE_FEATURE = re.compile(r"([a-z]\w*)\.([a-z]\w*)\.(.+)")


@dataclass(frozen=True)
class Feature:
    """What a column's name says about it."""

    name: str
    branch: str
    channel: str | None = None
    region: str | None = None
    filter: str | None = None
    family: str | None = None

    @property
    def tags(self) -> set[str]:
        tags = (self.branch, self.channel, self.region, self.filter, self.family)
        return {tag for tag in tags if tag}


def describe(name: str, layout: InputLayout) -> Feature:
    if name.startswith("prob_") and name in layout.clinical:
        return Feature(name, "chain")
    if name in layout.clinical:
        return Feature(name, "clinical")
    if name.startswith("deep."):
        return Feature(name, "deep")
    channel = region = None
    rest = name
    if parts := _IMAGE_FEATURE.fullmatch(name):
        channel, region, rest = parts.groups()
    radiomic = _RADIOMIC.fullmatch(rest)
    # Shape stands under the reference channel's name, but comes from the mask alone.
    if rest == "present" or (radiomic and radiomic[2].startswith("shape")):
        return Feature(name, "shape", None, region)
    if rest == "ith_score":
        return Feature(name, "ith", channel, region)
    if rest.startswith("deep_"):
        return Feature(name, "deep", channel, region)
    return Feature(name, "radiomics", channel, region, *(radiomic.groups() if radiomic else ()))


def kept_columns(columns: Iterable[str], groups: Groups, layout: InputLayout) -> list[str]:
    """A chain's upstream predictions are no group of features, and stay."""
    features = [describe(name, layout) for name in columns]
    if groups.filter and any(feature.filter == groups.filter for feature in features):
        features = [feature for feature in features if feature.filter in (None, groups.filter)]
    return [f.name for f in features if f.branch == "chain" or _is_kept(f, groups)]


def kept_crop_channels(groups: Groups, layout: InputLayout) -> tuple[list[int], list[int]]:
    """The images and the masks that the CNN may see. With no image there is no CNN."""
    images, masks = _crop_parts(layout)
    first_mask = len(images)
    kept_masks = [
        first_mask + index
        for index, mask in enumerate(masks)
        if index == 0 or any(_is_kept(part, groups) for part in mask)
    ]
    return [index for index, image in enumerate(images) if _is_kept(image, groups)], kept_masks


def check_groups(columns: Iterable[str], groups: Groups, layout: InputLayout, cnn: bool) -> None:
    """A group that holds nothing is a typing error, and would make an ablation of nothing."""
    features = [describe(name, layout) for name in columns]
    features += _crop_parts(layout)[0] if cnn else []
    for group in (*groups.only, *groups.without):
        if not any(_is_in(feature, group) for feature in features):
            known = sorted({tag for feature in features for tag in feature.tags})
            raise InputError(
                f"No feature is in the group {group!r}. Use {', '.join(known)}, several of those "
                "joined by dots, or a column's name, in which * stands for any text."
            )


def _crop_parts(layout: InputLayout) -> tuple[list[Feature], list[list[Feature]]]:
    masks = [
        [Feature("deep.cnn", "deep", channel, region) for channel in layout.channels]
        for region in layout.regions
    ]
    return masks[0] if masks else [], masks


def _is_kept(feature: Feature, groups: Groups) -> bool:
    wanted = not groups.only or any(_is_in(feature, group) for group in groups.only)
    return wanted and not any(_is_in(feature, group) for group in groups.without)


def _is_in(feature: Feature, group: str) -> bool:
    named = feature.name == group or fnmatchcase(feature.name, group)
    return named or set(group.split(".")) <= feature.tags
