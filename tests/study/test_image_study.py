"""From scans to predictions for new patients, on the synthetic cohort and on real scans."""

import gzip
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.misc import is_dicom

import radnet as package
from radnet.cohort.protocol import BrainSteps
from radnet.imaging import read_image
from radnet.model import Model
from radnet.segmentation.labels import label_map, nested_regions
from radnet.segmentation.perturb import perturb
from tests.support import SMALL_DEMO, located, radnet, read

PROBABILITIES = ["prob_grade_low", "prob_grade_high"]


def predict(run, table, tmp_path, *overrides):
    table.to_csv(tmp_path / "new.csv", index=False)
    explain = [] if "explain=full" in overrides else ["explain=none"]
    paths = {"checkpoint": run / "model", "input": tmp_path / "new.csv", "out": tmp_path / "out"}
    return radnet("predict", *explain, *overrides, **paths), tmp_path / "out"


def test_a_run_writes_the_files_and_columns_of_the_contract(demo_run):
    features = read(demo_run, "features")
    assert features.columns[0] == "case_id" and features.shape == (24, 1 + 6 * 94 + 3 * 14 + 2)
    assert {"flair.tc.original_glszm_ZoneVariance", "t1c.wt.ith_score", "t1c.et.present"} < set(
        features
    )
    assert list(read(demo_run, "predictions")) == [
        "case_id",
        "predicted_grade",
        *PROBABILITIES,
        "split",
        "true_grade",
    ]
    metrics = read(demo_run, "metrics")
    assert list(metrics)[:7] == ["target", "model", "split", "metric", "value", "low", "high"]
    assert set(zip(metrics["model"], metrics["split"], strict=True)) == {
        (model, part) for model in ("dnn", "xgboost") for part in ("cv", "test")
    }
    attributions = read(demo_run, "attributions")
    assert list(attributions)[:6] == ["case_id", "target", "model", "method", "feature", "value"]
    for model, rows in attributions.groupby("model"):
        assert set(rows["feature"]) - set(features) == {"age", "sex", "deep.cnn"}
        assert rows["method"].nunique() == (5 if model == "dnn" else 2)
    assert "contour" in set(read(demo_run, "stability")["source"])
    assert set(read(demo_run, "icc")["contours"]) == {"perturbed", "automatic against given"}
    assert len(list((demo_run / "masks").iterdir())) == 24
    pages = [path.read_text(encoding="utf-8") for path in (demo_run / "reports").iterdir()]
    assert len(pages) == 24 and sum("Predicted grade" in page for page in pages) == 6


def test_every_output_of_the_demo_says_that_it_is_synthetic(demo_run):
    kinds = (".csv", ".html", ".svg", ".md")
    files = [path for path in demo_run.rglob("*") if path.suffix in kinds]
    assert len(files) > 40
    assert [p.name for p in files if "synthetic" not in p.read_text(encoding="utf-8").lower()] == []


def test_the_segmenter_learns_and_its_dice_equals_itks(demo_run, demo_table):
    cases = read(demo_run, "cases")
    assert cases["dice_wt"].mean() > 0.8
    found = sitk.ReadImage(demo_run / "masks" / "synthetic-001.nii.gz")
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(
        found > 0, sitk.ReadImage(demo_table.parent / "synthetic-001" / "mask.nii.gz") > 0
    )
    assert cases["dice_wt"][0] == pytest.approx(overlap.GetDiceCoefficient())
    assert set(np.unique(sitk.GetArrayFromImage(found))) <= {0, 1, 2, 4}


def test_predict_with_the_same_mask_reproduces_the_training_features(
    demo_run, demo_table, tmp_path
):
    table = located(demo_table, 4)
    table["mask"] = [demo_run / "masks" / f"{case_id}.nii.gz" for case_id in table["case_id"]]
    status, out = predict(demo_run, table, tmp_path, "cache=none", "workers=2")
    assert status == 0
    pd.testing.assert_frame_equal(
        read(out, "features"), read(demo_run, "features")[:4], check_exact=True
    )


