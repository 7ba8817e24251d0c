"""PET: 1,000 Bq/ml in a patient of 70 kg, one half-life after 140 MBq, is SUV 1."""

import zipfile

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid

from radnet.errors import CaseError
from radnet.imaging import read_image
from tests.imaging.dicom_files import item, pixels, series, write
from tests.imaging.studies import voxels

DRUG = {
    "RadiopharmaceuticalStartTime": "090000",
    "RadionuclideTotalDose": 140e6,
    "RadionuclideHalfLife": 7200,
}
SCAN = {
    "Units": "BQML",
    "CorrectedImage": ["DECY", "ATTN"],
    "DecayCorrection": "START",
    "PatientWeight": 70,
    "SeriesDate": "20240301",
    "SeriesTime": "110000",
    "AcquisitionTime": "110000",
    "ActualFrameDuration": 120_000,
}


def pet(drug=None, array=None, **tags):
    information = [item(**{**DRUG, **(drug or {})})]
    tags = {**SCAN, **tags, "RadiopharmaceuticalInformationSequence": information}
    return series(pixels() if array is None else array, "PT", **tags)


def assert_suv_of_1000(folder, slices, expected):
    image = read_image(write(folder, slices), "pet")
    assert voxels(image) == pytest.approx(pixels() / 1000 * expected, rel=1e-4)


@pytest.mark.parametrize(
    ("drug", "tags", "expected"),
    [
        ({}, {}, 1),
        ({}, {"AcquisitionTime": "111500"}, 1),
        ({}, {"DecayCorrection": "ADMIN"}, 0.5),
        ({}, {"Units": "GML"}, 1000),
        ({}, {"PatientWeight": 70_000}, 1),
        ({"RadionuclideTotalDose": 140}, {}, 1),
        # Across midnight.
        (
            {"RadiopharmaceuticalStartTime": "230000"},
            {"SeriesTime": "010000", "AcquisitionTime": "010000"},
            1,
        ),
        (
            {"RadiopharmaceuticalStartTime": "215900"},
            {"SeriesTime": "235900", "AcquisitionTime": "000200"},
            1,
        ),
        # An anonymiser shifted the series' date and not the injection's.
        ({"RadiopharmaceuticalStartDateTime": "20190615090000.00+0100"}, {}, 1),
        # A long-lived tracer, three days on.
        (
            {"RadiopharmaceuticalStartDateTime": "20240227110000", "RadionuclideHalfLife": 259_200},
            {},
            1,
        ),
        # Reconstructed later; the mean activity of a 2 min frame is 59.94 s in.
        (
            {},
            {"SeriesTime": "150000", "AcquisitionTime": "110500", "FrameReferenceTime": 359_940},
            1,
        ),
        (
            {},
            {
                "SeriesTime": "150000",
                "AcquisitionTime": "110500",
                "FrameReferenceTime": 300_000,
                "Manufacturer": "GE MEDICAL SYSTEMS",
            },
            1,
        ),
    ],
)
def test_suv_is_right_for_each_way_of_stating_it(tmp_path, drug, tags, expected):
    assert_suv_of_1000(tmp_path, pet(drug, **tags), expected)


@pytest.mark.parametrize(
    ("units", "suv_type", "sex", "height", "divisor"),
    [
        # For 70 kg and 175 cm, weight / height is 0.4 and the body mass index 22.857.
        ("GML", "LBM", "M", 1.75, 57_800),
        ("GML", "LBMJAMES128", "M", 1.75, 56_520),
        ("GML", "LBMJAMES128", "F", 175, 51_220),
        ("GML", "LBMJAMES128", "O", 1.75, 53_870),
        ("GML", "LBMJANMA", "M", 1.75, 55_857),
        ("GML", "LBMJANMA", "F", 1.75, 45_197),
        ("GML", "IBW", "M", 1.75, 72_380),
        ("GML", "IBW", "F", 1.75, 66_430),
        ("CM2ML", "BSA", "", 1.75, 18_481),
        ("CM2ML", None, "", 1.75, 18_481),
    ],
)
def test_other_kinds_of_suv_become_body_weight_suv(tmp_path, units, suv_type, sex, height, divisor):
    slices = pet(Units=units, SUVType=suv_type, PatientSex=sex, PatientSize=height)
    assert_suv_of_1000(tmp_path, slices, 1000 * 70_000 / divisor)


