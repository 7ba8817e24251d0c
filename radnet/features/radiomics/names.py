"""PyRadiomics' names for derived images and features: <image>_<class>_<feature>."""

from itertools import product

from radnet.features.radiomics.catalogue import SHAPE_CLASSES
from radnet.features.radiomics.params import Params, RadiomicsSettings


def image_names(image_type: str, settings: RadiomicsSettings) -> list[str]:
    """The images that one filter makes, in the order in which it makes them."""
    if image_type == "Wavelet":
        letters = product("LH", repeat=2 if settings.force2D else 3)
        approximation, *details = ("".join(band) for band in letters)
        levels = ["wavelet", *(f"wavelet{n}" for n in range(2, settings.level + 1))]
        names = [f"{level}-{band}" for level in levels for band in details]
        return [*names, f"{levels[-1]}-{approximation}"]
    if image_type == "LoG":
        return [f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D" for sigma in settings.sigma or ()]
    if image_type == "LBP2D":
        return ["lbp-2D"]
    if image_type == "LBP3D":
        return [*(f"lbp-3D-m{n + 1}" for n in range(settings.lbp3DLevels)), "lbp-3D-k"]
    return [image_type.lower()]


def filter_name(image_type: str) -> str:
    """As it starts the names of that filter's images."""
    return image_type.lower().removesuffix("2d").removesuffix("3d")


def feature_parts(params: Params, shape: bool = True) -> list[tuple[str | None, str, str, str]]:
    """Each feature's filter, image, class and measure, in output order. Shape has no filter."""
    shapes = [family for family in params.features if family in SHAPE_CLASSES]
    others = [family for family in params.features if family not in SHAPE_CLASSES]
    groups: list[tuple[str | None, str, str]] = [(None, "original", one) for one in shapes if shape]
    for image_type, settings in params.image_types.items():
        groups += product([filter_name(image_type)], image_names(image_type, settings), others)
    return [(*group, measure) for group in groups for measure in params.features[group[2]]]


def feature_names(params: Params, shape: bool = True) -> list[str]:
    return ["_".join(parts[1:]) for parts in feature_parts(params, shape)]
