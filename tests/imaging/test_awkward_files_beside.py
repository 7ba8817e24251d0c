"""Other tools' by-products beside a scan are never a lesion, and never another patient."""

import numpy as np
import pytest
import SimpleITK as sitk

from radnet.errors import InputError
from radnet.imaging import find_cases
from tests.imaging.studies import glioma_protocol, protocol, saved
from tests.imaging.test_discovery import touch

CT, T1 = protocol(["ct"]), protocol(["t1"])


def found(folder, rules, *stems):
    """Each case's first image and its mask, or its problem, after making these files."""
    touch(folder, *(f"{stem}.nii.gz" for stem in stems))

    def stem(source):
        return source and source.path.relative_to(folder).as_posix().removesuffix(".nii.gz")

    return {
        case.case_id: case.problem or (stem(next(iter(case.images.values()))), stem(case.mask))
        for case in find_cases(folder, rules, masks=True)
    }


@pytest.mark.parametrize(
    ("endings", "read"),
    [
        (["", "_Tilt_1"], "_Tilt_1"),
        (["", "_Eq_1"], "_Eq_1"),
        (["", "_Tilt_1", "_Tilt_Eq_1", "_Tilt_1_Crop_1"], "_Tilt_Eq_1"),
        (["", "_ROI1", "_ROI2", "_Crop_1", "_i00002", "_c12", "_t178", "_MoCo"], ""),
        (["", "_ph", "_pha", "_phMag", "_real", "_imaginary"], ""),
        (["", "_e2", "_e2_ph"], ""),
        (["_e1", "_e2", "_e10", "_e1_ph"], "_e1"),
    ],
)
@pytest.mark.parametrize(("rules", "series"), [(CT, "Head_2"), (T1, "T1_SE_5"), (T1, "t1")])
@pytest.mark.parametrize("pattern", ["{0}/{0}_{1}", "{0}_{1}"])
def test_dcm2niix_writes_several_files_for_one_scan(
    tmp_path, endings, read, rules, series, pattern
):
    scans = [pattern.format(patient, series) for patient in ("P1", "P2")]
    cases = found(tmp_path, rules, *(scan + ending for scan in scans for ending in endings))
    assert list(cases.values()) == [(scan + read, None) for scan in scans]


def test_a_copy_can_be_chosen_and_the_echo_of_a_t2_must_be(tmp_path):
    stems = ["P1/t2_e1", "P1/t2_e2", "P1/t2_e2_ph"]
    assert found(tmp_path, protocol(["t2"]), *stems)["P1"].startswith("2 files could be t2")
    for ending in ("e2", "ph"):
        image, _ = found(tmp_path, protocol(["t2"], choose={"t2": ending}))["P1"]
        assert image.endswith(ending)


def test_two_series_with_one_name_are_one_patients(tmp_path):
    cases = found(tmp_path, CT, "P1/P1_Head_2", "P1/P1_Head_2a")
    assert {name: problem[:19] for name, problem in cases.items()} == {"P1": "2 files could be ct"}


def test_a_phase_image_alone_is_not_the_scan(tmp_path):
    cases = found(tmp_path, T1, "P1/t1_ph", "sub-02/anat/sub-02_part-phase_T1w")
    assert [problem[:20] for problem in cases.values()] == ["no files could be t1"] * 2


def test_patients_whose_names_resemble_by_products_stay_patients(tmp_path):
    ids = [
        "case_c1",
        "case_c2",
        "case_ph",
        "liver_1",
        "liver_2",
        "mouse_e1",
        "mouse_e2",
        "n1",
        "n1a",
    ]
    cases = found(tmp_path, CT, *ids, *(f"{name}_seg" for name in ids))
    assert cases == {name: (name, f"{name}_seg") for name in ids}