def test_a_reloaded_model_gives_the_held_out_cases_the_same_probabilities(
    demo_run, demo_table, tmp_path
):
    moved = shutil.copytree(demo_run / "model", tmp_path / "elsewhere")
    expected = read(demo_run, "predictions").query("split == 'test'")
    table = located(demo_table).drop(columns=["mask", "grade"]).loc[expected.index]
    found = package.load_model(moved).predict(table, cache=None)
    assert found["case_id"].tolist() == expected["case_id"].tolist()
    np.testing.assert_allclose(found[PROBABILITIES], expected[PROBABILITIES], atol=1e-6)


def test_a_mask_of_one_tissue_that_radnet_drew_reads_back(
    demo_run, demo_table, tmp_path, monkeypatch
):
    def only_oedema(*arguments, **options):
        return 2 * (label_map(*arguments, **options) > 0).astype(np.uint8)

    monkeypatch.setattr("radnet.segmentation.postprocessing.label_map", only_oedema)
    table = located(demo_table, 1)
    status, out = predict(demo_run, table, tmp_path, "use_masks=false", "cache=none")
    table["mask"] = str(out / "masks" / "synthetic-001.nii.gz")
    again = package.load_model(demo_run).predict(table, cache=None)
    assert status == 0 and read(out, "features")["t1c.tc.present"].item() == 0
    np.testing.assert_allclose(again[PROBABILITIES], read(out, "predictions")[PROBABILITIES])


def test_the_model_holds_no_case_id_and_no_path(demo_run, demo_table):
    content = b"".join(
        path.read_bytes() for path in (demo_run / "model").rglob("*") if path.is_file()
    )
    assert b"synthetic-0" not in content
    assert str(demo_run.parents[1]).encode() not in content


def test_new_patients_get_masks_pages_and_maps_on_their_own_grid(demo_run, tmp_path):
    table = located(demo_run / "new_patients" / "cohort.csv", 3).assign(patient_id=[1, 1, 2])
    for column in ("t1c", "flair"):
        turned = sitk.DICOMOrient(sitk.ReadImage(table[column][0]), "RSA")
        table.loc[2, column] = str(tmp_path / f"{column}, é=1.nrrd")
        sitk.WriteImage(turned, table[column][2])
    table.loc[2, ["age", "sex"]] = table.loc[0, ["age", "sex"]]
    status, out = predict(
        demo_run,
        table,
        tmp_path,
        "explain=full",
        "explain.shap_permutations=1",
        "explain.lime_samples=100",
    )
    found, ids = read(out, "predictions"), table["case_id"]
    assert status == 0 and found["status"][2] == found["status"][0]
    assert found["prob_grade_high"][2] == pytest.approx(found["prob_grade_high"][0], abs=1e-4)
    maps = list((out / "maps" / ids[2]).iterdir())
    assert len(maps) == 2 + 1 + 2 * 2
    mask = sitk.ReadImage(out / "masks" / f"{ids[2]}.nii.gz")
    near = sitk.GetArrayFromImage(sitk.BinaryDilate(mask > 0, [3] * 3)) > 0
    for image in (mask, *map(sitk.ReadImage, maps)):
        assert image.GetSize() == turned.GetSize()
        np.testing.assert_allclose(
            image.GetOrigin() + image.GetDirection(),
            turned.GetOrigin() + turned.GetDirection(),
            atol=1e-4,
        )
        values = np.abs(sitk.GetArrayFromImage(image))
        assert values[near].sum() >= 0.99 * values.sum()
    pages = [(out / "reports" / f"{case_id}.html").read_text(encoding="utf-8") for case_id in ids]
    assert ids[1] in pages[0] and ids[0] not in pages[2] and "research use" in pages[2]


