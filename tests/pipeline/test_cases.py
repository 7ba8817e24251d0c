"""Each case gets its own result, from the mask that the user meant, and no failure is hidden."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import radnet as package
from radnet.estimators.preprocessing.encoder import Encoder
from radnet.evaluation.novelty import FeatureRanges
from radnet.imaging.signature import same_images, signature
from tests import faults
from tests.imaging import dicom_files as dicom
from tests.imaging.studies import voxels
from tests.pipeline.test_inputs import GRID, HU, MASK, TRAIN, saved
from tests.support import FORMAT_1, located, planted, radnet, read, train_table, write_table

MEAN = "ct.nodule.original_firstorder_Mean"
SEGMENTER = f"segmenter.path={FORMAT_1 / 'images' / 'model'}"


def text_of(path):
    return " ".join(path.read_text(encoding="utf-8").split())


def means(folder, images, out):
    rows = {"case_id": range(len(images)), "ct": images, "mask": saved(folder / "m.nii.gz", MASK)}
    pd.DataFrame(rows).to_csv(folder / "t.csv", index=False)
    given = "data=lung_nodule", "segmenter=manual", "data.spacing=null"
    assert radnet("extract", *given, input=folder / "t.csv", out=folder / out) == 0
    return read(folder / out, "features")[MEAN].to_numpy() - HU[MASK > 0].mean()


@pytest.mark.parametrize("suffix", [".mhd", ".nhdr", ".hdr"])
def test_equal_headers_with_other_pixels_get_their_own_features(tmp_path, suffix):
    images = [saved(tmp_path / str(n) / f"ct{suffix}", HU + np.int16(n)) for n in (0, 50)]
    np.testing.assert_allclose(means(tmp_path, images, "a"), [0, 50], atol=1e-6)
    saved(tmp_path / "0" / f"ct{suffix}", HU + np.int16(7))
    np.testing.assert_allclose(means(tmp_path, images, "b"), [7, 50], atol=1e-6)


def test_a_series_in_a_linked_subfolder_counts(tmp_path):
    for shift in (0, 50):
        series = dicom.write(tmp_path / f"series{shift}", dicom.series(dicom.pixels() + shift))
        (tmp_path / str(shift)).mkdir()
        (tmp_path / str(shift) / "ct").symlink_to(series)
    np.testing.assert_allclose(means(tmp_path, ["0", "50"], "a"), [0, 50], atol=1e-6)


def nodules(folder):
    images = [dicom.pixels(seed).astype(np.int16) - 1024 for seed in range(12)]
    columns = {"case_id": range(12), "malignancy": ["no", "yes"] * 6}
    columns["ct"] = [saved(folder / f"{n}.nii.gz", image) for n, image in enumerate(images)]
    return pd.DataFrame(columns | {"mask": saved(folder / "mask.nii.gz", MASK)})


@pytest.mark.parametrize("command", ["train", "check"])
@pytest.mark.parametrize("form", ["nrrd", "turned float", "dicom"])
def test_one_scan_in_two_formats_under_two_patients_is_refused(tmp_path, capsys, command, form):
    table = nodules(tmp_path)
    table.loc[11, "ct"] = {
        "nrrd": lambda: saved(tmp_path / "x.nrrd", HU),
        "turned float": lambda: saved(
            tmp_path / "x.mha", sitk.DICOMOrient(GRID.image(HU / 1), "SAR")
        ),
        "dicom": lambda: str(dicom.write(tmp_path / "x", dicom.series(dicom.pixels()))),
    }[form]()
    table.to_csv(tmp_path / "t.csv", index=False)
    assert radnet(command, *TRAIN, f"data.table={tmp_path / 't.csv'}", out=tmp_path / "out") == 2
    assert "Cases 0 and 11 have the same ct image" in capsys.readouterr().err


def test_rounding_keeps_a_signature_and_real_scans_have_their_own(shared_data):
    scans = [voxels(path) for path in sorted(shared_data.glob("sarcoma/*/pet.nii.gz"))]
    scans = [((scan - scan.mean()) / scan.std())[:12, :12, :12] for scan in scans]
    again = (scans[3].astype(np.float64) * (1 + 1e-7)).astype(np.float32).T[::-1]
    assert same_images([*map(signature, scans), signature(again)]) == [(3, len(scans))]


def test_a_run_does_not_overwrite_the_masks_that_it_reads(tmp_path, capsys):
    table, out = nodules(tmp_path)[:2], tmp_path / "out"
    given = "data=lung_nodule", "segmenter=manual", "overwrite=true"
    for status in (0, 2):
        table.to_csv(tmp_path / "t.csv", index=False)
        assert radnet("extract", *given, input=tmp_path / "t.csv", out=out) == status
        table["mask"] = [out / "masks" / f"{n}.nii.gz" for n in range(2)]
    assert "This run reads" in capsys.readouterr().err and table["mask"][0].exists()


@pytest.fixture
def heads(demo_table, tmp_path):
    """The demo's cases, whose first has a corrected mask: its reference without the oedema."""
    table = located(demo_table, 16).drop(columns="site").assign(grade=["low", "high"] * 8)
    mask = sitk.ReadImage(table["mask"][0])
    sitk.WriteImage(sitk.ChangeLabel(mask, {2: 0}), tmp_path / "corrected.nii.gz")
    return table.assign(corrected_mask=[tmp_path / "corrected.nii.gz"] + [None] * 15)