BY_PRODUCTS = {
    "HD-BET 1": ["P1_t1_bet", "P1_t1_bet_mask"],
    "HD-BET 2": ["P1_t1_bet", "P1_t1_bet_bet"],
    "SynthStrip": ["P1_t1_stripped", "P1_t1_synthstrip_mask"],
    "outputs without the sequence's name": ["stripped", "P1_bet", "out_BrainExtractionBrain"],
    "BET": ["P1_t1_brain", "P1_t1_brain_mask", "P1_t1_brain_skull", "P1_t1_brain_outskin_mask"],
    "FAST": ["P1_t1_seg", "P1_t1_pve_0", "P1_t1_pveseg", "P1_t1_mixeltype", "P1_t1_restore"],
    "ANTs": ["P1_t1BrainExtractionBrain", "P1_t1BrainExtractionMask", "P1_t1_BrainSegmentation"],
    "FreeSurfer": ["P1_t1_synthseg", "P1_t1_aseg", "brainmask", "wm_seg"],
    "SPM": ["c1P1_t1", "c2P1_t1", "y_P1_t1"],
    "TotalSegmentator": ["segmentations/liver"],
    "TotalSegmentator, any folder": ["out/spleen", "out/rib_left_4", "out/vertebrae_L1"],
    "TotalSegmentator, one file": ["totalseg/P1", "P1_totalseg"],
    "TotalSegmentator, beside": ["liver", "kidney_left", "P1_lung_upper_lobe_left"],
    "organs": ["P1_liver_mask", "P1_prostate_seg", "P1_lungmask"],
}


@pytest.mark.parametrize("tool", BY_PRODUCTS)
@pytest.mark.parametrize("lesion", [None, "P1/P1_seg", "P1/P1_t1_brain_tumour_mask"])
def test_a_tools_output_changes_neither_the_scan_nor_its_mask(tmp_path, tool, lesion):
    others = [f"P1/{stem}" for stem in BY_PRODUCTS[tool]] + [lesion] * bool(lesion)
    assert found(tmp_path, T1, "P1/P1_t1", *others) == {"P1": ("P1/P1_t1", lesion)}


def test_a_stripped_scan_alone_is_read_with_its_lesion(tmp_path):
    stems = [f"{p}_{end}" for p in ("P1", "P2") for end in ("t1_bet", "t1_bet_mask", "seg")]
    assert found(tmp_path, T1, *stems) == {p: (f"{p}_t1_bet", f"{p}_seg") for p in ("P1", "P2")}


def test_an_organ_is_the_mask_where_the_protocol_measures_it(tmp_path):
    liver = protocol(["ct"], labels={"liver": (1,)})
    cases = found(tmp_path, liver, "P1/ct", "P1/liver_mask", "P1/spleen_mask")
    assert cases == {"P1": ("P1/ct", "P1/liver_mask")}


@pytest.mark.parametrize("stripped", [True, False])
def test_a_brain_mask_under_any_name_is_known_by_its_voxels(tmp_path, stripped):
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0) * 5
    (tmp_path / "P1").mkdir()

    def save(name, array):
        image = sitk.GetImageFromArray(array.astype(np.int16))
        image.SetSpacing((5, 5, 5))
        saved(image, tmp_path / "P1" / f"{name}.nii.gz")

    save("t1", (radius < (70 if stripped else 90)) * (200 - radius))
    rules = T1 if stripped else glioma_protocol(["t1"])
    save("mask", radius < 70)  # 1,440 ml
    assert found(tmp_path, rules) == {"P1": ("P1/t1", None)}
    save("mask", radius < 45)  # 380 ml
    assert found(tmp_path, rules) == {"P1": ("P1/t1", "P1/mask")}


@pytest.mark.parametrize("text", ['{"channel_names": {"0": "T2",}}', '{"modality": {"1": "T2"}}'])
def test_a_broken_dataset_json_does_not_leave_the_channel_order_to_a_guess(tmp_path, text):
    (tmp_path / "dataset.json").write_text(text)
    with pytest.raises(InputError, match=r"dataset\.json cannot be read"):
        found(tmp_path, protocol(["t1", "t2"]), "imagesTr/a_0000", "imagesTr/a_0001")
