"""A DataFrame gives the numbers, ids and classes of the CSV that it came from or is saved as."""

import io
import time
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from radnet.cohort.predictors import choose_predictors
from radnet.cohort.reading import sheet as sheet_module
from radnet.cohort.reading.identifiers import case_ids, read_patients
from radnet.cohort.reading.sheet import read_sheet, sheet_from_frame
from radnet.cohort.reading.values import NumberReader, as_categories
from radnet.cohort.table import read_cohort
from radnet.errors import InputError

IDS = ["a", "b", "c", "d"]
DAYS = pd.to_datetime(["2020-01-02", None, "2021-03-04", "1999-12-31"])
COLUMNS = {
    "float64": pd.Series([0.1 + 0.2, np.nan, 1e-30, np.inf]),
    "float32": pd.Series([0.1, np.nan, 123456789, 1 / 3], dtype="float32"),
    "float16": pd.Series([0.1, np.nan, 2, 1 / 3], dtype="float16"),
    "whole floats": pd.Series([1.0, np.nan, 0.0, 1e16]),
    "no values": pd.Series([np.nan] * 4),
    "int64": pd.Series([1, -2, 3, 2**60 + 1]),
    "uint8": pd.Series([1, 2, 3, 255], dtype="uint8"),
    "Int64": pd.Series([1, None, 3, 2**60 + 1], dtype="Int64"),
    "Float32": pd.Series([0.1, None, 2, 1 / 3], dtype="Float32"),
    "Float64": pd.Series([0.1, None, 2, 1 / 3], dtype="Float64"),
    "bool": pd.Series([True, False, True, True]),
    "boolean": pd.Series([True, None, False, True], dtype="boolean"),
    "string": pd.Series(["low ", None, "High", "'=x"], dtype="string"),
    "text categories": pd.Series(["low", None, "high", "low"], dtype="category"),
    "integer categories": pd.Series([2, None, 3, 2], dtype="category"),
    "float categories": pd.Series([0.5, None, 3.0, 0.5], dtype="category"),
    "intervals": pd.cut(pd.Series([1, np.nan, 5, 9]), [0, 4, 10]),
    "dates": pd.Series(DAYS),
    "date categories": pd.Series(DAYS, dtype="category"),
    "times": pd.Series(DAYS + pd.Timedelta(hours=3)),
    "time zones": pd.Series(DAYS.tz_localize("UTC")),
    "durations": pd.Series(DAYS - DAYS[0]),
    "date objects": pd.Series([date(2020, 1, 2), None, pd.NaT, date(2021, 3, 4)]),
    "paths": pd.Series([Path("a/b.nii.gz"), None, Path("c d"), Path("/e")]),
    "mixed objects": pd.Series([1, 2.5, "3", pd.NA]),
    "decimal commas": pd.Series(["1,5", "2,25", "n/a", "3"]),
}


@pytest.fixture
def saved(tmp_path):
    def saved(frame, **options):
        frame.to_csv(tmp_path / "saved.csv", **options)
        return read_sheet(tmp_path / "saved.csv")

    return saved


def cohort_of(sheet):
    return read_cohort(sheet, None, choose_predictors(sheet, None, []).numeric)


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_dtype_reads_as_its_csv(saved, kind):
    frame = pd.DataFrame({"case_id": IDS, "x": COLUMNS[kind]})
    ours, theirs = sheet_from_frame(frame), saved(frame, index=False)
    numeric = NumberReader(theirs).is_numeric("x")
    assert NumberReader(ours).is_numeric("x") == numeric
    pd.testing.assert_frame_equal(
        *(read_cohort(sheet, None, {"x": numeric}).predictors for sheet in (ours, theirs)),
        check_exact=True,
    )
    classes = [as_categories(sheet.cells["x"]).fillna("").tolist() for sheet in (ours, theirs)]
    assert classes[0] == classes[1]


def test_float32_keeps_its_decimals_beside_other_dtypes():
    frame = pd.DataFrame({"case_id": [1, 2], "x": np.float32([0.1, 0.7]), "y": [0.2, 0.3]})
    predictors = cohort_of(sheet_from_frame(frame)).predictors
    assert predictors.to_dict("index") == {"1": {"x": 0.1, "y": 0.2}, "2": {"x": 0.7, "y": 0.3}}


def test_ids_and_classes_that_pandas_made_floats_are_those_of_the_file(saved):
    frame = pd.read_csv(io.StringIO("case_id,patient_id,y\n7,1,0\n,,\n8,,1\n10,1,\n"))
    assert (frame.dtypes == "float64").all()
    for sheet in (sheet_from_frame(frame), saved(frame, index=False)):
        assert read_patients(sheet).to_dict() == {"7": "1", "8": "8", "10": "1"}
        assert as_categories(sheet.cells["y"]).dropna().tolist() == ["0", "1"]