def train_heads(table, folder, *overrides):
    table.to_csv(folder / "t.csv", index=False)
    own = ["data.demo=null", f"data.table={folder / 't.csv'}", "features.ith=null", "deep=none"]
    small = ["model=logistic", "validation=cv", "validation.folds=2"]
    return radnet("train", *own, *small, SEGMENTER, *overrides, out=folder / "run")


def test_a_corrected_mask_is_measured_in_training_and_prediction(heads, tmp_path):
    assert train_heads(heads, tmp_path) == 0
    run, corrected = tmp_path / "run", voxels(tmp_path / "corrected.nii.gz")
    cases = read(run, "cases")
    assert cases["mask_source"].tolist() == ["corrected"] + ["automatic"] * 15
    assert np.array_equal(voxels(run / "masks" / "synthetic-001.nii.gz"), corrected)
    volumes = read(run, "features").filter(like="VoxelVolume").iloc[0]
    assert volumes.iloc[0] == volumes.iloc[1] > 0
    # The segmenter is scored on its own mask, which has oedema.
    reference = voxels(sitk.ReadImage(heads["mask"][0])) > 0
    assert cases["dice_wt"][0] != pytest.approx(2 / (1 + reference.sum() / (corrected > 0).sum()))
    page = text_of(run / "report.html")
    assert "In 1 of the cases a corrected mask" in page and "MONAI" not in page
    found = package.load_model(run).predict(heads[:2], use_masks=False)
    assert found["mask_source"].tolist() == ["corrected", "automatic"]


def test_a_bad_reference_mask_fails_no_case_that_needs_none(heads, tmp_path, capsys):
    heads.loc[3, "mask"] = heads["t1c"][3]
    assert train_heads(heads, tmp_path) == 0
    case = read(tmp_path / "run", "cases").iloc[3]
    assert case["status"] == "review" and "reference mask is unusable" in case["message"]
    assert len(read(tmp_path / "run", "predictions")) == 16
    assert "(15 cases)" in capsys.readouterr().err
    given = "data.demo=null", f"data.table={tmp_path / 't.csv'}", "validation.folds=2"
    assert radnet("check", *given, SEGMENTER, out=tmp_path / "a") == 0
    assert radnet("check", *given, "segmenter=manual", out=tmp_path / "b") == 1


@pytest.fixture
def in_this_process():
    with faults.in_this_process():
        yield


def broken(*_):
    raise ValueError("broken")


def test_a_mask_that_cannot_be_scored_lowers_the_mean(
    heads, tmp_path, monkeypatch, in_this_process
):
    monkeypatch.setattr("radnet.pipeline.masks._scores", broken)
    assert train_heads(heads, tmp_path) == 0
    assert read(tmp_path / "run", "cases")["dice_wt"].tolist() == [0] * 16
    assert "In 16 of the cases the mask could not be scored" in text_of(
        tmp_path / "run/report.html"
    )


