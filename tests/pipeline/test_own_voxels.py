"""Features on the user's own voxels, through `radnet extract`, against PyRadiomics itself."""

import itertools

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

import radnet as package
from radnet.model import Model
from tests.features.comparison import differences, pyradiomics_features
from tests.support import located, radnet, read

PLAIN = {"binWidth": 25}
RESAMPLED = {"binWidth": 25, "resampledPixelSpacing": [2, 2, 2], "interpolator": "sitkBSpline"}
NORMALISED = {"normalize": True, "normalizeScale": 100, "binWidth": 5}


def extracted(folder, table, setting, *overrides):
    table.to_csv(folder / "t.csv", index=False)
    if setting:
        (folder / "Params.yaml").write_text(yaml.safe_dump({"setting": setting}))
        overrides += (f"features.params={folder / 'Params.yaml'}",)
    paths = {"input": folder / "t.csv", "out": folder / "out"}
    assert radnet("extract", "segmenter=manual", *overrides, **paths) == 0
    return read(folder / "out", "features").set_index("case_id")


def assert_equal(row, prefix, image, mask, setting, shape=True):
    theirs = pyradiomics_features(image, mask, {"setting": dict(setting)})
    theirs = {name: value for name, value in theirs.items() if shape or "_shape_" not in name}
    assert len(theirs) >= 93
    assert not differences({name: row[f"{prefix}.{name}"] for name in theirs}, theirs)


@pytest.mark.parametrize("setting", [PLAIN, RESAMPLED | {"resampledPixelSpacing": [1, 1, 1]}])
def test_nodules_equal_pyradiomics_and_the_ith_score(shared_data, tmp_path, setting):
    table = located(shared_data / "lung_nodule" / "cohort.csv").nlargest(60, "diameter_mm")[::15]
    found = extracted(tmp_path, table, setting, "data=lung_nodule")
    for case in table.itertuples():
        row = found.loc[case.case_id]
        assert_equal(row, "ct.nodule", case.ct, case.mask, setting)
        assert row["ct.nodule.ith_score"] == pytest.approx(package.ith_score(case.ct, case.mask))


@pytest.mark.parametrize("setting", [PLAIN, RESAMPLED | NORMALISED])
def test_a_gliomas_regions_equal_pyradiomics(shared_data, tmp_path, setting):
    table = located(shared_data / "glioma" / "cohort.csv", 1)
    two = "data.channels.t1=null", "data.channels.t2=null", "features.regions=[tc,et]"
    row = extracted(tmp_path, table, setting, "data=glioma", *two).iloc[0]
    labels = sitk.ReadImage(table["mask"][0])
    for region, mask in {"tc": (labels == 1) | (labels == 4), "et": labels == 4}.items():
        for channel in ("t1c", "flair"):
            image = sitk.ReadImage(table[channel][0])
            assert_equal(row, f"{channel}.{region}", image, mask, setting, channel == "t1c")
    assert row["t1c.et.ith_score"] == pytest.approx(package.ith_score(table["t1c"][0], mask))


@pytest.mark.parametrize("channels", [(), ("data.channels.ct=null",)], ids=["PET/CT", "PET"])
@pytest.mark.parametrize("setting", [{"correctMask": True}, RESAMPLED], ids=["plain", "resampled"])
def test_pet_with_a_mask_on_the_ct_equals_pyradiomics(shared_data, tmp_path, setting, channels):
    table, setting = located(shared_data / "sarcoma" / "cohort.csv", 3), setting | {"binWidth": 0.5}
    found = extracted(tmp_path, table, setting, "data=pet_ct", "features.ith=null", *channels)
    for case in table.itertuples():
        row = found.loc[case.case_id]
        assert_equal(row, "pet.tumour", case.pet, case.mask, setting, shape=bool(channels))


def test_no_spacing_keeps_each_scans_own_grid(shared_data, tmp_path):
    table = located(shared_data / "lung_nodule" / "cohort.csv", 3)
    found = extracted(tmp_path, table, None, "data=lung_nodule", "data.spacing=null")
    for case in table.itertuples():
        setting = PLAIN | {"voxelArrayShift": 1000}
        assert_equal(found.loc[case.case_id], "ct.nodule", case.ct, case.mask, setting)


