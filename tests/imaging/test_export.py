"""Masks written as DICOM SEG, and read again by radnet and by highdicom."""

import shutil
from pathlib import Path

import highdicom as hd
import numpy as np
import pytest

from radnet.cohort.case import Source
from radnet.errors import CaseError, MissingExtraError
from radnet.imaging import prepare_scan, read_image, read_labels, write_dicom_seg
from radnet.imaging.formats import export
from tests.imaging.dicom_files import ORIGIN, PATIENT, multi_frame, pixels, series, write
from tests.imaging.studies import TISSUES, protocol, saved, voxels

CT = protocol(["ct"], labels=TISSUES)
# On the series' own slices, from the lowest. It has a gap, and no necrosis.
TRUTH = np.zeros((8, 12, 16), np.uint8)
TRUTH[[1, 2, 3, 6], 4:8, 3:9], TRUTH[2:4, 5:7, 4:6] = 2, 4
# Oedema is the first tissue, and enhancing tumour the third.
SEGMENTS = np.select([TRUTH == 2, TRUTH == 4], [1, 3])


def exported(source, path, labels=TRUTH, **options):
    scan = prepare_scan({"ct": source}, CT)
    write_dicom_seg(scan.user_grid.image(labels), source, CT, path, **options)
    assert np.array_equal(voxels(read_labels(Source(path), scan, CT)[0]), labels)
    return hd.seg.segread(path)


def on_slices(seg, slices):
    uids = [dataset.SOPInstanceUID for dataset in slices]
    return seg.get_pixels_by_source_instance(
        uids, combine_segments=True, assert_missing_frames_are_empty=True
    )


@pytest.mark.parametrize("zipped", [False, True])
def test_a_seg_refers_to_the_chosen_series_and_its_patient(tmp_path, zipped):
    name = {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"}
    # Slices that overlap, and a stated spacing that is wrong.
    slices = series(pixels(), SeriesNumber=3, SliceThickness=8, SpacingBetweenSlices=-8, **name)
    path = write(tmp_path / "in", [*slices, slices[2], *series(pixels(1), SeriesNumber=2, **name)])
    path = Path(shutil.make_archive(path, "zip", path)) if zipped else path
    seg = exported(Source(path, "3"), tmp_path / "seg.dcm")
    assert np.array_equal(on_slices(seg, slices), SEGMENTS)
    assert seg.ReferencedSeriesSequence[0].SeriesInstanceUID == slices[0].SeriesInstanceUID
    assert (seg.PatientID, seg.PatientName) == (PATIENT["PatientID"], "Müller^Zoë")
    assert seg.StudyInstanceUID == slices[0].StudyInstanceUID
    described = [(s.SegmentLabel, s.SegmentAlgorithmType) for s in seg.SegmentSequence]
    assert described == [(tissue, "AUTOMATIC") for tissue in TISSUES]


def test_slices_from_head_to_foot_with_anonymised_tags_give_a_manual_seg(tmp_path):
    positions = [ORIGIN - (0, 0, 3 * k) for k in range(8)]
    slices = series(
        pixels(), positions=positions, PatientSex="ANON", PatientBirthDate=None, StudyID=None
    )
    slices[3].ImageOrientationPatient = [1, 0, 0, 0, 0.999999, 0]
    seg = exported(Source(write(tmp_path / "in", slices)), tmp_path / "seg.dcm", automatic=False)
    assert np.array_equal(on_slices(seg, slices), SEGMENTS[::-1])
    assert {s.SegmentAlgorithmType for s in seg.SegmentSequence} == {"MANUAL"}


def test_a_seg_of_a_multi_frame_file_refers_to_its_frames(tmp_path):
    image = multi_frame()
    seg = exported(Source(write(tmp_path / "in", [image])), tmp_path / "seg.dcm")
    found = seg.get_pixels_by_source_frame(
        image.SOPInstanceUID,
        range(1, 9),
        combine_segments=True,
        assert_missing_frames_are_empty=True,
    )
    assert np.array_equal(found, SEGMENTS[[3, 0, 7, 1, 6, 2, 5, 4]])


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageOrientationPatient": [1, 0, 0, 0, 0.955336, 0.29552]},
        {"positions": [ORIGIN + np.array((0, 0, z)) for z in (0, 5, 10, 15, 16, 17, 18, 19)]},
    ],
    ids=["tilted", "uneven"],
)
def test_frames_lie_on_slices_that_are_not_the_masks_own(tmp_path, tags):
    """The image is the mask itself, so the mask on radnet's grid is found by a threshold."""
    slices = series((TRUTH != 0) * 1000, RescaleIntercept=0, **tags)
    source = Source(write(tmp_path / "in", slices))
    labels = 2 * (voxels(read_image(source)) > 500).astype(np.uint8)
    seg = exported(source, tmp_path / "seg.dcm", labels)
    assert np.array_equal(on_slices(seg, slices), TRUTH != 0)


def test_what_cannot_be_written_is_explained_without_identifiers(ct, tmp_path, monkeypatch):
    path, mask = tmp_path / "seg.dcm", ct > 0
    with pytest.raises(CaseError, match=r"ct\.nii is not DICOM"):
        write_dicom_seg(mask, saved(ct, tmp_path / "ct.nii"), CT, path)
    source = Source(write(tmp_path / "in", series(pixels(), FrameOfReferenceUID=None)))
    with pytest.raises(CaseError, match="the mask has 16 x 12 x 7"):
        write_dicom_seg(mask[:, :, :7], source, CT, path)
    with pytest.raises(CaseError, match="missing or invalid"):
        write_dicom_seg(mask, source, CT, path)
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match="dicom-seg"):
        write_dicom_seg(mask, source, CT, path)
    assert not path.exists()


def test_the_liver_seg_is_written_as_dcmqi_wrote_it(shared_data, tmp_path):
    shutil.unpack_archive(shared_data / "dicom" / "liver_ct_seg.zip", tmp_path)
    source, liver = Source(tmp_path / "ct"), protocol(["ct"])
    mask, _ = read_labels(
        Source(tmp_path / "liver_seg.nrrd"), prepare_scan({"ct": source}, liver), liver
    )
    write_dicom_seg(mask, source, liver, tmp_path / "ours.dcm")
    ours, theirs = (hd.seg.segread(tmp_path / name) for name in ("ours.dcm", "liver.dcm"))
    assert np.array_equal(ours.get_volume().array, theirs.get_volume().array)
    assert ours.get_volume().affine == pytest.approx(theirs.get_volume().affine, abs=1e-3)
