from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from radnet.cohort.classes import read_outcome
from radnet.cohort.predictors import choose_predictors
from radnet.cohort.protocol import Protocol
from radnet.cohort.reading import sheet as sheet_module
from radnet.cohort.reading.sheet import read_sheet
from radnet.cohort.table import read_cohort
from radnet.errors import InputError
from radnet.files import file_stem, write_csv

CLEAN = "case_id,size,sex,grade\n007,1.5,f,bénin\n008,1250.25,m,high\n009,,f,high\n"
CT = Protocol({"ct": "ct"}, "ct", 1.0, {"lesion": (1,)}, {"lesion": ("lesion",)})


def load(path):
    sheet = read_sheet(path)
    cohort = read_cohort(sheet, None, choose_predictors(sheet, None, ["grade"], ["sex"]).numeric)
    table = cohort.predictors.rename(columns=str.lower).assign(grade=read_outcome(sheet, "grade"))
    return table.sort_index(axis=1)


def saved(tmp_path, content, encoding="utf-8"):
    path = tmp_path / "cohort.csv"
    path.write_bytes(content.encode(encoding))
    return path


EXPECTED = pd.DataFrame(
    {"grade": ["bénin", "high", "high"], "sex": ["f", "m", "f"], "size": [1.5, 1250.25, np.nan]},
    pd.Index(["007", "008", "009"], name="case_id"),
)
WAYS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands separators": CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
    "quoted thousands": CLEAN.replace("1250.25", '"1,250.25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "byte-order mark and quotes": "\ufeff" + CLEAN.replace("case_id", '"case_id"'),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title row": "Our cohort; export of May\n\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "other header case and spaces": CLEAN.replace("case_id,size", " Case ID , SIZE"),
    "class in another case": CLEAN.replace("009,,f,high", "009,, f , high ") + "010,2,f,HIGH\n",
    "a total": CLEAN + "Total,1251.75,,\n",
    "a full stop and wide letters": CLEAN + "010,2,f,high.\n011,2,f,\uff48igh\n",
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "empty last column": CLEAN.replace("\n", ",\n"),
    **{token: CLEAN.replace("009,,", f"009,{token},") for token in ("NA", "#DIV/0!", "n/a", "-")},
}


def assert_expected(table):
    pd.testing.assert_frame_equal(table[:3], EXPECTED, check_dtype=False, check_index_type=False)


@pytest.mark.parametrize("way", WAYS)
def test_a_table_saved_another_way_reads_as_the_clean_one(tmp_path, way):
    table = load(saved(tmp_path, WAYS[way]))
    assert_expected(table)
    assert table["grade"].nunique() == 2 and table["grade"].notna().all()


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_excels_encodings_are_read(tmp_path, encoding):
    assert_expected(load(saved(tmp_path, CLEAN, encoding)))


