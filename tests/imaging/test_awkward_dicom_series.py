"""DICOM series as scanners, exporters and anonymisers leave them."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from radnet.cohort.case import Source
from radnet.errors import CaseError
from radnet.imaging import find_cases, read_image
from radnet.imaging.formats.export import write_dicom_seg
from tests.imaging.dicom_files import instance, item, pixel_tags, pixels, series, write
from tests.imaging.studies import protocol, voxels

HU = pixels().astype(int) - 1024
DERIVED = ["DERIVED", "SECONDARY", "AXIAL"]


@pytest.fixture(scope="module")
def awkward(shared_data):
    return shared_data / "awkward"


def test_a_description_that_denies_contrast_is_never_t1c(awkward):
    folder = awkward / "series_description_contrast"
    for name in ("ohne_km", "minus_c"):
        with pytest.raises(CaseError, match="no series that could be t1c"):
            read_image(folder / name, "mr", "t1c")
    for name, wanted in (("both", "S3"), ("no_fat_sat", "S2")):
        found = read_image(folder / name, "mr", "t1c")
        assert np.array_equal(voxels(found), voxels(read_image(folder / name / wanted)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"SeriesDescription": "T1 C-"}, {"SeriesDescription": "T1"}),
        ({"SeriesDescription": "AX nativ"}, {"SeriesDescription": "AX"}),
        ({"ContrastBolusAgent": None}, {"SeriesDescription": "AX +C", "ContrastBolusAgent": None}),
        ({"ContrastBolusAgent": "NO CONTRAST"}, {}),
    ],
)
def test_the_description_settles_contrast_before_the_agents_tag(tmp_path, before, after):
    tags = {"ContrastBolusAgent": "Gadovist", "RepetitionTime": 500, "EchoTime": 10}
    write(tmp_path, series(pixels(1), "MR", **{**tags, **before}))
    write(tmp_path, series(pixels(), "MR", SeriesNumber=2, **{**tags, **after}))
    assert np.array_equal(voxels(read_image(tmp_path, "mr", "t1c")), pixels())
    assert np.array_equal(voxels(read_image(tmp_path, "mr", "t1")), pixels(1))


@pytest.mark.parametrize(
    ("channel", "tags", "finding"),
    [
        ("t1c", {"SeriesDescription": "T1 sans gado"}, "without contrast"),
        ("t2", {"SeriesDescription": "Ax T2*"}, r"T2\*"),
        ("t2", {"SeriesDescription": "T2 TRA", "ScanningSequence": "GR"}, r"T2\*"),
        ("t2", {"SeriesDescription": "T2 TRA", "ScanningSequence": ["SE", "EP"]}, "echo-planar"),
        ("t2", {"SeriesDescription": "T2", "ImageType": ["ORIGINAL", "PRIMARY", "P"]}, "phase"),
    ],
)
def test_a_lone_series_of_another_kind_is_read_only_when_chosen(tmp_path, channel, tags, finding):
    write(tmp_path, series(pixels(), "MR", **tags))
    with pytest.raises(CaseError, match=rf"{finding}.* so it is not {channel}.*::1"):
        read_image(tmp_path, "mr", channel)
    assert np.array_equal(voxels(read_image(Source(tmp_path, "1"), "mr", channel)), pixels())


def enhanced_mr(components, **tags):
    """A T2 by its timing, whose complex components are given with their voxels."""
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, 3 * k])],
            MRImageFrameTypeSequence=[
                item(FrameType=["ORIGINAL", "PRIMARY", "T2", "NONE"], ComplexImageComponent=name)
            ],
        )
        for name in components
        for k in range(8)
    ]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[2, 1], SliceThickness=3)],
        MRTimingAndRelatedParametersSequence=[item(RepetitionTime=4000)],
        MREchoSequence=[item(EffectiveEchoTime=90)],
    )
    return instance(
        "MR",
        SOPClassUID=uid.EnhancedMRImageStorage,
        NumberOfFrames=len(frames),
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
        **pixel_tags(np.concatenate(list(components.values()))),
        **tags,
    )


@pytest.mark.parametrize("component", ["PHASE", "REAL", "IMAGINARY"])
def test_the_magnitude_frames_of_enhanced_mr_are_the_ones_read(tmp_path, component):
    write(tmp_path, [enhanced_mr({component: pixels(1), "MAGNITUDE": pixels()})])
    assert np.array_equal(voxels(read_image(tmp_path, "mr", "t2")), pixels())


@pytest.mark.parametrize(
    ("component", "tags"),
    [
        ("PHASE", {}),
        ("MAGNITUDE", {"EchoPlanarPulseSequence": "YES"}),
        ("MAGNITUDE", {"EchoPulseSequence": "GRADIENT"}),
        ("MAGNITUDE", {"AcquisitionContrast": "DIFFUSION"}),
    ],
)
def test_phase_and_echo_planar_enhanced_mr_is_never_t2(tmp_path, component, tags):
    write(tmp_path, [enhanced_mr({component: pixels(1)}, **tags)])
    write(tmp_path, series(pixels(2), "MR", SeriesDescription="FLAIR"))
    with pytest.raises(CaseError, match="no series that could be t2"):
        read_image(tmp_path, "mr", "t2")


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
def test_ge_phase_images_are_known_by_their_private_tag(tmp_path, syntax):
    tags = {"SeriesInstanceUID": uid.generate_uid(), "SeriesDescription": "T2"}
    for mark in (0, 1):
        slices = series(pixels(mark), "MR", **tags)
        for dataset in slices:
            dataset.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", mark)
            dataset.file_meta.TransferSyntaxUID = syntax
        write(tmp_path, slices)
    assert np.array_equal(voxels(read_image(tmp_path, "mr", "t2")), pixels())


def test_a_ct_whose_image_type_changes_is_read_whole(awkward):
    folder = awkward / "ct_series_split_by_image_type"
    exported, uniform = (read_image(folder / name, "ct") for name in ("ge", "ge_same_type"))
    assert np.array_equal(voxels(exported), voxels(uniform))
    assert read_image(folder / "part_derived", "ct").GetDepth() == 24


@pytest.mark.parametrize("changed", [[0], [7], [4], [2, 3, 4], [1, 3, 5, 7], [0, 1, 2, 3, 4, 5]])
def test_any_slices_may_differ_in_image_type(tmp_path, changed):
    slices = series(pixels())
    for index in changed:
        slices[index].ImageType = DERIVED
    write(tmp_path / "P1", slices)
    (case,) = find_cases(tmp_path, protocol(["ct"]))
    assert np.array_equal(voxels(read_image(case.images["ct"], "ct")), HU)


@pytest.mark.parametrize(
    ("heights", "thickness"),
    [(range(30, 54, 3), 3), ([31, 37, 43, 49], 6), ([0], 3), ([36], 3), ([37], 3)],
)
def test_another_reconstruction_in_the_same_series_stays_apart(tmp_path, heights, thickness):
    slices = series(pixels())
    slices += series(
        pixels(1)[: len(heights)],
        positions=[(-10, 20, z) for z in heights],
        SeriesInstanceUID=slices[0].SeriesInstanceUID,
        ImageType=DERIVED,
        SliceThickness=thickness,
    )
    assert np.array_equal(voxels(read_image(write(tmp_path, slices), "ct")), HU)


def test_slices_with_a_series_uid_each_are_one_volume(awkward):
    folder = awkward / "series_uid_per_slice" / "ct"
    slices = sorted(map(pydicom.dcmread, folder.iterdir()), key=lambda s: s.ImagePositionPatient[2])
    assert np.array_equal(voxels(read_image(folder, "ct")), [s.pixel_array for s in slices])


def with_new_uids(slices, *keywords):
    for dataset in slices:
        for keyword in ("SeriesInstanceUID", *keywords):
            setattr(dataset, keyword, uid.generate_uid())
    return slices


@pytest.mark.parametrize("also", [(), ("StudyInstanceUID", "FrameOfReferenceUID")])
def test_series_with_a_uid_for_each_slice_are_told_apart_by_number(tmp_path, also):
    for number, description in enumerate(("T2", "FLAIR")):
        slices = series(
            pixels(number), "MR", SeriesNumber=number + 1, SeriesDescription=description
        )
        write(tmp_path / "P1", with_new_uids(slices, *also))
    (case,) = find_cases(tmp_path, protocol(["t2", "flair"]))
    for number, channel in enumerate(("t2", "flair")):
        assert np.array_equal(voxels(read_image(case.images[channel])), pixels(number))


def test_an_end_slice_with_another_series_uid_is_kept(tmp_path):
    slices = series(pixels())
    with_new_uids(slices[-1:])
    assert np.array_equal(voxels(read_image(write(tmp_path, slices), "ct")), HU)


def test_slices_that_nothing_ties_together_are_refused_with_the_cause(tmp_path):
    slices = with_new_uids(series(pixels()))
    for number, dataset in enumerate(slices):
        dataset.SeriesNumber = number
    with pytest.raises(CaseError, match="8 slices that each have a series UID of their own"):
        read_image(write(tmp_path / "numbered", slices), "ct")
    twice = with_new_uids(series(pixels()) + series(pixels(1)))
    with pytest.raises(CaseError, match="2 different slices at one position"):
        read_image(write(tmp_path / "twice", twice), "ct")


def test_unsigned_padding_is_not_tissue(awkward):
    assert voxels(read_image(awkward / "ct_padding_value" / "ct", "ct")).max() == 86


@pytest.mark.parametrize(
    ("modality", "signed", "stored", "tag", "limit", "background"),
    [
        ("CT", 0, [63536], ("US", 63536), None, -1000),
        ("CT", 0, [63536], ("SS", -2000), None, -1000),
        ("CT", 1, [-2000], ("US", 63536), None, -1000),
        ("CT", 1, [-300], ("SS", -300), None, -1000),
        ("CT", 0, [4000, 4050, 4095], ("US", 4095), 4000, -1000),
        ("MR", 1, [-32768], ("SS", -32768), None, 0),
        ("MR", 0, [65000, 65535], ("US", 65000), 65535, 0),
    ],
)
def test_padding_becomes_background(tmp_path, modality, signed, stored, tag, limit, background):
    array = pixels().astype(int)
    array[:, :3] = np.resize(stored, (8, 3, 16))
    slices = series(array, modality, PixelRepresentation=signed)
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", *tag)
        if limit:
            dataset.add_new("PixelPaddingRangeLimit", tag[0], limit)
    expected = array - (1024 if modality == "CT" else 0)
    expected[:, :3] = background
    assert np.array_equal(voxels(read_image(write(tmp_path, slices))), expected)


def test_tissue_that_has_the_padding_value_is_kept(tmp_path):
    array = pixels().astype(int) - 600
    array[array == 0] = 1
    array[:, :3], array[:, 6:9, 6:9] = 0, 0
    slices = series(array, PixelRepresentation=1, RescaleIntercept=0)
    for dataset in slices:
        dataset.add_new("PixelPaddingValue", "SS", 0)
    array[:, :3] = -1000
    assert np.array_equal(voxels(read_image(write(tmp_path, slices))), array)


@pytest.mark.parametrize("unit", ["MGML", "Z_EFF", "ED", "HU_MOD", "US"])
def test_a_ct_that_is_not_in_hu_is_refused(tmp_path, unit):
    write(tmp_path, series(pixels(), RescaleType=unit, RescaleIntercept=0))
    with pytest.raises(CaseError, match=f"RescaleType '?{unit}"):
        read_image(tmp_path, "ct")


def test_the_series_in_hu_is_picked_beside_an_iodine_map(tmp_path):
    write(tmp_path, series(pixels(1), RescaleType="mg/ml"))
    write(tmp_path, series(pixels(), SeriesNumber=2, RescaleType="Hounsfield Unit"))
    assert np.array_equal(voxels(read_image(tmp_path, "ct")), HU)


def test_a_ct_that_itk_wrote_with_an_unspecified_unit_is_read(tmp_path):
    assert np.array_equal(
        voxels(read_image(write(tmp_path, series(pixels(), RescaleType="US")))), HU
    )


def test_deflated_files_are_read_unless_cut_short(tmp_path):
    slices = series(pixels())
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    assert np.array_equal(voxels(read_image(write(tmp_path, slices))), HU)
    path = min(tmp_path.iterdir())
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(CaseError, match=f"{path.name} .* truncated"):
        read_image(tmp_path)


def compressed(syntax, source):
    """Three slices that each have the pixel data of `source`."""
    slices = series(pixels()[:3], "MR", Rows=source.Rows, Columns=source.Columns)
    for dataset in slices:
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.BitsStored, dataset.HighBit, dataset.PixelData = 12, 11, source.PixelData
    return slices


def test_12_bit_jpeg_is_decoded_as_itk_decodes_it(tmp_path, capfd):
    path = get_testdata_file("JPGExtended.dcm", download=False)
    found = read_image(write(tmp_path, compressed(uid.JPEGExtended12Bit, pydicom.dcmread(path))))
    assert capfd.readouterr().err == ""
    assert np.array_equal(voxels(found)[:1], voxels(sitk.ReadImage(path)))


def test_a_compression_without_a_decoder_is_named(tmp_path):
    source = item(Rows=12, Columns=16, PixelData=encapsulate([bytes(64)]))
    with pytest.raises(CaseError, match="compressed with JPEG 2000 Part 2 Multi-component"):
        read_image(write(tmp_path, compressed(uid.JPEG2000MCLossless, source)))


def test_a_slice_that_may_not_be_opened_is_not_called_damaged(tmp_path, monkeypatch):
    locked = min(write(tmp_path, series(pixels())).iterdir())
    opened = type(locked).open

    def guarded(path, *args, **kwargs):
        if path == locked:
            raise PermissionError
        return opened(path, *args, **kwargs)

    monkeypatch.setattr(type(locked), "open", guarded)
    with pytest.raises(CaseError, match=f"{locked.name} in .* may not be opened"):
        read_image(tmp_path)


def test_an_end_frame_without_a_position_is_not_dropped(tmp_path):
    dataset = enhanced_mr({"MAGNITUDE": pixels()})
    del dataset.PerFrameFunctionalGroupsSequence[-1].PlanePositionSequence
    with pytest.raises(CaseError, match="lacks its position"):
        read_image(write(tmp_path, [dataset]))


def test_no_seg_is_written_for_slices_without_a_common_series_uid(tmp_path):
    source = Source(write(tmp_path / "ct", with_new_uids(series(pixels()))))
    mask = read_image(source) > 0
    with pytest.raises(CaseError, match="different series UIDs"):
        write_dicom_seg(mask, source, protocol(["ct"]), tmp_path / "seg.dcm")
