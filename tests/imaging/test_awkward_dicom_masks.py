"""RTSTRUCT and SEG files from other tools. Voxel (k, j, i) is at (i - 10, 20 + 2j, 30 + 3k)."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from radnet.cohort.case import Source
from radnet.errors import CaseError
from radnet.imaging import prepare_scan, read_image, read_labels
from tests.imaging.dicom_files import pixels, rtstruct, series, write
from tests.imaging.studies import protocol, saved, voxels

CT = protocol(["ct"])


def mask_on(image, path, choice=None):
    return voxels(read_labels(Source(path, choice), prepare_scan({"ct": image}, CT), CT)[0])


def box(i, j):
    """The outline of the pixels i[0]:i[1] and j[0]:j[1]."""
    (left, right), (top, bottom) = np.array(i) - 0.5, np.array(j) - 0.5
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])


def plane(*boxes):
    """Boxes, each with its value, painted in turn."""
    array = np.zeros((12, 16))
    for i, j, value in boxes:
        array[slice(*j), slice(*i)] = value
    return array


@pytest.fixture
def drawn(tmp_path):
    """The plane that some contours fill, which are given in pixels."""
    image = Source(write(tmp_path / "ct", series(pixels())))

    def read(rings, kinds=(), **tags):
        polygons = [[(i - 10, 20 + 2 * j, 36) for i, j in ring] for ring in rings]
        dataset = pydicom.dcmread(rtstruct(tmp_path / "rs", {"GTV": polygons}))
        for contour, kind in zip(
            dataset.ROIContourSequence[0].ContourSequence, kinds, strict=False
        ):
            contour.ContourGeometricType = kind
        dataset.update(tags)
        dataset.save_as(tmp_path / "rs")
        return mask_on(image, tmp_path / "rs")[2]

    return read


def test_contours_from_rt_utils_give_the_mask_that_it_was_given(shared_data):
    folder = shared_data / "awkward" / "rtstruct_from_rt_utils"
    found = mask_on(Source(folder / "ct"), folder / "rs.dcm")
    assert found.sum() == 210
    assert np.array_equal(found, mask_on(Source(folder / "ct"), folder / "truth.nii.gz"))


def test_contours_from_rt_utils_keep_their_volume_on_another_grid(shared_data, tmp_path):
    folder = shared_data / "awkward" / "rtstruct_from_rt_utils"
    finer = saved(sitk.Expand(read_image(folder / "ct"), (2, 2, 1)), tmp_path / "ct.nii")
    assert mask_on(finer, folder / "rs.dcm").sum() == 4 * 210


def test_traced_holes_lines_and_lone_pixels_are_kept(drawn):
    """The contours are those that OpenCV's findContours gives for the expected mask."""
    outer = [(1, 1), (1, 7), (7, 7), (7, 1)]
    hole = [(2, 3), (3, 2), (4, 2), (5, 3), (5, 4), (4, 5), (3, 5), (2, 4)]
    block = plane(((1, 8), (1, 8), 1), ((3, 5), (3, 5), 0))
    assert np.array_equal(drawn([outer, hole]), block)
    assert np.array_equal(drawn([outer, hole, outer]), block)
    found = drawn([outer, hole, [(10, 2)], [(10, 5), (13, 5)]])
    assert np.array_equal(found, block + plane(((10, 11), (2, 3), 1), ((10, 14), (5, 6), 1)))


def test_rt_utils_swaps_the_spacings_of_oblong_pixels(drawn):
    """It puts column i at 2i mm and row j at j mm, where the pixels are 1 mm by 2 mm."""
    corners = [(2 * i, j / 2) for i, j in [(2, 3), (6, 3), (6, 8), (2, 8)]]
    assert np.array_equal(drawn([corners], Manufacturer="Qurit"), plane(((2, 7), (3, 9), 1)))


