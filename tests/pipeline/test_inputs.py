"""What users bring, through whole commands: each odd case's status, message and features.

Every case here is one small CT that was saved or spoilt in one way. The readers' own tests, in
tests/imaging and tests/test_table.py, go through each kind in detail.
"""

import shutil

import nibabel
import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from radnet.imaging.grid import Grid
from radnet.imaging.volume import OWN_LABELS
from tests.imaging import dicom_files as dicom
from tests.imaging.studies import voxels
from tests.support import planted, radnet, read, train_table, write_table

GRID = Grid((16, 12, 8), dicom.SPACING, tuple(dicom.ORIGIN), tuple(np.eye(3).ravel()))
HU = dicom.pixels().astype(np.int16) - 1024
MASK = np.zeros(GRID.shape, np.uint8)
MASK[2:6, 3:9, 4:12] = 1
TRAIN = [
    "data=lung_nodule",
    "segmenter=manual",
    "deep=none",
    "model=logistic",
    "validation.folds=2",
]


def saved(path, image):
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(GRID.image(image) if isinstance(image, np.ndarray) else image, path)
    return str(path)


def changed(array, where, value):
    array = array.astype(np.float32)
    array[where] = value
    return array


def contours(folder, **more):
    outline = [dicom.rectangle((-6.5, 1.5), (25, 37), 30 + 3 * k) for k in range(2, 6)]
    return str(dicom.rtstruct(folder, {"GTV": outline, **more}))


def as_image(make):
    return lambda folder: {"ct": saved(folder / "ct.nii.gz", make())}


def as_mask(make):
    return lambda folder: {"mask": saved(folder / "mask.nii.gz", make())}


def as_dicom(make):
    return lambda folder: {"ct": str(dicom.write(folder, make()))}


def far_away():
    mask = GRID.image(MASK)
    mask.SetOrigin((500, 0, 0))
    return mask


def nothing_found():
    mask = GRID.image(MASK * 0)
    mask.SetMetaData("ITK_FileNotes", OWN_LABELS)
    return mask


def series(**tags):
    return dicom.series(dicom.pixels(), **tags)


def without_fourth(slices):
    return slices[:3] + slices[4:]


