"""Cases from folders."""

import json

import numpy as np
import pytest

from radnet.cohort.case import Source
from radnet.errors import InputError
from radnet.imaging import find_cases, prepare_scan, read_image
from radnet.imaging.names import kind_of
from tests.imaging.dicom_files import STUDY, pixels, series, write
from tests.imaging.studies import SEQUENCES, protocol, voxels

MR, CT, PET_CT = protocol(SEQUENCES), protocol(["ct"]), protocol(["ct", "pet"])
DESCRIPTIONS = ("T1_AX_PRE", "T1_AX_POST_GAD", "t2_tse_tra", "AX T2 FLAIR")


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def found(folder, protocol):
    """Each case's files in channel order, or its problem."""
    return {
        case.case_id: case.problem
        or [s.path.relative_to(folder).as_posix() for s in case.images.values()]
        for case in find_cases(folder, protocol)
    }


@pytest.mark.parametrize(
    ("kind", "descriptions"),
    [
        ("t1", ["Ax T1 FLAIR", "T1 pre contrast", "t1_mprage_sag_p2", "T1 post-op", "sT1W_3D_TFE"]),
        ("t1", ["T1 w/o contrast", "SAG FSPGR BRAVO", "T1 non-contrast"]),
        ("t1c", ["T1_AX_POST_GAD", "Ax T1 +C", "t1_se_tra_KM", "T1Gd", "t1ce", "AX T1 FLAIR POST"]),
        ("t1c", ["MPRAGE post", "T1 C+ no FS", "T1PostContrast", "AxT1+C"]),
        ("t2", ["T2W_TSE", "Ax T2 PROPELLER", "t2_tse_tra post", "AXT2"]),
        (
            "flair",
            ["t2_tirm_tra_dark-fluid", "3D_Brain_VIEW_FLAIR", "T2 FLAIR +C", "t2f", "AxFLAIR"],
        ),
        (
            "other",
            ["3-plane localizer", "Ax T2* GRE", "T1 post subtraction", "T1 post SUB", "DWI T2"],
        ),
        ("mask", ["t1_seg", "t1_GlistrBoost_ManuallyCorrected"]),
        (None, ["series 12", "patient1", "t12", "PET CT"]),
    ],
)
def test_descriptions_are_recognised(kind, descriptions):
    assert {text: kind_of(text) for text in descriptions} == dict.fromkeys(descriptions, kind)


@pytest.mark.parametrize(
    ("case_id", "pattern", "endings", "extra"),
    [
        ("BraTS19_{}_1", "{id}/{id}_{}.nii.gz", ("t1", "t1ce", "t2", "flair"), "seg"),
        ("BraTS-GLI-0000{}-000", "{id}/{id}-{}.nii.gz", ("t1n", "t1c", "t2w", "t2f"), "seg"),
        ("GD-{}", "{id}_{}.nii", ("T1", "T1_post", "T2", "FLAIR"), "mask"),
        ("case_00{}", "imagesTs/{id}_{}.nii.gz", ("0000", "0001", "0002", "0003"), None),
        ("Zoë {}", "{id}/{}.nrrd", SEQUENCES, "tumour_mask"),
        ("00{}", "{id}/nifti/{}/image.mha", SEQUENCES, "seg"),
        ("P{}", "{}/{id}.nii.gz", SEQUENCES, "masks"),
        ("P{}", "{id}/{}.nii.gz", ("3_T1_AX", "12_T1_AX_POST", "5_t2_tse", "6_FLAIR"), "7_DWI"),
        ("sub-0{}", "{id}/anat/{id}_{}.nii.gz", ("T1w", "ce-gad_T1w", "T2w", "FLAIR"), "dseg"),
    ],
)
def test_usual_layouts_give_their_cases(tmp_path, case_id, pattern, endings, extra):
    ids = [case_id.format(number) for number in (1, 2)]
    expected = {id_: [pattern.format(ending, id=id_) for ending in endings] for id_ in ids}
    for id_, names in expected.items():
        touch(tmp_path, *names, *([pattern.format(extra, id=id_)] if extra else []))
    touch(tmp_path, "notes.txt", f".hidden/{ids[0]}_t1.nii")
    assert found(tmp_path, MR) == expected
    if pattern.startswith("{id}/"):
        assert list(found(tmp_path / ids[0], MR)) == ids[:1]


