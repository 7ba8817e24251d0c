"""Which columns are ids, predictors and outcomes, in tables as other tools write them."""

import numpy as np
import pandas as pd
import pytest

import radnet as package
from radnet.cohort.classes import order_classes, read_outcome
from radnet.cohort.predictors import choose_predictors
from radnet.cohort.reading.identifiers import case_ids, read_patients
from radnet.cohort.reading.sheet import read_sheet, sheet_from_frame
from radnet.cohort.table import read_cohort
from radnet.errors import InputError
from radnet.study.design import read_design
from tests.support import planted, radnet, read, settings, train_table, write_table

RANDOM = np.random.default_rng(0)
ROWS = 60


def said(capsys):
    return " ".join(capsys.readouterr().err.split())


def auc(out):
    return read(out, "metrics").query("metric == 'auc'").iloc[0]


def design(table, *overrides):
    chosen = settings("target=outcome", *overrides)
    return read_design(sheet_from_frame(table, chosen.data.id, chosen.data.patient), chosen)


def cohort(**columns):
    table, outcome = planted(ROWS, 4)
    ids = [f"c{number:03}" for number in range(ROWS)]
    return table.assign(**{"case_id": ids, "outcome": outcome} | columns)


def three_rows_each(patients=50):
    """Noise, in which a patient's rows are near copies with one outcome."""
    table, outcome = planted(patients, 20, effect=0)
    table = table.loc[table.index.repeat(3)].reset_index(drop=True)
    table += 0.1 * np.random.default_rng(1).standard_normal(table.shape)
    return table.assign(outcome=outcome.repeat(3)), np.arange(patients).repeat(3)


@pytest.mark.parametrize(
    ("header", "form"),
    [
        *((name, "P{:02}") for name in ("patient_id", "PatientID", "subject_id", "patient", "ID")),
        ("Hospital Patient ID (anonymised)", "1.{:03}"),
        *((name, "41{:05}") for name in ("MRN", "Subject", "Pat. No", "participant_id")),
    ],
)
def test_noise_gives_chance_under_each_usual_name_for_the_patient(tmp_path, header, form):
    table, patients = three_rows_each()
    table = table.assign(case_id=range(150), **{header: list(map(form.format, patients))})
    table.to_csv(tmp_path / "t.csv", index=False)
    assert train_table(tmp_path / "t.csv", tmp_path / "out", "model=knn", "validation=cv") == 0
    assert auc(tmp_path / "out")["low"] < 0.5
    assert read(tmp_path / "out", "cases")["patient_id"].nunique() == 50
    assert not read(tmp_path / "out", "predictors").set_index("column")["used"][header]


def test_that_noise_is_learned_by_heart_where_each_row_is_called_a_patient(tmp_path):
    table, patients = three_rows_each()
    table.assign(case_id=range(150), PatientID=patients).to_csv(tmp_path / "t.csv", index=False)
    own = "model=knn", "validation=cv", "data.patient=case_id"
    assert train_table(tmp_path / "t.csv", tmp_path / "out", *own) == 0
    assert auc(tmp_path / "out")["value"] > 0.9


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("Kürzel", "AB-{:03}"),
        ("pseudonym", "x{}"),
        ("BraTS21ID", "{}"),
        ("lfd", "{}"),
        ("Surname", "{}x"),
        ("Hospital No", "{}31"),
        ("IPP", "7{}3"),
    ],
)
def test_an_unknown_identifier_that_repeats_stops_the_run_until_it_is_settled(header, form):
    table, patients = three_rows_each()
    table = table.assign(case_id=range(150), **{header: list(map(form.format, patients))})
    with pytest.raises(InputError, match=f"data.patient={header}"):
        design(table)
    assert design(table, f"data.patient={header}").cohort.patients.nunique() == 50
    assert design(table, f"data.ignore=[{header}]").cohort.patients.nunique() == 150