def test_bad_cases_fail_with_a_reason_and_the_others_finish(demo_run, demo_table, tmp_path):
    table = located(demo_table, 5)
    (tmp_path / "cut.nii.gz").write_bytes(
        (demo_table.parent / "synthetic-001" / "t1c.nii.gz").read_bytes()[:9000]
    )
    sitk.WriteImage(sitk.ReadImage(table["mask"][2]) * 0, tmp_path / "empty.nii.gz")
    table.loc[0, "t1c"], table.loc[1, "flair"] = str(tmp_path / "cut.nii.gz"), "absent.nii.gz"
    table.loc[2, "mask"], table.loc[3, "sex"] = str(tmp_path / "empty.nii.gz"), "other"
    status, out = predict(demo_run, table, tmp_path)
    found = read(out, "predictions")
    assert status == 1 and found["status"][:4].tolist() == ["failed"] * 3 + ["review"]
    for row, cause in enumerate(("cut.nii.gz", "absent.nii.gz", "is empty", "sex = other")):
        assert cause in found["message"][row]
    assert found["prob_grade_high"].isna().tolist() == [True] * 3 + [False] * 2


def test_a_scan_far_larger_than_those_of_training_is_not_guessed_at(demo_run, demo_table, tmp_path):
    table = located(demo_table, 1).drop(columns="mask")
    for column in ("t1c", "flair"):
        image = sitk.ReadImage(table[column][0])
        image.SetSpacing([6.0] * 3)
        table.loc[0, column] = str(tmp_path / f"{column}.nii.gz")
        sitk.WriteImage(image, table[column][0])
    status, out = predict(demo_run, table, tmp_path)
    assert status == 1 and "times the volume" in read(out, "predictions")["message"][0]


def test_the_jobs_of_a_sweep_take_masks_and_features_from_the_cache(demo_run, tmp_path, capsys):
    assert radnet("train", "-m", *SMALL_DEMO, "model=xgboost,dnn", out=tmp_path) == 0
    said = capsys.readouterr().err
    assert said.count("24 of 24 masks, 24 of 24 cases' features") == 2
    assert "Training the segmenter" not in said
    assert [read(tmp_path / job, "metrics")["model"][0] for job in "01"] == ["xgboost", "dnn"]
    pd.testing.assert_frame_equal(
        read(tmp_path / "1", "predictions"), read(demo_run, "predictions")
    )


def test_segment_and_extract_take_a_folder_of_patients(demo_run, tmp_path):
    paths = {"checkpoint": demo_run / "model", "input": demo_run / "new_patients"}
    assert radnet("segment", **paths, out=tmp_path / "s") == 0
    assert radnet("extract", **paths, out=tmp_path / "e") == 0
    assert len(list((tmp_path / "s" / "masks").iterdir())) == 4
    assert list(read(tmp_path / "e", "features")) == list(read(demo_run, "features"))


def test_check_lists_all_problems_at_once(demo_table, tmp_path):
    table = located(demo_table).astype({"age": object})
    table.loc[0, ["t1c", "flair"]], table.loc[3, "age"] = ("a.nii", "b.nii"), "fifty"
    table.loc[5, "flair"] = table.loc[6, "flair"]
    sitk.WriteImage(sitk.ReadImage(table["mask"][1]) * 5, tmp_path / "odd.nii.gz")
    table.loc[1, "mask"] = str(tmp_path / "odd.nii.gz")
    table.to_csv(tmp_path / "t.csv", index=False)
    own = ["data.demo=null", f"data.table={tmp_path / 't.csv'}"]
    assert radnet("check", *own, out=tmp_path / "out") == 2
    found = read(tmp_path / "out", "check").query("level in ('error', 'failed', 'review')")
    for cause in ("a.nii", "b.nii", "odd.nii.gz", "age is 'fifty'", "same flair image"):
        assert found["message"].str.contains(cause, regex=False).sum() == 1, cause
    assert (tmp_path / "out" / "check.html").read_text(encoding="utf-8").count("<img") >= 22
    assert radnet("check", *SMALL_DEMO, out=tmp_path / "clean") == 0


