"""Masks as other tools write them: without a header, or as 3D Slicer's segments."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk

from radnet.cohort.case import Source
from radnet.errors import CaseError
from radnet.imaging import prepare_scan, read_image, read_labels
from tests.imaging.dicom_files import series, write
from tests.imaging.studies import TISSUES, failed, like, protocol, saved, voxels
from tests.imaging.test_masks import blocks

ONE, SEVERAL = protocol(["ct"]), protocol(["ct"], labels=TISSUES)


def labels_of(image, mask, rules=ONE, choice=None):
    labels, notes = read_labels(Source(mask, choice), prepare_scan({"ct": image}, rules), rules)
    return voxels(labels), " ".join(notes)


def save_array(array, path, writer):
    """A (z, y, x) array, as each library saves one that it is given no geometry for."""
    if writer == "itk":
        sitk.WriteImage(sitk.GetImageFromArray(array), path)
    elif writer == "pynrrd":
        sizes = " ".join(map(str, array.shape[::-1]))
        header = f"NRRD0005\ntype: uint8\ndimension: 3\nsizes: {sizes}\nencoding: raw\n\n"
        path.write_bytes(header.encode() + array.tobytes())
    else:
        nib.save(nib.Nifti1Image(array.T, np.eye(4) if writer == "identity" else None), path)
    return path


WRITERS = [
    *(("itk", f"m.{suffix}") for suffix in ("nii.gz", "nrrd", "mha")),
    ("pynrrd", "m.nrrd"),
    ("identity", "m.nii"),
    ("no affine", "m.nii"),
]


@pytest.fixture
def around_zero(ct, tmp_path):
    """An image that an empty header overlaps, so that a misplaced mask would be measured."""
    ct.SetSpacing((2.0, 2.5, 3.0))
    ct.SetOrigin((-15.0, -13.0, -2.0))
    return saved(ct, tmp_path / "ct.nii")


@pytest.mark.parametrize(("writer", "name"), WRITERS)
def test_an_array_of_the_images_size_is_taken_voxel_for_voxel(around_zero, tmp_path, writer, name):
    mask = blocks(1, dtype=np.uint8)
    labels, notes = labels_of(around_zero, save_array(mask, tmp_path / name, writer))
    assert np.array_equal(labels, mask)
    assert "voxel for voxel" in notes


@pytest.mark.parametrize(("writer", "name"), WRITERS)
@pytest.mark.parametrize(
    ("change", "finding"),
    [(np.transpose, "another order"), (lambda a: a[:6, :9, :7], "not of the image's size")],
)
def test_any_other_array_is_refused(around_zero, tmp_path, writer, name, change, finding):
    path = save_array(change(blocks(1, dtype=np.uint8)), tmp_path / name, writer)
    with pytest.raises(CaseError, match=f"empty header.*{finding}.*CopyInformation"):
        labels_of(around_zero, path)


@pytest.mark.parametrize("kept", [["Spacing"], ["Spacing", "Origin"], ["Origin", "Direction"]])
def test_a_header_that_was_copied_in_part_does_not_place_the_mask(ct, tmp_path, kept):
    ct.SetOrigin((-3.0, -4.0, -5.0))
    ct.SetDirection(sitk.VersorTransform((0.0, 0.0, 1.0), 0.2).GetMatrix())
    mask = sitk.GetImageFromArray(blocks(0, 1))
    for field in kept:
        getattr(mask, f"Set{field}")(getattr(ct, f"Get{field}")())
    labels, _ = labels_of(saved(ct, tmp_path / "ct.nii"), saved(mask, tmp_path / "m.nii").path)
    assert np.array_equal(labels, blocks(0, 1))


def test_an_array_is_refused_where_its_order_is_in_doubt(ct, tmp_path):
    mask = blocks(1, dtype=np.uint8)
    cube = save_array(mask[:, :, :8], tmp_path / "cube.nii", "itk")
    with pytest.raises(CaseError, match=r"does not tell \(x, y, z\) from"):
        labels_of(saved(ct[:8], tmp_path / "ct.nii"), cube)
    whole = save_array(mask, tmp_path / "m.nii", "itk")
    write(tmp_path / "dicom", series(voxels(ct), "CT"))
    with pytest.raises(CaseError, match="DICOM series does not say"):
        labels_of(Source(tmp_path / "dicom"), whole)
    mirrored = sitk.DICOMOrient(sitk.GetImageFromArray(voxels(ct)), "RAS")
    with pytest.raises(CaseError, match="mirrored copy"):
        labels_of(saved(mirrored, tmp_path / "ct.nii"), whole)


def test_a_mask_resampled_to_1_mm_from_an_image_at_the_origin_keeps_its_place(ct, tmp_path):
    ct.SetOrigin((0, 0, 0))
    fine = sitk.Resample(like(blocks(1), ct), (16, 24, 24), interpolator=sitk.sitkNearestNeighbor)
    labels, _ = labels_of(saved(ct, tmp_path / "ct.nii"), saved(fine, tmp_path / "m.nii").path)
    assert np.array_equal(labels, blocks(1))


def test_a_mask_is_not_placed_by_one_of_two_forms_that_disagree(ct, tmp_path):
    mask = nib.load(saved(like(blocks(1), ct), tmp_path / "m.nii").path)
    shifted = mask.affine.copy()
    shifted[0, 3] -= 3
    mask.set_sform(shifted, 2)
    nib.save(mask, tmp_path / "two.nii")
    with pytest.raises(CaseError, match="sform and a qform that disagree"):
        labels_of(saved(ct, tmp_path / "ct.nii"), tmp_path / "two.nii")


def test_an_image_without_voxel_axes_is_marked(ct, tmp_path):
    path = save_array(voxels(ct).astype(np.uint8), tmp_path / "a.nrrd", "pynrrd")
    assert "orientation_stated" in failed(prepare_scan({"ct": Source(path)}, ONE))


def with_quaternion(path, array, quaternion, sform=None):
    header = nib.Nifti1Header()
    header.set_data_shape(array.shape[::-1])
    header.set_data_dtype(array.dtype)
    header.set_sform(sform, 0 if sform is None else 1)
    header["qform_code"], header["vox_offset"] = 1, 352
    header["quatern_b"], header["quatern_c"], header["quatern_d"] = quaternion
    path.write_bytes(header.binaryblock + bytes(4) + array.tobytes())
    return path


@pytest.mark.parametrize("half", [0.707107, 0.7072, 0.708, 0.71])
def test_a_rounded_quaternion_is_the_rotation_that_was_meant(ct, tmp_path, half):
    image = read_image(with_quaternion(tmp_path / "a.nii", voxels(ct), (0, half, half)))
    # A half turn about (0, 1, 1), taken from RAS to LPS.
    assert image.GetDirection() == pytest.approx((1, 0, 0, 0, 0, -1, 0, 1, 0), abs=1e-6)
    assert np.array_equal(voxels(image), voxels(ct))


def test_a_qform_that_is_no_rotation_needs_an_sform(ct, tmp_path):
    with pytest.raises(CaseError, match="qform is not a rotation"):
        read_image(with_quaternion(tmp_path / "a.nii", voxels(ct), (1, 1, 0)))
    path = with_quaternion(tmp_path / "a.nii", voxels(ct), (1, 1, 0), np.diag([1, 2, 3, 1]))
    assert read_image(path).GetSpacing() == (1, 2, 3)


def test_a_voxel_size_of_0_is_not_read_as_1_mm(ct, tmp_path):
    path = with_quaternion(tmp_path / "a.nii", voxels(ct), (0, 0, 0))
    data = bytearray(path.read_bytes())
    data[88:92] = bytes(4)  # pixdim[3]
    path.write_bytes(data)
    with pytest.raises(CaseError, match="voxel size of 0"):
        read_image(path)


@pytest.fixture
def segmented(ct, tmp_path):
    """Read layers that are saved with segments, each as (name, layer, value) or as a bare name."""
    image = saved(ct, tmp_path / "ct.nii")

    def read(layers, segments, rules=ONE, choice=None):
        parts = [like(layer.astype(np.uint8), ct) for layer in layers]
        mask = sitk.Compose(parts) if len(parts) > 1 else parts[0]
        for number, segment in enumerate(segments):
            described = [segment] if isinstance(segment, str) else segment
            for key, value in zip(("Name", "Layer", "LabelValue"), described, strict=False):
                mask.SetMetaData(f"Segment{number}_{key}", str(value))
        return labels_of(image, saved(mask, tmp_path / "m.seg.nrrd").path, rules, choice)[0]

    return read


@pytest.mark.parametrize(
    "names",
    [
        ("oedema", "enhancing", "necrosis"),
        ("Edema", "Enhancing Tumour", "Necrotic core"),
        ("peritumoral_oedema", "ET", "NCR"),
    ],
)
def test_segments_are_the_tissues_that_their_names_say(segmented, names):
    segments = [(name, 0, value) for value, name in enumerate(names, start=1)]
    assert np.array_equal(segmented([blocks(1, 2, 3)], segments, SEVERAL), blocks(2, 4, 1))
    inner = segmented([blocks(1, 2, 3)], segments, SEVERAL, f"{names[1]}+{names[2]}")
    assert np.array_equal(inner, blocks(0, 4, 1))


def test_a_choice_may_be_in_the_other_spelling(segmented):
    segments = [("Liver", 0, 1), ("Tumor", 0, 2)]
    assert np.array_equal(segmented([blocks(1, 2)], segments, ONE, "tumour"), blocks(0, 1))
    assert np.array_equal(segmented([blocks(1, 2)], segments, SEVERAL, "edema:liver"), blocks(2))


@pytest.mark.parametrize("before_4_11", [False, True])
def test_overlapping_segments_are_each_read_from_their_layer(segmented, before_4_11):
    layers = [blocks(0, 0, 1), blocks(1, 1, 1), blocks(0, 1, 1)]
    names = ["enhancing", "oedema", "necrosis"]
    segments = names if before_4_11 else [(name, layer, 1) for layer, name in enumerate(names)]
    assert np.array_equal(segmented(layers, segments, SEVERAL), blocks(2, 1, 4))
    assert np.array_equal(segmented(layers, segments, ONE, "necrosis"), blocks(0, 1, 1))


def test_segments_with_one_name_and_value_can_each_be_chosen(segmented):
    layers, segments = [blocks(1, 1), blocks(0, 1, 1)], [("GTV", 0, 1), ("GTV", 1, 1)]
    for place, layer in enumerate(layers, start=1):
        assert np.array_equal(segmented(layers, segments, ONE, f"GTV@{place}"), layer)


def test_unnamed_segments_are_read_by_value_only_where_their_names_repeat_it(segmented):
    imported = [(f"Segment_{value}", 0, value) for value in (1, 2, 4)]
    assert np.array_equal(segmented([blocks(1, 2, 4)], imported, SEVERAL), blocks(1, 2, 4))
    assert np.array_equal(segmented([blocks(2)], imported), blocks(1))
    with pytest.raises(CaseError, match="has the structures 'Segment_2', 'Segment_4'"):
        segmented([blocks(1, 2)], [("Segment_2", 0, 1), ("Segment_4", 0, 2)], SEVERAL)


@pytest.mark.parametrize(
    ("segments", "choice", "finding"),
    [
        ([("a", 0, 1), ("b", 0, 2)], None, "has the structures 'a', 'b'"),
        ([("a", 0, 1), ("b", 0, 2)], "c", "no structures called 'c'.*by number: 1, 2"),
        ([("a", 0, 1), ("a", 0, 2)], "a", "Choose among 'a@1', 'a@2'"),
        ([("a", 0, 1)], None, "value 2, which no segment has"),
        ([("a", 0, 1), ("b", 1, 2)], "a", "describes 2 layers, and holds 1"),
    ],
)
def test_segments_in_doubt_are_refused(segmented, segments, choice, finding):
    with pytest.raises(CaseError, match=finding):
        segmented([blocks(1, 2)], segments, ONE, choice)
