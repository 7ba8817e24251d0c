"""DICOM image series: choosing, stacking and privacy."""

import copy
import logging
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from radnet.cohort.case import Case, Source
from radnet.errors import CaseError
from radnet.imaging import inspect_case, limits, prepare_scan, read_image, read_labels
from tests.imaging.dicom_files import (
    ORIGIN,
    PATIENT,
    SPACING,
    STUDY,
    instance,
    multi_frame,
    pixels,
    series,
    write,
)
from tests.imaging.studies import dice, failed, protocol, voxels

CT = protocol(["ct"])
HU = pixels().astype(int) - 1024


def assert_is_the_ct(image):
    assert np.array_equal(voxels(image), HU)
    assert image.GetOrigin() + image.GetSpacing() == pytest.approx((*ORIGIN, *SPACING))
    assert image.GetDirection() == pytest.approx(np.eye(3).ravel())


def test_names_instance_numbers_and_duplicates_do_not_matter(tmp_path):
    slices = series(pixels())
    for number, dataset in enumerate(slices):
        dataset.InstanceNumber = number * 5 % 8
    again = copy.deepcopy(slices[5])
    again.SOPInstanceUID = uid.generate_uid()
    folder = write(tmp_path / "Zoë, a=1", [*slices, slices[2], again])
    (folder / "readme.txt").write_text("exported")
    assert_is_the_ct(read_image(folder))


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEGLSLossless, uid.ImplicitVRLittleEndian]
)
def test_other_transfer_syntaxes_give_the_same_volume(tmp_path, syntax):
    slices = series(pixels())
    for dataset in slices:
        if syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
    assert_is_the_ct(read_image(write(tmp_path, slices)))


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEG2000Lossless"])
def test_jpeg_gives_the_same_volume(tmp_path, syntax):
    import gdcm

    array = pixels(shape=(3, 64, 64))
    for path in list(write(tmp_path, series(array)).iterdir()):
        reader, change, writer = (
            gdcm.ImageReader(),
            gdcm.ImageChangeTransferSyntax(),
            gdcm.ImageWriter(),
        )
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert np.array_equal(voxels(read_image(tmp_path)), array.astype(int) - 1024)


def test_files_without_a_preamble_are_read(tmp_path):
    for number, dataset in enumerate(series(pixels())):
        del dataset.file_meta
        dataset.save_as(tmp_path / str(number), implicit_vr=True, little_endian=True)
    assert_is_the_ct(read_image(tmp_path))


def test_a_zip_is_read_like_its_folder_and_leaves_nothing_behind(tmp_path, monkeypatch):
    archive = Path(
        shutil.make_archive(tmp_path / "a", "zip", write(tmp_path / "in", series(pixels())))
    )
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "in"))
    assert_is_the_ct(read_image(archive))
    assert len(list((tmp_path / "in").iterdir())) == 8
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(CaseError, match="holds 8 files of"):
        read_image(archive)
    archive.write_bytes(archive.read_bytes()[:-100])
    with pytest.raises(CaseError, match=r"a\.zip is truncated"):
        read_image(archive)


def test_each_slice_has_its_own_rescale(tmp_path):
    slices = series(pixels())
    for number, dataset in enumerate(slices):
        dataset.RescaleSlope, dataset.RescaleIntercept = 0.5 + number, -number
    number = np.arange(8)[:, None, None]
    expected = pixels() * (0.5 + number) - number
    assert np.array_equal(voxels(read_image(write(tmp_path, slices))), expected)


def test_an_oblique_series_lies_where_itk_puts_it(tmp_path):
    axes = np.reshape(sitk.VersorTransform((0.6, 0.8, 0.0), 1.2).GetMatrix(), (3, 3))
    positions = [ORIGIN - 3 * k * axes[:, 2] for k in range(8)]
    cosines = axes[:, :2].T.ravel().round(6).tolist()
    write(tmp_path, series(pixels(), positions=positions, ImageOrientationPatient=cosines))
    ours = read_image(tmp_path)
    theirs = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path)))
    assert np.array_equal(voxels(ours), voxels(theirs))
    corner = (15, 11, 7)
    assert ours.TransformIndexToPhysicalPoint(corner) == pytest.approx(
        theirs.TransformIndexToPhysicalPoint(corner), abs=1e-3
    )


def test_a_multi_frame_file_is_placed_frame_by_frame(tmp_path):
    (path,) = write(tmp_path, [multi_frame()]).iterdir()
    assert_is_the_ct(read_image(path))