def test_a_second_patient_column_that_joins_patients_stops_the_run():
    with pytest.raises(InputError, match="c000 and c001 have the same MRN"):
        design(cohort(patient_id=range(ROWS), MRN=[7, *range(7, 6 + ROWS)]))
    table, patients = three_rows_each()
    with pytest.raises(InputError, match="have the same hospital_number"):
        design(table.assign(PatientID=range(150), hospital_number=patients * 37 + 1000))


def test_shared_codes_that_are_no_patients_pass():
    columns = {
        "scanner_id": np.arange(ROWS) % 15,
        "lesion_id": np.arange(ROWS) % 3,
        "TNM": [f"T{n // 2 % 4}N{n // 2 % 3}M0" for n in range(ROWS)],
        "icd10": [f"C{30 + n % 17}.1" for n in range(ROWS)],
        "surgeon_name": [chr(65 + n % 11) for n in range(ROWS)],
        "PatientName": "Anonymous",
        "T_stage": ["1a", "2", "3", "4"] * 15,
        "prior_malignancy": np.arange(ROWS) // 2 % 2,
        "age": RANDOM.integers(40, 80, ROWS),
        "seen": [f"2015-01-{10 + n // 2 % 20}" for n in range(ROWS)],
    }
    found = design(cohort(**columns))
    assert found.cohort.patients.nunique() == ROWS
    assert set(found.predictors.numeric) == {"f0", "f1", "f2", "f3", "prior_malignancy", "age"}


