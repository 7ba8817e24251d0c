"""PyRadiomics parameter files: which images, which features, with which settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from radnet.errors import InputError
from radnet.features.radiomics.catalogue import FEATURES, IMAGE_TYPES, default_features
from radnet.features.radiomics.settings import Settings, require_known

_SECTIONS = ("setting", "imageType", "featureClass")


@dataclass(frozen=True)
class Params:
    """Checked parameters. Image types and features are in the catalogue's order."""

    settings: Settings
    image_types: dict[str, Settings]
    features: dict[str, tuple[str, ...]]

    def to_dict(self) -> dict[str, Any]:
        """The same parameters in PyRadiomics' format, with the defaults written out."""
        common = self.settings.to_dict()
        return {
            "setting": {name: value for name, value in common.items() if value is not None},
            "imageType": {
                image_type: {
                    name: value
                    for name, value in settings.to_dict().items()
                    if repr(value) != repr(common[name])
                }
                for image_type, settings in self.image_types.items()
            },
            "featureClass": {family: list(names) for family, names in self.features.items()},
        }


def load_params(source: Params | Mapping[str, Any] | str | Path | None) -> Params:
    """Read a parameter file (YAML or JSON), a dict in that format, or a flat dict of settings."""
    if isinstance(source, Params):
        return source
    content = _mapping(_read(Path(source)) if isinstance(source, str | Path) else source, "params")
    # As in PyRadiomics, this section counts only for voxel-based maps.
    content = {name: value for name, value in content.items() if name != "voxelSetting"}
    known = [*_SECTIONS, *vars(Settings())]
    for name in content:
        require_known(name, known, "setting")
    flat = {name: value for name, value in content.items() if name not in _SECTIONS}
    section = _mapping(content.get("setting"), "setting")
    if twice := sorted(flat.keys() & section.keys()):
        raise InputError(f"radiomics setting {twice[0]} is given twice. Keep the one in `setting`.")
    settings = Settings().updated({**section, **flat})
    return Params(
        settings,
        _image_types(_mapping(content.get("imageType"), "imageType"), settings),
        _features(_mapping(content.get("featureClass"), "featureClass"), settings),
    )


def _read(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeDecodeError, yaml.YAMLError) as error:
        raise InputError(f"cannot read the radiomics parameter file {path}: {error}") from None


def _mapping(value: Any, where: str) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise InputError(f"radiomics {where} must hold `name: value` pairs, but is {value!r}.")
    return value or {}


def _image_types(section: Mapping[str, Any], settings: Settings) -> dict[str, Settings]:
    section = section or {"Original": None}
    for name in section:
        require_known(name, IMAGE_TYPES, "image type")
    image_types = {
        name: settings.updated(_mapping(section[name], name), name)
        for name in IMAGE_TYPES
        if name in section
    }
    if "LoG" in image_types and not image_types["LoG"].sigma:
        raise InputError("radiomics image type LoG needs widths in mm, such as sigma: [1.0, 3.0].")
    return image_types


def _features(section: Mapping[str, Any], settings: Settings) -> dict[str, tuple[str, ...]]:
    section = section or {family: None for family in FEATURES if family != "shape2D"}
    chosen = {}
    for family, names in section.items():
        require_known(family, FEATURES, "feature class")
        if names is not None and not isinstance(names, list | tuple):
            raise InputError(
                f"radiomics feature class {family} must be a list of features, or empty for all "
                f"of them, but is {names!r}."
            )
        for name in names or ():
            require_known(name, FEATURES[family], f"{family} feature")
        chosen[family] = names or default_features(family)
    if "shape2D" in chosen and not settings.force2D:
        raise InputError("radiomics feature class shape2D needs the setting force2D: true.")
    return {
        family: tuple(name for name in names if name in chosen[family])
        for family, names in FEATURES.items()
        if family in chosen
    }