def test_a_localiser_a_report_and_a_reformat_are_passed_over(tmp_path):
    wanted = series(pixels(), SeriesNumber=4)
    scout = series(pixels(1)[:2], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    reformat = series(pixels(2), SeriesNumber=2, ImageType=["DERIVED", "SECONDARY"])
    uid_of_wanted = wanted[0].SeriesInstanceUID
    key_image = series(
        pixels(3)[:1], SeriesInstanceUID=uid_of_wanted, ImageOrientationPatient=[1, 0, 0, 0, 0, -1]
    )
    write(tmp_path, [*scout, instance("SR"), *reformat, *key_image, *wanted])
    assert_is_the_ct(read_image(tmp_path, "ct"))


def test_two_fitting_series_are_listed_and_can_be_chosen(tmp_path):
    write(tmp_path, series(pixels(1), SeriesNumber=2, SeriesDescription="Soft B30"))
    write(tmp_path, series(pixels(), SeriesNumber=3, SeriesDescription="Lung B70"))
    with pytest.raises(CaseError, match=r"2 \(CT 'Soft B30', 8 slices\), 3 .*\+data.choose.ct="):
        read_image(tmp_path, "ct")
    for choice in ("3", "lung", "B80|B70|B30"):
        assert_is_the_ct(read_image(Source(tmp_path, choice), "ct"))
    scan = prepare_scan({"ct": Source(tmp_path)}, protocol(["ct"], choose={"ct": "B70"}))
    assert "ct: read series 3 of the folder" in scan.notes
    with pytest.raises(CaseError, match="no series called '9'"):
        read_image(Source(tmp_path, "9"), "ct")


def test_a_choice_that_a_lone_series_does_not_meet_is_refused(tmp_path):
    write(tmp_path, series(pixels(), SeriesDescription="Soft B30"))
    with pytest.raises(CaseError, match="no series called 'B70'"):
        prepare_scan({"ct": Source(tmp_path)}, protocol(["ct"], choose={"ct": "B70"}))


def test_a_series_of_several_volumes_needs_one_chosen(tmp_path):
    early = series(pixels(1), AcquisitionNumber=1)
    late = series(pixels(), AcquisitionNumber=2, SeriesInstanceUID=early[0].SeriesInstanceUID)
    write(tmp_path, early + late)
    with pytest.raises(CaseError, match="several volumes"):
        read_image(tmp_path)
    assert_is_the_ct(read_image(Source(tmp_path, "@1")))


def test_the_wrong_kind_of_series_is_refused_or_flagged(tmp_path):
    t2 = Source(write(tmp_path / "a", series(pixels(), "MR", SeriesDescription="T2 TSE")))
    with pytest.raises(CaseError, match="is MR, so it cannot be ct"):
        prepare_scan({"ct": t2}, CT)
    assert failed(prepare_scan({"flair": t2}, protocol(["flair"]))) == {"series_label"}
    later = series(pixels(1), "MR", SeriesDescription="FLAIR", StudyInstanceUID=STUDY + "9")
    sources = {"t2": t2, "flair": Source(write(tmp_path / "b", later))}
    assert failed(prepare_scan(sources, protocol(["t2", "flair"]))) == {"same_study"}


def test_two_patients_are_never_mixed(tmp_path):
    write(tmp_path, series(pixels(), "MR", SeriesDescription="T2"))
    write(tmp_path, series(pixels(1), "MR", SeriesDescription="FLAIR", PatientID="other"))
    sources = dict.fromkeys(("t2", "flair"), Source(tmp_path))
    for choose in ({}, {"t2": "T2", "flair": "FLAIR"}):
        with pytest.raises(CaseError, match="more than one patient"):
            prepare_scan(sources, protocol(["t2", "flair"], choose=choose))


def height_series(heights, thickness=None):
    """Each voxel is ten times its slice's height in mm."""
    array = np.ones((len(heights), 12, 16)) * 10 * np.array(heights)[:, None, None]
    slices = series(array, positions=[(0, 0, z) for z in heights], RescaleIntercept=0)
    for dataset, value in zip(slices, thickness or [3] * len(slices), strict=True):
        dataset.SliceThickness = value
    return slices


@pytest.mark.parametrize(
    ("heights", "thickness", "missing"),
    [
        ([0, 3, 6, 12, 15, 18], None, True),
        ([0, 2, 4, 6, 8, 11, 16, 21], [2] * 5 + [5] * 3, False),
        ([0, 5, 10, 15, 20, 22, 24], [5] * 5 + [2] * 2, False),
        ([0, 3.2, 6.4, 9.6, 12.8, 15.8, 18.8, 21.8, 24.8], None, False),
    ],
)
def test_missing_and_uneven_slices_keep_their_true_positions(tmp_path, heights, thickness, missing):
    image = read_image(write(tmp_path, height_series(heights, thickness)))
    found = [image.TransformIndexToPhysicalPoint((0, 0, k))[2] for k in range(image.GetDepth())]
    assert voxels(image)[:, 0, 0] / 10 == pytest.approx(found, abs=0.05)
    assert (found[0], found[-1]) == pytest.approx((0, heights[-1]))
    scan = prepare_scan({"ct": Source(tmp_path)}, CT)
    assert ("missing_slices" in failed(scan)) == missing
    assert any("true positions" in note for note in scan.notes)


def test_a_wide_gap_is_refused(tmp_path):
    with pytest.raises(CaseError, match="gap of 21 mm"):
        read_image(write(tmp_path, height_series([0, 3, 6, 27, 30])))


def test_gantry_tilt_is_undone(tmp_path):
    cos, sin = np.cos(0.3), np.sin(0.3)
    k, row, _ = np.indices((12, 12, 16))
    slices = series(
        np.round(100 * (3 * k + 2 * row * sin)),
        positions=[(0, 0, 3 * k) for k in range(12)],
        ImageOrientationPatient=[1, 0, 0, 0, round(cos, 6), round(sin, 6)],
        RescaleSlope=0.01,
        RescaleIntercept=0,
    )
    scan = prepare_scan({"ct": Source(write(tmp_path, slices))}, CT)
    for image in (scan.channels["ct"], read_image(tmp_path)):
        for point in ((8, 10, 8), (8, 12, 30)):
            index = image.TransformPhysicalPointToIndex(point)
            height = image.TransformIndexToPhysicalPoint(index)[2]
            assert image[index] == pytest.approx(height, abs=0.02)
    assert any("sheared by 17.2 degrees" in note for note in scan.notes)


def test_a_last_slice_truncated_anywhere_fails_the_series(tmp_path):
    *slices, last = series(pixels()[:3])
    path = write(tmp_path, slices) / "last.dcm"
    last.save_as(path, enforce_file_format=True)
    whole = path.read_bytes()
    for kept in range(0, len(whole), 7):
        path.write_bytes(whole[:kept])
        with pytest.raises(CaseError, match=r"last\.dcm .* truncated"):
            read_image(tmp_path)


def test_slices_that_claim_a_huge_volume_are_refused(tmp_path):
    with pytest.raises(CaseError, match="claims 60000 x 60000 x 8"):
        read_image(write(tmp_path, series(pixels(), Rows=60_000, Columns=60_000)))


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_identifiers_reach_no_log_message_or_saved_scan(tmp_path, caplog, capfd, recwarn):
    for number in (1, 2):
        tags = {"SeriesDescription": "Chest LOVELACE MRN7731905", "SeriesNumber": number}
        # pydicom quotes a value that it finds invalid.
        slices = series(pixels(number), FrameOfReferenceUID="1.2.Lovelace", KVP=120, **tags)
        folder = write(tmp_path / "in", slices)
    caplog.clear()
    recwarn.clear()
    with caplog.at_level(logging.DEBUG), caplog.at_level(logging.DEBUG, "pydicom"):
        ambiguous = inspect_case(Case("a", {"ct": Source(folder)}), CT)
        chosen = inspect_case(Case("a", {"ct": Source(folder, "1")}), CT)
        prepare_scan({"ct": Source(folder, "1")}, CT).save(tmp_path / "out")
    assert "Chest" in ambiguous.problems[0]
    assert chosen.acquisition["ct"]["kvp"] == 120
    seen = f"{ambiguous} {chosen} {caplog.text} {capfd.readouterr()} {[w.message for w in recwarn]}"
    seen += "".join(path.read_text("latin-1") for path in (tmp_path / "out").iterdir())
    for identifier in ("Lovelace", "Augusta", STUDY, *PATIENT.values()):
        assert identifier.lower() not in seen.lower()
    assert not read_image(Source(folder, "1")).GetMetaDataKeys()


def test_the_ibsi_archive_gives_the_published_phantom_and_mask(shared_data):
    archive = Source(shared_data / "dicom" / "ibsi_ct_rtstruct.zip")
    phantom = shared_data / "ibsi" / "ct_phantom"
    image, expected = read_image(archive), sitk.ReadImage(phantom / "image.nii.gz")
    assert np.array_equal(voxels(image), voxels(expected))
    assert image.GetOrigin() == pytest.approx(expected.GetOrigin(), abs=1e-3)
    labels, _ = read_labels(archive, prepare_scan({"ct": archive}, CT), CT)
    assert dice(voxels(labels), voxels(phantom / "mask.nii.gz")) > 0.999
