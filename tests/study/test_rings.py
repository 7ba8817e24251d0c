"""Rings: their geometry, what they leave out, and that they tell nothing of a crop."""

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation
from sklearn.metrics import roc_auc_score

import radnet
from radnet.errors import InputError
from radnet.features.table import parse_features
from radnet.settings.compose import compose, parse_settings
from tests.study.phantoms import auc, extract, positions, radii, train, voxels, write_case
from tests.support import located

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
GRIDS = {"even": (1, 1, 1), "fine": (0.7, 0.7, 0.7), "thick": (0.8, 0.8, 3), "thicker": (1, 1, 5)}
VOLUME = "original_shape_VoxelVolume"


def noise(shape, seed=0):
    return np.random.default_rng(seed).normal(0, 20, shape).round()


@pytest.mark.parametrize("spacing", [1.0, None])
def test_rings_around_a_sphere_have_its_volumes_and_pyradiomics_features(spacing, tmp_path):
    rows, turned = [], Rotation.from_euler("xz", (20, 30), degrees=True).as_matrix()
    for number, (name, edges) in enumerate(GRIDS.items()):
        distance = radii((46 / np.array(edges[::-1])).astype(int), edges)
        ct = noise(distance.shape, number) + 60 * (distance < 12)
        direction = turned if name == "thick" else None
        rows.append(write_case(tmp_path, name, edges, direction, ct=ct, mask=distance < 12))
    how = {"data": "ct_lesion", "data__spacing": spacing, "features__rings": [3, 5]}
    features, notes = extract(rows, tmp_path / "out", **how)
    assert not notes.str.contains("ring").any()
    for width in (3, 5):
        expected = 4 / 3 * np.pi * ((12 + width) ** 3 - 12**3)
        np.testing.assert_allclose(features[f"ct.ring{width}.{VOLUME}"], expected, rtol=0.05)

    reference = pytest.importorskip("radiomics.featureextractor")
    pyradiomics = reference.RadiomicsFeatureExtractor(binWidth=25, voxelArrayShift=1000)
    # The mask that is written is the one that was measured, where the scan keeps its own grid.
    row = rows[0 if spacing else 2]
    mask = tmp_path / "out" / "maps" / row["case_id"] / "ct.ring3.nii.gz"
    found = pyradiomics.execute(row["ct"], str(mask))
    expected = {
        f"ct.ring3.{k}": float(np.real(v)) for k, v in found.items() if k.startswith("original")
    }
    assert len(expected) == 107
    assert features.loc[row["case_id"], list(expected)].to_dict() == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("data", ["ct_lesion", "lung_nodule"])
def test_a_ring_holds_no_air_or_padding_and_in_the_lung_no_chest_wall(data, tmp_path):
    shape = 30, 70, 50
    (_, y, x), lesion = positions(shape), radii(shape) < 4
    lung, vessel, air, padding = y < 5, np.hypot(y + 6, x) < 1.5, y > 17, x > 9
    ct = np.select([lesion, vessel, lung, air], [30, 30, -820, -1000], 30) + noise(shape)
    rows = [
        write_case(tmp_path, "whole", ct=ct, mask=lesion),
        write_case(tmp_path, "padded", ct=np.where(padding, -3024, ct), mask=lesion),
    ]
    extract(rows, tmp_path / "out", data=data, features__rings=[16])
    whole, padded = (
        voxels(tmp_path / "out" / "maps" / name / "ct.ring16.nii.gz") > 0
        for name in ("whole", "padded")
    )
    near = (radii(shape) < 19) & ~lesion
    assert whole[near & lung].all() and whole[near & vessel].all()
    assert whole[near & ~lung & ~air].mean() == (data == "ct_lesion")
    assert not (whole & air).any() and not (padded & padding).any()


def test_a_ring_in_mri_holds_no_air(tmp_path):
    shape = 30, 40, 40
    air, lesion = positions(shape)[1] > 7, radii(shape) < 5
    t2 = np.abs(noise(shape) + 500 * ~air + 300 * lesion)
    how = {"data": "ct_lesion", "data__channels": {"ct": None, "t2": "mr"}, "features__rings": 6}
    extract([write_case(tmp_path, "a", t2=t2, mask=lesion)], tmp_path / "out", **how)
    ring = voxels(tmp_path / "out" / "maps" / "a" / "t2.ring6.nii.gz") > 0
    assert not (ring & air).any() and ring[(radii(shape) < 10) & ~lesion & ~air].all()


def test_a_gliomas_ring_stays_inside_the_brain(shared_data, tmp_path):
    row = located(shared_data / "glioma" / "cohort.csv", 1)
    channels = dict.fromkeys(("t1", "t2", "flair"))
    how = {"data": "glioma", "data__channels": channels, "features__regions": ["wt"]}
    extract(row, tmp_path / "out", **how, features__rings=[10])
    ring = voxels(tmp_path / "out" / "maps" / row["case_id"][0] / "t1c.ring10.nii.gz") > 0
    lesion = sitk.ReadImage(row["mask"][0]) > 0
    near = sitk.GetArrayFromImage(sitk.BinaryDilate(lesion, [7] * 3) - lesion) > 0
    brain = voxels(row["t1c"][0]) > 0
    assert (near & ~brain).sum() > 5000 and ring[near & brain].mean() > 0.999
    assert (ring & ~brain).sum() < 0.001 * ring.sum()


