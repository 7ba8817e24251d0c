"""The weights that come with radnet, on real scans."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from benchmarks.shipped_weights import POINT, off_centre, whole_chests
from radnet.errors import InputError
from radnet.model.storage import is_model, segmenter_folder
from radnet.segmentation.ensemble import public_fingerprints
from radnet.segmentation.unet.segmenter import UNetSegmenter
from radnet.settings.compose import compose, parse_settings
from radnet.shipped import CHECKPOINTS, shipped_model
from tests.imaging.studies import dice
from tests.support import located, radnet, read


def segment(preset, table, tmp_path, *overrides, name="out"):
    table.to_csv(tmp_path / f"{name}.csv", index=False)
    given = [f"data={preset}", f"data.table={tmp_path / f'{name}.csv'}", *overrides]
    return radnet("segment", *given, out=tmp_path / name), read(tmp_path / name, "cases")


def mask_of(tmp_path, case_id, name="out"):
    return sitk.ReadImage(tmp_path / name / "masks" / f"{case_id}.nii.gz")


def voxels(image):
    return sitk.GetArrayFromImage(image)


@pytest.mark.parametrize("name", ["glioma", "lung_nodule"])
def test_shipped_weights_are_small_documented_and_their_presets_default(name):
    files = [path for path in (CHECKPOINTS / name).rglob("*") if path.is_file()]
    assert {path.suffix for path in files} <= {".safetensors", ".json", ".md", ".npz", ".npy"}
    assert is_model(Path(name)) and segmenter_folder(Path(name)).is_relative_to(CHECKPOINTS)
    assert sum(path.stat().st_size for path in files) < 20_000_000
    assert compose("train", [f"data={name}"])["segmenter"] == {"name": name}
    assert compose("train", [f"data={name}", "segmenter=monai"])["segmenter"]["name"] == "monai"
    assert compose("segment", [f"data={name}", "checkpoint=a"])["segmenter"]["name"] == "monai"
    with pytest.raises(InputError, match="Add segmenter=monai"):
        compose("train", [f"data={name}", "segmenter.steps=9"])


def test_a_glioma_is_segmented_from_any_of_its_sequences(shared_data, tmp_path, capsys):
    table = located(shared_data / "glioma" / "cohort.csv").loc[[4, 4, 4]]
    table = table.assign(case_id=["all", "t1c", "flair"]).reset_index(drop=True)
    table.loc[1, ["t1", "t2", "flair"]] = table.loc[2, ["t1", "t1c", "t2"]] = ""
    status, cases = segment("glioma", table, tmp_path)
    assert status == 0 and (cases.loc[0, ["dice_wt", "dice_tc", "dice_et"]] > 0.75).all()
    assert cases["dice_et"][1] > 0.7 and cases["dice_wt"][2] > 0.7
    assert cases["hd95_wt"][0] < 10 and cases["surface_dice_wt"][0] > 0.6
    printed = capsys.readouterr().err
    assert "3 of 3 cases are among those that the segmenter was trained on" in printed
    assert "2 of 3 cases were segmented with no t2 image" in printed
    assert set(np.unique(voxels(mask_of(tmp_path, "all")))) == {0, 1, 2, 4}


def test_each_training_patient_has_just_one_network_that_never_saw_it(shared_data):
    for name in ("glioma", "lung_nodule"):
        protocol = parse_settings("train", compose("train", [f"data={name}"])).data.protocol()
        whole = UNetSegmenter.load(shipped_model(name) / "segmenter", protocol)
        for case_id in pd.read_csv(shared_data / name / "cohort.csv")["case_id"]:
            (digest,) = public_fingerprints([case_id.lower().replace("-", "_")])
            fold = whole.holding_out([digest])
            assert whole.has_seen(digest) and not fold.has_seen(digest) and len(fold.members) == 1
        assert whole.holding_out(public_fingerprints(["TCGA-99-9999", "P017"])) is whole


def test_a_stranger_is_segmented_by_all_networks_whatever_its_orientation(shared_data, tmp_path):
    row = located(shared_data / "lung_nodule" / "cohort.csv").iloc[12]
    unrecognisable = sitk.ReadImage(row["ct"]) + 1
    for code in ("LPS", "SAR"):
        sitk.WriteImage(sitk.DICOMOrient(unrecognisable, code), tmp_path / f"{code}.nii")
    sitk.WriteImage(sitk.ReadImage(row["mask"]), tmp_path / "mask.nii")
    table = pd.DataFrame({"case_id": ["a", "b"], "ct": ["LPS.nii", "SAR.nii"], "mask": "mask.nii"})
    status, cases = segment("lung_nodule", table, tmp_path)
    assert status == 0 and (cases["dice_nodule"] > 0.75).all()
    assert not cases["notes"].str.contains("trained on").any()
    turned = sitk.DICOMOrient(mask_of(tmp_path, "b"), "LPS")
    np.testing.assert_array_equal(voxels(turned), voxels(mask_of(tmp_path, "a")))


def test_a_point_in_a_whole_ct_gives_the_lesion_there(shared_data, tmp_path):
    """Two real nodules, set into the lungs of a real chest."""
    chest = sitk.ReadImage(next((shared_data / "chest").glob("*ct*")), sitk.sitkFloat32)
    lungs = sitk.ReadImage(next((shared_data / "chest").glob("*mask*"))) == 1
    depth = voxels(sitk.SignedMaurerDistanceMap(lungs, True, False, True))
    row = located(shared_data / "lung_nodule" / "cohort.csv").iloc[12]
    crop, outline = sitk.ReadImage(row["ct"], sitk.sitkFloat32), sitk.ReadImage(row["mask"])
    middle = np.array(
        outline.TransformContinuousIndexToPhysicalPoint(np.argwhere(voxels(outline)).mean(0)[::-1])
    )
    rows = []
    for side, half in enumerate(np.array_split(np.arange(depth.shape[2]), 2)):
        z, y, x = np.unravel_index(depth[..., half].argmax(), depth[..., half].shape)
        point = np.array(chest.TransformIndexToPhysicalPoint((int(half[x]), int(y), int(z))))
        move = sitk.TranslationTransform(3, middle - point)
        mask = sitk.Resample(outline, chest, move, sitk.sitkNearestNeighbor)
        near = sitk.Cast(sitk.BinaryDilate(mask, [1, 1, 1]), sitk.sitkFloat32)
        chest = chest * (1 - near) + sitk.Resample(crop, chest, move, sitk.sitkLinear, -850) * near
        sitk.WriteImage(mask, tmp_path / f"mask{side}.nii.gz")
        rows.append((f"n{side}", f"mask{side}.nii.gz", *(point + 3)))
    sitk.WriteImage(chest, tmp_path / "chest.nii")
    rows += [("air", "", *np.array(chest.GetOrigin()) + 10)]
    table = pd.DataFrame(rows, columns=["case_id", "mask", "point_x", "point_y", "point_z"])
    status, cases = segment("lung_nodule", table.assign(ct="chest.nii"), tmp_path)
    assert status == 1 and (cases["dice_nodule"][:2] > 0.7).all()
    assert "no tumour found within 5 mm of the point" in cases["message"][2]
    assert mask_of(tmp_path, "n0").GetSize() == chest.GetSize()


def test_a_large_tumour_that_no_network_saw_is_outlined_from_a_point(shared_data, tmp_path):
    table = whole_chests(shared_data, tmp_path).query("case_id == 'LUNG1-001'")
    status, cases = segment("lung_nodule", table, tmp_path)
    assert status == 0 and cases["dice_nodule"][0] > 0.75


def test_the_shipped_model_takes_a_whole_chest_to_an_explained_page(shared_data, tmp_path):
    table = whole_chests(shared_data, tmp_path).set_index("case_id").drop(columns=POINT)
    table.loc[["R01-001", "LUNG1-001"], ["ct"]].to_csv(tmp_path / "new.csv")
    out = tmp_path / "out"
    assert radnet("predict", "checkpoint=lung_nodule", input=tmp_path / "new.csv", out=out) == 0
    predictions, lesions = read(out, "predictions").set_index("case_id"), read(out, "lesions")
    for case_id, row in predictions.iterrows():
        truth = voxels(sitk.ReadImage(table["mask"][case_id]))
        assert dice(voxels(mask_of(tmp_path, case_id)), truth) > 0.75
        assert row["prob_malignancy_malignant"] > 0.5
        page = (out / "reports" / f"{case_id}.html").read_text("utf-8")
        assert "suspicion" in page and "not pathology" in page and "SHAP" in page
    assert (lesions.query("case_id == 'R01-001'")["diameter_mm"] >= 6).sum() <= 3
    assert "those in training were" not in str(predictions["message"]["R01-001"])
    assert predictions["status"]["LUNG1-001"] == "review"
    assert "mm across, and those in training were" in predictions["message"]["LUNG1-001"]


def test_one_scans_file_is_an_input_where_the_study_has_one_channel(shared_data, tmp_path, capsys):
    scan = tmp_path / "new patient.nrrd"
    sitk.WriteImage(
        sitk.ReadImage(located(shared_data / "lung_nodule" / "cohort.csv")["ct"][12]), scan
    )
    assert radnet("predict", "checkpoint=lung_nodule", input=scan, out=tmp_path / "a") == 0
    assert read(tmp_path / "a", "predictions")["case_id"].tolist() == ["new patient"]
    assert radnet("segment", "data=glioma", input=scan, out=tmp_path / "b") == 2
    assert "is one file, and the study has t1, t1c" in capsys.readouterr().err


def test_a_large_scan_without_lungs_is_not_searched(shared_data, tmp_path):
    sitk.WriteImage(
        sitk.ReadImage(shared_data / "chest" / "ct.nii.gz")[..., :26], tmp_path / "a.nii"
    )
    status, cases = segment(
        "lung_nodule", pd.DataFrame({"case_id": ["a"], "ct": "a.nii"}), tmp_path
    )
    assert status == 1 and "has no lungs to search" in cases["message"][0]


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["data=lung_nodule", "segmenter=glioma"], "needs t1 or t1c or t2 or flair"),
        (["data=glioma", "+data.labels.cyst=5"], "outputs oedema, necrosis, enhancing"),
    ],
)
def test_weights_that_do_not_fit_the_preset_are_refused(overrides, cause, tmp_path, capsys):
    assert radnet("segment", *overrides, "data.table=any.csv", out=tmp_path / "out") == 2
    assert cause in capsys.readouterr().err


def test_nodules_at_the_corner_of_their_crop_are_found_as_well(shared_data, tmp_path):
    table = located(shared_data / "lung_nodule" / "cohort.csv", 40)
    centred = segment("lung_nodule", table, tmp_path)[1]["dice_nodule"].mean()
    moved = segment("lung_nodule", off_centre(table, tmp_path / "crops"), tmp_path, name="moved")[1]
    assert centred > 0.75 and moved["dice_nodule"].mean() > centred - 0.04