def test_patients_show_in_case_ids_and_in_repeated_rows():
    table, patients = three_rows_each()
    forms = ("P{:02}_lesion{}", "P{:02}L{}", "sub-{:02}_ses-{}", "/d/P{}/scan{}/t1.nii", "{1}_P{0}")
    for form in (*forms, "P{:02}_2019020{}", "TCGA-AB-{:04}-0{}A"):
        ids = [form.format(patient, row % 3) for row, patient in enumerate(patients)]
        assert design(table.assign(case_id=ids)).cohort.patients.nunique() == 50, form
    merged = pd.Series(patients).astype(str).mask(table.index % 3 > 0)
    padded = [f"{patient:0{1 + row % 3}}" for row, patient in enumerate(patients)]
    for column in (merged, padded):
        assert (
            design(table.assign(case_id=range(150), PatientID=column)).cohort.patients.nunique()
            == 50
        )
    by_centre = [f"{row // 4:02}-{row % 4:03}" for row in range(ROWS)]
    assert design(cohort(case_id=by_centre)).cohort.patients.nunique() == ROWS
    ids = [f"TCGA-{row % 12:02}-{row:04}" for row in range(150)]
    assert design(table.assign(case_id=ids)).cohort.patients.nunique() == 150
    copies = table.loc[table.index // 3 * 3].assign(case_id=range(150))
    assert design(copies).cohort.patients.nunique() == 50


@pytest.mark.parametrize(
    ("content", "ids", "patients"),
    [
        ("ID,x\n007,1.5\n008,2\n", ["007", "008"], 2),
        ("Study ID:,12\nImage,Mask,x,y\na.nii,m,1,1\nb.nii,n,2,2\n", ["a.nii", "b.nii"], 2),
        ("ID,Image,x\n1,a.nii,1\n1,b.nii,2\n", ["a.nii", "b.nii"], 1),
        ("BraTS19ID,x\nA,1\nB,2\n", ["A", "B"], 2),
        ("PatientID,x\nA,1\nA,2\nB,3\n", ["A_1", "A_2", "B_1"], 2),
        ("Id,subject,case\n0.25,s1,1\n0.75,s2,1\n", ["s1", "s2"], 2),
    ],
)
def test_cases_are_found_under_other_headers(tmp_path, content, ids, patients):
    (tmp_path / "t.csv").write_text(content)
    sheet = read_sheet(tmp_path / "t.csv")
    assert (list(case_ids(sheet)), read_patients(sheet).nunique()) == (ids, patients)


def test_an_id_that_repeats_may_be_a_mistake_or_a_patient(tmp_path):
    (tmp_path / "t.csv").write_text("ID,x\nA,1\nA,2\n")
    with pytest.raises(InputError, match="patient=ID"):
        case_ids(read_sheet(tmp_path / "t.csv"))
    assert list(case_ids(read_sheet(tmp_path / "t.csv", None, "ID"))) == ["A_1", "A_2"]


def test_the_users_own_id_column_serves_training_and_prediction(tmp_path):
    table = cohort().rename(columns={"case_id": "Fall"})
    table.to_csv(tmp_path / "t.csv", index=False)
    assert train_table(tmp_path / "t.csv", tmp_path / "run", "data.id=Fall") == 0
    paths = {"checkpoint": tmp_path / "run", "input": tmp_path / "t.csv", "out": tmp_path / "out"}
    assert radnet("predict", "explain=none", **paths) == 0
    found = package.load_model(tmp_path / "run").predict(
        table.set_index("Fall").rename_axis("Nr"), data__id="Nr"
    )
    assert list(found["case_id"]) == list(read(tmp_path / "out", "predictions")["case_id"])
    assert list(found["case_id"]) == list(table["Fall"]) and "outcome" not in found


WHOLE = RANDOM.integers(30, 3000, ROWS)
BOOKKEEPING = {
    **dict.fromkeys(("No", "Unnamed: 0", "index", "record_no", "AccessionNumber"), WHOLE),
    **dict.fromkeys(("scan_date", "StudyDate", "DOB", "AcquisitionTime"), WHOLE + 42_000.5),
    **dict.fromkeys(("followup_days", "Follow-up (months)", "OS", "os_days", "time"), WHOLE / 7),
    **dict.fromkeys(("PFS.time", "days_to_death", "time_to_recurrence", "Survival_days"), WHOLE),
    **dict.fromkeys(("diagnostics_Image-original_Mean", "T1_diagnostics_Mask_VoxelNum"), WHOLE / 3),
    **dict.fromkeys(("center", "fold", "SliceThickness"), WHOLE % 3),
    **dict.fromkeys(("Disease Free (Months)", "Time (days)", "OStime", "time_to_BCR"), WHOLE / 7),
    **dict.fromkeys(("age_at_death", "image_voxel_size_x", "PARAMS_BinSize", "dx_dt"), WHOLE / 7),
    **dict.fromkeys(("X", "Pathology No"), RANDOM.choice(500, ROWS, replace=False)),
    "surgery": np.where(WHOLE % 20, 40_000 + WHOLE, 0),
    "predicted_outcome": WHOLE % 2,
    "a": np.arange(ROWS) + 1,
    "b": RANDOM.permutation(ROWS) + 101,
    "c": 4_100_000 + RANDOM.choice(90_000, ROWS, replace=False),
    "d": 20150101 + WHOLE % 28,
    "e": 2005 + WHOLE % 12,
}
MEASUREMENTS = {
    **dict.fromkeys(("age_days", "time_to_peak", "TTP", "pack_years", "Ki67_index"), WHOLE),
    **dict.fromkeys(("age_at_scan_date", "lesion_number_total", "doubling_time", "ID1"), WHOLE),
    **dict.fromkeys(
        ("Id", "original_glcm_Id", "center_x", "update_rate", "y", "predicted_FEV1"), WHOLE / 3001
    ),
    **dict.fromkeys(("smoking_status", "sex", "number_of_lesions"), WHOLE % 2),
    **dict.fromkeys(("SUVmax_followup", "survival_fraction_2Gy", "candidate_score"), WHOLE / 7),
    "brain_volume": RANDOM.choice(np.arange(1_100_000, 1_700_000), ROWS, replace=False),
}


def test_bookkeeping_is_left_out_and_measurements_are_kept():
    found = design(cohort(**BOOKKEEPING, **MEASUREMENTS)).predictors
    assert set(found.numeric) == {"f0", "f1", "f2", "f3", *MEASUREMENTS}
    assert set(found.left_out) == set(BOOKKEEPING)


def test_data_features_names_predictors_and_only_a_full_name_brings_bookkeeping_back():
    table = cohort(followup_days=WHOLE, age=WHOLE)
    assert list(design(table, "data.features=[f*]").predictors.numeric) == ["f0", "f1", "f2", "f3"]
    chosen = design(table, "data.features=[F0,followup_days]", "data.clinical=[age]")
    assert list(chosen.predictors.numeric) == ["f0", "followup_days", "age"]
    with pytest.raises(InputError, match="no column of the DataFrame matches"):
        design(table, "data.features=[g*]")
    with pytest.raises(InputError, match="both list 'age'"):
        design(table, "data.clinical=[age]", "data.ignore=[age]")


def test_every_published_table_keeps_all_its_measurements(shared_data):
    folder = shared_data / "tables"
    tables = [(path, "outcome") for path in sorted(folder.glob("radmlbench/*.gz"))]
    for path, target in [*tables, *((path, "grade") for path in folder.glob("*.csv"))]:
        table = pd.read_csv(path, na_values="#DIV/0!").rename(columns={target: "outcome"})
        table["case_id"] = table["case_id"].fillna("no id")
        expected = table.drop(columns=["case_id", "outcome"]).select_dtypes("number")
        assert list(design(table).predictors.numeric) == list(expected.columns.str.strip()), (
            path.name
        )


def changed(outcome, count):
    return outcome ^ (np.arange(len(outcome)) < count)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("x", lambda outcome: changed(outcome, 3)),
        ("x", lambda outcome: 2 - changed(outcome, 6)),
        ("x", lambda outcome: np.where(outcome, 4, 2 + WHOLE % 2)),
        ("x", lambda outcome: np.where(np.arange(ROWS) < 35, np.nan, outcome)),
        ("x", lambda outcome: np.where(outcome, WHOLE / 7, np.nan)),
        ("OSstatus", lambda outcome: WHOLE % 2),
        ("dead", lambda outcome: WHOLE % 2),
        ("x", lambda outcome: 4 * changed(outcome, 2) + WHOLE % 4),
        ("outcome_at_5_years", lambda outcome: changed(outcome, 15)),
        ("BCR", lambda outcome: changed(outcome, 15)),
        ("outcome_score", lambda outcome: outcome + WHOLE / 3001),
    ],
)
def test_another_outcome_is_refused_until_it_is_named_or_ignored(name, make):
    table = cohort()
    table[name] = make(table["outcome"].to_numpy())
    with pytest.raises(InputError, match=f"'{name}'"):
        design(table)
    assert name in design(table, f"data.clinical=[{name}]").predictors.numeric
    assert name not in design(table, f"data.ignore=[{name}]").predictors.numeric