def test_a_page_that_cannot_be_written_shows_in_the_table(tmp_path, monkeypatch, in_this_process):
    monkeypatch.setattr("radnet.report.patient.PatientPage.render", broken)
    paths = {"checkpoint": FORMAT_1 / "table" / "model", "input": FORMAT_1 / "table" / "cohort.csv"}
    assert radnet("predict", "explain=none", **paths, out=tmp_path) == 0
    assert read(tmp_path, "predictions")["message"].str.contains("page could not be").all()


def test_a_readers_mask_that_drops_out_of_the_icc_is_reported(tmp_path, capsys):
    table = nodules(tmp_path).assign(mask_2=saved(tmp_path / "m2.nii.gz", np.roll(MASK, 1, 2)))
    table.loc[5, "mask_2"] = "absent.nii.gz"
    table.to_csv(tmp_path / "t.csv", index=False)
    given = f"data.table={tmp_path / 't.csv'}", "reproducibility=default"
    assert radnet("train", *TRAIN, *given, out=tmp_path / "out") == 0
    assert "(readers) leaves out 1 of its cases. The first is 5" in capsys.readouterr().err


def test_an_absent_region_has_no_volume_unless_the_model_learned_it_as_missing(tmp_path):
    folder = FORMAT_1 / "images"
    table = located(folder / "cohort.csv", 1)
    sitk.WriteImage(sitk.ChangeLabel(sitk.ReadImage(table["mask"][0]), {4: 1}), tmp_path / "m.nii")
    table.assign(mask=tmp_path / "m.nii").to_csv(tmp_path / "t.csv", index=False)
    found = {}
    for name, own in {"new": "data.demo=null", "old": f"checkpoint={folder / 'model'}"}.items():
        paths = {"input": tmp_path / "t.csv", "out": tmp_path / name}
        assert radnet("extract", "segmenter=manual", own, **paths) == 0
        found[name] = read(tmp_path / name, "features").iloc[0].filter(like="t1c.et.original")
    zeros = {name.split("_")[-1] for name, value in found["new"].items() if value == 0}
    assert {"MeshVolume", "VoxelVolume", "SurfaceArea", "Maximum3DDiameter"} < zeros
    assert found["new"].notna().sum() == len(zeros) == 10
    assert len(found["old"]) and found["old"].isna().all()


def test_pages_and_the_card_say_when_site_or_chance_explains_the_model(tmp_path):
    table, outcome = planted(120, 5, effect=0)
    site = np.where(outcome ^ (np.arange(120) % 7 == 0), "north", "south")
    path = write_table(tmp_path / "t.csv", table, outcome, site=site)
    assert train_table(path, tmp_path / "run") == 0
    paths = {"checkpoint": tmp_path / "run", "input": path, "out": tmp_path / "out"}
    assert radnet("predict", "explain=none", **paths) == 0
    held_out = next((tmp_path / "run" / "reports").iterdir())
    for page in (tmp_path / "run/model/README.md", held_out, tmp_path / "out/reports/c000.html"):
        said = text_of(page)
        assert "not clearly better than chance" in said and "confounded with site" in said
        assert "90 cases, 45 positive" in said


def test_the_headline_gives_defeats_and_counts_and_the_methods_only_what_ran(tmp_path, capsys):
    table, outcome = planted(120, 5, effect=2.5)
    path = write_table(tmp_path / "t.csv", table, outcome, split=["train"] * 114 + ["test"] * 6)
    weak = "model=tree", "model.max_depth=1"
    assert train_table(path, tmp_path / "a", *weak, "baselines=[logistic]") == 0
    headline = text_of(tmp_path / "a" / "report.html").partition("<nav>")[0]
    assert "It is worse than logistic" in headline and "With 3 cases of" in headline
    assert "6 cases, 3 positive" in capsys.readouterr().err
    assert train_table(path, tmp_path / "b", *weak) == 0
    methods = [text_of(tmp_path / n / "report.html").partition('id="methods"')[2] for n in "ab"]
    assert ["McNemar" in one for one in methods] == [True, False]
    assert "Subgroups were" not in methods[0] and "table said which" in methods[0]


