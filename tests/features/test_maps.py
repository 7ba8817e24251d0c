from itertools import product

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

import radnet
from radnet.errors import InputError
from radnet.imaging.grid import Grid
from tests.features.comparison import (
    CLASSES,
    image_of,
    map_differences,
    radnet_maps,
    random_case,
    run_pyradiomics,
)
from tests.support import FORMAT_1, located

pytest.importorskip("radiomics")
NODULE = "LIDC-IDRI-0195_R_5.nii.gz"
MANUAL = {"data": "lung_nodule", "segmenter": "manual", "workers": 1, "figures": False}


# Between them these have every filter that is quick, each voxelSetting, and each preparation.
@pytest.mark.parametrize("seed", [0, 2, 4, 9, 16, 20])
def test_every_map_equals_pyradiomics_under_random_settings(seed):
    image, mask, params = random_case(seed)
    image, mask = image[:5, :5, :5], mask[:5, :5, :5]
    params["imageType"] = dict(list(params["imageType"].items())[:2])
    # In larger batches, PyRadiomics loses MCC and the edge of JointAverage.
    how = {"kernelRadius": 1 + seed % 3 % 2, "maskedKernel": seed % 4 == 0, "voxelBatch": 1}
    params["voxelSetting"] = how | {"initValue": [0.0, -1.0, np.nan][seed % 3]}
    ours, theirs = radnet_maps(image, mask, params), run_pyradiomics(image, mask, params, True)
    assert ours.keys() == theirs.keys()
    assert {name.split("_")[1] for name in ours} == CLASSES.keys() - {"shape"}
    assert not map_differences(ours, theirs)


def test_a_windows_mean_takes_in_neighbours_outside_the_region_only_if_unmasked():
    values = np.arange(27.0).reshape(3, 3, 3) ** 2
    region = np.zeros((3, 3, 3), bool)
    region[1, 1:, 1:] = True
    for masked, expected in ((True, values[region].mean()), (False, values.mean())):
        params = {
            "featureClass": {"firstorder": ["Mean"]},
            "voxelSetting": {"maskedKernel": masked},
        }
        (found,) = radnet_maps(image_of(values), image_of(region), params).values()
        assert found[0, 0, 0] == pytest.approx(expected)


@pytest.fixture
def nodule(shared_data):
    paths = {name: str(shared_data / "lung_nodule" / name / NODULE) for name in ("ct", "mask")}
    return pd.DataFrame([{"case_id": "a", **paths}])


def test_a_voxel_setting_gives_pyradiomics_maps_on_the_users_grid(nodule, tmp_path):
    params = {
        "setting": {"binWidth": 50, "force2D": True},
        "imageType": {"Original": {}, "LoG": {"sigma": [2.0]}},
        "featureClass": {"shape": None, "glcm": ["JointEntropy"], "glszm": ["ZoneEntropy"]},
        "voxelSetting": {"kernelRadius": 2, "initValue": -1.0, "voxelBatch": 500},
    }
    (file := tmp_path / "Params.yaml").write_text(yaml.safe_dump(params))
    radnet.extract(nodule, features__params=file, out=tmp_path / "out", **MANUAL)
    image, mask = (sitk.ReadImage(nodule[name][0]) for name in ("ct", "mask"))
    theirs = run_pyradiomics(image, mask, params, maps=True)
    ours = {k: sitk.ReadImage(tmp_path / f"out/maps/a/ct.nodule.{k}.nii.gz") for k in theirs}
    assert len(ours) == 4 and not map_differences(ours, theirs)
    for found in ours.values():
        assert Grid.of(found).matches(Grid.of(image))
        assert sitk.GetArrayFromImage((found == -1) == (mask == 0)).all()


def test_a_map_from_the_working_grid_fills_the_users_mask_and_lies_on_its_anatomy(nodule, tmp_path):
    names = ["original_firstorder_Mean", "original_glcm_Entropy", "original_glcm_JointEntropy"]
    radnet.extract(nodule, features__maps=names, out=tmp_path / "out", **MANUAL)
    files = [*nodule.loc[0, ["ct", "mask"]]]
    files += [tmp_path / f"out/maps/a/ct.nodule.{name}.nii.gz" for name in names]
    image, mask, mean, entropy, joint = (sitk.GetArrayFromImage(sitk.ReadImage(f)) for f in files)
    assert ((mean != 0) == (mask > 0)).all()
    shifts = [(0, 0), *product((-1, 1), range(3))]
    fits = [np.corrcoef(mean[mask > 0], np.roll(image, *one)[mask > 0])[0, 1] for one in shifts]
    assert np.argmax(fits) == 0
    assert entropy.any() and (entropy == joint).all()


def test_a_checkpoints_cases_can_be_mapped(tmp_path):
    cohort = located(FORMAT_1 / "images" / "cohort.csv", 1)
    model, maps = FORMAT_1 / "images" / "model", ["original_ngtdm_Co*"]
    how = {"segmenter": "manual", "workers": 1, "figures": False}
    radnet.extract(cohort, checkpoint=model, features__maps=maps, out=tmp_path / "out", **how)
    found = {path.name for path in tmp_path.glob("out/maps/*/flair.wt.original_*")}
    measures = "Coarseness", "Complexity", "Contrast"
    assert found == {f"flair.wt.original_ngtdm_{name}.nii.gz" for name in measures}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features__maps": ["original_shape_Sphericity"]}, "shape has no map"),
        ({"features__maps": ["wavelet-LLH_glcm_Idm"]}, "only the images original"),
        ({"features__maps": ["original_glcm_Contrst"]}, "Did you mean original_glcm_Contrast"),
        ({"features__maps": ["*"], "features__engine": "pyradiomics"}, "features.engine=radnet"),
        (
            {"features": "all", "features__radiomics__ct__voxelSetting__maskedKernel": False},
            "LBP3D exists only inside the region",
        ),
        ({"features__maps": ["*"], "out": None}, "there is no out"),
        ({"features__radiomics__ct__voxelSetting__kernelRadius": 0}, "a whole number from 1"),
        ({"features__radiomics__ct__voxelSetting__radius": 2}, "voxelSetting radius is not"),
    ],
)
def test_maps_that_cannot_be_made_are_refused(settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        radnet.extract("absent.csv", data="lung_nodule", **{"out": tmp_path / "out"} | settings)
