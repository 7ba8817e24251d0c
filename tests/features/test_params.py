import json
import pickle

import numpy as np
import pytest

from radnet.errors import InputError
from radnet.features.ith import IthSettings, measure_ith
from radnet.features.radiomics import extract_regions, feature_names, load_params
from radnet.settings.compose import compose
from tests.features.comparison import image_of, random_case


def test_defaults_give_the_107_features_of_pyradiomics():
    assert len(feature_names(load_params(None))) == 107


def test_file_dict_and_flat_settings_agree(tmp_path):
    path = tmp_path / "Params.yaml"
    path.write_text("\ufeffsetting:\n  binWidth: 5\nimageType:\n  Original:\n", encoding="utf-8")
    assert load_params(path) == load_params({"setting": {"binWidth": 5.0}})
    assert load_params(str(path)) == load_params({"binWidth": np.int64(5)}) != load_params(None)


@pytest.mark.parametrize("seed", range(20))
def test_parameters_survive_json_and_pickle(seed):
    params = load_params(random_case(seed)[2])
    restored = load_params(json.loads(json.dumps(params.to_dict(), sort_keys=True)))
    assert restored == params == pickle.loads(pickle.dumps(params))
    assert feature_names(restored) == feature_names(params)


def test_a_filter_can_go_back_from_a_count_to_a_width():
    params = load_params({"binCount": 32, "imageType": {"LBP2D": {"binCount": None}}})
    assert load_params(params.to_dict()).image_types["LBP2D"].binCount is None


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"setting": {"binwidth": 5}}, "binwidth is not supported. Did you mean binWidth"),
        ({"settings": {}}, "settings is not supported"),
        ({"binWidth": 0}, "binWidth is 0"),
        ({"binWidth": "25"}, "binWidth is '25'"),
        ({"binCount": 2.5}, "binCount is 2.5"),
        ({"normalize": "no"}, "normalize is 'no'"),
        ({"resampledPixelSpacing": [1, 1]}, "resampledPixelSpacing"),
        ({"resegmentRange": [1, 2, 3]}, "resegmentRange"),
        ({"interpolator": "cubic"}, "interpolator"),
        ({"wavelet": "morl"}, "wavelet"),
        ({"binWidth": 5, "setting": {"binWidth": 6}}, "binWidth is given twice"),
        ({"imageType": {"Gabor": {}}}, "Gabor"),
        ({"imageType": {"LoG": {}}}, "LoG needs widths"),
        ({"imageType": {"Wavelet": {"normalize": True}}}, "normalize acts before the filters"),
        ({"imageType": ["Original"]}, "imageType must hold"),
        ({"featureClass": {"gldzm": []}}, "gldzm"),
        ({"featureClass": {"glcm": ["Homogeneity1"]}}, "Homogeneity1"),
        ({"featureClass": {"glcm": "Contrast"}}, "glcm must be a list"),
        ({"featureClass": {"shape2D": []}}, "force2D"),
        ("absent.yaml", "absent.yaml"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(source, message):
    with pytest.raises(InputError, match=message):
        load_params(source)


@pytest.mark.parametrize(("preset", "count"), [("default", 107), ("filtered", 1223), ("all", 2060)])
@pytest.mark.parametrize(
    ("modality", "level", "spread", "outlier"),
    [("mr", 1, 0.5, 40), ("ct", 30, 12, 30_000), ("pet", 0.8, 0.1, 150)],
)
def test_presets_measure_every_feature_beside_an_outlier(
    preset, count, modality, level, spread, outlier
):
    config = compose("train", [f"features={preset}"])["features"]
    values = np.random.default_rng(0).normal(level, spread, (16, 16, 16)).astype(np.float32)
    values[11, 8, 8] = outlier
    mask = np.pad(np.ones((8, 8, 8), bool), 4)
    image, region = image_of(values), image_of(mask)
    found = extract_regions(image, {"a": region}, load_params(config["radiomics"][modality]))["a"]
    assert np.isfinite(list(found.values.values())).sum() == count
    assert 0 < measure_ith(image, region, IthSettings(**config["ith"][modality])).score < 1