def test_a_target_of_many_classes_is_not_predicted_from_its_one_hot_columns():
    table = cohort(outcome=["a", "b", "c", "d"] * 15)
    with pytest.raises(InputError, match="'a' tells whether outcome is a in 60 of 60"):
        design(table.join(pd.get_dummies(table["outcome"], dtype=int)))


def test_strong_honest_predictors_stay():
    table = cohort()
    outcome = table["outcome"].to_numpy()
    honest = {"size": 3 * outcome + RANDOM.standard_normal(ROWS), "sign": changed(outcome, 12)}
    honest["diameter"] = np.rint(4 * honest["size"] + 20)
    assert set(honest) < set(design(table.assign(**honest)).predictors.numeric)


@pytest.mark.parametrize(
    "pair",
    [
        *("GBM/LGG", "HGG/LGG", "mutant/wildtype", "IDH-mut/IDH-wt", "codeleted/intact"),
        *("codel/non-codel", "high/low", "case/control", "10/9", "1/-1", "0.5/0.25", "yes/no"),
        *("malignant/benign", "methylated/unmethylated", "dead/alive", "1:DECEASED/0:LIVING"),
        *("IV/II", "grade 10/grade 9", "G3/G2", ">=60/<60", "+/-", "ER+/ER-", "True/False"),
        *("responder/nonresponder", "high-grade cancer/low-grade cancer", "pCR/no pCR"),
        *("non-survivor/survivor", "unfavorable/favorable", "IDHmut/IDHwt", "M/B", "T/F", "pCR/RD"),
        *("Early recurrence/No recurrence", "MSI-H/MSI-L", "IIIB/IA", "over 60/under 60"),
        *("recurrence/recurrence-free", "progression/pseudoprogression", "invasive/AIS"),
    ],
)
def test_the_positive_class_is_the_finding_or_the_larger_number(pair):
    positive, negative = pair.split("/")
    for count in (1, 9):
        outcome = pd.Series([positive] * count + [negative] * (10 - count))
        assert order_classes("y", outcome, ()) == (negative, positive)


