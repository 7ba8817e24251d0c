"""PyRadiomics parameter files: the image types, the features, and the settings' allowed values."""

import difflib
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import yaml

from radnet.errors import InputError
from radnet.features.radiomics.catalogue import FEATURES, IMAGE_TYPES, REDUNDANT

_SECTIONS = ("setting", "imageType", "featureClass", "voxelSetting")
# In the order of SimpleITK's enumeration, which starts at 1.
INTERPOLATORS = (
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkLabelGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
)

# Returns the value in its canonical type, or raises ValueError with what was expected.
Rule = Callable[[Any], Any]


def _rule(expected: str, is_valid: Callable[[Any], bool], convert: Rule) -> Rule:
    def check(value: Any) -> Any:
        if not is_valid(value):
            raise ValueError(expected)
        return convert(value)

    return check


def _number(value: Any) -> float:
    """An integer stays an integer, because sigma 2 and sigma 2.0 give different feature names."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise ValueError("a number")
    return int(value) if isinstance(value, Integral) else float(value)


def _threshold(value: Any) -> float:
    return float(value if value in (math.inf, -math.inf) else _number(value))


def _fill(value: Any) -> str:
    with suppress(TypeError, ValueError):
        return str(float(value))
    raise ValueError("a number, or .nan")


def _whole(low: int, high: float = math.inf) -> Rule:
    expected = f"a whole number from {low}" + (f" to {high}" if high < math.inf else "")
    return _rule(expected, lambda value: _number(value) % 1 == 0 and low <= value <= high, int)


def _one_of(*choices: str) -> Rule:
    return _rule(f"one of {', '.join(choices)}", lambda value: value in choices, str)


def _list(item: Rule, *lengths: int, distinct: bool = False) -> Rule:
    def check(value: Any) -> tuple[Any, ...]:
        if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
            raise ValueError("a list")
        try:
            items = tuple(item(entry) for entry in value)
        except ValueError as error:
            raise ValueError(f"a list with each entry {error}") from None
        if not items or (lengths and len(items) not in lengths):
            raise ValueError(f"a list of {' or '.join(map(str, lengths)) or 'one or more'} values")
        if distinct and len(set(items)) < len(items):
            raise ValueError("a list without repeats")
        return items

    return check


def _interpolator(value: Any) -> str:
    by_code = {getattr(sitk, name): name for name in INTERPOLATORS}
    return _one_of(*INTERPOLATORS)(by_code.get(value, value) if type(value) is int else value)


def _wavelet(value: Any) -> str:
    import pywt

    if value not in pywt.wavelist(kind="discrete"):
        raise ValueError("a discrete wavelet of PyWavelets, such as coif1, haar, db2 or sym4")
    return str(value)


_flag = _rule("true or false", lambda value: isinstance(value, bool | np.bool_), bool)
_positive = _rule("a number above 0", lambda value: _number(value) > 0, float)
_sigma = _rule("a number above 0", lambda value: _number(value) > 0, _number)
_spacing = _rule("a spacing in mm, or 0 to keep the image's", lambda mm: _number(mm) >= 0, float)


def _global(default: Any, rule: Rule) -> Any:
    """A setting that acts before the filters, and so cannot differ between them."""
    return field(default=default, metadata={"rule": rule, "per_filter": False})


def _per_filter(default: Any, rule: Rule) -> Any:
    """A setting that an image type may override."""
    return field(default=default, metadata={"rule": rule, "per_filter": True})


@dataclass(frozen=True)
class RadiomicsSettings:
    """The `setting` section of a parameter file."""

    label: int = _global(1, _whole(1))
    label_channel: int = _global(0, _whole(0))
    correctMask: bool = _global(False, _flag)
    geometryTolerance: float | None = _global(None, _positive)
    minimumROIDimensions: int = _global(2, _whole(1, 3))
    minimumROISize: int | None = _global(None, _whole(1))
    additionalInfo: bool = _global(False, _flag)

    normalize: bool = _global(False, _flag)
    normalizeScale: float = _global(1.0, _positive)
    removeOutliers: float | None = _global(None, _positive)
    resampledPixelSpacing: tuple[float, ...] | None = _global(None, _list(_spacing, 3))
    interpolator: str = _global("sitkBSpline", _interpolator)
    padDistance: int = _global(5, _whole(0))
    preCrop: bool = _global(False, _flag)
    resegmentRange: tuple[float, ...] | None = _global(None, _list(_threshold, 1, 2))
    resegmentMode: str = _global("absolute", _one_of("absolute", "relative", "sigma"))
    resegmentShape: bool = _global(False, _flag)

    binWidth: float = _per_filter(25.0, _positive)
    binCount: int | None = _per_filter(None, _whole(1))
    force2D: bool = _per_filter(False, _flag)
    force2Ddimension: int = _per_filter(0, _whole(0, 2))
    distances: tuple[int, ...] = _per_filter((1,), _list(_whole(1, 19), distinct=True))
    weightingNorm: str | None = _per_filter(
        None, _one_of("manhattan", "euclidean", "infinity", "no_weighting")
    )
    symmetricalGLCM: bool = _per_filter(True, _flag)
    gldm_a: int = _per_filter(0, _whole(0))
    voxelArrayShift: float = _per_filter(0, _number)

    sigma: tuple[float, ...] | None = _per_filter(None, _list(_sigma, distinct=True))
    wavelet: str = _per_filter("coif1", _wavelet)
    start_level: int = _per_filter(0, _whole(0))
    level: int = _per_filter(1, _whole(1))
    gradientUseSpacing: bool = _per_filter(True, _flag)
    lbp2DRadius: float = _per_filter(1.0, _positive)
    lbp2DSamples: int = _per_filter(8, _whole(1))
    lbp2DMethod: str = _per_filter("uniform", _one_of("default", "ror", "uniform", "var"))
    lbp3DLevels: int = _per_filter(2, _whole(1))
    lbp3DIcosphereRadius: float = _per_filter(1.0, _positive)
    lbp3DIcosphereSubdivision: int = _per_filter(1, _whole(0, 4))

    @property
    def flat_axis(self) -> int | None:
        """The array axis across the slices with force2D, and otherwise None."""
        return self.force2Ddimension if self.force2D else None

    def updated(
        self, changes: Mapping[str, Any], image_type: str | None = None
    ) -> "RadiomicsSettings":
        """These settings with checked changes, from the top level or from under an image type."""
        checked = _checked(self, changes, "setting")
        for entry in fields(self) if image_type else ():
            if entry.name in checked and not entry.metadata["per_filter"]:
                raise InputError(
                    f"radiomics setting {entry.name} acts before the filters, so it cannot be set "
                    f"for {image_type} alone. Move it under `setting`."
                )
        return replace(self, **checked)

    def to_dict(self) -> dict[str, Any]:
        """Every setting, in JSON's types."""
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in vars(self).items()
        }


