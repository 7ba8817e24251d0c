"""Descriptions and file names that affirm or deny contrast, and those that only look like T2."""

import pytest

from radnet.imaging import find_cases
from radnet.imaging.names import kind_of
from tests.imaging.studies import protocol

DESCRIPTIONS = {
    "t1": """AX T1 C-; T1 -C; T1 C (-); T1C-; T1 CE-; T1_C-_FS; T1 Gd-; T1 KM-; T1 C\u2212; T1 (-C);
        AX T1 C-FS; t1_se_tra ohne KM; T1 o. KM; T1 oKM; T1 vor KM; T1 nativ; T1nativ; T1 sans gado;
        T1 sans injection de gadolinium; T1 avant gado; T1 pré-gado; T1 sin contraste; T1 s/c;
        T1 senza mezzo di contrasto; T1 senza mdc; T1 sem contraste; T1 zonder contrast;
        T1 utan kontrast; T1 bez kontrastu; T1 kontrasts\u0131z; T1 pre; T1 Gd pre;
        T1 PRE GAD; T1preGd;
        T1 no contrast; T1 w/o IV contrast; T1 non-enhanced; T1 non-CE; T1noGd; T1 contrast: none;
        T1 non contrast enhanced; SAG T1 C-SPINE; T1 post fossa; T1 post-operative; T1 FOV 24 cm;
        BRAIN W/WO CONTRAST T1; T1 con FS; T1 grade IV; T1 ohne KM ohne FS; T1 post-op pre""",
    "t1c": """AX T1 C+; AX T1 POST NO FAT SAT; T1 POST w/o FS; T1 +C non fatsat; T1 KM ohne FS;
        T1 gado sans fat sat; T1 Gd no MT; T1 post no flow comp; T1 mit KM; T1 nach KM; T1-C; T1-CE;
        T1 - Gd; T1 Gd-DTPA; T1-Gd-AX; T1 CE-MRI; T1 avec gado; T1 après injection; T1 +con; T1 IV+;
        T1 con contraste; T1 con mdc; T1 med kontrast; T1 kontrastl\u0131;
        T1 Multihance; T1 postcon;
        pre-op T1 post; T1 +C pre-scan norm; BRAIN W WO CONTRAST T1 POST; C-SPINE T1 +C; cT1; T1wCE;
        T1 post no 2; T1c; T1 +C- FS; P1_pre_T1c; NC_01_t1ce; P1-t1c-reg""",
    "t2": "T2 TSE; T2 SPACE; T2 SE; T2SE; T2 SAG; T2 C-; T2 FSE; sT2W_TSE; T2 GRASE; EPI_01_T2",
    "other": """T2*; T2 *; T2W*; AxT2*; T2-star; T2starw; T2 Stern; T2 étoile; T2s; Ax_T2__GRE;
        T2GRE; T2 FFE; T2W_FFE; t2_fl2d_tra; t2_me2d_tra; T2 MERGE; T2 MPGR;
        T2 gradient echo; t2_swi3d_tra; SWIp; T2 eSWAN; T2 EPI; ep2d_t2; GRE AX T2""",
}


@pytest.mark.parametrize("kind", DESCRIPTIONS)
def test_descriptions_are_read_as_a_radiologist_reads_them(kind):
    texts = [text.strip() for text in DESCRIPTIONS[kind].split(";")]
    assert {text: kind_of(text) for text in texts} == dict.fromkeys(texts, kind)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("T1_C-", "T1_C+"),
        ("T1_ohne_KM", "T1_mit_KM"),
        ("T1_sans_gado", "T1_avec_gado"),
        ("T1_sin_contraste", "T1_con_contraste"),
        ("T1_noContrast", "T1_contrast"),
        ("T1_w_o_Gd", "T1_w_Gd"),
        ("T1_nativ", "T1_POST_NO_FAT_SAT"),
        ("T1_PRE", "T1_POST_NO_FS"),
        ("ohne_KM_T1", "mit_KM_T1"),
        ("T1noGd", "T1Gd"),
    ],
)
def test_file_names_give_each_patient_both_scans(tmp_path, before, after):
    for patient in ("P1", "P2"):
        for name in (before, after):
            (tmp_path / f"{patient}_{name}.nii.gz").touch()
    found = {
        case.case_id: case.problem or [source.path.name for source in case.images.values()]
        for case in find_cases(tmp_path, protocol(["t1", "t1c"]))
    }
    assert found == {p: [f"{p}_{before}.nii.gz", f"{p}_{after}.nii.gz"] for p in ("P1", "P2")}


def test_an_id_that_looks_like_a_word_about_contrast_is_kept(tmp_path):
    patients = ["CM_01", "Kim_Sin", "Lee_W", "NC_01"]
    for patient in patients:
        for name in ("T1", "T1_post"):
            (tmp_path / f"{patient}_{name}.nii.gz").touch()
    cases = find_cases(tmp_path, protocol(["t1", "t1c"]))
    assert {case.case_id: case.problem for case in cases} == dict.fromkeys(patients)