def test_the_box_around_a_point_cuts_no_ring(tmp_path):
    shape, edges = (24, 24, 90), (2, 2, 2)
    z, y, x = positions(shape, edges)
    rod = (np.hypot(z, y) < 8) & (abs(x) < 62)
    row = write_case(tmp_path, "whole", edges, ct=noise(shape) + 60 * rod, mask=rod)
    point = {"case_id": "boxed", "point_x": 89, "point_y": 23, "point_z": 23}
    how = {"data": "ct_lesion", "data__spacing": 2, "features__rings": [10]}
    rings = extract([row, row | point], tmp_path / "out", **how)[0].filter(like="ring10")
    np.testing.assert_allclose(rings.loc["boxed"], rings.loc["whole"])


def nodule(number, shell=0):
    shape, size = (24, 24, 24), np.random.default_rng(number).uniform(3.5, 4.5)
    distance = radii(shape)
    ct = np.select([distance < size, distance < size + 3], [30, shell - 800], -800)
    return ct + 2 * noise(shape, number), distance < size


def cropped(folder, name, ct, mask, margins):
    where = np.argwhere(mask)
    box = tuple(map(slice, where.min(axis=0) - margins, where.max(axis=0) + 1 + margins))
    return write_case(folder, name, ct=ct[box], mask=mask[box])


def test_the_size_of_a_crop_is_no_predictor(tmp_path):
    """Each nodule is there twice, and the outcome is whether its crop is the tight one."""
    rows = [
        cropped(tmp_path, f"c{n}", *nodule(n // 2), np.array((0, 3, 3) if n % 2 else (7, 7, 7)))
        | {"outcome": n % 2, "patient_id": n // 2}
        for n in range(16)
    ]
    how, tight = {"data": "lung_nodule", "features__rings": [5]}, np.arange(16) % 2 == 1
    with pytest.warns(UserWarning, match=r"cuts a ring in 8 of 16.*ring_margins=\[3,3,0\]"):
        as_cut, notes = extract(rows, tmp_path / "out", **how)
    assert (notes.str.contains("ring5: the image's edge cuts") == tight).all()
    assert roc_auc_score(tight, -as_cut[f"ct.ring5.{VOLUME}"]) == 1

    results = train(rows, **how, incremental="none")
    assert auc(results) == pytest.approx(0.5, abs=0.07)
    rings = results.features.filter(like="ring5")
    np.testing.assert_allclose(rings[tight], rings[~tight], rtol=1e-6)
    assert any("0 mm to head and foot" in one.message for one in results.warnings)

    # A saved model measures one nodule alike in any crop that has its margins, and in no other.
    results.model.save(tmp_path / "model")
    margins = {"wide": (7, 7, 7), "uneven": (2, 3, 6), "least": (0, 3, 3), "tighter": (0, 1, 1)}
    new = [cropped(tmp_path, name, *nodule(0), np.array(one)) for name, one in margins.items()]
    model, out = radnet.load_model(tmp_path / "model"), tmp_path / "new"
    found = model.predict(pd.DataFrame(new), out=str(out), explain="none").set_index("case_id")
    rings = pd.read_csv(out / "features.csv", index_col="case_id").filter(like="ring5")
    trained = results.features.set_index("case_id").loc["c0", rings.columns]
    np.testing.assert_allclose(rings[:3], [trained] * 3, rtol=1e-6)
    assert rings.loc["tighter"].isna().all() and found.loc["tighter", "status"] == "review"
    assert "features are missing" in found.loc["tighter", "message"]


def test_padding_around_a_crop_of_lung_is_the_images_edge(tmp_path):
    ct, mask = nodule(0)
    kept = abs(positions(ct.shape)).max(axis=0) < 7
    rows = [
        write_case(tmp_path, "whole", ct=ct, mask=mask),
        write_case(tmp_path, "padded", ct=np.where(kept, ct, -1024), mask=mask),
    ]
    how = {"data": "lung_nodule", "features__rings": [5]}
    with pytest.warns(UserWarning, match=r"cuts a ring in 2 of 3.*ring_margins=\[2,2,3\]"):
        extract([*rows, rows[1] | {"case_id": "again"}], tmp_path / "a", **how)
    rings = extract(rows, tmp_path / "b", **how, features__ring_margins=[2, 2, 3])[0]
    np.testing.assert_allclose(*rings.filter(like="ring5").to_numpy(), equal_nan=False)


def test_an_outcome_in_the_ring_is_found_with_it_and_not_without(tmp_path):
    """Each nodule is there twice, once with denser lung around it."""
    rows = []
    for n in range(16):
        ct, mask = nodule(n // 2, shell=60 * (n % 2))
        row = write_case(tmp_path, f"c{n}", ct=ct, mask=mask)
        rows.append(row | {"outcome": n % 2, "patient_id": n // 2})
    results = train(rows, data="lung_nodule", features__rings=[3], incremental__parts=["rings"])
    assert auc(results) > 0.95
    assert auc(results, "all but the rings") == pytest.approx(0.5, abs=0.06)
    # In a table of these features, they are still a group.
    features = parse_features(results.features.columns[1:], ())
    assert {one.region for one in features.values() if one.branch == "rings"} == {"ring3"}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("features.rings=[0]", "widths above 0"),
        ("features.habitats=1", "Give 2 to 12"),
        ("features.ring_margins=[1,1,-1]", "0 mm or more"),
        ("features.ring_within=lung", "needs a CT"),
        ("+data.regions.ring3=[oedema]", "Rename"),
    ],
)
def test_unusable_settings_are_refused(word, message):
    values = compose("extract", ["data=glioma", "features.rings=[3]", word])
    settings = parse_settings("extract", values)
    with pytest.raises(InputError, match=message):
        settings.features.resolved(settings.protocol())