def test_otherwise_it_is_the_rarer_class_and_the_user_can_overrule():
    outcome = pd.Series(["adeno"] * 3 + ["squamous"] * 7)
    assert order_classes("y", outcome, ()) == ("squamous", "adeno")
    assert order_classes("y", outcome, ["Squamous"]) == ("adeno", "squamous")
    assert order_classes("y", pd.Series(["0", "1"]), ["0.0"]) == ("1", "0")
    assert order_classes("y", pd.Series(["10", "9", "11"]), ()) == ("9", "10", "11")


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        ("0|0.000|0|1|1,0|1|1e0|unknown|n/a|?", "0|0|0|1|1|1|1|||"),
        ("wildtype|wild-type|Wild type|wildtype|Not Available|-", "wildtype|" * 4 + "|"),
        ("yes|Y|yes|no|N|no|[Unknown]", "yes|yes|yes|no|no|no|"),
        ("pos|Positive|pos|-|'--|Unknown/Not reported", "pos|pos|pos|-||"),
        ("G 3|G3|G3|g-III|3 + 4|3+4|3+4|3-4|34", "G3|G3|G3|G3|3+4|3+4|3+4|3-4|34"),
        ("+|-|none|indeterminate", "+|-|none|indeterminate"),
    ],
)
def test_spellings_of_a_class_are_one_class_and_unknown_is_none(cells, classes):
    table = pd.DataFrame({"y": cells.split("|")}).rename_axis("case_id")
    assert "|".join(read_outcome(sheet_from_frame(table), "y").fillna("")) == classes


def test_a_code_for_a_missing_outcome_is_no_third_class():
    for code in (9, 999):
        with pytest.raises(InputError, match=f"{code} looks like a code"):
            design(cohort(outcome=[0, 1, code] * 20))


@pytest.mark.parametrize("words", [10, 40, 55])
def test_numbers_among_words_are_refused_by_name(words):
    cells = ["not measured"] * words + list(WHOLE[words:] + 0.5)
    with pytest.raises(InputError, match="size is 'not measured' among numbers"):
        design(cohort(size=cells))


@pytest.mark.parametrize("form", ["{} ng/mL", "[{}]", "np.float64({})"])
def test_numbers_with_a_unit_or_a_wrapping_are_refused_by_name(form):
    with pytest.raises(InputError, match=r"psa is .+ among numbers"):
        design(cohort(psa=list(map(form.format, WHOLE + 0.5))))


@pytest.mark.parametrize("rows", [1, 3, 200])
def test_a_minus_sign_alone_leaves_a_table_utf8(tmp_path, rows):
    lines = "".join(f"c{row},\u22120.633\n" for row in range(rows))
    (tmp_path / "t.csv").write_text(f"case_id,x\n{lines}", encoding="utf-8")
    sheet = read_sheet(tmp_path / "t.csv")
    found = read_cohort(sheet, None, choose_predictors(sheet, None, []).numeric).predictors
    assert found["x"].tolist() == [-0.633] * rows


@pytest.fixture
def awkward(shared_data, tmp_path):
    def run(name, *overrides):
        path = shared_data / "awkward" / "tables" / f"{name}.csv"
        return train_table(path, tmp_path / name, "validation=cv", *overrides), tmp_path / name

    return run


