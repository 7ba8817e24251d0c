"""A point in the table keeps only a box of the scan."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from radnet.cohort.case import Case
from radnet.errors import CaseError
from radnet.imaging import Scan, inspect_case, prepare_scan, read_labels
from tests.imaging.studies import glioma_protocol, glioma_sources, like, protocol, saved, voxels

CT = protocol(["ct"], 4.0)
INDEX = (30, 25, 4)


@pytest.fixture
def body():
    """300 x 300 x 210 mm, and oblique."""
    image = sitk.GetImageFromArray(np.random.default_rng(0).integers(-900, 900, (30, 50, 60), "i2"))
    image.SetSpacing((5.0, 6.0, 7.0))
    image.SetOrigin((100.0, 200.0, -300.0))
    image.SetDirection(Rotation.from_rotvec((0.1, -0.1, 0.2)).as_matrix().ravel().tolist())
    return image


def assert_is_part_of(part, whole):
    reference = whole.channels[whole.reference]
    corner = reference.TransformPhysicalPointToContinuousIndex(part.grid.origin)[::-1]
    assert corner == pytest.approx(np.round(corner), abs=1e-6)
    box = [slice(round(at), round(at) + n) for at, n in zip(corner, part.grid.shape, strict=True)]
    assert np.abs(part.array() - whole.array()[:, *box]).max() < 1e-3


@pytest.mark.parametrize("channels", [["ct"], ["t2"], ["ct", "pet"]])
def test_the_box_has_the_voxels_of_the_whole_scan(body, tmp_path, channels):
    sources = {c: saved(body + 1000 * i, tmp_path / f"{c}.nii") for i, c in enumerate(channels)}
    point = body.TransformIndexToPhysicalPoint(INDEX)
    prepare_scan(sources, protocol(channels, 4.0), point).save(tmp_path / "kept")
    scan, whole = Scan.load(tmp_path / "kept"), prepare_scan(sources, protocol(channels, 4.0))
    # The point is 32 mm above the image's lower end, so the box is clipped to 96 mm there.
    assert scan.grid.size == (32, 32, 24)
    assert_is_part_of(scan, whole)
    image = scan.channels[channels[0]]
    assert image.TransformContinuousIndexToPhysicalPoint(scan.point[::-1]) == pytest.approx(point)
    assert whole.point is None
    assert [(c.name, c.passed) for c in scan.checks] == [(c.name, c.passed) for c in whole.checks]


def test_a_brain_is_z_scored_whole_and_then_cut(patient):
    sources, rules = glioma_sources(patient, ["t1c"]), glioma_protocol(["t1c"])
    image = sitk.ReadImage(sources["t1c"].path)
    middle = np.argwhere(voxels(image)).mean(axis=0)[::-1]
    scan = prepare_scan(sources, rules, image.TransformContinuousIndexToPhysicalPoint(middle))
    assert scan.grid.size == (128, 128, 128)
    assert_is_part_of(scan, prepare_scan(sources, rules))


def test_a_mask_goes_back_to_the_whole_grid_and_is_never_cut(body, tmp_path):
    sources = {"ct": saved(body, tmp_path / "ct.nii")}
    point = body.TransformIndexToPhysicalPoint(INDEX)
    scan = prepare_scan(sources, CT, point)
    labels = np.zeros((30, 50, 60), np.uint8)
    labels[:7, 22:28, 27:33] = 1
    mask, _ = read_labels(saved(like(labels, body), tmp_path / "m.nii"), scan, CT)
    assert np.array_equal(voxels(scan.to_user_grid(scan.from_user_grid(mask), labels=True)), labels)
    labels[25, 25, 30] = 1
    source = saved(like(labels, body), tmp_path / "m.nii")
    with pytest.raises(CaseError, match="1 of its 253 voxels outside the box of 128 mm") as error:
        read_labels(source, scan, CT)
    assert inspect_case(Case("a", sources, source, point=point), CT).problems == (str(error.value),)


@pytest.mark.parametrize(
    ("point", "ending"),
    [
        ((5.0, -25.0, 40.0), "If it is in RAS, as 3D Slicer shows it, write (-5, 25, 40)."),
        ((3.0, 4.0, 5.0), "If it is a voxel index (x, y, z, from 0), write (-7, 28, 45)."),
        ((900.0, 0.0, 0.0), "(LPS)."),
    ],
)
def test_a_point_outside_the_image_is_refused_with_a_hint(ct, tmp_path, point, ending):
    sources = {"ct": saved(ct, tmp_path / "ct.nii")}
    with pytest.raises(CaseError, match=r"outside ct.*y 19 to 43") as error:
        prepare_scan(sources, CT, point)
    assert str(error.value).endswith(ending)
    assert inspect_case(Case("a", sources, point=point), CT).problems == (str(error.value),)