def test_on_its_own_grid_mri_is_still_z_scored_and_bias_corrected(demo_table, tmp_path):
    table, means = located(demo_table, 1), []
    own = ["data.demo=null", "features.ith=null", "data.brain={n4:true,register:false}"]
    for spacing in ("2.5", "null"):
        (folder := tmp_path / spacing).mkdir()
        found = extracted(folder, table, None, *own, f"data.spacing={spacing}")
        means.append(found.filter(like="firstorder_Mean").iloc[0])
    np.testing.assert_allclose(*means, rtol=0.03, atol=0.05)


def test_a_file_with_a_voxel_setting_gives_its_features(shared_data, tmp_path):
    folder = shared_data / "awkward" / "params_with_voxelsetting"
    given = f"features.params={folder / 'Params.yaml'}", "data=lung_nodule"
    row = extracted(tmp_path, located(folder / "cohort.csv"), None, *given).iloc[0]
    assert_equal(row, "ct.nodule", str(folder / "ct.nii.gz"), str(folder / "mask.nii.gz"), PLAIN)


def test_a_model_measures_new_patients_on_their_own_voxels_too(shared_data, tmp_path):
    table = located(shared_data / "lung_nodule" / "cohort.csv", 40)
    expected = extracted(tmp_path, table, PLAIN, "data=lung_nodule")
    given = ["data=lung_nodule", "segmenter=manual", "deep=none", "model=logistic"]
    given += [f"features.params={tmp_path / 'Params.yaml'}", f"data.table={tmp_path / 't.csv'}"]
    assert radnet("train", *given, "validation.folds=2", out=tmp_path / "run") == 0
    assert "read on their own grids" in (tmp_path / "run" / "report.html").read_text("utf-8")
    (tmp_path / "Params.yaml").unlink()
    assert Model.load(tmp_path / "run").inputs.protocol.own_grid
    paths = {"checkpoint": tmp_path / "run", "input": tmp_path / "t.csv", "out": tmp_path / "new"}
    assert radnet("predict", "explain=none", **paths) == 0
    pd.testing.assert_frame_equal(read(tmp_path / "new", "features").set_index("case_id"), expected)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha"])
def test_an_oblique_image_is_resampled_as_pyradiomics_does(shared_data, tmp_path, suffix):
    table = located(shared_data / "lung_nodule" / "cohort.csv").nlargest(3, "diameter_mm")
    for row, column in itertools.product(table.index, ("ct", "mask")):
        image = sitk.ReadImage(table[column][row])
        image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.05, 0.03, 0.1).GetMatrix())
        table.loc[row, column] = str(tmp_path / f"{column}{row}{suffix}")
        sitk.WriteImage(image * 255 if column == "mask" else image, table[column][row])
    setting = RESAMPLED | {"label": 255}
    found = extracted(tmp_path, table, setting, "data=lung_nodule", "data.labels.nodule=255")
    for case in table.itertuples():
        assert_equal(found.loc[case.case_id], "ct.nodule", case.ct, case.mask, setting)


def test_a_lesion_without_features_fails_and_a_subregion_keeps_its_size(demo_table, tmp_path):
    table = located(demo_table, 1)
    labels = sitk.GetArrayFromImage(sitk.ReadImage(table["mask"][0]))
    whole, core = np.count_nonzero(labels), np.isin(labels, (1, 4)).sum()
    setting, own = {"binCount": 8, "minimumROISize": int(whole)}, ("data.demo=null",)
    row = extracted(tmp_path, table, setting, *own).iloc[0]
    assert row["t1c.tc.original_shape_VoxelVolume"] == pytest.approx(core * 2.5**3)
    assert core and np.isnan(row["t1c.tc.original_firstorder_Mean"])
    (tmp_path / "Params.yaml").write_text(f"setting: {{minimumROISize: {whole + 1}}}")
    own += "segmenter=manual", f"features.params={tmp_path / 'Params.yaml'}"
    assert radnet("extract", *own, input=tmp_path / "t.csv", out=tmp_path / "none") == 1
    assert "fewer than minimumROISize" in read(tmp_path / "none", "cases")["message"].item()