@pytest.mark.parametrize("name", ["patient_header", "bookkeeping"])
def test_awkward_tables_of_noise_give_chance(awkward, name, capsys):
    status, out = awkward(name, "model=auto")
    assert status == 0 and auc(out)["low"] < 0.5
    columns = read(out, "predictors")
    assert columns["used"].tolist() == columns["column"].str.startswith("texture").tolist()
    assert "Predictors: " in said(capsys)
    assert "not clearly better than chance" in (out / "model" / "README.md").read_text()


def test_awkward_tables_that_are_refused(awkward, capsys):
    assert awkward("near_copy")[0] == 2 and "'pathology'" in said(capsys)
    assert awkward("words_among_numbers")[0] == 2 and "texture_0" in said(capsys)


def test_pyradiomics_batch_output_is_read_by_id_without_its_diagnostics(awkward):
    status, out = awkward("pyradiomics_batch")
    features = read(out, "features").set_index("case_id")
    assert status == 0 and features.index[0] == "c000"
    assert len(features.columns) == 4 and features.columns.str.startswith("original_").all()


def test_the_positive_class_is_named_wherever_it_matters(awkward, capsys):
    _, out = awkward("high_low", "validation=holdout")
    metrics, found = read(out, "metrics"), read(out, "predictions").query("split == 'cv'")
    assert set(metrics["positive"]) == {"high"} and "outcome" not in found
    hits = found.query("true_outcome == 'high'")["predicted_outcome"].eq("high").mean()
    assert metrics.query("metric == 'sensitivity'")["value"].iloc[0] == pytest.approx(hits)
    assert "Positive class of outcome high" in said(capsys)
    assert "positive class of outcome is high" in (out / "report.html").read_text("utf-8")
    assert "positive class is high" in next((out / "reports").iterdir()).read_text("utf-8")


def test_typed_classes_are_two_with_ten_missing(awkward):
    _, out = awkward("typed_classes")
    assert read(out, "predictions")["true_outcome"].nunique() == 2
    assert read(out, "cases")["status"].value_counts()["left out"] == 10


def test_a_column_in_another_unit_is_marked_for_review(awkward, shared_data):
    model = package.load_model(awkward("diameter_mm")[1])
    new = pd.read_csv(shared_data / "awkward" / "tables" / "diameter_cm.csv")
    found = model.predict(new)
    assert set(found["status"]) == {"review"} and found["message"].str.contains("diameter").all()
    assert model.predict(new[1:2])["status"].item() == "review"
    assert set(model.predict(new.assign(diameter=new["diameter"] * 10))["status"]) == {"ok"}


def test_a_table_in_pounds_is_marked_though_many_of_its_values_are_in_range(tmp_path):
    table, outcome = planted(200, 3)
    table["weight"] = np.random.default_rng(0).lognormal(np.log(75), 0.3, 200)
    assert (
        train_table(write_table(tmp_path / "t.csv", table[:160], outcome[:160]), tmp_path / "a")
        == 0
    )
    model, new = package.load_model(tmp_path / "a"), table[160:].rename_axis("case_id")
    assert set(model.predict(new)["status"]) == {"ok"}
    assert set(model.predict(new.assign(weight=new["weight"] * 2.2))["status"]) == {"review"}


def test_an_offset_a_missing_code_and_a_unit_among_zeros_are_marked(tmp_path):
    table, outcome = planted(200, 3)
    random = np.random.default_rng(0)
    table["hu"], table["adc"] = random.uniform(-900, 100, 200), random.uniform(600, 1800, 200)
    table["necrosis"] = random.lognormal(7, 1, 200) * (random.random(200) < 0.4)
    path = write_table(tmp_path / "t.csv", table[:160], outcome[:160])
    assert train_table(path, tmp_path / "a") == 0
    model, new = package.load_model(tmp_path / "a"), table[160:].rename_axis("case_id")
    assert set(model.predict(new)["status"]) == {"ok"}
    for name, values in {"hu": new["hu"] + 1024, "necrosis": new["necrosis"] / 1000}.items():
        assert model.predict(new.assign(**{name: values}))["message"].str.contains(name).all()
    assert "adc is 0" in model.predict(new[:1].assign(adc=0))["message"].item()
