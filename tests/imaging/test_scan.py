"""The working grid, normalisation, the way back, and storage."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from radnet.errors import CaseError
from radnet.imaging import Scan, prepare_scan, read_labels
from tests.imaging.studies import TISSUES, like, protocol, saved, voxels

CT = protocol(["ct"])
ORIENTATIONS = [
    "".join(letters)
    for axes in itertools.permutations(("LR", "PA", "SI"))
    for letters in itertools.product(*axes)
]


def ramp(image):
    """An image whose value is a linear function of position, which interpolation keeps exactly."""
    grid = (image.GetSize(), image.GetOrigin(), image.GetSpacing(), image.GetDirection())
    points = voxels(sitk.PhysicalPointSource(sitk.sitkVectorFloat64, *grid))
    return like((points @ (1.0, -2.0, 3.0)).astype(np.float32), image)


@pytest.mark.parametrize("spacing", [(1.0, 1.0, 1.0), (0.8, 0.8, 2.5)])
def test_all_48_orientations_give_one_scan_and_one_mask(ct, tmp_path, spacing):
    ct.SetSpacing(spacing)
    ct = sitk.Cast(ct, sitk.sitkFloat32) + 0.25
    expected = prepare_scan({"ct": saved(ct, tmp_path / "a.nii")}, CT)
    for orientation in ORIENTATIONS:
        turned = sitk.DICOMOrient(ct, orientation)
        scan = prepare_scan({"ct": saved(turned, tmp_path / "b.nii")}, CT)
        assert scan.array() == pytest.approx(expected.array(), abs=0.02)
        mask, expected_mask = scan.from_user_grid(turned > 0), expected.from_user_grid(ct > 0)
        assert np.array_equal(voxels(mask), voxels(expected_mask))
        if spacing[2] == 1:
            assert np.array_equal(scan.array()[0], voxels(ct))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    spacing=st.tuples(*[st.floats(1.8, 4)] * 3),
    turn=st.tuples(*[st.floats(-3, 3)] * 3),
    mirrored=st.booleans(),
)
def test_values_and_labels_keep_their_place_there_and_back(
    tmp_path_factory, spacing, turn, mirrored
):
    folder = tmp_path_factory.mktemp("trip")
    image = sitk.Image((9, 8, 7), sitk.sitkFloat32)
    image.SetSpacing(spacing)
    image.SetOrigin((-31.7, 12.3, 54.1))
    axes = Rotation.from_rotvec(turn).as_matrix() * (-1 if mirrored else 1, 1, 1)
    image.SetDirection(axes.ravel().tolist())
    tissues = protocol(["ct"], labels=TISSUES)
    scan = prepare_scan({"ct": saved(ramp(image), folder / "a.nii.gz")}, tissues)
    working, inner = scan.channels["ct"], (slice(3, -3),) * 3
    assert voxels(working)[inner] == pytest.approx(voxels(ramp(working))[inner], abs=0.05)
    back = scan.to_user_grid(working, labels=False)
    assert voxels(back)[inner] == pytest.approx(voxels(ramp(image))[inner], abs=0.05)

    labels = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 4]), (7, 8, 9))
    returned = scan.to_user_grid(scan.from_user_grid(like(labels, image)), labels=True)
    assert returned.GetDirection() == pytest.approx(image.GetDirection(), abs=1e-5)
    read, _ = read_labels(saved(returned, folder / "m.nii.gz"), scan, tissues)
    assert np.array_equal(voxels(read), labels)


def test_a_lesion_smaller_than_a_working_voxel_keeps_one(ct, tmp_path):
    ct.SetSpacing((0.5, 0.5, 0.5))
    scan = prepare_scan({"ct": saved(ct, tmp_path / "a.nii")}, CT)
    for index in ((0, 0, 0), (3, 4, 5), (7, 11, 15)):
        mask = np.zeros(voxels(ct).shape, np.uint8)
        mask[index] = 1
        kept = np.argwhere(voxels(scan.from_user_grid(like(mask, ct))))
        assert kept.tolist() == [[i // 2 for i in index]]


def test_pet_on_another_grid_is_aligned_in_physical_space(ct, tmp_path):
    pet = sitk.Image((12, 12, 12), sitk.sitkFloat32)
    pet.SetSpacing((4, 4, 4))
    pet.SetOrigin((20, 50, 20))
    pet.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
    sources = {"ct": saved(ct, tmp_path / "ct.nii"), "pet": saved(ramp(pet), tmp_path / "pet.nii")}
    scan = prepare_scan(sources, protocol(["ct", "pet"], 2.5))
    assert list(scan.channels) == ["ct", "pet"]
    assert scan.array()[1] == pytest.approx(voxels(ramp(scan.channels["ct"])), abs=1e-3)
    pet.SetOrigin((900, 0, 0))
    saved(ramp(pet), sources["pet"].path)
    with pytest.raises(CaseError, match=r"pet \(12 x 12.*does not overlap ct \(16 x 12"):
        prepare_scan(sources, protocol(["ct", "pet"], 2.5))


def test_ct_stays_in_whole_hu_and_padding_becomes_air(ct, tmp_path):
    ct[:, :3, :] = -3024
    ct[:, 6:, :] = 40
    array = prepare_scan({"ct": saved(ct, tmp_path / "a.nii")}, CT).array()[0]
    assert (array[:, :4] == -1000).all()
    assert (array[:, -8:] == 40).all()
    assert np.array_equal(array, array.round())


@pytest.mark.parametrize("air", [0, 5])
def test_mri_is_z_scored_within_its_foreground(tmp_path, air):
    random = np.random.default_rng(0)
    array = random.uniform(0, air, (20, 20, 20))
    tissue = array[4:16, 4:16, 4:16] = random.normal(500, 50, (12, 12, 12))
    source = saved(sitk.GetImageFromArray(array), tmp_path / "a.nii")
    result = prepare_scan({"t2": source}, protocol(["t2"])).array()[0]
    expected = (tissue - tissue.mean()) / tissue.std()
    assert result[4:16, 4:16, 4:16] == pytest.approx(expected, abs=1e-4)
    assert result[0] == pytest.approx(-10 if air else 0, rel=0.05)


def test_a_missing_or_repeated_channel_is_refused_by_name(ct, tmp_path):
    source = saved(ct, tmp_path / "a.nii")
    with pytest.raises(CaseError, match="no flair image"):
        prepare_scan({"t1c": source}, protocol(["t1c", "flair"]))
    with pytest.raises(CaseError, match="t1c and flair are the same image"):
        prepare_scan({"t1c": source, "flair": source}, protocol(["t1c", "flair"]))


def test_a_saved_scan_loads_bit_for_bit_and_holds_no_path(ct, tmp_path):
    pet = like(np.where(voxels(ct) > 0, voxels(ct) / 7, -0.0).astype(np.float32), ct)
    sources = {
        "ct": saved(ct, tmp_path / "Lovelace_ct.nii"),
        "pet": saved(pet, tmp_path / "Lovelace_pet.nii"),
    }
    scan = prepare_scan(sources, protocol(["ct", "pet"]))
    scan.save(tmp_path / "kept")
    loaded = Scan.load(tmp_path / "kept")
    assert loaded.array().tobytes() == scan.array().tobytes()
    assert (loaded.grid, loaded.user_grid) == (scan.grid, scan.user_grid)
    assert (loaded.notes, loaded.checks) == (scan.notes, scan.checks)
    assert not any(b"Lovelace" in path.read_bytes() for path in (tmp_path / "kept").iterdir())


@pytest.mark.parametrize("air", [0, 5])
def test_unscaled_mri_has_the_scanners_whole_numbers_again(tmp_path, air):
    random = np.random.default_rng(0)
    array = random.integers(0, air + 1, (20, 20, 20)).astype(np.int16)
    array[4:16, 4:16, 4:16] = random.integers(400, 3000, (12, 12, 12))
    source = saved(sitk.GetImageFromArray(array), tmp_path / "a.nii")
    prepare_scan({"t2": source}, protocol(["t2"])).save(tmp_path / "kept")
    assert np.array_equal(voxels(Scan.load(tmp_path / "kept").unscaled("t2")), array)


def test_unscaling_tells_a_voxel_at_the_mean_from_the_blank_and_leaves_ct_alone(ct, tmp_path):
    array = np.pad(np.arange(100, 127, dtype=np.int16).reshape(3, 3, 3), 4)
    source = saved(sitk.GetImageFromArray(array), tmp_path / "a.nii")
    scan = prepare_scan({"t2": source}, protocol(["t2"]))
    assert scan.array()[0, 5, 5, 5] == 0
    assert np.array_equal(voxels(scan.unscaled("t2")), array)
    scan = prepare_scan({"ct": saved(ct, tmp_path / "ct.nii")}, CT)
    assert np.array_equal(voxels(scan.unscaled("ct")), scan.array()[0])
