"""The engine against PyRadiomics. benchmarks/radiomics_agreement.py runs many more cases."""

import numpy as np
import pytest
import SimpleITK as sitk

from radnet.features.radiomics import extract_features, extract_regions, load_params
from tests.features.comparison import (
    FILTERS,
    differences,
    image_of,
    pyradiomics_features,
    random_case,
)

pytest.importorskip("radiomics")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SPACING = (0.8, 1.1, 2.3)
LINEAR_FILTERS = {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0]}}


def assert_equal(image, mask, params):
    ours = extract_features(image, mask, params)
    assert differences(ours, pyradiomics_features(image, mask, params)) == {}


def noise(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(100, 60, shape).clip(0).astype(dtype)


def ball(shape, centre, radius):
    return np.linalg.norm(np.moveaxis(np.indices(shape), 0, -1) - centre, axis=-1) <= radius


@pytest.mark.parametrize("seed", range(40))
def test_random_volumes_with_random_settings(seed):
    assert_equal(*random_case(seed))


@pytest.mark.parametrize("binning", [{"binWidth": 25}, {"binCount": 32}])
@pytest.mark.parametrize("spacing", [None, [1, 1, 1]])
def test_nodule_with_every_filter(shared_data, binning, spacing):
    paths = [
        shared_data / "lung_nodule" / part / "LIDC-IDRI-0195_R_5.nii.gz" for part in ("ct", "mask")
    ]
    setting = {**binning, "resampledPixelSpacing": spacing}
    assert_equal(*map(str, paths), {"setting": setting, "imageType": FILTERS})


@pytest.mark.parametrize(
    ("image", "mask", "setting"),
    [
        ("ibsi/digital_phantom/image", "ibsi/digital_phantom/mask", {"binWidth": 1}),
        ("ibsi/ct_phantom/image", "ibsi/ct_phantom/mask", {"resampledPixelSpacing": [2, 2, 2]}),
        ("sarcoma/STS_001/ct", "sarcoma/STS_001/mask", {"binCount": 64}),
        ("sarcoma/STS_001/pet", "sarcoma/STS_001/mask", {"binWidth": 0.3, "correctMask": True}),
        (
            "sarcoma/STS_001/pet",
            "sarcoma/STS_001/mask",
            {"binWidth": 0.3, "resampledPixelSpacing": [3, 3, 3]},
        ),
        (
            "glioma/TCGA-02-0009/TCGA-02-0009_t1c",
            "glioma/TCGA-02-0009/TCGA-02-0009_mask",
            {"label": 2, "resampledPixelSpacing": [1, 1, 1], "padDistance": 10},
        ),
    ],
)
def test_real_scans_read_from_files(shared_data, image, mask, setting):
    paths = [str(shared_data / f"{name}.nii.gz") for name in (image, mask)]
    assert_equal(*paths, {"setting": setting, "imageType": LINEAR_FILTERS})


def test_every_cube_of_the_mesh():
    names = ["MeshVolume", "SurfaceArea", "Maximum3DDiameter", "Maximum2DDiameterRow"]
    params = {"setting": {"minimumROIDimensions": 1}, "featureClass": {"shape": names}}
    for cube in range(256):
        mask = np.zeros((4, 4, 5), bool)
        mask[:2, :2, :2] = np.reshape([cube >> bit & 1 for bit in range(8)], (2, 2, 2))
        mask[3, 3, 3:] = True
        assert_equal(image_of(noise(mask.shape), SPACING), image_of(mask, SPACING), params)


@pytest.mark.parametrize("axis", [0, 2])
def test_one_slice_with_shape_in_two_dimensions(axis):
    """PyRadiomics returns no 2D shape across axis 1."""
    mask = np.zeros((9, 9, 9), bool)
    np.moveaxis(mask, axis, 0)[4] = np.random.default_rng(axis).random((9, 9)) < 0.6
    classes = {name: [] for name in ("shape", "shape2D", "glcm", "glrlm", "glszm", "ngtdm")}
    params = {"setting": {"force2D": True, "force2Ddimension": axis}, "featureClass": classes}
    assert_equal(image_of(noise(mask.shape), SPACING), image_of(mask, SPACING), params)


def test_features_that_must_be_named():
    classes = {
        "shape": ["Compactness1", "Compactness2", "SphericalDisproportion"],
        "firstorder": ["StandardDeviation"],
    }
    mask = ball((9, 9, 9), 4, 3.5)
    assert_equal(image_of(noise(mask.shape)), image_of(mask), {"featureClass": classes})


@pytest.mark.parametrize("seed", range(20))
def test_a_few_scattered_voxels(seed):
    """Some directions have no pair of neighbours, or no two voxels on a line."""
    mask = np.random.default_rng(seed).random((3, 4, 4)) < 0.2
    mask[0, 0, :2] = mask[2, 3, 3] = True
    image = image_of(noise(mask.shape, seed=seed))
    assert_equal(image, image_of(mask), {"setting": {"binWidth": 5}})


@pytest.mark.parametrize("binning", [{"binWidth": 25}, {"binCount": 8}])
def test_flat_region(binning):
    mask = ball((7, 7, 7), 3, 2.5)
    assert_equal(image_of(np.full(mask.shape, 40.0)), image_of(mask), {"setting": binning})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values_on_the_edges_of_bins(dtype):
    values = (np.random.default_rng(0).integers(-20, 40, (8, 8, 8)) / 10).astype(dtype)
    for binning in ({"binWidth": 0.1}, {"binWidth": 0.3}, {"binCount": 59}):
        assert_equal(image_of(values), image_of(np.ones(values.shape, bool)), {"setting": binning})


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float32, np.float64])
def test_resampling_onto_points_of_the_old_grid(dtype):
    """Every third plane is an old one, where the spline's rounding decides the truncation."""
    mask, spacing = ball((7, 24, 24), (3, 12, 12), 6), (1.0, 1.0, 3.0)
    image = image_of(noise(mask.shape).round().astype(dtype), spacing)
    assert_equal(image, image_of(mask, spacing), {"setting": {"resampledPixelSpacing": [1, 1, 1]}})