@pytest.mark.parametrize(("name", "rounding"), [("2_1", 0.002), ("2_2", 0.002), ("2_3", 0.03)])
def test_the_reference_objects_give_their_published_suv(shared_data, name, rounding):
    """The object by surface area is stored in steps of SUV 0.04."""
    suv = voxels(read_image(shared_data / "awkward" / "pet_suv_lbm_ibw_bsa" / name, "pet"))
    assert np.unique(suv) == pytest.approx([0, 0.2, 1, 4], abs=rounding)


def test_uncorrected_slices_each_get_their_own_decay(tmp_path):
    slices = pet(DecayCorrection="NONE")
    for dataset in slices[4:]:
        dataset.AcquisitionTime = "130000"
    mean_over_frame = np.mean(0.5 ** (np.linspace(0, 120, 1001) / 7200))
    assert_suv_of_1000(tmp_path, slices, np.repeat([1, 2], 4)[:, None, None] / mean_over_frame)


@pytest.mark.parametrize("syntax", [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
@pytest.mark.parametrize(
    ("tags", "private", "expected"),
    [
        ({"SeriesTime": "104000"}, (0x0009, "GEMS_PETD_01", 0x0D, "DT", "20240301110000.00"), 1),
        ({"SeriesTime": "104000"}, (0x0071, "SIEMENS MED PT", 0x22, "DT", "20240301110000"), 1),
        ({"Units": "CNTS"}, (0x7053, "Philips PET Private Group", 0x00, "DS", "0.003"), 3),
        ({"Units": "CNTS"}, (0x7053, "Philips PET Private Group", 0x09, "DS", "2"), 2),
    ],
)
def test_makers_private_tags_are_used(tmp_path, syntax, tags, private, expected):
    group, creator, *element = private
    slices = pet(Manufacturer=creator.split()[0], **tags)
    for dataset in slices:
        dataset.private_block(group, creator, create=True).add_new(*element)
        dataset.file_meta.TransferSyntaxUID = syntax
    assert_suv_of_1000(tmp_path, slices, expected)


@pytest.mark.parametrize(
    ("drug", "tags", "finding"),
    [
        ({}, {"PatientWeight": None}, "PatientWeight"),
        ({}, {"PatientWeight": 0}, "PatientWeight"),
        ({}, {"Units": None}, "Units"),
        ({}, {"Units": "CNTS"}, "units CNTS"),
        ({}, {"Units": "GML", "SUVType": "BSA"}, "units GML BSA"),
        ({}, {"Units": "GML", "SUVType": "LBM", "PatientSex": "F"}, "PatientSize"),
        ({}, {"Units": "GML", "SUVType": "IBW", "PatientSize": 1.7}, "PatientSex"),
        ({}, {"Units": "CM2ML", "PatientSize": 0}, "PatientSize"),
        ({}, {"DecayCorrection": None}, "DecayCorrection"),
        ({}, {"CorrectedImage": ["DECY"]}, "not corrected for attenuation"),
        ({}, {"SeriesTime": None, "AcquisitionTime": None}, "SeriesTime"),
        ({"RadionuclideTotalDose": None}, {}, "RadionuclideTotalDose"),
        ({"RadionuclideTotalDose": 10}, {}, "RadionuclideTotalDose"),
        ({"RadionuclideHalfLife": None}, {}, "RadionuclideHalfLife"),
        ({"RadionuclideHalfLife": 259_200}, {}, "RadiopharmaceuticalStartDateTime"),
        ({"RadiopharmaceuticalStartTime": None}, {}, "RadiopharmaceuticalStartTime"),
        ({"RadiopharmaceuticalStartTime": "120000"}, {}, "injection or scan time is wrong"),
    ],
)
def test_suv_is_refused_for_what_is_missing(tmp_path, drug, tags, finding):
    with pytest.raises(CaseError, match=finding):
        read_image(write(tmp_path, pet(drug, **tags)), "pet")


def test_the_attenuation_corrected_series_is_the_one_read(tmp_path):
    write(tmp_path, pet(array=pixels(1), CorrectedImage=["DECY"]))
    assert_suv_of_1000(tmp_path, pet(SeriesNumber=2), 1)


def test_the_sarcoma_archive_gives_the_published_suv(shared_data, tmp_path):
    zipfile.ZipFile(shared_data / "dicom" / "sts_001_pet_rtstruct.zip").extractall(tmp_path)
    expected = sitk.ReadImage(shared_data / "sarcoma" / "STS_001" / "pet.nii.gz")
    found = sitk.Resample(read_image(tmp_path), expected, interpolator=sitk.sitkNearestNeighbor)
    hot = voxels(expected) > 2
    assert voxels(found)[hot] == pytest.approx(voxels(expected)[hot], rel=0.01)
