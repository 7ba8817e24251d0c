"""Switching groups of features on and off."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from radnet.errors import InputError
from radnet.estimators.settings import Groups, InputLayout
from radnet.features.table import CNN, Feature


def kept_columns(features: Sequence[Feature], groups: Groups) -> list[str]:
    """The columns that `groups` keeps. A chain's upstream predictions always stay."""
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


def check_groups(
    features: Sequence[Feature], groups: Groups, layout: InputLayout, cnn: bool
) -> None:
    """Refuse a group that has no feature, since its ablation would change nothing."""
    features = [*features, *(_crop_parts(layout)[0] if cnn else [])]
    for group in (*groups.only, *groups.without):
        if not any(_is_in(feature, group) for feature in features):
            known = sorted({tag for feature in features for tag in feature.groups.values()})
            raise InputError(
                f"No feature is in the group {group!r}. Use {', '.join(known)}, several of those "
                "joined by dots, or a column's name, in which * stands for any text."
            )


def _crop_parts(layout: InputLayout) -> tuple[list[Feature], list[list[Feature]]]:
    masks = [
        [replace(CNN, channel=channel, region=region) for channel in layout.channels]
        for region in layout.regions
    ]
    return masks[0] if masks else [], masks


def _is_kept(feature: Feature, groups: Groups) -> bool:
    # A habitat tells of every channel that it was made from, so it needs them all.
    only = [
        g for g in groups.only if g not in feature.needs or set(feature.needs) <= set(groups.only)
    ]
    if set(feature.needs) & set(groups.without):
        return False
    wanted = not groups.only or any(_is_in(feature, group) for group in only)
    return wanted and not any(_is_in(feature, group) for group in groups.without)


def _is_in(feature: Feature, group: str) -> bool:
    named = feature.name == group or fnmatchcase(feature.name, group)
    return named or set(group.split(".")) <= set(feature.groups.values())