def test_bids_sessions_are_cases_and_derivatives_are_not(tmp_path):
    names = {f"sub-01_ses-{s}": [f"sub-01/ses-{s}/anat/sub-01_ses-{s}_T2w.nii.gz"] for s in "ab"}
    touch(tmp_path, *(files[0] for files in names.values()), "derivatives/x/sub-01_T2w.nii.gz")
    touch(tmp_path, "sub-01/ses-a/dwi/sub-01_ses-a_dwi.nii.gz")
    assert found(tmp_path, protocol(["t2"])) == names


def test_nnunets_own_channel_order_is_obeyed(tmp_path):
    touch(tmp_path, *(f"imagesTs/a_000{number}.nii.gz" for number in range(4)))
    order = {"0": "FLAIR", "1": "T1w", "2": "t1gd", "3": "T2w"}
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": order}))
    assert found(tmp_path / "imagesTs", MR) == {"a": [f"a_000{n}.nii.gz" for n in (1, 2, 3, 0)]}


def test_with_one_channel_each_file_is_a_case(tmp_path):
    touch(tmp_path, "ct/n1.nii.gz", "ct/n2.nii.gz", "mask/n1.nii.gz", "ct/n2_seg.nii.gz")
    assert found(tmp_path, CT) == {"n1": ["ct/n1.nii.gz"], "n2": ["ct/n2.nii.gz"]}


def test_an_unnamed_file_beside_the_channel_is_no_case(tmp_path):
    touch(tmp_path, "P1/ct.nii.gz", "P1/tumour.nii.gz")
    assert found(tmp_path, CT) == {"P1": ["P1/ct.nii.gz"]}


@pytest.mark.parametrize("ids", [("P1", "P2"), ("smith", "jones"), ("TCGA-02-1", "TCGA-02-2")])
def test_files_of_two_patients_never_make_one_case(tmp_path, ids):
    touch(tmp_path, f"{ids[0]}_ct.nii", f"{ids[1]}_pet.nii")
    cases = find_cases(tmp_path, PET_CT)
    assert len(cases) == 2
    assert all(case.problem for case in cases)


def test_a_troubled_patient_is_explained_and_the_others_go_on(tmp_path):
    touch(tmp_path, *(f"{id_}/{name}.nii" for id_ in ("good", "twice") for name in SEQUENCES))
    touch(tmp_path, "twice/t1_post.nii", "short/t1.nii", "empty/notes.txt")
    cases = found(tmp_path, MR)
    assert cases["good"] == [f"good/{name}.nii" for name in SEQUENCES]
    assert "t1_post.nii, t1c.nii" in cases["twice"]
    assert "+data.choose.t1c=" in cases["twice"]
    assert "could be flair" in cases["short"]
    assert "no NIfTI" in cases["empty"]
    chosen = found(tmp_path / "twice", protocol(SEQUENCES, choose={"t1c": "post"}))
    assert chosen["twice"][1] == "t1_post.nii"


def test_equal_names_in_two_folders_get_different_ids(tmp_path):
    touch(tmp_path, "a/n1.nii", "a/n2.nii", "b/n1.nii", "b/n3.nii")
    assert list(found(tmp_path, CT)) == ["a_n1", "b_n1", "n2", "n3"]


def test_a_folder_without_images_is_unusable(tmp_path):
    with pytest.raises(InputError, match="holds no"):
        find_cases(tmp_path, CT)


