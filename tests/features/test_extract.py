import math
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from radnet.errors import CaseError, InputError, MissingExtraError
from radnet.features.radiomics import extract_features, extract_regions, feature_names, load_params
from tests.features.comparison import FILTERS, image_of

SHAPE = (12, 14, 16)
Z_SCORES = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
CT = 80 * Z_SCORES
BLOCK = np.s_[3:8, 4:10, 2:9]


def mask_of(*places):
    mask = np.zeros(SHAPE, bool)
    for place in places:
        mask[place] = True
    return image_of(mask)


def measure(values, mask, params=None, **options):
    return extract_regions(image_of(values), {"a": mask}, load_params(params), **options)["a"]


def test_values_by_arithmetic():
    values = np.array([[[0, 30, 30, 60]] * 2])
    found = measure(values, image_of(np.ones(values.shape, bool))).values
    assert found["original_firstorder_Variance"] == 450
    assert found["original_firstorder_Entropy"] == 1.5
    assert found["original_glszm_LargeAreaEmphasis"] == pytest.approx((4 + 16 + 4) / 3)
    # Along x the differences are 1, 0, 1, as on both diagonals; along y they are 0.
    assert found["original_glcm_Contrast"] == pytest.approx((3 * 2 / 3 + 0) / 4)


@pytest.mark.parametrize("engine", ["radnet", "pyradiomics"])
@pytest.mark.parametrize("setting", [{}, {"resampledPixelSpacing": [3, 3, 3]}, {"force2D": True}])
@pytest.mark.parametrize(
    "places",
    [[], [(0, 0, 0)], [np.s_[2, 3, 4:6]], [np.s_[2:9, 3, 4]], [(1, 1, 1), (9, 5, 12)], [np.s_[11]]],
)
def test_tiny_regions_have_every_name_and_a_reason_for_gaps(engine, setting, places):
    if engine == "pyradiomics":
        pytest.importorskip("radiomics")
    params = {"setting": setting, "imageType": {"Original": {}, "LoG": {"sigma": [2]}}}
    result = measure(CT, mask_of(*places), params, engine=engine)
    assert list(result.values) == feature_names(load_params(params))
    assert any(map(math.isnan, result.values.values())) == bool(result.notes)


def test_one_voxel_keeps_its_intensity_and_volume_but_has_no_texture():
    result = measure(CT, mask_of((2, 3, 4)), {"imageType": FILTERS})
    assert result.values["original_firstorder_Mean"] == CT[2, 3, 4]
    assert result.values["original_shape_MeshVolume"] == pytest.approx(1 / 6)
    assert math.isnan(result.values["original_glcm_Contrast"])
    assert "texture needs 2" in result.notes[0]


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"minimumROISize": 211}, "210 voxels are fewer than minimumROISize"),
        ({"resegmentRange": [5000]}, "no voxel is within resegmentRange"),
        ({"imageType": {"LoG": {"sigma": [20.0]}}}, "LoG of 20.0 mm needs"),
        ({"force2D": True, "featureClass": {"shape2D": [], "glcm": []}}, "needs one slice"),
    ],
)
def test_a_gap_comes_with_a_warning(params, reason):
    with pytest.warns(UserWarning, match=reason):
        found = extract_features(image_of(CT), mask_of(BLOCK), params)
    assert any(map(math.isnan, found.values()))


def test_shape_can_be_left_out():
    names = measure(CT, mask_of(BLOCK), shape=False).values
    assert len(names) == 93
    assert not any("shape" in name for name in names)


@pytest.mark.parametrize("engine", ["radnet", "pyradiomics"])
@pytest.mark.parametrize(
    ("values", "params", "message"),
    [
        (Z_SCORES, None, "z-scored"),
        (CT, {"normalize": True}, "normalizeScale"),
        (np.exp(Z_SCORES), {"imageType": {"Wavelet": {}}}, "SUV"),
        (CT * 1e6, None, "the limit is 10,000"),
        (CT, {"binCount": 10**6}, "1,000,000 bins"),
        (np.where(Z_SCORES > 2, np.nan, CT), None, "NaN or infinite"),
        (CT * 0, {"normalize": True}, "constant"),
    ],
)
def test_unusable_values_or_bins_are_refused(engine, values, params, message):
    with pytest.raises(CaseError, match=message):
        measure(values, mask_of(BLOCK), params, engine=engine)


def test_too_many_bins_in_a_filtered_image_names_it():
    with pytest.raises(CaseError, match="in the image gradient"):
        measure(CT, mask_of(BLOCK), {"imageType": {"Gradient": {"binWidth": 1e-4}}})


def test_few_bins_are_no_error_where_the_width_suits_the_image():
    cyst = CT.copy()
    cyst[BLOCK] = 10 + Z_SCORES[BLOCK]
    small_whole_numbers = np.abs(Z_SCORES).round()
    for values in (cyst, small_whole_numbers, np.full(SHAPE, 0.3)):
        assert measure(values, mask_of(BLOCK)).values["original_firstorder_Uniformity"] == 1
    only_mean = {"featureClass": {"firstorder": ["Mean"]}}
    found = measure(Z_SCORES, mask_of(BLOCK), only_mean).values
    assert found == {"original_firstorder_Mean": pytest.approx(Z_SCORES[BLOCK].mean(dtype=float))}


