"""The public awkward files give the values of their README, through the commands."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from tests.support import radnet, read


@pytest.fixture
def run(shared_data, tmp_path):
    """Run a command on one of the folders, with its YAML file as `data` if it has one."""

    def run(command, name):
        folder = (shared_data / "awkward" / name).absolute()
        data = next(folder.glob("*.yaml"), "ct_lesion" if command == "check" else "lung_nodule")
        table = folder / "cohort.csv"
        given = [f"data.table={table}" if table.exists() else f"input={folder / 'in'}"]
        given += ["target=null"] if command == "check" else ["segmenter=manual"]
        assert radnet(command, f"data={data}", *given, out=tmp_path / "out", cache="none") == 0
        return tmp_path / "out"

    return run


def volumes_written(out, label=1):
    """Of each case's mask, in cubic millimetres."""
    masks = {path.name.split(".")[0]: sitk.ReadImage(path) for path in (out / "masks").iterdir()}
    return {
        name: np.sum(sitk.GetArrayViewFromImage(mask) == label) * np.prod(mask.GetSpacing())
        for name, mask in masks.items()
    }


def test_a_mask_without_a_header_is_measured_as_the_true_one(run):
    features = read(run("extract", "mask_without_header"), "features").set_index("case_id")
    assert features.loc["no_header"].equals(features.loc["truth"])
    mean = features.filter(regex="original_firstorder_Mean$").loc["no_header"].item()
    assert mean == pytest.approx(-22, abs=1)


def test_slicers_segments_are_read_by_name(run):
    out = run("segment", "slicer_segment_names_ignored")
    assert volumes_written(out, label=4) == {"P1": 3688}


def test_slicers_segments_are_read_from_their_own_layers(run):
    found = volumes_written(run("segment", "slicer_seg_nrrd_layers"))
    ml = {"flat_1": 788, "layered_1": 788, "layered_5": 3198, "by_name": 3198}
    assert {name: round(found[name] / 1000) for name in ml} == ml
    assert found["three_layers"] == pytest.approx(14126, rel=0.02)


def test_hd_bets_brain_mask_is_not_the_lesion(run):
    table = pd.read_csv(run("check", "hdbet_brain_mask_as_lesion") / "cohort.csv")
    assert table["mask"].item().endswith("P1_seg.nii.gz")


def test_dcm2niixs_copies_are_not_patients(run):
    table = pd.read_csv(run("check", "dcm2niix_copies_as_patients") / "cohort.csv")
    assert table["case_id"].tolist() == ["P1", "P2"]
    assert table["ct"].str.endswith("_Tilt_1.nii.gz").all()


def test_ordinary_clinical_mri_is_not_marked(run):
    findings = read(run("check", "ghosting_false_alarm"), "check")
    assert not {"review", "failed"} & set(findings["level"])