def test_a_workbook_is_read_from_the_sheet_that_has_the_cases(tmp_path):
    with pd.ExcelWriter(tmp_path / "cohort.xlsx") as book:
        pd.DataFrame({"note": ["read me"]}).to_excel(book, sheet_name="About")
        EXPECTED.to_excel(book, sheet_name="Cases", startrow=2, startcol=1)
    assert_expected(load(tmp_path / "cohort.xlsx"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("008", "007"), "case_id '007' on lines 2 and 3"),
        (CLEAN.replace("008", ""), "line 3 has no case_id"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has 5 cells"),
        (CLEAN.replace("009,,f,high", "009,"), "line 4 has 2 cells"),
        (CLEAN.replace("1.5", "1.5 cm"), "line 2: size is '1.5 cm'"),
        (CLEAN.replace("1.5", "1.5 cm").replace("1250.25", "2 cm"), "size is '1.5 cm'"),
        (CLEAN.replace("1.5", "2").replace("1250.25", '"1,250"'), "could be a decimal"),
        (CLEAN.replace("size", "sex"), "'sex' more than once"),
        (CLEAN.replace("case_id", "name"), "no case_id column"),
        (CLEAN.replace("grade", "stage"), "no column 'grade'"),
        ("case_id,size,sex,grade\n", "no cases"),
        ("", "no case_id column"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(saved(tmp_path, content))


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_header_of_thousands_of_long_names_is_read(tmp_path, delimiter):
    names = [f"t1c.wt.wavelet-LLH_glszm_ZoneVariance{number}" for number in range(4000)]
    rows = [["case_id", *names], ["a", *map(str, range(4000))]]
    sheet = read_sheet(saved(tmp_path, "\n".join(map(delimiter.join, rows))))
    assert read_cohort(sheet, None, {names[-1].upper(): True}).predictors.squeeze() == 3999


def test_a_table_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sheet_module, "MAX_ROWS", 2)
    with pytest.raises(InputError, match="more than 2 rows"):
        load(saved(tmp_path, CLEAN))


def test_reserved_ignored_and_text_columns_are_no_features(tmp_path):
    content = (
        "case_id,patient_id,site,split,grade,note,a,b\n1,1,2,train,0,x,1,2\n2,2,3,test,1,y,3,4\n"
    )
    sheet = read_sheet(saved(tmp_path, content))
    assert choose_predictors(sheet, None, ["grade"], [], ["B"]).numeric == {"a": True}
    with pytest.raises(InputError, match="cannot be a predictor"):
        choose_predictors(sheet, None, ["grade"], ["grade"], [])


def test_paths_are_relative_to_the_table_and_may_carry_a_choice(tmp_path):
    content = (
        'case_id,CT,mask,mask_2\na,"scans\\é 1,x=2\\ct.nii",rt.dcm::GTV-1,b.nii\nb,x.nii,NA,\n'
    )
    cases = read_cohort(read_sheet(saved(tmp_path, content)), CT, {}).cases
    assert cases["a"].images["ct"].path == tmp_path / "scans" / "é 1,x=2" / "ct.nii"
    assert (cases["a"].mask.path.name, cases["a"].mask.choice) == ("rt.dcm", "GTV-1")
    assert [source.path.name for source in cases["a"].other_masks] == ["b.nii"]
    assert cases["b"].mask is None


def test_a_point_is_three_numbers_or_that_cases_problem(tmp_path):
    content = "case_id;ct;Point X;point_y;point_z;age\na;x;-1,5;2;3;1\nb;x;;;;2\n"
    content += "c;x;1;;3;3\nd;x;L;P;S;4\n"
    sheet = read_sheet(saved(tmp_path, content))
    a, b, c, d = read_cohort(sheet, CT, {}).cases.values()
    assert (a.point, a.problem, b.point, b.problem) == ((-1.5, 2, 3), None, None, None)
    assert "line 4: the point has no point_y" in c.problem
    assert "line 5: point_z is 'S'" in d.problem
    assert choose_predictors(sheet, None, []).numeric == {"age": True}


def test_a_partial_cohort_needs_one_image_for_each_case(tmp_path):
    three = replace(CT, channels=dict.fromkeys(("t1", "t1c", "t2"), "mr"), reference="t1c")
    sheet = read_sheet(saved(tmp_path, "case_id,t2,t1c\na,x,y\nb,x,\nc,NA,\n"))
    a, b, c = read_cohort(sheet, three, {}, partial=True).cases.values()
    assert [(list(case.images), case.problem) for case in (a, b)] == [
        (["t1c", "t2"], None),
        (["t2"], None),
    ]
    assert "no t1 or t1c or t2 image" in c.problem
    with pytest.raises(InputError, match="no column 't1'"):
        read_cohort(sheet, three, {})
    with pytest.raises(InputError, match="no column 'ct'"):
        read_cohort(sheet, CT, {}, partial=True)
    assert "no t1c image" in read_cohort(sheet, three.keeping(a.images), {}).cases["b"].problem
    assert three.keeping(["t2", "t1c"]).reference == "t1c"
    assert three.keeping(["t2", "t1"]).reference == "t1"


def test_the_real_table_with_spreadsheet_errors_stays_numeric(shared_data):
    path = shared_data / "tables" / "tcga_glioma.csv"
    sheet = read_sheet(path)
    ours = read_cohort(sheet, None, choose_predictors(sheet, None, ["grade"]).numeric).predictors
    theirs = pd.read_csv(path, index_col=0, na_values="#DIV/0!")
    theirs = theirs.select_dtypes("number").replace([np.inf, -np.inf], np.nan)
    assert list(ours) == list(theirs)
    np.testing.assert_array_equal(ours, theirs)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (";", ".")]),
)
def test_numbers_come_back_exactly_or_are_refused(tmp_path_factory, values, dialect):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    table = pd.DataFrame({"case_id": range(len(values)), "x": values})
    table.to_csv(path, sep=dialect[0], decimal=dialect[1], index=False)
    try:
        found = read_cohort(read_sheet(path), None, {"x": True}).predictors["x"]
    except InputError as error:
        assert "could be a decimal" in str(error)
    else:
        assert found.tolist() == values


def test_a_written_formula_is_text_for_a_spreadsheet_and_itself_for_radnet(tmp_path):
    ids = ["=cmd|' /C calc'!A0", "@x", "-1", "-x"]
    write_csv(tmp_path / "t.csv", pd.DataFrame({"case_id": ids, "x": [-1.5, 2, 3, 4]}))
    written = pd.read_csv(tmp_path / "t.csv")
    assert written["case_id"].tolist() == ["'" + ids[0], "'@x", "-1", "'-x"]
    assert written["x"][0] == -1.5
    assert list(read_cohort(read_sheet(tmp_path / "t.csv"), None, {}).ids) == ids


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1, max_size=200), st.text(min_size=1, max_size=200))
def test_file_names_are_distinct_and_stay_in_their_folder(first, second):
    stem = file_stem(first)
    assert (stem == file_stem(second)) == (first == second)
    assert not set(stem) & set("/\\\0") and not stem.startswith(".") and len(stem.encode()) < 200