@dataclass(frozen=True)
class VoxelSettings:
    """The `voxelSetting` section, which counts only for feature maps."""

    kernelRadius: int = _global(1, _whole(1, 10))
    maskedKernel: bool = _global(True, _flag)
    # As text, so that NaN can be stored and compared.
    initValue: str = _global("0.0", _fill)
    # PyRadiomics' limit on memory, which radnet does not need.
    voxelBatch: int = _global(-1, _whole(-1))


def _checked(settings: Any, changes: Mapping[str, Any], kind: str) -> dict[str, Any]:
    known, checked = {entry.name: entry for entry in fields(settings)}, {}
    for name, value in changes.items():
        require_known(name, known, kind)
        entry = known[name]
        try:
            checked[name] = entry.default if value is None else entry.metadata["rule"](value)
        except ValueError as error:
            finding = f"radiomics {kind} {name} is {value!r}"
            raise InputError(f"{finding}, but must be {error}.") from None
    return checked


def require_known(name: Any, known: Iterable[str], kind: str) -> None:
    """Refuse a name that is not supported, and suggest the nearest that is."""
    by_lower = {entry.lower(): entry for entry in known}
    if name in by_lower.values():
        return
    near = difflib.get_close_matches(str(name).lower(), by_lower, n=1, cutoff=0.75)
    remedy = (
        f"Did you mean {by_lower[near[0]]}?"
        if near
        else f"Remove it, or use one of: {', '.join(by_lower.values())}."
    )
    raise InputError(f"radiomics {kind} {name} is not supported. {remedy}")


@dataclass(frozen=True)
class Params:
    """Checked parameters. Image types and features are in the catalogue's order."""

    settings: RadiomicsSettings
    image_types: dict[str, RadiomicsSettings]
    features: dict[str, tuple[str, ...]]
    # None where the section is absent.
    voxels: VoxelSettings | None = None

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
        } | ({"voxelSetting": asdict(self.voxels)} if self.voxels else {})


def load_params(source: Params | Mapping[str, Any] | str | Path | None) -> Params:
    """Read a parameter file (YAML or JSON), a dict in that format, or a flat dict of settings."""
    if isinstance(source, Params):
        return source
    content = _mapping(_read(Path(source)) if isinstance(source, str | Path) else source, "params")
    known = [*_SECTIONS, *vars(RadiomicsSettings())]
    for name in content:
        require_known(name, known, "setting")
    flat = {name: value for name, value in content.items() if name not in _SECTIONS}
    section = _mapping(content.get("setting"), "setting")
    if twice := sorted(flat.keys() & section.keys()):
        raise InputError(f"radiomics setting {twice[0]} is given twice. Keep the one in `setting`.")
    settings = RadiomicsSettings().updated({**section, **flat})
    voxels = _mapping(content.get("voxelSetting"), "voxelSetting")
    return Params(
        settings,
        _image_types(_mapping(content.get("imageType"), "imageType"), settings),
        _features(_mapping(content.get("featureClass"), "featureClass"), settings),
        VoxelSettings(**_checked(VoxelSettings, voxels, "voxelSetting")) if voxels else None,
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


def _image_types(
    section: Mapping[str, Any], settings: RadiomicsSettings
) -> dict[str, RadiomicsSettings]:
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


def _features(
    section: Mapping[str, Any], settings: RadiomicsSettings
) -> dict[str, tuple[str, ...]]:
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
        chosen[family] = names or [name for name in FEATURES[family] if name not in REDUNDANT]
    if "shape2D" in chosen and not settings.force2D:
        raise InputError("radiomics feature class shape2D needs the setting force2D: true.")
    return {
        family: tuple(name for name in names if name in chosen[family])
        for family, names in FEATURES.items()
        if family in chosen
    }
