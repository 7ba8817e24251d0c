"""Each check fires on a degraded scan, and clean real scans pass."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk

from radnet.cohort.case import Case, Source
from radnet.imaging import inspect_case, prepare_scan
from tests.imaging.degraded import BRAIN_FAULTS
from tests.imaging.studies import (
    TISSUES,
    acquired,
    failed,
    glioma_protocol,
    glioma_sources,
    like,
    protocol,
    reformatted,
    saved,
    shaken,
    voxels,
)

CT, PET_CT = protocol(["ct"]), protocol(["ct", "pet"], 2.5)


@pytest.fixture(scope="module")
def sequences(patient):
    return {name: sitk.ReadImage(source.path) for name, source in glioma_sources(patient).items()}


@pytest.mark.parametrize("fault", BRAIN_FAULTS)
def test_a_brain_check_fires_on_its_fault(sequences, tmp_path, fault):
    check, degrade = BRAIN_FAULTS[fault]
    images = degrade(sequences, np.random.default_rng(0))
    sources = {name: saved(image, tmp_path / f"{name}.nii") for name, image in images.items()}
    assert check in failed(prepare_scan(sources, glioma_protocol(list(sources))))


def test_motion_shows_in_a_real_head(templates, tmp_path):
    random = np.random.default_rng(0)
    head = acquired(sitk.ReadImage(templates / "ch2.nii.gz"), np.eye(4), random, noise=0.04)

    def marks(image):
        case = Case("a", {"t1": saved(image, tmp_path / "a.nii")})
        return failed(inspect_case(case, glioma_protocol(["t1"])))

    assert marks(head) == set()
    assert "motion" in marks(shaken(head, random))


def test_a_large_tumour_does_not_make_a_flair_look_like_a_t2(shared_data):
    sources = glioma_sources(shared_data / "glioma_2021" / "BraTS2021_00006", ["t1c", "flair"])
    assert failed(prepare_scan(sources, glioma_protocol(list(sources)))) == set()


def test_thick_slices_that_were_resampled_are_not_motion(shared_data, sequences, tmp_path):
    real = glioma_sources(shared_data / "glioma" / "TCGA-CS-6188")["t1"]
    for source in (real, saved(reformatted(sequences["t1"]), tmp_path / "a.nii")):
        checks = inspect_case(Case("a", {"t1": source}), glioma_protocol(["t1"])).checks
        assert [check.passed for check in checks if check.name == "motion"] == [True]


@pytest.mark.parametrize(
    ("check", "degrade"),
    [
        ("hu_lowest", lambda ct, pet: (ct + 1024, pet)),
        ("hu_lowest", lambda ct, pet: (sitk.Normalize(ct), pet)),
        ("hu_upper_quartile", lambda ct, pet: (ct + 960, pet)),
        ("saturation", lambda ct, pet: (sitk.Clamp(ct, ct.GetPixelID(), -160, 50), pet)),
        ("grey_levels", lambda ct, pet: (ct > 0, pet)),
        ("negative_values", lambda ct, pet: (pet, ct)),
        ("suv_range", lambda ct, pet: (ct, pet * 4000)),
        ("slice_thickness", lambda ct, pet: (ct[:, :, ::2], pet)),
        ("coverage", lambda ct, pet: (ct, pet[:, :, :40])),
        ("pet_alignment", lambda ct, pet: (ct, like(np.roll(voxels(pet), 14, axis=1), pet))),
    ],
)
def test_a_ct_or_pet_check_fires_on_its_fault(shared_data, tmp_path, check, degrade):
    clean = (sitk.ReadImage(shared_data / f"sarcoma/STS_001/{n}.nii.gz") for n in ("ct", "pet"))
    ct, pet = degrade(*clean)
    sources = {"ct": saved(ct, tmp_path / "ct.nii"), "pet": saved(pet, tmp_path / "pet.nii")}
    scan = prepare_scan(sources, PET_CT)
    assert check in failed(scan)
    assert all(bool(check.message) != check.passed for check in scan.checks)


@pytest.mark.parametrize(("cohort", "protocol"), [("lung_nodule", CT), ("sarcoma", PET_CT)])
def test_clean_cohorts_are_not_marked(shared_data, cohort, protocol):
    with (shared_data / cohort / "cohort.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows[::3]:
        sources = {name: Source(shared_data / cohort / row[name]) for name in protocol.channels}
        assert not failed(prepare_scan(sources, protocol))


def test_inspection_lists_all_of_a_cases_problems(ct, tmp_path):
    (tmp_path / "t2.nii").write_text("cut short")
    images = {"t1c": saved(ct * 0, tmp_path / "t1c.nii"), "t2": Source(tmp_path / "t2.nii")}
    mask = saved((ct > 0) * 7 + (ct < -900), tmp_path / "mask.nii")
    inspection = inspect_case(
        Case("a", images, mask), protocol(["t1c", "t2", "flair"], labels=TISSUES)
    )
    findings = ("no flair", "t1c.nii is 0 everywhere", "t2.nii is truncated", "has label 7")
    assert all(map(str.__contains__, inspection.problems, findings))
    assert len(inspection.problems) == 4
    assert inspect_case(Case("a", {}, problem="why"), CT).problems == ("why",)


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "ASR"])
def test_the_thumbnail_cuts_the_largest_section_with_anterior_up(ct, tmp_path, orientation):
    ct[:, :, 6] = 500
    mask = ct > 1000
    mask[12:16, 0:3, 6], mask[2:4, 8:10, 1] = 1, 1
    image, mask = (sitk.DICOMOrient(each, orientation) for each in (ct, mask))
    case = Case("a", {"ct": saved(image, tmp_path / "a.nii")}, saved(mask, tmp_path / "m.nii"))
    picture, labels = inspect_case(case, CT).thumbnail
    expected = np.zeros((24, 16))
    expected[:6, 12:] = 1
    assert np.array_equal(labels, expected)
    assert picture == pytest.approx(np.full((24, 16), 500))