def several_volumes(folder, choice=""):
    image = sitk.JoinSeries([GRID.image(HU // 2), GRID.image(HU)])
    return {"ct": saved(folder / "ct.nii.gz", image) + choice}


def truncated(folder):
    saved(path := folder / "ct.nii.gz", HU)
    path.write_bytes(path.read_bytes()[:900])
    return {"ct": str(path)}


def huge_header(folder):
    header = nibabel.load(saved(path := folder / "ct.nii", HU)).header
    header.set_data_shape((30_000,) * 3)
    path.write_bytes(header.binaryblock + path.read_bytes()[348:])
    return {"ct": str(path)}


def windows_path(folder):
    saved(folder / "Zoë, a=1 (b).nii.gz", HU)
    return {"ct": f"{folder.name}\\Zoë, a=1 (b).nii.gz"}


def export_with_contours(folder):
    scout = series(ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])[:2]
    dicom.write(folder, [*scout, dicom.instance("SR"), *(slices := series()), slices[3]])
    contours(folder / "rs", Body=[dicom.rectangle((-9, 5), (21, 41), 33)])
    archive = shutil.make_archive(folder, "zip", folder)
    return {"ct": archive, "mask": f"{archive}::gtv"}


def with_point(*point):
    return lambda _: dict(zip(("point_x", "point_y", "point_z"), point, strict=True))


# How each is made, and what its notes must say.
LIKE_THE_CLEAN_CASE = {
    "007": (lambda _: {}, ""),
    "turned mask": (as_mask(lambda: sitk.DICOMOrient(GRID.image(MASK), "SAR")), "resampled"),
    "mask of 255": (as_mask(lambda: MASK * 255), "255 was read as label 1"),
    "mask of 0.0039": (as_mask(lambda: MASK * np.float32(0.0039)), "was read as label 1"),
    "one volume": (as_image(lambda: sitk.JoinSeries([GRID.image(HU)])), ""),
    "chosen volume": (lambda folder: several_volumes(folder, "::1"), "read volume 1"),
    "windows path": (windows_path, ""),
    "zipped export": (export_with_contours, "structure 'GTV'"),
    "point": (with_point(-2, 30, 40), ""),
}
# The status, and what the message or the notes must say.
ODD = {
    "mask elsewhere": (as_mask(far_away), "failed", r"does not overlap.*x 500 .*x -10 "),
    "no tumour": (as_mask(nothing_found), "failed", "no tumour found"),
    "two labels": (as_mask(lambda: changed(MASK, (3, 5, 5), 5)), "failed", "has label 5"),
    "several volumes": (several_volumes, "failed", "holds 2 volumes.*::0"),
    "rgb": (as_image(lambda: sitk.Compose([GRID.image(MASK)] * 3)), "failed", "colour"),
    "constant": (as_image(lambda: HU * 0), "failed", "is 0 everywhere"),
    "truncated": (truncated, "failed", "ct.nii.gz is truncated"),
    "huge header": (huge_header, "failed", "claims 30000 x 30000 x 30000"),
    "no image": (lambda _: {"ct": ""}, "failed", "no ct image"),
    "two series": (
        as_dicom(lambda: series() + series(SeriesNumber=2)),
        "failed",
        r"1 \(CT.*2 \(CT",
    ),
    "mri as ct": (as_dicom(lambda: series(modality="MR")), "failed", "is MR, so it cannot be ct"),
    "point in ras": (with_point(2, -30, 40), "failed", r"RAS.*\(-2, 30, 40\)"),
    "half a point": (with_point(-2, 30, None), "failed", "the point has no point_z"),
    "nan voxels": (
        as_image(lambda: changed(HU, np.s_[3, 5, 5:8], np.nan)),
        "review",
        "3 voxels were NaN",
    ),
    "not in hu": (as_image(lambda: HU + 1024), "review", "may not be CT in HU"),
    "missing slice": (as_dicom(lambda: without_fourth(series())), "review", "lacks 1 slices"),
}


def table_of(folder, makers):
    clean = {"ct": saved(folder / "ct.nii.gz", HU), "mask": saved(folder / "mask.nii.gz", MASK)}
    rows = [
        {"case_id": name, **clean, **make(folder / f"case{number}")}
        for number, (name, (make, *_)) in enumerate(makers.items())
    ]
    pd.DataFrame(rows).to_csv(folder / "new.csv", index=False)
    return folder / "new.csv"


def said(rows):
    """Each case's message and notes."""
    texts = rows.filter(["message", "notes"]).astype(object).fillna("")
    return texts.agg(" ".join, axis=1)


@pytest.fixture(scope="module")
def training(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    images = [dicom.pixels(seed).astype(np.int16) - 1024 for seed in range(1, 13)]
    table = pd.DataFrame(
        {
            "case_id": range(12),
            "ct": [saved(folder / f"{n}.nii.gz", image) for n, image in enumerate(images)],
            "mask": saved(folder / "mask.nii.gz", MASK),
            "malignancy": ["no", "yes"] * 6,
            "split": ["train"] * 8 + ["test"] * 4,
        }
    )
    table.to_csv(folder / "cohort.csv", index=False)
    return folder / "cohort.csv"


@pytest.fixture(scope="module")
def predicted(training, tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    assert radnet("train", *TRAIN, f"data.table={training}", out=folder / "run") == 0
    table = table_of(folder, LIKE_THE_CLEAN_CASE | ODD)
    paths = {"checkpoint": folder / "run" / "model", "input": table, "out": folder / "out"}
    assert radnet("predict", "explain=none", **paths) == 1
    # Many of the cases share an image, which would stop training.
    assert radnet("check", *TRAIN, "target=null", input=table, out=folder / "check") == 2
    return folder


@pytest.mark.parametrize("name", LIKE_THE_CLEAN_CASE)
def test_a_case_saved_another_way_gives_the_clean_ones_result(predicted, name):
    features = read(predicted / "out", "features").set_index("case_id")
    rows = read(predicted / "out", "predictions").set_index("case_id")
    np.testing.assert_allclose(features.loc[name], features.loc["007"], rtol=1e-9)
    assert rows["prob_malignancy_yes"][name] == pytest.approx(rows["prob_malignancy_yes"]["007"])
    assert rows["status"][name] == rows["status"]["007"] != "failed"
    assert LIKE_THE_CLEAN_CASE[name][1] in said(rows)[name]
    assert np.array_equal(voxels(predicted / "out" / "masks" / f"{name}.nii.gz"), MASK)


@pytest.mark.parametrize("name", ODD)
def test_an_odd_case_is_failed_or_marked_with_the_cause(predicted, name):
    _, status, cause = ODD[name]
    rows = read(predicted / "out", "predictions").set_index("case_id")
    assert rows["status"][name] == status
    assert said(rows).str.contains(cause)[name], said(rows)[name]
    assert rows["prob_malignancy_yes"].isna()[name] == (status == "failed")


@pytest.mark.parametrize("name", ODD)
def test_check_foretells_what_becomes_of_an_odd_case(predicted, name):
    _, status, cause = ODD[name]
    findings = read(predicted / "check", "check").query("case_id == @name")
    assert status in set(findings["level"])
    assert findings["message"].str.contains(cause).any()


def test_small_absent_and_renumbered_regions_keep_their_patient(tmp_path):
    tissues = changed(MASK * 2, np.s_[3:5, 4:8, 5:10], 4)
    masks = {
        "enhancing 4": tissues,
        "enhancing 3": np.minimum(tissues, 3),
        "no enhancement": MASK * 2,
        "one voxel at the edge": changed(MASK * 2, (0, 0, 0), 4),
        "one slice": changed(MASK * 2, np.s_[3, 4:8, 5:10], 4),
    }
    rows = [(name, "mr.nii.gz", f"{name}.nii.gz") for name in masks]
    pd.DataFrame(rows, columns=["case_id", "t1c", "mask"]).to_csv(tmp_path / "t.csv", index=False)
    # With voxels of 1 mm, one voxel or slice of the mask stays one.
    for name, array in {**masks, "mr": HU + 1200}.items():
        saved(tmp_path / f"{name}.nii.gz", sitk.GetImageFromArray(array))
    one = [f"data.channels.{name}=null" for name in ("t1", "t2", "flair")]
    own = [
        "data=glioma",
        *one,
        "data.brain=null",
        "segmenter=manual",
        f"input={tmp_path / 't.csv'}",
    ]
    assert radnet("extract", *own, out=tmp_path / "out") == 0
    found = read(tmp_path / "out", "features").set_index("case_id")
    notes = said(read(tmp_path / "out", "cases").set_index("case_id"))
    np.testing.assert_array_equal(found.loc["enhancing 3"], found.loc["enhancing 4"])
    assert found["t1c.et.present"].tolist() == [1, 1, 0, 1, 1]
    assert found["t1c.et.original_shape_VoxelVolume"].tolist() == [40, 40, 0, 1, 20]
    assert found["t1c.et.original_glcm_Contrast"].notna().tolist() == [1, 1, 0, 0, 1]
    assert "et: the region is absent" in notes["no enhancement"]
    assert "texture needs 2" in notes["one voxel at the edge"]

    own += ["features.radiomics.mr.setting.binCount=null"]
    for width, cause in ((25, "Is it z-scored"), (0.000001, "the limit is 10,000")):
        params = f"+features.radiomics.mr.setting.binWidth={width:f}"
        assert radnet("extract", *own, params, out=tmp_path / str(width)) != 0
        assert read(tmp_path / str(width), "cases")["message"].str.contains(cause).all()


def test_one_image_in_training_and_test_is_refused_under_any_name(training, tmp_path, capsys):
    table = pd.read_csv(training)
    table.loc[11, "ct"] = str(shutil.copy(table["ct"][0], tmp_path / "copy.nii.gz"))
    table.to_csv(tmp_path / "t.csv", index=False)
    assert radnet("train", *TRAIN, f"data.table={tmp_path / 't.csv'}", out=tmp_path / "out") == 2
    assert "Cases 0 and 11 have the same ct image" in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"case_id": "a"}, "case_id 'a' on lines 2 and 3"),
        ({"outcome": "yes"}, "needs at least two classes. It has yes: 40"),
        ({"outcome": ["yes"] * 37 + ["no"] * 3}, "(cases in all: yes: 37, no: 3)"),
        ({"f0": [0, 1] * 20}, "'f0' equals the outcome"),
        (
            {"split": ["train"] * 30 + ["test"] * 10, "patient_id": [*range(39), 0]},
            "c000 (train), c039",
        ),
    ],
)
def test_a_table_that_cannot_give_an_honest_result_is_refused(tmp_path, capsys, columns, cause):
    path = write_table(tmp_path / "t.csv", *planted(40, 3))
    pd.read_csv(path).assign(**columns).to_csv(path, index=False)
    assert train_table(path, tmp_path / "out") == 2
    assert cause in " ".join(capsys.readouterr().err.split())


def test_a_site_that_is_the_outcome_is_flagged_before_any_result(tmp_path):
    path = write_table(tmp_path / "t.csv", *planted(40, 3), site=["north", "south"] * 20)
    assert train_table(path, tmp_path / "out") == 0
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8").partition("<body")[2]
    assert page.index("confounded with site") < page.index("AUC")