def test_a_users_preset_with_readers_masks_and_a_pretrained_encoder(demo_table, tmp_path):
    import transformers

    tiny = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[4, 6], depths=[1, 1])
    transformers.ResNetModel(tiny).save_pretrained(tmp_path / "encoder")
    preset = tmp_path / "my data.yaml"
    preset.write_text("channels: {flair: mr}\nspacing: 2.5\nlabels: {tumour: [1, 2, 4]}\n")
    table = located(demo_table, 12).assign(grade=["low", "high"] * 6, mask_2=lambda t: t["mask"])
    table.to_csv(tmp_path / "t.csv", index=False)
    own = [f"data={preset}", f"data.table={tmp_path / 't.csv'}", "target=grade", "segmenter=manual"]
    deep = ["deep=pretrained", f"deep.encoder={tmp_path / 'encoder'}", "reproducibility=default"]
    run = tmp_path / "run"
    assert radnet("train", *own, *deep, "model=logistic", "validation.folds=2", out=run) == 0
    assert read(run, "features").filter(like="flair.lesion.deep_").shape == (12, 6)
    agreement = read(run, "icc")
    assert set(agreement["contours"]) == {"readers"} and agreement["icc"].min() == pytest.approx(1)
    shutil.rmtree(tmp_path / "encoder")
    expected = read(run, "predictions").query("split == 'test'")
    found = package.load_model(run).predict(table.loc[expected.index], cache=None)
    np.testing.assert_allclose(found[PROBABILITIES], expected[PROBABILITIES], atol=1e-6)
    assert predict(run, table.drop(columns="mask"), tmp_path)[0] == 2


def test_real_nodules_are_classified_and_split_by_patient(shared_data, tmp_path):
    table = located(shared_data / "lung_nodule" / "cohort.csv", 120)
    table.to_csv(tmp_path / "t.csv", index=False)
    own = ["data=lung_nodule", f"data.table={tmp_path / 't.csv'}", "segmenter=manual", "deep=none"]
    assert radnet("train", *own, "incremental=default", out=tmp_path / "out") == 0
    parts = read(tmp_path / "out", "predictions")["split"]
    assert parts.groupby(table["patient_id"]).nunique().max() == 1
    assert (
        read(tmp_path / "out", "metrics").query("metric == 'auc' and split == 'cv'")["value"].item()
        > 0.85
    )
    assert "diameter_mm alone" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    used = json.loads((tmp_path / "out" / "model" / "study.json").read_text())["predictors"]
    assert used == {}


def test_real_pet_and_ct_are_measured_in_their_units(shared_data, tmp_path):
    located(shared_data / "sarcoma" / "cohort.csv", 2).to_csv(tmp_path / "t.csv", index=False)
    own = ["data=pet_ct", f"data.table={tmp_path / 't.csv'}", "segmenter=manual"]
    assert radnet("extract", *own, out=tmp_path / "out") == 0
    found = read(tmp_path / "out", "features").iloc[0]
    mask = sitk.ReadImage(shared_data / "sarcoma" / "STS_001" / "mask.nii.gz")
    for channel, tolerance in (("ct", 0.1), ("pet", 0.03)):
        image = sitk.ReadImage(
            shared_data / "sarcoma" / "STS_001" / f"{channel}.nii.gz", sitk.sitkFloat32
        )
        values = sitk.GetArrayFromImage(sitk.Resample(image, mask))[
            sitk.GetArrayFromImage(mask) > 0
        ]
        assert found[f"{channel}.tumour.original_firstorder_Mean"] == pytest.approx(
            values.mean(), rel=tolerance
        )


def test_regions_are_nested_and_an_outer_one_bounds_an_inner_one():
    labels = np.array([[[0, 2, 1, 4, 1, 2, 0, 0, 2]]], dtype=np.uint8)
    regions = nested_regions(labels, (2, 1, 4))
    assert regions.sum(axis=(1, 2, 3)).tolist() == [6, 3, 1]
    np.testing.assert_array_equal(label_map(regions, (2, 1, 4)), labels)
    regions[2, 0, 0, [0, 1]] = True
    np.testing.assert_array_equal(label_map(regions, (2, 1, 4)), labels)


def test_a_perturbed_contour_moves_by_about_the_stated_distance():
    radius = np.linalg.norm(np.indices((50, 50, 50)) - 24.5, axis=0)
    mask = sitk.GetImageFromArray((radius < 15).astype(np.uint8))
    changed = [
        sitk.GetArrayFromImage(perturb(mask, (1,), 2.0, seed) != mask).sum() for seed in range(12)
    ]
    # The mean size of a normal displacement, over the sphere's surface.
    assert np.mean(changed) / (4 * np.pi * 15**2) == pytest.approx(
        2.0 * np.sqrt(2 / np.pi), rel=0.3
    )


