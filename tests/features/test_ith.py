import math

import numpy as np
import pytest
import SimpleITK as sitk
from threadpoolctl import threadpool_limits

from radnet.errors import CaseError, InputError
from radnet.features.ith import IthSettings, ith_score, measure_ith, scatter_score
from radnet.features.radiomics import feature_names, load_params
from radnet.features.radiomics.region import find_region
from radnet.features.radiomics.texture import local_features
from tests.features.comparison import differences, image_of, pyradiomics_features

SHAPE = (7, 24, 26)
CT = np.random.default_rng(0).normal(0, 60, SHAPE).astype(np.float32)
TUMOUR = np.zeros(SHAPE, bool)
TUMOUR[2:5, 6:16, 6:16] = TUMOUR[3, 4:20, 3:22] = True


def test_ct_phantom_scores_as_the_reference_package_for_any_seed(shared_data):
    paths = [shared_data / "ibsi" / "ct_phantom" / f"{name}.nii.gz" for name in ("image", "mask")]
    scores = [ith_score(*paths, seed=seed) for seed in range(4)]
    assert scores == pytest.approx([0.953] * 4, abs=0.01)
    assert np.ptp(scores) < 0.01


def test_score_by_arithmetic():
    clusters = np.array([[1, 1, 2, 1, 0, 3], [2, 2, 0, 1, 0, 0], [0, 0, 0, 1, 0, 1]])
    # Cluster 1 has pieces of 2, 3 and 1; cluster 2 one of 3, across a corner; cluster 3 one of 1.
    assert scatter_score(clusters) == pytest.approx(1 - (3 / 2 + 3 / 1) / 10)


@pytest.mark.parametrize("window", [(1, 5, 5), (3, 3, 3)])
def test_local_features_are_those_of_pyradiomics_on_each_window(window):
    pytest.importorskip("radiomics")
    mask = np.zeros(SHAPE, bool)
    mask[0, 0, :2] = mask[3, 10, 9:15] = mask[-1, -1, -1] = True
    params = load_params(None)
    table = local_features(CT, find_region(mask), window, params)
    mirrored = np.pad(CT, [(size // 2, size // 2) for size in window], mode="symmetric")
    for row, corner in zip(table, np.argwhere(mask), strict=True):
        patch = mirrored[tuple(map(slice, corner, corner + window))]
        inside = np.pad(np.ones(window, bool), 1)
        expected = pyradiomics_features(image_of(np.pad(patch, 1)), image_of(inside), {})
        ours = dict(zip(feature_names(params, shape=False), row, strict=True))
        assert differences(ours, {name: expected[name] for name in ours}) == {}


def test_the_map_covers_the_largest_slice_or_the_whole_region():
    image = image_of(CT, (0.7, 0.7, 2.0))
    region = image_of(TUMOUR, (0.7, 0.7, 2.0))
    flat = measure_ith(image, region, IthSettings())
    solid = measure_ith(image, region, IthSettings(dimensions=3, window=3))
    assert (flat.clusters.GetSpacing(), flat.clusters.GetPixelID()) == (
        (0.7, 0.7, 2),
        sitk.sitkUInt8,
    )
    in_slice, in_volume = (sitk.GetArrayFromImage(result.clusters) for result in (flat, solid))
    assert np.array_equal(in_slice > 0, TUMOUR & (np.arange(7) == 3)[:, None, None])
    assert np.array_equal(in_volume > 0, TUMOUR)
    means = [CT[in_volume == label].mean() for label in range(1, 6)]
    assert means == sorted(means)


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("scaling", ["minmax", "standard"])
def test_a_smooth_half_and_a_rough_half_score_lower_than_islands(dimensions, scaling):
    def score(rough):
        values = 1012 + np.random.default_rng(0).normal(size=(3, 48, 48)) * np.where(rough, 200, 1)
        settings = IthSettings(clusters=2, scaling=scaling, dimensions=dimensions)
        return measure_ith(image_of(values), image_of(np.ones(values.shape, bool)), settings).score

    y, x = np.indices((48, 48))
    assert score(x < 24) + 0.1 < score((x % 16 > 7) & (y % 16 > 7))


def test_the_slice_is_axial_however_the_file_is_stored():
    image, mask = image_of(CT), image_of(TUMOUR)
    coronal = [sitk.DICOMOrient(item, "LSP") for item in (image, mask)]
    assert ith_score(*coronal) == pytest.approx(ith_score(image, mask))


def test_any_label_and_a_region_at_the_edge():
    corner = np.zeros(SHAPE, bool)
    corner[0, :12, :12] = True
    score = ith_score(image_of(CT), image_of(corner))
    assert 0 < score == ith_score(image_of(CT), image_of(corner) * 255)


def test_the_thread_count_does_not_change_the_map():
    maps = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            result = measure_ith(image_of(CT), image_of(TUMOUR), IthSettings())
        maps.append(sitk.GetArrayFromImage(result.clusters))
    assert np.array_equal(*maps)


def test_a_flat_tumour_is_one_piece():
    assert ith_score(image_of(np.full(SHAPE, 0.1)), image_of(TUMOUR)) == 0


@pytest.mark.parametrize(("voxels", "reason"), [(0, "empty"), (1, "too few"), (5, "too few")])
def test_too_small_a_region_has_no_score_but_a_reason(voxels, reason):
    mask = np.zeros(SHAPE, bool)
    mask[3, 3, :voxels] = True
    result = measure_ith(image_of(CT), image_of(mask), IthSettings())
    assert math.isnan(result.score)
    assert reason in result.note


def test_unusable_intensities_are_refused():
    with pytest.raises(CaseError, match="z-scored"):
        ith_score(image_of(CT / 60), image_of(TUMOUR))
    with pytest.raises(CaseError, match="NaN"):
        ith_score(image_of(np.where(CT > 100, np.nan, CT)), image_of(TUMOUR))


@pytest.mark.parametrize(
    "setting",
    [{"window": 4}, {"clusters": 0}, {"scaling": "z"}, {"bin_width": 0}, {"dimensions": 1}],
)
def test_settings_are_refused_by_name(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        IthSettings(**setting)


def test_without_scaling_the_largest_feature_decides():
    """That is Energy, so the clusters are the dark and the bright half, whatever their texture."""
    values = CT * (np.arange(24) % 12 < 6)[:, None] + np.where(np.arange(26) < 13, 0, 2000)
    result = measure_ith(image_of(values), image_of(TUMOUR), IthSettings(2, scaling="none"))
    expected = TUMOUR[3] * np.where(np.arange(26) < 13, 1, 2)
    assert np.array_equal(sitk.GetArrayFromImage(result.clusters)[3], expected)
