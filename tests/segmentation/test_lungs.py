import numpy as np
import pytest
import SimpleITK as sitk

from radnet.cohort.case import Source
from radnet.cohort.protocol import Protocol
from radnet.errors import CaseError, InputError
from radnet.imaging import prepare_scan
from radnet.segmentation.lungs import LungsSegmenter
from tests.segmentation.support import reloaded

CHEST = Protocol({"ct": "ct"}, "ct", 2.0, {"lungs": (1,)}, {"lungs": ("lungs",)})
NOISE = np.random.default_rng(0)


def segment(folder, image):
    sitk.WriteImage(image, folder / "ct.nii")
    scan = prepare_scan({"ct": Source(folder / "ct.nii")}, CHEST)
    return LungsSegmenter(CHEST).segment(scan, "cpu")


def as_image(hu, spacing):
    image = sitk.GetImageFromArray(hu.astype(np.int16))
    image.SetSpacing(spacing)
    return image


def dice(result, truth):
    found = sitk.GetArrayFromImage(result.mask) == 1
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


@pytest.fixture(scope="module")
def chest(shared_data):
    ct, mask = (sitk.ReadImage(shared_data / "chest" / f"{n}.nii.gz") for n in ("ct", "mask"))
    return sitk.GetArrayFromImage(ct), sitk.GetArrayFromImage(mask) == 1


def test_real_lungs_match_their_contours_however_the_file_is_turned(chest, tmp_path):
    hu, truth = chest
    result = segment(tmp_path, sitk.DICOMOrient(as_image(hu, (2, 2, 3)), "PIR"))
    turned = sitk.DICOMOrient(as_image(truth, (2, 2, 3)), "PIR")
    assert dice(result, sitk.GetArrayFromImage(turned) == 1) > 0.95
    assert result.warnings == ()


def test_real_lungs_cut_by_a_padded_circle_are_found_and_marked(chest, tmp_path):
    hu, truth = (array[20:100, 70:200, 65:195] for array in chest)
    y, x = np.ogrid[-65:65, -65:65]
    circle = np.hypot(y, x) < 64
    result = segment(tmp_path, as_image(np.where(circle, hu, -3024), (2, 2, 3)))
    assert dice(result, truth & circle) > 0.95
    assert "cut by the edge" in result.warnings[0]


def test_a_real_abdomen_with_bowel_gas_is_refused(chest, tmp_path):
    with pytest.raises(CaseError, match="no lungs found"):
        segment(tmp_path, as_image(chest[0][:26], (2, 2, 3)))


def phantom(lung_hu=-850):
    """A chest with all that is as dark as lung and is not lung, in voxels of 2 mm."""
    z, y, x = np.ogrid[0:240:2, -110:130:2, -190:190:2]

    def ball(centre, radii):
        return sum(((a - c) / r) ** 2 for a, c, r in zip((z, y, x), centre, radii, strict=True)) < 1

    hu = np.full((z.size, y.size, x.size), -1000.0)
    hu[ball((0, 0, 0), (np.inf, 90, 140))] = 30
    # An arm that touches the chest twice, and so encloses air.
    hu[ball((0, 0, 150), (np.inf, 70, 38)) & ~ball((0, 0, 152), (np.inf, 45, 18))] = 30
    hu[:, 100:117] = 200
    hu[:, 101:116] = -880
    lungs = ball((130, 0, -65), (80, 65, 48)) | ball((130, 0, 65), (80, 65, 48))
    hu[lungs] = lung_hu
    hu[ball((120, 10, 60), (8, 8, 8))] = 30
    # The trachea opens into the room and into both lungs.
    trachea = ball((0, 0, 0), (np.inf, 9, 9)) & (z > 150)
    airways = trachea | ball((150, 0, 0), (6, 6, 30)) | ball((225, -50, 0), (6, 60, 6))
    # The stomach's wall is so thin that it is blurred to the density of dense lung.
    hu[ball((26, 0, 65), (28, 40, 40)) & ~lungs] = -500
    stomach = ball((24, 0, 65), (22, 34, 34))
    hu[airways | stomach] = -1000
    return as_image(hu + NOISE.normal(0, 15, hu.shape), (2, 2, 2)), lungs, trachea | stomach


@pytest.mark.parametrize("lung_hu", [-930, -600])
def test_arms_table_trachea_and_stomach_are_left_out_and_a_nodule_is_kept(lung_hu, tmp_path):
    image, lungs, gas = phantom(lung_hu)
    result = segment(tmp_path, image)
    found = sitk.GetArrayFromImage(result.mask) == 1
    assert dice(result, lungs) > 0.98
    assert found[gas].mean() < 0.01
    assert found[60, 60, 125]


def test_a_chest_without_lungs_is_refused(tmp_path):
    with pytest.raises(CaseError, match="no lungs found"):
        segment(tmp_path, phantom(lung_hu=30)[0])


def test_a_preset_without_ct_is_refused():
    with pytest.raises(InputError, match="data=chest"):
        LungsSegmenter(Protocol({"t1": "mr"}, "t1", 1.0, CHEST.labels, CHEST.regions))


def test_it_is_the_same_after_saving(tmp_path):
    assert reloaded(LungsSegmenter(CHEST), tmp_path).key == LungsSegmenter(CHEST).key