def test_a_model_warns_of_a_change_to_a_stage_that_it_uses(demo_run, tmp_path):
    model = shutil.copytree(demo_run / "model", tmp_path / "model")
    manifest = json.loads((model / "manifest.json").read_text())
    assert {"nibabel", "pydicom", "deepbet"} < set(manifest["libraries"])
    manifest["stages"] |= {stage: manifest["stages"][stage] - 1 for stage in ("ith", "nnunet")}
    (model / "manifest.json").write_text(json.dumps(manifest))
    with pytest.warns(UserWarning) as caught:
        package.load_model(model)
    assert [str(w.message).split()[1] for w in caught if "stage" in str(w.message)] == ["ith"]


@pytest.mark.parametrize("cases", [18, 40])
def test_a_small_cohort_with_many_features_marks_few_ordinary_patients(shared_data, cases):
    table = pd.read_csv(shared_data / "tables" / "tcga_glioma.csv").select_dtypes("number")
    shares = []
    for seed in range(5):
        table = table.sample(frac=1, random_state=seed)
        encoder = Encoder.fit(table[:cases])
        warnings = FeatureRanges.fit(table[:cases], encoder).unusual(table[cases:], encoder)
        shares.append(sum("range" in text for _, text in warnings) / len(table[cases:]))
    print(cases, np.mean(shares))
    assert np.mean(shares) < 0.05


def test_a_segmenter_knows_its_training_scan_under_another_name_and_format(
    demo_run, demo_table, tmp_path
):
    trained = read(demo_run, "cases").query("split == 'train'").index[0]
    row = located(demo_table).loc[[trained], ["t1c", "flair", "age", "sex"]].assign(case_id="new")
    for channel in ("t1c", "flair"):
        row[channel] = saved(tmp_path / f"{channel}.nrrd", sitk.ReadImage(row[channel].item()))
    assert "trained on this patient" in package.load_model(demo_run).predict(row)["notes"].item()


def test_a_sweep_does_not_resume_over_changed_pixels(tmp_path, capsys):
    nodules(tmp_path)[:2].to_csv(tmp_path / "t.csv", index=False)
    given = "-m", "data=lung_nodule", "segmenter=manual", "data.spacing=1,2"
    paths = {"input": tmp_path / "t.csv", "out": tmp_path / "out"}
    for changed in (False, False, True):
        if changed:
            saved(tmp_path / "1.nii.gz", HU // 2)
        assert radnet("extract", *given, **paths) == 2 * changed
        shutil.rmtree(tmp_path / "out" / "1", ignore_errors=True)
    said = capsys.readouterr().err
    assert "Resuming: 1 of 2" in said and "other settings or files" in said


def test_a_folder_called_dl_and_earlier_results_among_the_cases_do_no_harm(tmp_path):
    (tmp_path / "dl").mkdir()
    (tmp_path / "in").mkdir()
    for name, image in (("ct", HU), ("mask", MASK)):
        saved(tmp_path / "in" / "P1" / f"{name}.nii.gz", image)
    given = "extract", "data=lung_nodule", "segmenter=manual", "input=in", "cache=none"
    for out in ("in/a", "in/b"):
        subprocess.run(
            [sys.executable, "-m", "radnet", *given, f"out={out}"], cwd=tmp_path, check=True
        )
    assert read(tmp_path / "in" / "b", "cases")["case_id"].tolist() == ["P1"]


def test_combat_is_refused_where_it_would_harmonise_nothing(tmp_path, capsys):
    path = write_table(tmp_path / "t.csv", *planted(40, 3), site=np.arange(40) // 2)
    assert train_table(path, tmp_path / "out", "harmonize=combat") == 2
    assert "two sites of at least 3 training patients" in capsys.readouterr().err
