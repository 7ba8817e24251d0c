"""PyRadiomics as the reference, and the parameter sets on which the engine must equal it."""

import logging
import math
import warnings

import numpy as np
import scipy.special
import SimpleITK as sitk

from radnet.features.radiomics import load_params
from radnet.features.radiomics.maps import choose_maps, feature_maps
from radnet.imaging.grid import Grid, resample

RELATIVE = 1e-6
# Where the true value is 0, PyRadiomics returns rounding noise. Two features take its root.
NOISE, ROOT_OF_NOISE = 1e-10, 1e-6

CLASSES = {name: [] for name in ["shape", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm"]}
FILTERS = {
    "Original": {},
    "Wavelet": {},
    "LoG": {"sigma": [1.0, 3.0]},
    "Square": {},
    "SquareRoot": {},
    "Logarithm": {},
    "Exponential": {},
    "Gradient": {},
    "LBP2D": {},
    "LBP3D": {},
}


def image_of(array, spacing=(1.0, 1.0, 1.0)):
    image = sitk.GetImageFromArray(array.astype(np.uint8) if array.dtype == bool else array)
    image.SetSpacing(spacing)
    return image


def pyradiomics_features(image, mask, params):
    return {
        name: float(np.real(value)) for name, value in run_pyradiomics(image, mask, params).items()
    }


def run_pyradiomics(image, mask, params, maps=False):
    """Through PyRadiomics' own reader of parameters, and not through radnet's adapter."""
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    logging.getLogger("radiomics").setLevel(logging.CRITICAL)
    # Its LBP3D needs this function, which SciPy 1.17 removed.
    removed = not hasattr(scipy.special, "sph_harm")
    if removed:
        scipy.special.sph_harm = lambda m, n, az, polar: scipy.special.sph_harm_y(n, m, polar, az)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            extractor = RadiomicsFeatureExtractor(
                {"setting": {}, "featureClass": CLASSES, **params}
            )
            extractor.settings["additionalInfo"] = False
            return extractor.execute(image, mask, voxelBased=maps)
    finally:
        if removed:
            del scipy.special.sph_harm


def differences(ours, theirs):
    """The features that disagree, with both values. One that PyRadiomics leaves out is NaN."""
    found = {name: (None, theirs[name]) for name in theirs.keys() - ours.keys()}
    for name in ours:
        expected = theirs.get(name, math.nan)
        rooted = name.endswith(("_MCC", "_Imc2", "AxisLength", "_Flatness", "_Elongation"))
        floor = ROOT_OF_NOISE if rooted else NOISE
        both_missing = math.isnan(ours[name]) and math.isnan(expected)
        if not (
            both_missing or math.isclose(ours[name], expected, rel_tol=RELATIVE, abs_tol=floor)
        ):
            found[name] = (ours[name], expected)
    return found


def radnet_maps(image, mask, params):
    """Every map of the parameters, on the grid on which it was computed."""
    params = load_params(params)
    found = feature_maps(image, mask, params, choose_maps(["*"], params))
    numbers, grid = sitk.GetArrayViewFromImage(found.numbers), Grid.of(found.numbers)
    return {name: grid.image(found.painted(name, numbers)) for name in found.values}


def map_differences(ours, theirs):
    """For each of PyRadiomics' maps that disagrees with ours, at how many voxels."""
    found = {}
    for name, image in theirs.items():
        grid, expected = Grid.of(image), sitk.GetArrayViewFromImage(image)
        own = sitk.GetArrayViewFromImage(ours[name])
        # PyRadiomics' map has a margin around the region, which holds initValue.
        own = resample(own, Grid.of(ours[name]), grid, labels=True, fill=np.inf)
        floor = ROOT_OF_NOISE if name.endswith(("_MCC", "_Imc2")) else NOISE
        same = np.isclose(own, expected, RELATIVE, floor, equal_nan=True) | np.isinf(own)
        if not same.all():
            found[name] = int(np.sum(~same))
    return found


def random_case(seed):
    """A small image with a ragged region, and settings drawn from every kind there is."""
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    shape = random.integers(7, 14, 3)
    values = random.normal(pick(0, 300), 80, shape)
    if random.random() < 0.5:
        values = values.cumsum(axis=random.integers(3)) / 3
    mask = random.random(shape) < random.uniform(0.4, 1.1)
    mask[: random.integers(3)] = mask[:, :, shape[2] - random.integers(3) :] = False
    spacing = pick((1.0, 1.0, 1.0), (0.7, 0.7, 2.5), tuple(random.uniform(0.6, 1.6, 3)))

    options = [
        pick({"binWidth": 7.3}, {"binCount": int(random.integers(2, 40))}),
        {"force2D": True, "force2Ddimension": int(random.integers(3))},
        {"distances": pick([2], [1, 2], [1, 3])},
        {"weightingNorm": pick("manhattan", "euclidean", "infinity", "no_weighting")},
        {"symmetricalGLCM": False},
        {"gldm_a": int(random.integers(1, 4))},
        {"voxelArrayShift": 1000},
        {"normalize": True, "normalizeScale": 100, **pick({}, {"removeOutliers": 2})},
        {
            "resampledPixelSpacing": pick([1, 1, 1], [0.8, 1.1, 0], [1.5, 1.5, 1.5]),
            "interpolator": pick("sitkBSpline", "sitkBSpline", "sitkLinear", "sitkNearestNeighbor"),
        },
        {"preCrop": True, "padDistance": int(random.integers(1, 4))},
        {
            "resegmentRange": [-1.5, 2],
            "resegmentMode": "sigma",
            "resegmentShape": pick(True, False),
        },
    ]
    setting = {k: v for option in options if random.random() < 0.3 for k, v in option.items()}
    filters = {
        **FILTERS,
        "Wavelet": pick({}, {"wavelet": "haar", "level": 2}, {"wavelet": "db3", "start_level": 1}),
        "LoG": {"sigma": pick([1.0], [0.6, 2])},
        "Gradient": {"gradientUseSpacing": pick(True, False)},
        "LBP2D": pick({"binWidth": 1}, {"lbp2DRadius": 2, "lbp2DMethod": "ror"}),
        "LBP3D": pick({"binWidth": 0.5}, {"lbp3DLevels": 3, "lbp3DIcosphereRadius": 1.5}),
    }
    chosen = ["Original", *random.choice(list(filters)[1:], 3, replace=False).tolist()]
    image = image_of(values.astype(pick(np.int16, np.float32, np.float64)), spacing)
    params = {"setting": setting, "imageType": {name: filters[name] for name in chosen}}
    return image, image_of(mask, spacing), params