def mr_study(folder, nested=True, seed=0, **tags):
    for number, description in enumerate((*DESCRIPTIONS, "3-plane localizer")):
        about = {"SeriesDescription": description, "SeriesNumber": number + 1, **tags}
        slices = series(pixels(seed + number), "MR", **about)
        write(folder / f"SE{number}" if nested else folder, slices)


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("second", [{"PatientID": "B"}, {"StudyInstanceUID": STUDY + "9"}])
def test_dicom_trees_are_recognised_and_named_by_folder(tmp_path, nested, second):
    mr_study(tmp_path / "first" / "DICOM", nested)
    mr_study(tmp_path / "second" / "DICOM", nested, seed=10, **second)
    cases = find_cases(tmp_path, MR)
    assert [(case.case_id, case.problem) for case in cases] == [("first", None), ("second", None)]
    for number, channel in enumerate(SEQUENCES):
        assert np.array_equal(voxels(read_image(cases[1].images[channel])), pixels(10 + number))
    assert [case.case_id for case in find_cases(tmp_path / "first", MR)] == ["first"]
    whole = prepare_scan(dict.fromkeys(SEQUENCES, Source(tmp_path / "first")), MR)
    assert np.array_equal(whole.array(), prepare_scan(cases[0].images, MR).array())


def test_tags_tell_the_sequences_when_descriptions_do_not(tmp_path):
    timings = [
        {"RepetitionTime": 550, "EchoTime": 12},
        {"RepetitionTime": 550, "EchoTime": 12, "ContrastBolusAgent": "Gadovist"},
        {"RepetitionTime": 4000, "EchoTime": 100},
        {"RepetitionTime": 9000, "EchoTime": 120, "InversionTime": 2500},
        {"RepetitionTime": 4000, "EchoTime": 90, "ScanningSequence": "EP"},
    ]
    for number, tags in enumerate(timings):
        write(tmp_path, series(pixels(number), "MR", SeriesNumber=number + 1, **tags))
    (case,) = find_cases(tmp_path, MR)
    assert [source.choice for source in case.images.values()] == ["1", "2", "3", "4"]


def test_an_ambiguous_dicom_patient_lists_its_candidates(tmp_path):
    mr_study(tmp_path)
    write(tmp_path / "SE9", series(pixels(9), "MR", SeriesDescription="COR T1 +C", SeriesNumber=9))
    (case,) = find_cases(tmp_path, MR)
    assert "2 (MR 'T1_AX_POST_GAD', 8 slices), 9 (MR 'COR T1 +C', 8 slices)" in case.problem
    (case,) = find_cases(tmp_path, protocol(SEQUENCES, choose={"t1c": "COR"}))
    assert np.array_equal(voxels(read_image(case.images["t1c"])), pixels(9))


def test_partial_cases_lack_channels_but_stay_unambiguous(tmp_path):
    touch(tmp_path, "a/t1c.nii", "a/flair.nii", "b/t2.nii", "x/dwi.nii")
    touch(tmp_path, "d/t1c.nii", "d/t1_post.nii", "d/t2.nii")
    write(tmp_path / "e", series(pixels(), "MR", SeriesDescription="AX T2 FLAIR"))
    write(
        tmp_path / "f",
        series(pixels(1), "MR", SeriesDescription="AX T2 FLAIR", StudyInstanceUID="1.2"),
    )
    cases = {c.case_id: c.problem or list(c.images) for c in find_cases(tmp_path, MR, partial=True)}
    assert [cases[name] for name in "abef"] == [["t1c", "flair"], ["t2"], ["flair"], ["flair"]]
    assert "no files could be t1c" in cases["x"]
    assert cases["d"].startswith("2 files could be t1c")
    (case,) = find_cases(tmp_path / "b", protocol(SEQUENCES, choose={"t1c": "gd"}), partial=True)
    assert "no files are called 'gd'" in case.problem