def test_a_dicom_export_gives_the_features_of_its_nifti_and_no_identifier(shared_data, tmp_path):
    shutil.unpack_archive(shared_data / "dicom" / "ibsi_ct_rtstruct.zip", tmp_path / "export")
    for path in (
        path for path in (tmp_path / "export").rglob("*") if path.is_file() and is_dicom(path)
    ):
        header = pydicom.dcmread(path)
        header.PatientName, header.PatientID = "Secret^Name", "SECRET-1"
        header.save_as(path)
    phantom = shared_data / "ibsi" / "ct_phantom"
    rows = [("a", "export", "export"), ("b", phantom / "image.nii.gz", phantom / "mask.nii.gz")]
    pd.DataFrame(rows, columns=["case_id", "ct", "mask"]).to_csv(tmp_path / "t.csv", index=False)
    own = ["data=lung_nodule", f"data.table={tmp_path / 't.csv'}", "segmenter=manual"]
    assert (
        radnet("extract", *own, "data.spacing=2", out=tmp_path / "out", cache=tmp_path / "c") == 0
    )
    assert radnet("check", *own, out=tmp_path / "check") == 2
    assert "a and b have the same ct" in read(tmp_path / "check", "check")["message"][0]
    first_order = read(tmp_path / "out", "features").filter(like="firstorder")
    np.testing.assert_allclose(*first_order.to_numpy(), rtol=0.01)
    written = [p for name in ("out", "check", "c") for p in (tmp_path / name).rglob("*.*")]
    for path in filter(Path.is_file, written):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"secret" not in content.lower()


def test_a_model_carries_its_atlas(shared_data, demo_run, tmp_path):
    atlas = shutil.copy(next((shared_data / "atlas").glob("*.nii*")), tmp_path)
    bundle = Model.load(demo_run)
    protocol = replace(bundle.inputs.protocol, brain=BrainSteps(atlas=atlas))
    replace(bundle, inputs=replace(bundle.inputs, protocol=protocol)).save(tmp_path / "model")
    expected = read_image(atlas)
    Path(atlas).unlink()
    found = read_image(Model.load(tmp_path / "model").inputs.protocol.brain.atlas)
    assert (found.GetOrigin(), found.GetDirection()) == (
        expected.GetOrigin(),
        expected.GetDirection(),
    )
    np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (found, expected)))


def test_a_dicom_seg_is_written_on_request_and_alone_has_the_identifiers(shared_data, tmp_path):
    shutil.unpack_archive(shared_data / "dicom" / "ibsi_ct_rtstruct.zip", tmp_path / "export")
    files = [path for path in (tmp_path / "export").rglob("*") if path.is_file() and is_dicom(path)]
    phantom = shared_data / "ibsi" / "ct_phantom"
    rows = [("a", "export", "export"), ("b", phantom / "image.nii.gz", phantom / "mask.nii.gz")]
    pd.DataFrame(rows, columns=["case_id", "ct", "mask"]).to_csv(tmp_path / "t.csv", index=False)
    own = ["data=lung_nodule", f"data.table={tmp_path / 't.csv'}", "segmenter=manual"]
    out = tmp_path / "out"
    assert radnet("segment", *own, "data.spacing=3", "dicom_seg=true", out=out) == 0
    (written,) = (out / "dicom").iterdir()
    seg, mask = pydicom.dcmread(written), sitk.ReadImage(out / "masks" / "a.nii.gz")
    study = pydicom.dcmread(files[0]).StudyInstanceUID
    assert seg.StudyInstanceUID == study
    assert np.count_nonzero(seg.pixel_array) == sitk.GetArrayFromImage(mask).sum()
    assert [p for p in out.rglob("*.*") if study.encode() in p.read_bytes()] == [written]
    assert "not DICOM" in read(out, "cases")["notes"][1]