def test_slices_that_rt_utils_left_empty_stay_empty(shared_data, tmp_path):
    folder = shared_data / "awkward" / "rtstruct_from_rt_utils"
    dataset = pydicom.dcmread(folder / "rs.dcm")
    for number, contour in enumerate(dataset.ROIContourSequence[0].ContourSequence):
        contour.ContourData[2::3] = [30 + 4 * number] * contour.NumberOfContourPoints
    dataset.save_as(tmp_path / "rs.dcm")
    assert mask_on(Source(folder / "ct"), tmp_path / "rs.dcm").sum() == 210


def test_a_drawn_box_through_pixel_centres_keeps_its_area(drawn):
    corners = [(2, 2), (8, 2), (8, 6), (2, 6)]
    assert drawn([corners]).sum() == 6 * 4
    assert drawn([corners], ManufacturerModelName="rt-utils").sum() == 7 * 5


@pytest.mark.parametrize("name", ["plain", "interp", "dup"])
def test_interpolated_and_repeated_contours_fill_the_same_ball(shared_data, name):
    folder = shared_data / "awkward" / "rtstruct_contours_dropped"
    assert 2 * mask_on(Source(folder / "ct"), folder / f"{name}.dcm").sum() == 14_104


@pytest.mark.parametrize("kind", ["CLOSED_PLANAR", "INTERPOLATED_PLANAR", "CLOSEDPLANAR_XOR"])
@pytest.mark.filterwarnings("ignore:.*(Invalid value|exceeds the maximum length)")
def test_repeats_count_once_beside_holes_and_islands(drawn, kind):
    boxes = [((1, 14), (1, 11), 1), ((3, 12), (3, 9), 0), ((6, 9), (5, 7), 1)]
    outer, hole, island = (box(i, j) for i, j, _ in boxes)
    rings = [hole, outer, island, outer[::-1], np.roll(hole, 1, axis=0) + 0.01, island]
    assert np.array_equal(drawn(rings, [kind] * 6), plane(*boxes))


def test_contours_that_overlap_cancel_only_where_the_file_says_xor(drawn):
    boxes = [((1, 8), (1, 8), 1), ((5, 12), (4, 10), 1)]
    rings = [box(i, j) for i, j, _ in boxes]
    assert np.array_equal(drawn(rings), plane(*boxes))
    assert np.array_equal(
        drawn(rings, ["CLOSEDPLANAR_XOR"] * 2), plane(*boxes, ((5, 8), (4, 8), 0))
    )


def test_an_open_contour_is_read_if_its_ends_meet_and_else_refused(drawn):
    first, second = box((1, 4), (1, 4)), box((6, 10), (1, 4))
    kinds = ["CLOSED_PLANAR", "OPEN_PLANAR"]
    assert drawn([first, [*second, second[0]]], kinds).sum() == 9 + 12
    with pytest.raises(CaseError, match="'GTV' in rs has contours that are not closed"):
        drawn([first, second], kinds)


def test_segments_with_one_name_can_each_be_chosen(tmp_path):
    import highdicom as hd
    from pydicom.sr.coding import Code

    slices, truth = series(pixels()), np.zeros((8, 12, 16), np.uint8)
    truth[1:3, 2:6, 3:9], truth[5:7, 7:11, 1:4] = 1, 2
    tissue = Code("85756007", "SCT", "Tissue")
    segments = [hd.seg.SegmentDescription(n, "Nodule", tissue, tissue, "MANUAL") for n in (1, 2)]
    identity = (hd.UID(), 9, hd.UID(), 1, "maker", "model", "1", "1")
    path, image = tmp_path / "seg.dcm", Source(write(tmp_path / "ct", slices))
    hd.seg.Segmentation(slices, truth, "BINARY", segments, *identity).save_as(path)
    for choice in (None, "Nodule"):
        with pytest.raises(CaseError, match="'Nodule@1', 'Nodule@2'"):
            mask_on(image, path, choice)
    assert np.array_equal(mask_on(image, path, "Nodule@2"), truth == 2)
    assert np.array_equal(mask_on(image, path, "1"), truth == 1)
    assert np.array_equal(mask_on(image, path, "Nodule@1+Nodule@2"), truth > 0)