def test_decimal_ids_keep_their_decimals():
    sheet = sheet_from_frame(pd.DataFrame({"case_id": [1.0, 1.1, 2.0]}))
    assert list(case_ids(sheet)) == ["1.0", "1.1", "2.0"]


@pytest.mark.parametrize("drop", [True, False])
@pytest.mark.parametrize("index", [["case_id"], ["patient_id", "case_id"]])
def test_a_named_index_and_integer_names_are_columns(index, drop):
    frame = pd.DataFrame([[0.5, 1.5], [2.5, 3.5]]).assign(case_id=["a", "b"], patient_id="p")
    found = cohort_of(sheet_from_frame(frame.set_index(index, drop=drop)))
    assert found.predictors.to_dict("index") == {
        "a": {"0": 0.5, "1": 1.5},
        "b": {"0": 2.5, "1": 3.5},
    }
    assert list(found.patients) == ["p", "p"]


def test_only_the_levels_that_are_named_and_no_column_are_added():
    index = pd.MultiIndex.from_arrays([[5, 5], [*"ab"], [*"pq"]], names=[None, "case_id", "site"])
    sheet = sheet_from_frame(pd.DataFrame({"site": [*"pq"]}, index))
    assert list(sheet.cells) == ["case_id", "site"]


def test_an_unnamed_index_is_ignored_and_the_frame_is_not_changed():
    frame = pd.DataFrame({"case_id": IDS, " x": [0.5, 1, np.inf, 3]}, [3, 3, 0, 1])
    before = frame.copy()
    found = cohort_of(sheet_from_frame(frame)).predictors
    np.testing.assert_array_equal(found["x"][IDS], [0.5, 1, np.nan, 3])
    pd.testing.assert_frame_equal(frame, before)


def test_blank_rows_repeated_headers_and_totals_are_no_cases(saved):
    text = "case_id,x\nmean,0.5\n,\ncase_id,x\nb,1.5\nTotal,2\n"
    frame = pd.read_csv(io.StringIO(text))
    for sheet in (sheet_from_frame(frame), saved(frame, index=False)):
        assert cohort_of(sheet).predictors["x"].to_dict() == {"mean": 0.5, "b": 1.5}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({("case_id", ""): ["a"], ("x", "mean"): [1]}), "2 levels of column names"),
        (pd.DataFrame([["a", 1, 2]], columns=["case_id", 1, "1"]), "'1' more than once"),
        (pd.DataFrame({"case_id": ["a", None], "x": [0.5, 1.5]}), "row 1 has no case_id"),
        (pd.DataFrame({"case_id": [*"aba"], "x": 0.5}), "'a' on rows 0 and 2"),
        (pd.DataFrame({"case_id": IDS, "x": [0.5, 1, "?!", 2]}), "row 2: x is '\\?!'"),
        (pd.DataFrame({"x": [0.5, 1.5]}), "no case_id column"),
        (pd.DataFrame({"case_id": [], "x": []}), "no cases"),
        (pd.DataFrame(index=range(3)), "no cases"),
    ],
)
def test_an_unusable_frame_is_refused_with_the_cause(frame, message):
    with pytest.raises(InputError, match=message):
        cohort_of(sheet_from_frame(frame))


def test_a_frame_has_the_row_limit_of_a_file(monkeypatch):
    monkeypatch.setattr(sheet_module, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="more than 3 rows"):
        sheet_from_frame(pd.DataFrame({"case_id": IDS}))


@pytest.mark.parametrize("name", ["tcga_glioma.csv", "ucsf_glioma.csv"])
def test_a_real_table_reads_the_same_through_pandas(shared_data, name):
    path = shared_data / "tables" / name
    sheets = sheet_from_frame(pd.read_csv(path)), read_sheet(path)
    ours, theirs = map(cohort_of, sheets)
    pd.testing.assert_frame_equal(ours.predictors, theirs.predictors, check_exact=True)
    np.testing.assert_equal(*(as_categories(sheet.cells["idh"]).tolist() for sheet in sheets))


def test_a_frame_is_read_no_slower_than_its_csv(saved):
    frame = pd.DataFrame(np.random.default_rng(0).random((3000, 100))).rename_axis("case_id")
    path = saved(frame).folder / "saved.csv"
    seconds = []
    for read, source in ((read_sheet, path), (sheet_from_frame, frame)):
        start = time.process_time()
        cohort_of(read(source))
        seconds.append(time.process_time() - start)
    assert seconds[1] < seconds[0]
