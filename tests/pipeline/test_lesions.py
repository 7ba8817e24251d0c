"""Whole scans: several lesions or none, and lesions that outgrow the box around their point."""

import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy import ndimage

import radnet as package
from radnet.cli import main
from radnet.cohort.case import Lesion
from radnet.segmentation import Segmenter
from radnet.segmentation.postprocessing import chosen_lesions, to_segmentation
from tests.support import read

SPACING, ORIGIN = 4.0, np.array([-100.0, 20.0, 300.0])
DATA = {"data": "ct_lesion", "data__spacing": SPACING, "workers": 1}


class DenseSegmenter(Segmenter):
    """All that is denser than lung is a lesion."""

    name = "dense"

    def segment(self, scan, device):
        dense = scan.array() > -400
        lesions = chosen_lesions(dense[0], scan.grid, scan, 1)
        return to_segmentation(dense.astype(np.float32), lesions, scan.grid, scan, (1,), 1)

    def find_lesions(self, scan, device):
        parts, count = ndimage.label(scan.array()[0] > -400)
        found = [
            Lesion(
                scan.position(tuple(at.mean(axis=0))),
                len(at) * scan.grid.voxel_ml,
                min(1, len(at) / 100),
            )
            for at in (np.argwhere(parts == n + 1) for n in range(count))
        ]
        return sorted(found, key=lambda one: -one.volume_ml)


def chest(path, *balls):
    """320 mm of lung with balls, each as its (x, y, z) from the origin and its radius, in mm."""
    places = np.moveaxis(np.indices((80, 80, 80))[::-1], 0, -1) * SPACING
    inside = np.zeros((80, 80, 80), bool)
    for *centre, radius in balls:
        inside |= np.linalg.norm(places - centre, axis=-1) < radius
    noise = np.random.default_rng(len(balls)).normal(0, 15, inside.shape)
    for array, name in ((np.where(inside, 40, -850) + noise, path), (inside, f"{path}.mask")):
        image = sitk.GetImageFromArray(array.astype(np.int16))
        image.SetSpacing([SPACING] * 3)
        image.SetOrigin(ORIGIN)
        sitk.WriteImage(image, f"{name}.nii.gz")
    return {"case_id": path.name, "ct": f"{path}.nii.gz"}, inside


def command(name, folder, rows, *overrides):
    (folder / "conf" / "segmenter").mkdir(parents=True, exist_ok=True)
    (folder / "conf" / "segmenter" / "dense.yaml").write_text(json.dumps({"name": "dense"}))
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    given = ["data=ct_lesion", f"data.spacing={SPACING}", f"data.table={folder / 'cohort.csv'}"]
    own = ["segmenter=dense", "--config-dir", str(folder / "conf")]
    return main(
        [name, *given, f"out={folder / 'out'}", "overwrite=true", "workers=1", *overrides, *own]
    )


def mask_of(folder, case_id):
    return sitk.GetArrayFromImage(sitk.ReadImage(folder / "out" / "masks" / f"{case_id}.nii.gz"))


@pytest.fixture
def scans(tmp_path):
    two, _ = chest(tmp_path / "two", (60, 100, 200, 10), (240, 120, 80, 22))
    return [two, chest(tmp_path / "none")[0]]


def test_the_index_lesion_is_measured_and_a_scan_without_one_is_no_failure(scans, tmp_path, capsys):
    assert command("segment", tmp_path, scans) == 0
    lesions, cases = read(tmp_path / "out", "lesions"), read(tmp_path / "out", "cases")
    assert lesions[["case_id", "lesion"]].to_numpy().tolist() == [["two", 1], ["two", 2]]
    points = lesions[["point_x", "point_y", "point_z"]] - ORIGIN
    assert points.to_numpy() == pytest.approx(np.array([(240, 120, 80), (60, 100, 200)]))
    assert list(lesions["diameter_mm"]) == pytest.approx([44, 20], rel=0.1)
    assert mask_of(tmp_path, "two").sum() * 0.064 == pytest.approx(lesions["volume_ml"][0])
    assert list(cases["status"]) == ["ok", "review"] and "lesion 1 of 2" in cases["notes"][0]
    assert cases["message"][1].startswith("no lesion was found")
    assert "No lesion was found in 1 of 2 cases" in capsys.readouterr().err
    assert not (tmp_path / "out" / "masks" / "none.nii.gz").exists()


def test_a_search_that_finds_nothing_writes_an_empty_list(scans, tmp_path):
    assert command("segment", tmp_path, scans[1:]) == 0
    assert read(tmp_path / "out", "lesions").shape == (0, 8)


def test_each_lesion_gets_a_row_with_the_features_that_its_point_would_give(scans, tmp_path):
    assert command("extract", tmp_path, scans, "lesions=all") == 0
    cases, features = read(tmp_path / "out", "cases"), read(tmp_path / "out", "features")
    assert list(cases["case_id"]) == ["two_lesion1", "two_lesion2", "none"]
    assert list(cases["status"][:2]) == ["ok", "review"]
    assert "unsure that this is a lesion (confidence 0." in cases["message"][1]
    assert "lesion 2 of 2" in cases["notes"][1] and "lesion 1 of" not in cases["notes"][1]
    points = read(tmp_path / "out", "lesions").filter(like="point_")
    ready = read(tmp_path / "out" / "corrections", "cohort")
    pd.testing.assert_frame_equal(ready.filter(like="point_")[:2], points)
    rows = points.assign(case_id=["a", "b"], patient_id="two", ct=scans[0]["ct"])
    assert command("extract", tmp_path, rows) == 0
    by_point = read(tmp_path / "out", "features")
    pd.testing.assert_frame_equal(features.iloc[:, 1:], by_point.iloc[:, 1:], rtol=1e-6)
    assert not (tmp_path / "out" / "lesions.csv").exists()


def test_a_lesions_id_never_replaces_a_case(scans, tmp_path, capsys):
    rows = [scans[0], scans[1] | {"case_id": "two_lesion2"}]
    assert command("segment", tmp_path, rows, "lesions=all") == 2
    assert "needs the id two_lesion2" in capsys.readouterr().err


def test_a_segmenter_that_does_not_search_refuses_lesions(scans):
    with pytest.raises(package.InputError, match="do not come from a search"):
        package.segment(pd.DataFrame(scans), segmenter="lungs", lesions="all", **DATA)


@pytest.mark.parametrize("given", [False, True])
def test_the_box_grows_to_hold_a_tumour_whose_point_is_near_its_edge(tmp_path, given):
    row, inside = chest(tmp_path / "mass", (160, 160, 160, 60))
    row |= dict(
        zip(("point_x", "point_y", "point_z"), np.add(ORIGIN, (110, 160, 160)), strict=True)
    )
    if given:
        table = pd.DataFrame([row | {"mask": f"{tmp_path / 'mass'}.mask.nii.gz"}])
        package.extract(table, segmenter="manual", out=tmp_path / "out", **DATA)
    else:
        assert command("extract", tmp_path, [row]) == 0
    assert np.array_equal(mask_of(tmp_path, "mass"), inside)
    volume = read(tmp_path / "out", "features").filter(like="VoxelVolume").iloc[0, 0]
    assert volume == pytest.approx(inside.sum() * SPACING**3)
    assert "the box grew to 256 mm" in read(tmp_path / "out", "cases")["notes"][0]