def test_resampling_an_oblique_image_under_a_straight_mask():
    image, mask = image_of(noise((30, 30, 30))), image_of(ball((30, 30, 30), 14, 5))
    image.SetDirection(sitk.VersorTransform((0, 0, 1), 0.2).GetMatrix())
    assert_equal(image, mask, {"setting": {"resampledPixelSpacing": [1.3, 1.3, 1.3]}})


@pytest.mark.parametrize(
    "setting",
    [
        {"resegmentRange": [60, 180]},
        {"resegmentRange": [90]},
        {"resegmentRange": [0.4], "resegmentMode": "relative"},
    ],
)
def test_resegmentation(setting):
    mask = ball((9, 9, 9), 4, 4)
    assert_equal(image_of(noise(mask.shape)), image_of(mask), {"setting": setting})


@pytest.mark.parametrize("engine", ["radnet", "pyradiomics"])
def test_regions_filtered_together_equal_each_one_alone(engine):
    """The image is larger than the filters' reach, and one region touches its corner."""
    shape = (70, 21, 64)
    image = image_of(noise(shape))
    regions = {
        "inner": image_of(ball(shape, (30, 10, 28), 4)),
        "corner": image_of(ball(shape, 0, 5)),
    }
    filters = {**LINEAR_FILTERS, "LoG": {"sigma": [1.0]}, "Gradient": {}, "Exponential": {}}
    params = {"imageType": {**filters, "Wavelet": {"level": 2}}}
    results = extract_regions(image, regions, load_params(params), engine)
    for name, region in regions.items():
        assert differences(results[name].values, pyradiomics_features(image, region, params)) == {}