def test_nan_within_a_filters_reach_leaves_a_gap_in_that_image_only():
    values = CT.copy()
    values[2, 5, 5] = np.nan
    result = measure(values, mask_of(BLOCK), {"imageType": {"Original": {}, "Gradient": {}}})
    gaps = {name.split("_")[0] for name, value in result.values.items() if math.isnan(value)}
    assert gaps == {"gradient"}


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint32, np.int64])
def test_integer_types_do_not_overflow(dtype):
    values = np.random.default_rng(0).integers(0, 128, SHAPE)
    params = {"imageType": {"Original": {}, "Square": {}, "Wavelet": {}, "LoG": {"sigma": [1]}}}
    expected = measure(values.astype(float), mask_of(BLOCK), params).values
    assert measure(values.astype(dtype), mask_of(BLOCK), params).values == expected


def test_a_mask_in_another_orientation_gives_the_same_values():
    expected = extract_features(image_of(CT), mask_of(BLOCK))
    with pytest.warns(UserWarning, match="resampled"):
        assert extract_features(image_of(CT), sitk.DICOMOrient(mask_of(BLOCK), "SAR")) == expected


@pytest.mark.parametrize("params", [None, {"resampledPixelSpacing": [1, 1, 1]}])
def test_a_mask_outside_the_image_is_refused_with_both_grids(params):
    mask = mask_of(BLOCK)
    mask.SetOrigin((10, 0, 0))
    with pytest.raises(CaseError, match=r"x 10 to.*outside the image.*x -?0 to"):
        extract_features(image_of(CT), mask, params)
    with pytest.raises(CaseError, match="not on the image's Grid"):
        measure(CT, mask)


def test_the_label_comes_from_the_call_or_else_the_parameters():
    labels = mask_of(BLOCK) * 4 + mask_of(np.s_[9:, :3, :3])

    def volume(mask, *arguments):
        return extract_features(image_of(CT), mask, *arguments)["original_shape_VoxelVolume"]

    assert volume(labels) == 27
    assert volume(labels, None, 4) == volume(labels, {"label": 4}, 4) == 210
    with pytest.warns(UserWarning, match="label 4 and the call has 1, so label 4 was measured"):
        assert volume(labels, {"label": 4}) == 210
    with pytest.warns(UserWarning, match="label 2 and the call has 4, so label 4 was measured"):
        assert volume(labels, {"label": 2}, 4) == 210
    assert volume(sitk.Compose(labels, mask_of(BLOCK)), {"label_channel": 1}) == 210
    with pytest.raises(CaseError, match="no label 2; its values are 0, 1, 4"):
        volume(labels, None, 2)
    with pytest.raises(InputError, match="label"):
        measure(CT, mask_of(BLOCK), {"label": 4})


@pytest.mark.parametrize("suffix", [".nii.gz", ".nii", ".nrrd"])
@pytest.mark.parametrize("params", [None, {"preCrop": True, "padDistance": 1}])
@pytest.mark.parametrize("small", [0, 10**6], ids=["read in part", "read whole"])
def test_files_equal_images_and_a_truncated_one_is_refused(
    tmp_path, suffix, params, small, monkeypatch
):
    monkeypatch.setattr("radnet.features.radiomics.voxels._SMALL_FILE", small)
    path = tmp_path / f"é, a=b{suffix}"
    sitk.WriteImage(image_of(CT), path)
    expected = extract_features(image_of(CT), mask_of(BLOCK), params)
    assert extract_features(path, mask_of(BLOCK), params) == expected
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(CaseError, match="truncated"):
        extract_features(path, mask_of(BLOCK), params)


def test_only_one_scalar_volume_is_an_image():
    image, mask = image_of(CT), mask_of(BLOCK)
    assert extract_features(sitk.JoinSeries([image]), mask) == extract_features(image, mask)
    for source, message in (
        (sitk.JoinSeries([image, image]), "one 3D volume"),
        (image[:, :, 0], "one 3D volume"),
        (sitk.Compose(image, image, image), "3 values for each voxel"),
        ("absent.nii.gz", "not a file"),
    ):
        with pytest.raises(CaseError, match=message):
            extract_features(source, mask)


def test_an_engine_that_is_unknown_or_not_installed_is_refused(monkeypatch):
    with pytest.raises(InputError, match="fast"):
        measure(CT, mask_of(BLOCK), engine="fast")
    monkeypatch.setitem(sys.modules, "radiomics.featureextractor", None)
    with pytest.raises(MissingExtraError, match="pyradiomics"):
        measure(CT, mask_of(BLOCK), engine="pyradiomics")


@pytest.mark.parametrize("spacing", [(0.7, 0.7, 2.5), (1.0, 1.0, 3.0)])
def test_a_spline_through_two_slices_stays_between_them(spacing):
    """ITK, and so PyRadiomics, reads outside its buffer here. The second grid goes through ITK."""
    values = np.array([100.5, 200.5])[:, None, None] + Z_SCORES[0] / 10
    mask = image_of(np.ones(values.shape, bool), spacing)
    params = {"resampledPixelSpacing": [1, 1, 1], "featureClass": {"firstorder": []}}
    found = extract_features(image_of(values, spacing), mask, params)
    assert 100 < found["original_firstorder_Minimum"] < found["original_firstorder_Maximum"] < 201
